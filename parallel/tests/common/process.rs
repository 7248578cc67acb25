//! Running a test in a process of its own, under any test runner.

use std::process::Command;
use std::time::Duration;
use std::{env, thread};

const CHILD: &str = "PARALLEL_TEST_CHILD";

/// Runs the calling test again in a new process, and there calls `test`, which is taken to hang
/// after `limit`.
pub fn in_own_process(limit: Duration, test: impl FnOnce()) {
    if env::var_os(CHILD).is_some() {
        thread::spawn(move || {
            // Counting naps leaves out any time for which the process was suspended.
            (0..limit.as_secs()).for_each(|_| thread::sleep(Duration::from_secs(1)));
            eprintln!("the test hangs");
            std::process::abort();
        });
        test();
        return;
    }
    let name = thread::current().name().expect("a test's thread has its name").to_owned();
    // An emulator, where the kernel cannot start this executable by itself.
    let runner = env::var_os("PARALLEL_TEST_RUNNER");
    let mut words = runner.into_iter().chain([env::current_exe().unwrap().into()]);
    let output = Command::new(words.next().unwrap())
        .args(words)
        .args([&name, "--exact", "--include-ignored", "--nocapture"])
        .env(CHILD, "1")
        .output()
        .unwrap();
    let (out, err) = (output.stdout.as_slice(), output.stderr.as_slice());
    let (out, err) = (String::from_utf8_lossy(out), String::from_utf8_lossy(err));
    assert!(output.status.success() && out.contains(" 1 passed"), "{}\n{out}{err}", output.status);
}
