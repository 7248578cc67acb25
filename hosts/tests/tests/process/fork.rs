//! Forking.

use crate::native::{Neighbour, call, load, nothing, plugin_path, stop};
use crate::{BUNDLED, FOUR_THREADS, OFF, expect_threads, keeps_threads, terminate};
use host_tests::{check_loops, crowd, in_child, on_each_runtime};
use parallel::{ExecutorConfig, ExecutorManager};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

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

#[test]
fn a_child_runs_loops_and_terminates() {
    on_each_runtime(FOUR_THREADS, |runtime| {
        let before = crowd();
        in_child(|| {
            assert_eq!(parallel::info().live_threads, 0);
            // libgomp's pool for this thread has lost its workers.
            let parallel = BUNDLED || keeps_threads(runtime);
            assert_eq!(crowd().len(), if parallel { 4 } else { 1 });
            check_loops();
            in_child(check_loops);
            let kept = terminate();
            assert_eq!(kept, if keeps_threads(runtime) { 3 } else { 0 });
            expect_threads(1 + kept);
            assert_eq!(thread::spawn(crowd).join().unwrap().len(), before.len());
        });
        assert_eq!(crowd(), before);
    });
}

#[test]
fn a_child_works_whatever_the_other_threads_were_doing() {
    on_each_runtime(&[FOUR_THREADS[0], ("OMP_WAIT_POLICY", "passive")], |_| {
        let executor = ExecutorManager::new().executor("inherited").unwrap();
        let task = || executor.run(check_loops).unwrap();
        let restart = || {
            terminate();
            parallel::info();
        };
        while_busy(&[&check_loops, &check_loops, &task, &restart], || {
            for _ in 0..60 {
                in_child(|| {
                    check_loops();
                    task();
                    assert_eq!(parallel::info().executors, ["inherited"]);
                    executor.blocking_terminate().unwrap();
                    terminate();
                    assert_eq!(parallel::info().live_threads, 0);
                });
            }
        });
    });
}

#[test]
fn a_fork_may_race_with_the_first_use() {
    on_each_runtime(FOUR_THREADS, |_| {
        for delay in 0..40 {
            in_child(|| {
                let info = || drop(parallel::info());
                while_busy(&[&check_loops, &info], || {
                    thread::sleep(std::time::Duration::from_micros(25 * delay));
                    in_child(|| {
                        check_loops();
                        info();
                    });
                });
            });
        }
    });
}

#[cfg(not(feature = "off"))]
#[test]
fn inherited_executors_start_afresh_and_unfinished_tasks_fail() {
    on_each_runtime(FOUR_THREADS, |_| {
        static RELEASED: AtomicBool = AtomicBool::new(false);
        static QUEUED_RAN: AtomicBool = AtomicBool::new(false);
        let manager = ExecutorManager::shared();
        let executor = manager.executor("model").unwrap();
        let finished = executor.spawn(|| 1).unwrap();
        host_tests::eventually("the first task ends", || finished.is_finished());
        let blocked = || host_tests::eventually("the release", || RELEASED.load(Relaxed));
        let running = executor.spawn(blocked).unwrap();
        let queued = executor.spawn(|| QUEUED_RAN.store(true, Relaxed)).unwrap();

        let mut tasks = Some((finished, running, queued));
        in_child(|| {
            let (finished, running, queued) = tasks.take().unwrap();
            assert_eq!(executor.run(crowd).unwrap().len(), 4);
            assert!(!QUEUED_RAN.load(Relaxed));
            assert_eq!(finished.join().unwrap(), 1);
            assert!(running.join().unwrap_err().is_forked());
            assert!(queued.join().unwrap_err().is_forked());
            assert_eq!(manager.executor("model").unwrap().run(|| 2).unwrap(), 2);
            assert!(manager.blocking_terminate().unwrap().joined >= 1);
            assert!(executor.is_terminated());
        });

        RELEASED.store(true, Relaxed);
        let (finished, running, queued) = tasks.unwrap();
        assert_eq!(finished.join().unwrap(), 1);
        running.join().unwrap();
        queued.join().unwrap();
        assert!(QUEUED_RAN.load(Relaxed) && !executor.is_terminated());
    });
}

#[test]
fn a_fork_inside_a_cap_or_a_hot_section_is_outside_any_body() {
    on_each_runtime(FOUR_THREADS, |_| {
        let executor =
            ExecutorManager::shared().idle_executor(ExecutorConfig::throughput()).unwrap();
        parallel::hot(|| {
            parallel::with_threads(2, || {
                crowd();
                in_child(|| {
                    assert!(parallel::threads() <= 2);
                    crowd();
                    executor.run(check_loops).unwrap();
                    terminate();
                });
            });
        });
    });
}

#[test]
fn foreign_code_may_have_warmed_the_runtime() {
    on_each_runtime(FOUR_THREADS, |runtime| {
        assert_eq!(Neighbour::linked_to(runtime).region(4, nothing), 4);
        in_child(|| {
            crowd();
            check_loops();
            terminate();
        });
    });
}

#[test]
fn the_fork_may_come_before_we_are_loaded() {
    on_each_runtime(FOUR_THREADS, |runtime| {
        assert_eq!(Neighbour::linked_to(runtime).region(4, nothing), 4);
        in_child(|| {
            let plugin = load(plugin_path());
            assert_eq!(call(&plugin, "plugin_primes", 100_000), 9592);
            assert!(stop(&plugin) >= 0);
        });
    });
}

#[test]
fn a_child_that_is_first_to_use_threads_has_them_all() {
    on_each_runtime(FOUR_THREADS, |_| {
        in_child(|| assert_eq!(crowd().len(), if OFF { 1 } else { 4 }))
    });
}
