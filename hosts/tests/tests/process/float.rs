//! Bodies and tasks run in their caller's floating-point mode.

#![cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]

use crate::FOUR_THREADS;
use crate::native::{build, symbol};
use host_tests::{on_each_runtime, spread};
use parallel::ExecutorManager;
use std::ffi::c_int;
use std::thread;

#[test]
fn the_mode_follows_the_work_and_does_not_linger() {
    on_each_runtime(FOUR_THREADS, |_| {
        let library = build("float", &["-lm"]);
        let set: extern "C" fn(c_int) = symbol(&library, "set_mode");
        let observed: extern "C" fn() -> c_int = symbol(&library, "observed_mode");
        let executor = ExecutorManager::shared().executor("float").unwrap();
        let check = |mode| {
            let here = move || assert_eq!(observed(), mode);
            let everywhere = move || {
                here();
                spread(parallel::threads(), || {
                    parallel::join(here, here);
                    parallel::scope(|scope| scope.spawn(move |_| here()));
                });
            };
            set(mode);
            everywhere();
            executor.run(everywhere).unwrap();
            executor.spawn(here).unwrap().join().unwrap();
        };
        // The threads start in an unusual mode, which they inherit.
        [3, 0, 1, 2].into_iter().for_each(check);
        thread::scope(|scope| {
            scope.spawn(|| check(1));
            check(0);
        });
    });
}
