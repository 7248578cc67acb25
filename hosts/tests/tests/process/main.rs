//! `parallel` as a guest. Each test starts processes of its own.
//!
//! They need a C compiler, libgomp, libomp, OpenBLAS's OpenMP build and at least two processors.

#![cfg(all(target_os = "linux", target_env = "gnu"))]

#[cfg(not(feature = "off"))]
mod affinity;
#[cfg(feature = "system")]
mod discovery;
#[cfg(feature = "system")]
mod environment;
mod float;
mod fork;
mod info;
mod loader;
mod native;
#[cfg(feature = "system")]
mod openmp;
#[cfg(not(any(feature = "system", feature = "off")))]
mod rayon;
#[cfg(not(any(feature = "system", feature = "off")))]
mod scarcity;
#[cfg(not(feature = "off"))]
mod settings;
#[cfg(not(feature = "off"))]
mod stacks;
mod unload;

use parallel::{BACKEND, BackendKind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

const BUNDLED: bool = matches!(BACKEND, BackendKind::Bundled);
const OFF: bool = matches!(BACKEND, BackendKind::Off);
const FOUR_THREADS: &[(&str, &str)] = &[("PARALLEL_NUM_THREADS", "4")];

/// Whether loops run on LLVM's libomp, whose threads cannot be ended.
fn keeps_threads(runtime: &str) -> bool {
    BACKEND == BackendKind::System && runtime.starts_with("libomp")
}

/// Runs `f` while other threads repeat each of the `chores`.
fn while_busy(chores: &[&(dyn Fn() + Sync)], f: impl FnOnce()) {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let stop = &AtomicBool::new(false);
    thread::scope(|scope| {
        let _stop = Stop(stop);
        for chore in chores {
            scope.spawn(move || {
                while !stop.load(Relaxed) {
                    chore();
                }
            });
        }
        f();
    });
}

/// Terminates the shared manager, and returns how many threads are kept.
fn terminate() -> usize {
    parallel::ExecutorManager::shared().blocking_terminate().unwrap().kept
}

#[track_caller]
fn expect_threads(count: usize) {
    let what = format!("{count} threads, where there were {}", host_tests::thread_ids().len());
    host_tests::eventually(&what, || host_tests::thread_ids().len() == count);
}
