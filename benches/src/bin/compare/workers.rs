//! Building and starting the processes that do the timing.
//!
//! A program has one backend, so there is a `worker` for each. The C and C++ peers are compiled
//! here and not by a build script, so that a missing one never breaks a build.

use std::env::consts::{DLL_SUFFIX, EXE_SUFFIX};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, fs, io, thread};

use anyhow::{Context, Result, ensure};
use benches::contender::{Contender, Engine, Shim};
use benches::measure::Sample;
use benches::plan::{Plan, Row};
use benches::runtime::openmp_runtime_file;

use crate::baseline;

pub const PACKAGE: &str = env!("CARGO_MANIFEST_DIR");

/// The folder of built workers and shims.
pub struct Workers {
    target: PathBuf,
    folder: PathBuf,
    /// The commit of the baseline.
    baseline: Option<String>,
}

impl Workers {
    pub fn new(baseline: Option<&str>) -> Result<Self> {
        let program = env::current_exe()?;
        let target = program.ancestors().nth(2).context("no target folder")?.to_owned();
        let folder = target.join("compare");
        fs::create_dir_all(&folder)?;
        Ok(Self { target, folder, baseline: baseline.map(baseline::commit).transpose()? })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn worker(&self, engine: Engine) -> PathBuf {
        let commit = self.baseline.as_deref().filter(|_| engine == Engine::Baseline);
        self.folder.join(format!("worker-{}{EXE_SUFFIX}", commit.unwrap_or(engine.backend())))
    }

    fn library(&self, shim: Shim) -> PathBuf {
        self.folder.join(format!("shim-{}{DLL_SUFFIX}", shim.name))
    }

    /// A file that is there when the worker of `bundled` has ForkUnion in it.
    fn fork_union_mark(&self) -> PathBuf {
        self.folder.join("with-forkunion")
    }

    /// Builds what `contenders` need, as far as it is installed.
    pub fn build(&self, contenders: &[Contender]) -> Result<()> {
        let engines = || contenders.iter().map(|contender| contender.engine);
        let mut shims: Vec<Shim> = engines().filter_map(Engine::shim).collect();
        shims.sort_by_key(|shim| shim.name);
        shims.dedup();
        for shim in shims {
            self.build_shim(shim)?;
        }

        let package = Path::new(PACKAGE);
        let wanted = |engine| engines().any(|other| other == engine);
        remove(&self.fork_union_mark())?;
        if wanted(Engine::ForkUnion)
            && self.build_worker(package, Engine::Bundled, ",forkunion").is_ok()
        {
            fs::write(self.fork_union_mark(), "")?;
        } else {
            self.build_worker(package, Engine::Bundled, "")?;
        }
        let has_openmp = |&engine: &Engine| matches!(engine, Engine::System(shim) if self.library(shim).exists());
        if let Some(system) = engines().find(has_openmp) {
            self.build_worker(package, system, "")?;
        }
        if wanted(Engine::Off) {
            self.build_worker(package, Engine::Off, "")?;
        }
        if let Some(commit) = &self.baseline {
            self.build_worker(&baseline::check_out(commit, &self.folder)?, Engine::Baseline, "")?;
        }
        Ok(())
    }

    /// Leaves no library behind where the compiler or the runtime is missing.
    fn build_shim(&self, shim: Shim) -> Result<()> {
        let library = self.library(shim);
        remove(&library)?;
        let output = Command::new(shim.compiler)
            .args(["-O2", "-shared", "-fPIC", "-o"])
            .arg(&library)
            .arg(Path::new(PACKAGE).join("native").join(shim.source))
            .arg(shim.flag)
            .output();
        let log = output.map_or_else(|error| error.to_string().into(), |output| output.stderr);
        Ok(fs::write(library.with_extension("log"), log)?)
    }

    fn build_worker(&self, package: &Path, engine: Engine, more_features: &str) -> Result<()> {
        let backend = engine.backend();
        let status = Command::new(env!("CARGO"))
            .current_dir(package)
            .args(["build", "--release", "--bin", "worker", "--features"])
            .arg(format!("{backend}{more_features}"))
            .arg("--target-dir")
            .arg(&self.target)
            .status()
            .context("cannot run cargo")?;
        ensure!(status.success(), "cannot build the worker for `{backend}`");
        let built = self.target.join(format!("release/worker{EXE_SUFFIX}"));
        fs::copy(built, self.worker(engine))?;
        Ok(())
    }

    /// What keeps `engine` from running, if anything does.
    pub fn why_absent(&self, engine: Engine) -> Option<String> {
        if let Some(shim) = engine.shim().filter(|&shim| !self.library(shim).exists()) {
            let log = self.library(shim).with_extension("log");
            Some(format!("on Debian it needs `{}` (see {})", shim.packages, log.display()))
        } else if !self.worker(engine).exists() {
            Some("its worker has not been built".to_owned())
        } else if engine == Engine::ForkUnion && !self.fork_union_mark().exists() {
            Some("it was not built, which needs a C++20 compiler".to_owned())
        } else {
            None
        }
    }

    /// Times `rows` in a new process, which is stopped after `limit`.
    pub fn run(
        &self,
        contender: Contender,
        plan: &Plan,
        rows: &[(usize, Row)],
        limit: Duration,
    ) -> Result<Vec<Sample>> {
        let mut command = Command::new(self.worker(contender.engine));
        command
            .arg(contender.name)
            .args(rows.iter().map(|(index, _)| index.to_string()))
            .arg(format!("--threads={}", plan.threads))
            .arg(format!("--seed={}", plan.seed))
            .env("PARALLEL_NUM_THREADS", rows[0].1.threads.to_string());
        for path in &plan.matrix {
            command.arg("--matrix").arg(path);
        }
        if let Engine::System(shim) = contender.engine {
            // SAFETY: the shims of `System` are built from `openmp.c`.
            let runtime = unsafe { openmp_runtime_file(&self.library(shim)) }?;
            command.env("PARALLEL_OPENMP_LIB", runtime);
        } else if let Some(shim) = contender.engine.shim() {
            command.arg("--shim").arg(self.library(shim));
        }

        let Some(output) = output_within(limit, &mut command)? else {
            return Ok(vec![Sample::TIMED_OUT; rows.len()]);
        };
        let sample = |line: &str| {
            let (nanos, digest) = line.split_once(' ').context("a line without a digest")?;
            Ok(Sample { nanos: nanos.parse()?, digest: digest.parse()? })
        };
        output.lines().map(sample).collect()
    }
}

/// What `command` prints, or `None` if it had to be killed.
fn output_within(limit: Duration, command: &mut Command) -> Result<Option<String>> {
    let mut child = command.stdout(Stdio::piped()).spawn()?;
    let pipe = child.stdout.take().context("no pipe")?;
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || sender.send(io::read_to_string(pipe)));
    let output = receiver.recv_timeout(limit).ok();
    if output.is_none() {
        child.kill()?;
    }
    let status = child.wait()?;
    ensure!(status.success() || output.is_none(), "{status}");
    Ok(output.transpose()?)
}

fn remove(file: &Path) -> Result<()> {
    if file.exists() {
        fs::remove_file(file)?;
    }
    Ok(())
}
