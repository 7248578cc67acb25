//! Yielding, where the yielder is the only thread that can run the work.

use crate::common::{HAS_THREADS, pools};
use rayon::{ThreadPool, Yield};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Barrier};

/// Checks that `offer`'s work is pending, and that yielding runs it.
fn yields_to(pool: &ThreadPool, offer: impl Fn(&(dyn Fn() + Sync), Box<dyn FnOnce() + Send>)) {
    for yield_once in [rayon::yield_now, rayon::yield_local] {
        let has_run = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&has_run);
        let poll = || {
            assert_eq!(pool.current_thread_has_pending_tasks(), Some(true));
            assert_eq!(yield_once(), Some(Yield::Executed));
            assert!(has_run.load(Relaxed));
            assert_eq!(pool.current_thread_has_pending_tasks(), Some(false));
            assert_eq!(yield_once(), Some(Yield::Idle));
        };
        offer(&poll, Box::new(move || flag.store(true, Relaxed)));
    }
}

fn yields_to_every_kind_of_work(pool: &ThreadPool) {
    yields_to(pool, |poll, work| _ = rayon::join(poll, work));
    yields_to(pool, |poll, work| rayon::scope(|scope| (scope.spawn(|_| work()), poll()).1));
    yields_to(pool, |poll, work| (rayon::spawn(work), poll()).1);
}

#[test]
fn a_pools_only_thread_runs_its_pending_work() {
    for pool in pools(1) {
        pool.install(|| yields_to_every_kind_of_work(&pool));
    }
    assert_eq!((rayon::yield_now(), rayon_core::current_thread_has_pending_tasks()), (None, None));
}

#[test]
fn a_thread_runs_its_pending_work_while_the_other_is_blocked() {
    for pool in pools(2).iter().filter(|_| HAS_THREADS) {
        let barrier = Arc::new(Barrier::new(2));
        let blocked = Arc::clone(&barrier);
        pool.spawn(move || _ = (blocked.wait(), blocked.wait()));
        barrier.wait();
        pool.install(|| yields_to_every_kind_of_work(pool));
        pool.scope(|_| yields_to_every_kind_of_work(pool));
        barrier.wait();
    }
}

#[test]
fn yield_now_takes_the_work_of_a_blocked_thread() {
    for pool in pools(2).iter().filter(|_| HAS_THREADS) {
        let (stolen, is_done) = (Barrier::new(2), AtomicBool::new(false));
        let wait = || {
            while !is_done.load(Relaxed) {
                std::thread::yield_now()
            }
        };
        let poll = || {
            while !is_done.load(Relaxed) {
                rayon::yield_now();
            }
        };
        pool.join(
            || (stolen.wait(), rayon::join(wait, || is_done.store(true, Relaxed))),
            || (stolen.wait(), poll()),
        );
    }
}
