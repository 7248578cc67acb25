//! The threads of the process, as the kernel sees them.

use crate::common::*;
use crate::executors::executor;
use parallel::{BACKEND, BackendKind, ExecutorConfig, ExecutorManager};
use std::fs;

/// Runs `f` on the stream's threads that a config applies to.
fn on_configured_threads(executor: &parallel::Executor, f: impl Fn() + Sync) {
    let task = || if BACKEND == BackendKind::Bundled { on_every_thread(&f) } else { f() };
    executor.run(task).unwrap();
}

fn allowed_cpus() -> Vec<usize> {
    let status = fs::read_to_string("/proc/thread-self/status").unwrap();
    let list = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap();
    let ranges =
        list.trim().split(',').map(|range| range.split_once('-').unwrap_or((range, range)));
    ranges.flat_map(|(first, last)| first.parse().unwrap()..=last.parse().unwrap()).collect()
}

#[test]
fn no_thread_starts_before_a_loop_that_could_use_one() {
    alone(|| {
        let before = settled_os_threads();
        parallel::init().unwrap();
        parallel::set_threads(7).unwrap();
        assert_eq!(parallel::info().backend, BACKEND);
        parallel::for_each(0..0, |_| ());
        parallel::for_each(0..1, |_| nap(2));
        parallel::with_threads(1, || parallel::for_each(0..5, |_| nap(1)));
        let manager = ExecutorManager::shared();
        let _unused = manager.executor("unused").unwrap();
        assert_eq!(os_threads(), before);
        let ended = manager.blocking_terminate().unwrap();
        assert_eq!((ended.joined, ended.kept, os_threads()), (0, 0, before));

        on_every_thread(|| ());
        assert_eq!(os_threads(), before + if THREADED { 6 } else { 0 });
    });
}

#[test]
fn the_thread_count_returns_to_where_it_began() {
    let cycle = |before| {
        let manager = ExecutorManager::shared();
        for config in [ExecutorConfig::latency(), ExecutorConfig::throughput()] {
            let executor = manager.idle_executor(config).unwrap();
            executor.run_all([|| on_every_thread(assert_loops_work); 3]).unwrap();
        }
        on_every_thread(assert_loops_work);
        assert_eq!(os_threads() > before, THREADED);
        let kept = manager.blocking_terminate().unwrap().kept;
        assert!(kept == 0 || on_libomp());
        eventually("joined threads to leave the list", || os_threads() == before + kept);
    };
    alone(|| {
        let before = settled_os_threads();
        for_each_count(|_| cycle(before));
        assert!(!global_pool_was_started());
    });
}

#[test]
fn ended_threads_do_not_pile_up() {
    alone(|| {
        let before = settled_os_threads();
        let mappings = || fs::read_to_string("/proc/self/maps").unwrap().lines().count();
        let cycle = |_| {
            executor(ExecutorConfig::throughput()).run(|| ()).unwrap();
            eventually("the thread to exit", || os_threads() == before);
        };
        (0..20).for_each(cycle);
        let settled = mappings();
        (0..200).for_each(cycle);
        // A thread that is not joined keeps its stack and its guard page.
        assert!(mappings() < settled + 100);
        assert!(ExecutorManager::shared().blocking_terminate().unwrap().joined <= 1);
    });
}

#[test]
fn threads_carry_the_executors_name() {
    if !THREADED {
        return;
    }
    at_each_count(|_| {
        for (name, start) in [("decoder", "decoder"), ("a-very-long-näme-indeed", "a-very-long-")]
        {
            on_configured_threads(&ExecutorManager::new().executor(name).unwrap(), || {
                let comm = fs::read_to_string("/proc/thread-self/comm").unwrap();
                assert!(comm.starts_with(start), "{comm}");
            });
        }
    });
}

#[test]
fn pinning_is_off_by_default_and_stays_within_the_allowed_processors() {
    at_each_count(|_| {
        let allowed = allowed_cpus();
        let unpinned = executor(ExecutorConfig::latency());
        unpinned.run(|| on_every_thread(|| assert_eq!(allowed_cpus(), allowed))).unwrap();
        on_configured_threads(&executor(ExecutorConfig::latency().pin(true)), || {
            let cpus = allowed_cpus();
            assert_eq!(cpus.len(), if THREADED { 1 } else { allowed.len() });
            assert!(allowed.contains(&cpus[0]));
        });
        assert_eq!(allowed_cpus(), allowed);
    });
}

#[test]
fn threads_sleep_when_there_is_no_work() {
    fn running() -> usize {
        let tasks = fs::read_dir("/proc/self/task").unwrap();
        let stats =
            tasks.filter_map(|task| fs::read_to_string(task.ok()?.path().join("stat")).ok());
        stats.filter(|stat| stat.contains(") R ")).count()
    }
    let asleep = || eventually("the others to sleep", || (0..20).all(|_| running() == 1));
    at_each_count(|_| {
        let executor = executor(ExecutorConfig::latency());
        executor.run(|| on_every_thread(|| ())).unwrap();
        parallel::hot(|| on_every_thread(|| ()));
        asleep();
        parallel::set_wait_policy(parallel::WaitPolicy::Passive);
        parallel::hot(|| (on_every_thread(|| ()), asleep()));
        parallel::set_wait_policy(parallel::WaitPolicy::Adaptive);
        if BACKEND == BackendKind::Bundled && parallel::threads() > 1 {
            parallel::hot(|| {
                on_every_thread(|| ());
                nap(20);
                eventually("a thread that is kept ready", || running() > 1);
            });
        }
    });
}
