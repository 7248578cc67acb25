//! Forking.

use crate::native::{Neighbour, call, load, nothing, plugin_path, stop, symbol};
use crate::{BUNDLED, FOUR_THREADS, OFF, expect_threads, keeps_threads, terminate, while_busy};
use host_tests::{Process, check_loops, crowd, in_child, on_each_runtime, runtimes};
use parallel::{ExecutorConfig, ExecutorManager};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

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
        use std::sync::atomic::AtomicBool;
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

fn load_the_plugin_in_a_child(runtime: &str) {
    assert_eq!(Neighbour::linked_to(runtime).region(4, nothing), 4);
    in_child(|| {
        let plugin = load(std::env::var_os("PLUGIN").unwrap());
        assert_eq!(call(&plugin, "plugin_primes", 100_000), 9592);
        assert!(stop(&plugin) >= 0);
    });
}

#[test]
fn the_fork_may_come_before_we_are_loaded_even_without_proc() {
    Process::body(load_the_plugin_in_a_child);
    for runtime in runtimes() {
        // libomp needs /proc if it finds a file in /dev/shm from an earlier process of its number.
        let script = "mount -t tmpfs none /dev/shm && mount -t tmpfs none /proc";
        let without_proc = Process::again_after_mounting(script, runtime);
        for process in without_proc.into_iter().chain([Process::again(runtime)]) {
            let process = process.env("PARALLEL_OPENMP_LIB", runtime).env("PLUGIN", plugin_path());
            process.envs(FOUR_THREADS).check();
        }
    }
}

/// The plugin's handlers are registered later, so the host's run between them.
#[test]
fn the_hosts_older_fork_handlers_may_use_the_plugin_and_terminate() {
    type Count = extern "C" fn(u32) -> i32;
    static PLUGIN: OnceLock<(Count, Count, extern "C" fn() -> i32)> = OnceLock::new();
    static SUCCESSES: AtomicUsize = AtomicUsize::new(0);
    fn use_plugin() -> bool {
        PLUGIN
            .get()
            .is_some_and(|(plain, in_task, _)| [plain(30_000), in_task(30_000)] == [3245; 2])
    }
    extern "C" fn handler() {
        if use_plugin() && PLUGIN.get().unwrap().2() >= 0 {
            SUCCESSES.fetch_add(1, Relaxed);
        }
    }
    Process::body(|phase| {
        // libomp's own handlers must be the oldest, as they lock it.
        parallel::init().unwrap();
        let [prepare, parent, child] =
            ["prepare", "parent", "child"].map(|name| (name == phase).then_some(handler as _));
        // SAFETY: the handler may run at any time.
        unsafe { libc::pthread_atfork(prepare, parent, child) };
        let plugin = load(plugin_path());
        let [plain, in_task] =
            ["plugin_primes", "plugin_primes_in_task"].map(|name| symbol(&plugin, name));
        PLUGIN.get_or_init(|| (plain, in_task, symbol(&plugin, "plugin_stop")));
        for _ in 0..5 {
            assert!(use_plugin());
            in_child(|| {
                assert_eq!(SUCCESSES.load(Relaxed), usize::from(phase != "parent"));
                assert!(use_plugin() && stop(&plugin) >= 0);
            });
            assert_eq!(SUCCESSES.swap(0, Relaxed), usize::from(phase != "child"));
        }
        std::mem::forget(plugin);
    });
    for runtime in runtimes() {
        for phase in ["prepare", "parent", "child"] {
            Process::again(phase).env("PARALLEL_OPENMP_LIB", runtime).envs(FOUR_THREADS).check();
        }
    }
}

#[test]
fn a_child_that_is_first_to_use_threads_has_them_all() {
    on_each_runtime(FOUR_THREADS, |_| {
        in_child(|| assert_eq!(crowd().len(), if OFF { 1 } else { 4 }))
    });
}

#[cfg(not(feature = "off"))]
#[test]
fn a_child_that_returns_into_shared_work_aborts_and_says_why() {
    /// Forks. The child returns at once, and the parent when it has seen the child abort.
    fn fork_and_return() {
        let (no_core, mut status) = (libc::rlimit { rlim_cur: 0, rlim_max: 0 }, 0);
        // SAFETY: the pointers are valid. The child has a copy of everything.
        unsafe {
            libc::setrlimit(libc::RLIMIT_CORE, &no_core);
            match libc::fork() {
                0 => {
                    libc::alarm(120);
                    return;
                }
                child => assert_eq!(libc::waitpid(child, &mut status, 0), child),
            };
        }
        assert!(libc::WIFSIGNALED(status) && libc::WTERMSIG(status) == libc::SIGABRT, "{status}");
    }
    Process::body(|case| {
        let (shape, forker) = case.split_once(' ').unwrap();
        let (caller, inside, forked) =
            (thread::current().id(), AtomicUsize::new(0), OnceLock::new());
        let body = || {
            inside.fetch_add(1, Relaxed);
            host_tests::eventually("both bodies run", || inside.load(Relaxed) >= 2);
            if (thread::current().id() == caller) == (forker == "caller") && forked.get().is_none()
            {
                fork_and_return();
                forked.get_or_init(|| ());
            }
            host_tests::eventually("the fork", || forked.get().is_some());
        };
        match shape {
            "loop" => parallel::for_each(&mut [0; 64], |_| body()),
            "join" => _ = parallel::join(body, body),
            "scope" => parallel::scope(|scope| (0..2).for_each(|_| scope.spawn(|_| body()))),
            _ => ExecutorManager::new().executor("forks").unwrap().run(fork_and_return).unwrap(),
        }
    });
    for runtime in runtimes() {
        let shared = ["loop", "join", "scope"]
            .map(|shape| ["caller", "helper"].map(|forker| format!("{shape} {forker}")));
        for case in shared.as_flattened().iter().map(String::as_str).chain(["executor stream"]) {
            let process = Process::again(case).env("PARALLEL_OPENMP_LIB", runtime);
            let output = process.env("PARALLEL_NUM_THREADS", "2").check();
            assert!(output.contains("forked inside a loop body or task has returned"), "{output}");
        }
    }
}
