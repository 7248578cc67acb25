//! The stacks of threads.

use host_tests::{Process, crowd, runtimes, spread};
use parallel::ExecutorManager;
use std::hint::black_box;
use std::thread;

/// Uses 12 MiB of stack.
fn dig() {
    fn down(levels: usize) -> usize {
        let mut room = [1_u8; 64 << 10];
        black_box(&mut room);
        if levels == 0 { 0 } else { down(levels - 1) + usize::from(room[levels]) }
    }
    assert_eq!(down(192), 192);
}

#[test]
fn a_body_that_fits_its_callers_stack_fits_a_workers() {
    Process::body(|_| {
        let caller = || {
            spread(3, dig);
            ExecutorManager::new().executor("deep").unwrap().run(|| spread(3, dig)).unwrap();
        };
        thread::Builder::new().stack_size(64 << 20).spawn(caller).unwrap().join().unwrap();
    });
    for runtime in runtimes() {
        for script in ["export RUST_MIN_STACK=67108864", "ulimit -s 65536"] {
            let process = Process::again_after(script, "").env("PARALLEL_OPENMP_LIB", runtime);
            process.env("PARALLEL_NUM_THREADS", "3").check();
        }
    }
}

#[test]
fn an_unlimited_stack_is_not_taken_for_a_size() {
    Process::body(|_| assert_eq!(crowd().len(), 3));
    for runtime in runtimes() {
        let process = Process::again_after("ulimit -s $(ulimit -H -s)", "");
        process.env("PARALLEL_OPENMP_LIB", runtime).env("PARALLEL_NUM_THREADS", "3").check();
    }
}
