//! Running a test's body in a process of its own.

use parallel::{BACKEND, BackendKind};
use std::ffi::OsStr;
use std::io::Read;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;
use std::{env, thread};

/// libgomp and LLVM's libomp.
pub const RUNTIMES: [&str; 2] = ["libgomp.so.1", "libomp.so.5"];

/// Set in a test's own process, to the argument of its body.
const CASE: &str = "HOST_TESTS_CASE";

/// What a process left behind.
#[derive(Debug)]
pub struct Finished {
    /// How it ended.
    pub status: ExitStatus,
    /// Its standard output, and then its standard error.
    pub output: String,
}

impl Finished {
    /// The output of a process that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.status.success(), "{}\n{}", self.status, self.output);
        self.output
    }
}

/// Runs `command`, and kills it if it hangs.
fn finish(command: &mut Command) -> Finished {
    fn read(mut pipe: impl Read + Send + 'static) -> thread::JoinHandle<String> {
        thread::spawn(move || std::io::read_to_string(&mut pipe).expect("text"))
    }
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().expect("spawn");
    let out = read(child.stdout.take().expect("piped"));
    let err = read(child.stderr.take().expect("piped"));
    if !crate::observe::wait_until(Duration::from_secs(300), || {
        child.try_wait().expect("wait").is_some()
    }) {
        child.kill().expect("kill");
    }
    let status = child.wait().expect("wait");
    Finished { status, output: out.join().expect("stdout") + &err.join().expect("stderr") }
}

/// A fresh process, with none of the caller's thread settings.
#[must_use]
pub struct Process(Command);

impl Process {
    /// Runs `program`.
    pub fn of(program: impl AsRef<OsStr>) -> Self {
        let mut command = Command::new(program);
        let settings = ["PARALLEL_", "RAYON_", "OMP_", "GOMP_", "KMP_", "OPENBLAS_"];
        for (name, _) in env::vars_os() {
            if settings.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        // CI runs every test under both policies, unless the test sets one.
        command
            .envs(env::var_os("HOST_TESTS_WAIT_POLICY").map(|policy| ("OMP_WAIT_POLICY", policy)));
        Self(command)
    }

    /// Runs the calling test again, in a process where it must call [`body`](Self::body).
    pub fn again(case: &str) -> Self {
        Self::of(env::current_exe().expect("the test binary")).running_this_test(case)
    }

    /// Like [`again`](Self::again), for a launcher whose last argument so far is the test binary.
    pub fn running_this_test(self, case: &str) -> Self {
        let test = thread::current().name().expect("the harness names threads").to_owned();
        self.args([&test, "--exact", "--nocapture", "--test-threads=1"]).env(CASE, case)
    }

    /// Like [`again`](Self::again), after `sh` has run `script`, which must succeed.
    pub fn again_after(script: &str, case: &str) -> Self {
        Self::of("sh").args(["-c"]).then_this_test(script, case)
    }

    /// Like [`again_after`](Self::again_after), in a mount namespace of its own. `None` if this
    /// machine does not allow one.
    pub fn again_after_mounting(script: &str, case: &str) -> Option<Self> {
        let unshare = || Self::of("unshare").args(["-Urm", "sh", "-c"]);
        if !unshare().args(["true"]).finish().status.success() {
            eprintln!("skipped: this machine does not allow mount namespaces");
            return None;
        }
        Some(unshare().then_this_test(script, case))
    }

    fn then_this_test(self, script: &str, case: &str) -> Self {
        let binary = env::current_exe().expect("the test binary");
        self.args([format!(r#"{script} && exec "$0" "$@""#)]).args([binary]).running_this_test(case)
    }

    /// In a process from [`again`](Self::again), runs `body` with the case and exits.
    pub fn body(body: impl FnOnce(&str)) {
        if let Ok(case) = env::var(CASE) {
            crate::observe::ignore_the_harness();
            body(&case);
            println!("\nthe body has finished");
            std::process::exit(0);
        }
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.0.args(args);
        self
    }

    /// Sets a variable.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    /// Sets variables.
    pub fn envs(self, variables: &[(&str, &str)]) -> Self {
        variables.iter().fold(self, |process, (name, value)| process.env(name, value))
    }

    /// Runs it.
    pub fn finish(mut self) -> Finished {
        println!("{:?}", self.0);
        finish(&mut self.0)
    }

    /// Runs it, checks that its [`body`](Self::body) ran to the end, and returns its output.
    #[track_caller]
    pub fn check(self) -> String {
        let output = self.finish().success();
        assert!(output.contains("the body has finished"), "{output}");
        output
    }
}

/// The values of `PARALLEL_OPENMP_LIB` that make a difference to this backend.
pub fn runtimes() -> &'static [&'static str] {
    if BACKEND == BackendKind::System { &RUNTIMES } else { &RUNTIMES[..1] }
}

/// Runs `body` in a fresh process with these variables, once for each of the [`runtimes`], whose
/// name it is given.
#[track_caller]
pub fn on_each_runtime(variables: &[(&str, &str)], body: impl FnOnce(&str)) {
    Process::body(body);
    for runtime in runtimes() {
        Process::again(runtime).env("PARALLEL_OPENMP_LIB", runtime).envs(variables).check();
    }
}
