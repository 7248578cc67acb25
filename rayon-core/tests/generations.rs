//! Terminations, and a global pool that has broadcast. The tests take turns, each on new threads.

mod common;

use common::{HAS_THREADS, pause, pools};
use parallel::ExecutorManager;
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Mutex, mpsc};

/// Runs `test` alone, and checks that a termination then leaves no thread.
fn take_turn(threads: usize, test: impl FnOnce()) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    if HAS_THREADS {
        parallel::set_threads(threads).unwrap();
        test();
        ExecutorManager::shared().blocking_terminate().unwrap();
        assert_eq!(parallel::info().live_threads, 0);
    }
}

/// Keeps a pool for good, as a library does in a static.
fn keep(pool: ThreadPool) {
    static KEPT: Mutex<Vec<ThreadPool>> = Mutex::new(Vec::new());
    KEPT.lock().unwrap().push(pool);
}

/// Work that waits until a termination has begun, and then goes through pools that have no threads.
fn late_work() -> impl FnOnce() + Send {
    let (sender, has_begun) = mpsc::channel();
    let witness = ThreadPoolBuilder::new().num_threads(1);
    let witness = witness.exit_handler(move |_| sender.send(()).unwrap()).build().unwrap();
    let [first, second] = pools(3);
    move || {
        has_begun.recv().unwrap();
        let work = || (0..50).into_par_iter().for_each(|_| pause());
        first.install(|| (work(), second.install(work)));
        second.spawn(move || (work(), first.spawn(work), keep(first)).0);
        [witness, second].into_iter().for_each(keep);
    }
}

#[test]
fn a_termination_joins_the_threads_that_a_job_starts_in_other_pools() {
    take_turn(2, || rayon::spawn(late_work()));
}

#[test]
fn a_termination_joins_the_threads_that_an_executors_task_starts_in_pools() {
    let work = || {
        let work = late_work();
        move || (work(), rayon::spawn(pause)).0
    };
    take_turn(2, || drop(ExecutorManager::shared().executor("late").unwrap().spawn(work())));
}

#[test]
fn a_worker_that_helps_a_capped_join_has_no_index_beyond_the_cap() {
    take_turn(8, || {
        rayon::broadcast(|_| ());
        for _ in 0..20 {
            let both = Barrier::new(2);
            let check = || {
                both.wait();
                assert_eq!(rayon::current_thread_index(), None);
            };
            parallel::with_threads(2, || parallel::join(check, check));
        }
    });
}

#[test]
fn a_hot_helper_makes_way_for_the_work_of_a_pool_that_has_broadcast() {
    take_turn(2, || {
        rayon::broadcast(|_| ());
        let both = Barrier::new(2);
        parallel::hot(|| {
            parallel::join(|| both.wait(), || both.wait());
            rayon::scope(|scope| (scope.spawn(|_| _ = both.wait()), both.wait()));
        });
    });
}

#[test]
fn handlers_never_share_an_index_with_a_thread_from_before_a_termination() {
    static IN_USE: AtomicBool = AtomicBool::new(false);
    static CLASHES: AtomicUsize = AtomicUsize::new(0);
    fn use_index(meanwhile: impl FnOnce()) {
        CLASHES.fetch_add(IN_USE.swap(true, SeqCst).into(), SeqCst);
        meanwhile();
        (0..10).for_each(|_| pause());
        IN_USE.store(false, SeqCst);
    }
    take_turn(2, || {
        let builder = ThreadPoolBuilder::new().num_threads(1);
        let builder = builder.start_handler(|_| (use_index(pause), rayon::join(pause, pause)).0);
        let pool = builder.exit_handler(|_| use_index(pause)).build().unwrap();
        for _ in 0..10 {
            let both = Arc::new(Barrier::new(2));
            let theirs = Arc::clone(&both);
            pool.spawn(move || use_index(|| _ = (theirs.wait(), theirs.wait())));
            both.wait();
            ExecutorManager::shared().terminate();
            pool.spawn(|| use_index(pause));
            both.wait();
        }
    });
    assert_eq!(CLASHES.load(SeqCst), 0);
}
