//! Applications that use rayon too.

use crate::{FOUR_THREADS, expect_threads, terminate};
use host_tests::{check_loops, crowd, eventually, in_child, on_each_runtime, spread};
use host_tests::{thread_id, thread_ids};
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

fn lend_a_pool(threads: usize) -> Arc<ThreadPool> {
    let pool = Arc::new(ThreadPoolBuilder::new().num_threads(threads).build().unwrap());
    parallel::borrow_rayon_pool(Arc::clone(&pool)).unwrap();
    pool
}

fn check_rayon() {
    assert_eq!((0..5000_u64).into_par_iter().sum::<u64>(), 12_497_500);
}

#[test]
fn the_global_pool_is_never_started() {
    on_each_runtime(FOUR_THREADS, |_| {
        crowd();
        parallel::rayon_pool().unwrap().install(check_rayon);
        ThreadPoolBuilder::new().num_threads(1).build_global().unwrap();
    });
}

#[test]
fn a_borrowed_pool_is_the_only_one() {
    on_each_runtime(FOUR_THREADS, |_| {
        crowd();
        let pool = lend_a_pool(3);
        expect_threads(4);
        let all = thread_ids();
        assert_eq!(parallel::threads(), 3);
        assert!(crowd().is_subset(&all) && pool.install(crowd).is_subset(&all));
        assert!(Arc::ptr_eq(&parallel::rayon_pool().unwrap(), &pool));
        assert_eq!(terminate(), 3);
        assert!(crowd().is_subset(&all));
        assert_eq!(thread_ids(), all);
        in_child(|| assert_eq!((crowd().len(), terminate()), (3, 0)));
    });
}

#[test]
fn the_global_pool_can_be_borrowed() {
    on_each_runtime(&[("RAYON_NUM_THREADS", "3")], |_| {
        parallel::borrow_global_rayon_pool().unwrap();
        assert!(spread(3, check_rayon).len() >= 3);
        (0..8).into_par_iter().for_each(|_| check_loops());
        assert_eq!((thread_ids().len(), parallel::info().live_threads), (4, 0));
    });
}

#[test]
fn rayon_code_runs_on_our_pool() {
    on_each_runtime(FOUR_THREADS, |_| {
        let pool = parallel::rayon_pool().unwrap();
        pool.install(|| (0..8).into_par_iter().for_each(|_| check_loops()));
        let workers = pool.broadcast(|_| thread_id());
        assert_eq!(workers.len(), 4);
        assert!(crowd().iter().all(|id| workers.contains(id) || *id == thread_id()));
        drop(pool);
        assert_eq!(terminate(), 0);
        expect_threads(1);
    });
}

fn rayon_under_a_mutex(pool: &ThreadPool) {
    let total = Mutex::new(0);
    let add = |_| {
        let mut total = total.lock().unwrap();
        let nap = |_| thread::sleep(Duration::from_micros(50));
        *total += pool.install(|| (0..8).into_par_iter().map(nap).count());
    };
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| (0..30).for_each(|_| parallel::for_each(0..5, add)));
        }
    });
    assert_eq!(*total.lock().unwrap(), 2 * 30 * 5 * 8);
}

/// The thread that holds the mutex waits for a worker, which waits in `rayon::join` and is the only
/// one free to take a job. If it went to help with a loop whose body wants the mutex, none would
/// ever return.
fn a_waiting_worker_is_offered_a_loop(pool: &ThreadPool) {
    let [stolen, released] = [const { AtomicBool::new(false) }; 2];
    let wait = |flag: &AtomicBool| eventually("the flag", || flag.load(SeqCst));
    let mutex = Mutex::new(());
    thread::scope(|scope| {
        scope.spawn(|| {
            wait(&stolen);
            parallel::for_each(0..16, |item| {
                if item == 0 {
                    thread::sleep(Duration::from_millis(100));
                    released.store(true, SeqCst);
                }
                drop(mutex.lock());
            });
        });
        parallel::for_each(0..1, |_| {
            let _held = mutex.lock();
            pool.join(|| wait(&stolen), || (stolen.store(true, SeqCst), wait(&released)));
        });
    });
}

#[test]
fn a_body_may_hold_a_mutex_across_rayon_calls() {
    on_each_runtime(&[], |_| {
        for borrowed in [false, true] {
            for threads in [2, 4] {
                parallel::set_threads(threads).unwrap();
                let pool =
                    if borrowed { lend_a_pool(threads) } else { parallel::rayon_pool().unwrap() };
                a_waiting_worker_is_offered_a_loop(&pool);
                rayon_under_a_mutex(&pool);
                assert!(crowd().len() >= threads);
            }
        }
    });
}

#[test]
fn a_job_of_another_pool_is_helped_by_the_borrowed_one() {
    on_each_runtime(&[("RAYON_NUM_THREADS", "3")], |_| {
        let other = ThreadPoolBuilder::new().num_threads(1).build().unwrap();
        other.install(parallel::borrow_global_rayon_pool).unwrap();
        assert_eq!(parallel::threads(), 3);
        other.install(|| {
            assert!(crowd().len() >= 3);
            // The job goes on, so a helper queued in its pool would never run.
            assert!(thread::spawn(crowd).join().unwrap().len() >= 3);
        });
    });
}
