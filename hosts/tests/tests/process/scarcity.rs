//! When threads cannot be created, and when there is little to do.

use crate::{FOUR_THREADS, expect_threads, terminate};
use host_tests::{check_loops, crowd, eventually, on_each_runtime, spread, thread_id, thread_ids};
use parallel::{ExecutorManager, Refusal};
use std::fs;

/// Runs `f` with no address space left for a thread's stack. Unlike a limit on processes, this
/// binds the superuser too.
fn without_new_threads(f: impl FnOnce()) {
    let limit = |bytes| {
        let limit = libc::rlimit { rlim_cur: bytes, rlim_max: libc::RLIM_INFINITY };
        // SAFETY: the pointer is valid.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) }, 0);
    };
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let size = status.split("VmSize:").nth(1).unwrap().split_whitespace().next().unwrap();
    limit((size.parse::<libc::rlim_t>().unwrap() + 4096) << 10);
    f();
    limit(libc::RLIM_INFINITY);
}

#[test]
fn loops_finish_on_the_threads_there_are() {
    // A thread's own heap would briefly take more address space than is measured later.
    on_each_runtime(&[FOUR_THREADS[0], ("MALLOC_ARENA_MAX", "1")], |_| {
        without_new_threads(|| {
            assert_eq!(spread(1, check_loops).len(), 1);
            assert!(parallel::rayon_pool().is_none());
        });
        eventually("a first worker", || parallel::hot(|| parallel::info().live_threads > 0));
        let some = thread_ids().len();
        without_new_threads(|| assert_eq!(spread(some, check_loops).len(), some));
        assert_eq!(crowd().len(), 4);
        terminate();
        expect_threads(1);
    });
}

#[test]
fn an_executor_refuses_and_later_succeeds() {
    on_each_runtime(FOUR_THREADS, |_| {
        let executor = ExecutorManager::shared().executor("scarce").unwrap();
        let mut closure = None;
        without_new_threads(|| {
            let error = executor.spawn(crowd).unwrap_err();
            assert!(matches!(error.reason(), Refusal::NoThread(_)));
            assert!(error.to_string().contains("could not start a thread"));
            closure = Some(error.into_inner());
        });
        assert_eq!(executor.spawn(closure.unwrap()).unwrap().join().unwrap().len(), 4);
    });
}

#[test]
fn idle_threads_sleep() {
    on_each_runtime(FOUR_THREADS, |_| {
        let executor = ExecutorManager::shared().executor("idle").unwrap();
        executor.run(crowd).unwrap();
        crowd();
        let status = |id| fs::read_to_string(format!("/proc/self/task/{id}/status")).unwrap();
        let others = || thread_ids().into_iter().filter(|&id| id != thread_id());
        // The status has the counts of context switches, so it changes if a thread polls.
        let switches = |id| status(id).split_once("voluntary_ctxt").unwrap().1.to_owned();
        eventually("every worker sleeps", || {
            let before: Vec<_> = others().map(switches).collect();
            std::thread::sleep(std::time::Duration::from_millis(100));
            others().all(|id| status(id).contains("(sleeping)"))
                && others().map(switches).eq(before)
        });
    });
}
