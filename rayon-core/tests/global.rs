//! What changes the global pool. The steps build on each other, so they are one test.

mod common;

use common::{HAS_THREADS, Indexes, callers, named_pool};
use parallel::{ExecutorManager, InParallel, TerminateError};
use rayon::prelude::*;
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Barrier};
use std::thread;

fn count(threads: usize) -> usize {
    if HAS_THREADS { threads } else { 1 }
}

fn terminate() {
    ExecutorManager::shared().blocking_terminate().unwrap();
    assert_eq!(parallel::info().live_threads, 0);
}

fn all_threads_meet() {
    let all = Barrier::new(rayon::current_num_threads());
    rayon::scope(|scope| {
        (0..rayon::current_num_threads()).for_each(|_| scope.spawn(|_| _ = all.wait()))
    });
}

fn the_count_is_shared_with_parallel() {
    parallel::for_each(0..1000, |_| ());
    rayon::ThreadPoolBuilder::new().num_threads(3).build_global().unwrap();
    assert_eq!(parallel::threads(), count(3));
    for threads in [9, 1, 4] {
        parallel::set_threads(threads).unwrap();
        assert_eq!(rayon::current_num_threads(), count(threads));
        callers(3, || Indexes::new(count(threads)).visit_nested());
        all_threads_meet();
    }
    assert!(rayon::ThreadPoolBuilder::new().build_global().is_err());
}

fn the_bridges_to_rayon_work() {
    assert!(parallel::info().rayon_patched);
    assert_eq!((0..100_u32).into_par_iter().in_parallel().sum::<u32>(), 4950);
    if let Some(pool) = parallel::rayon_pool() {
        assert_eq!(pool.install(rayon::current_num_threads), parallel::threads());
        let all = Barrier::new(4);
        let name = |_| (all.wait(), thread::current().name().unwrap().starts_with("named-")).1;
        parallel::borrow_rayon_pool(Arc::new(named_pool(4))).unwrap();
        assert_eq!(parallel::map(0..4, name).iter().filter(|is_named| **is_named).count(), 3);
        parallel::borrow_global_rayon_pool().unwrap();
        assert!(!parallel::map(0..4, name).contains(&true));
    }
}

fn a_broadcast_holds_until_a_termination() {
    thread_local!(static IS_MARKED: Cell<bool> = const { Cell::new(false) });
    let all_marked = || (0..1000).into_par_iter().all(|_| IS_MARKED.get());
    rayon::broadcast(|_| IS_MARKED.set(true));
    assert!(all_marked() && parallel::with_threads(2, all_marked));
    assert!(ExecutorManager::new().executor("task").unwrap().run(all_marked).is_ok_and(|all| all));
    parallel::with_threads(2, || Indexes::new(count(2)).visit_nested());
    all_threads_meet();

    terminate();
    assert_eq!(rayon::join(|| thread::current().id(), || ()).0, thread::current().id());
}

fn a_termination_is_refused_from_inside() {
    let terminate = || ExecutorManager::shared().blocking_terminate();
    assert!(matches!(rayon::scope(|_| terminate()), Err(TerminateError::Inside)));
    assert!(matches!(named_pool(2).install(terminate), Err(TerminateError::Inside)));
}

fn no_job_is_lost_to_terminations_and_resizing() {
    let (pools, ran, stop) =
        (common::pools(3), Arc::new(AtomicUsize::new(0)), AtomicBool::new(false));
    let job = || {
        let ran = Arc::clone(&ran);
        move || (0..10).into_par_iter().for_each(|_| _ = ran.fetch_add(1, Relaxed))
    };
    thread::scope(|threads| {
        threads.spawn(|| {
            for threads in [2, 4, 3].into_iter().cycle().take_while(|_| !stop.load(Relaxed)) {
                ExecutorManager::shared().blocking_terminate().unwrap();
                parallel::set_threads(threads).unwrap();
                common::pause();
            }
        });
        callers(3, || {
            for _ in 0..100 {
                rayon::spawn(job());
                job()();
                for pool in &pools {
                    pool.spawn(job());
                    pool.install(job());
                    assert_eq!(pool.broadcast(|_| ()).len(), count(3));
                }
            }
        });
        stop.store(true, Relaxed);
    });
    terminate();
    assert_eq!(ran.load(Relaxed), 3 * 100 * 60);
}

#[test]
fn the_global_pool_follows_parallel() {
    the_count_is_shared_with_parallel();
    the_bridges_to_rayon_work();
    a_broadcast_holds_until_a_termination();
    a_termination_is_refused_from_inside();
    no_job_is_lost_to_terminations_and_resizing();
}
