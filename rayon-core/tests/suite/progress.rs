//! Programs that block, and still end.

use crate::common::{HAS_THREADS, beside_a_waiter, callers, named_pool, pause, pool, pools};
use rayon::prelude::*;
use std::sync::{Arc, Barrier, Mutex, mpsc};
use std::thread;

fn lock_across_a_nested_loop(total: &Mutex<usize>, item: impl Fn() + Sync) {
    (0..6).into_par_iter().for_each(|_| {
        let mut total = total.lock().unwrap();
        *total += (0..4).into_par_iter().map(|_| item()).count();
    });
}

#[test]
fn a_mutex_may_be_held_across_a_nested_loop() {
    let total = Mutex::new(0);
    callers(5, || lock_across_a_nested_loop(&total, pause));
    for pool in pools(4) {
        pool.install(|| lock_across_a_nested_loop(&total, pause));
    }
    assert_eq!(total.into_inner().unwrap(), 7 * 24);
}

/// Another caller gets the waiter's seat, and then blocks on the waiter's lock.
#[test]
fn a_mutex_may_be_held_across_a_loop_that_stalls_the_pool() {
    if !HAS_THREADS {
        return;
    }
    let (pool, mutex, entered) = (&pool(2), Mutex::new(0), Barrier::new(2));
    let second = || (entered.wait(), *mutex.lock().unwrap() *= 2);
    thread::scope(|threads| {
        pool.install(|| {
            let mut value = mutex.lock().unwrap();
            beside_a_waiter(|| _ = (threads.spawn(move || pool.install(second)), entered.wait()));
            *value += 1;
        });
    });
    assert_eq!(mutex.into_inner().unwrap(), 2);
}

#[test]
fn work_from_outside_runs_although_one_thread_waits_and_the_other_blocks_on_it() {
    for pool in pools(2).iter().filter(|_| HAS_THREADS) {
        pool.install(|| {
            beside_a_waiter(|| {
                for round in 0..50 {
                    let (sender, receiver) = mpsc::channel();
                    rayon::spawn(move || sender.send(round).unwrap());
                    assert_eq!(receiver.recv(), Ok(round));
                    let caller = thread::scope(|scope| scope.spawn(|| pool.install(|| 7)).join());
                    assert_eq!(caller.unwrap(), 7);
                }
            });
        });
    }
}

/// Both of the pool's threads are taken, and the job that they wait for blocks on the waiter's lock.
#[test]
fn a_job_runs_although_one_worker_waits_and_the_other_blocks_on_it() {
    let (pool, mutex) = (pool(2), Arc::new(Mutex::new(0)));
    let (done, wait) = mpsc::channel();
    let job = move || {
        let (mut value, shared) = (mutex.lock().unwrap(), Arc::clone(&mutex));
        beside_a_waiter(|| {
            let (started, has_started) = mpsc::channel();
            rayon::spawn(move || _ = (started.send(()), done.send(*shared.lock().unwrap())));
            has_started.recv().unwrap();
        });
        *value += 1;
    };
    if HAS_THREADS {
        pool.spawn(job);
        assert_eq!(wait.recv(), Ok(1));
        // The extra thread has no part in a broadcast, or in what follows.
        assert_eq!(pool.broadcast(|thread| thread.index()), [0, 1]);
        pool.scope(|scope| {
            (0..100).for_each(|_| scope.spawn(|_| assert!(rayon::current_thread_index() < Some(2))))
        });
    }
}

#[test]
fn a_producer_and_a_consumer_run_together() {
    for pool in pools(2).iter().filter(|_| HAS_THREADS) {
        let (sender, receiver) = mpsc::sync_channel(1);
        let produce = move || (0..100).for_each(|item| sender.send(item).unwrap());
        assert_eq!(pool.join(produce, move || receiver.iter().sum::<u32>()).1, 4950);

        let (sender, receiver) = mpsc::channel();
        let received = pool.scope(move |scope| {
            scope.spawn(move |_| sender.send(1).unwrap());
            receiver.recv()
        });
        assert_eq!(received, Ok(1));
    }
}

#[test]
fn as_many_jobs_run_at_once_as_the_pool_has_threads() {
    for pool in pools(5) {
        let threads = pool.current_num_threads();
        let (barrier, (done, wait)) = (Arc::new(Barrier::new(threads)), mpsc::channel());
        for (barrier, done) in std::iter::repeat_n((Arc::clone(&barrier), done), threads) {
            pool.spawn(move || done.send(barrier.wait().is_leader()).unwrap());
        }
        assert_eq!(wait.iter().filter(|is_leader| *is_leader).count(), 1);
        let meet = |scope: &rayon::Scope<'_>| {
            let barriers = std::iter::repeat_n(Arc::clone(&barrier), threads);
            barriers.for_each(|barrier| scope.spawn(move |_| _ = barrier.wait()));
        };
        pool.scope(meet);
        pool.in_place_scope(meet);
    }
}

#[test]
fn pools_of_one_thread_call_back_into_each_other() {
    for (outer, inner) in [(pool(1), pool(2)), (named_pool(1), pool(2)), (pool(1), named_pool(2))] {
        let back = |item: u32| outer.install(|| (pause(), item).1);
        let sum =
            outer.install(|| inner.install(|| (0..200).into_par_iter().map(back).sum::<u32>()));
        assert_eq!(sum, 19_900);
    }
}

#[test]
fn a_chain_of_spawns_needs_no_stack_and_outlives_its_pool() {
    fn link(left: u32, done: mpsc::Sender<u32>) {
        match left {
            0 => done.send(0).unwrap(),
            _ => rayon::spawn(move || link(left - 1, done)),
        }
    }
    for pool in pools(2) {
        let (done, wait) = mpsc::channel();
        pool.spawn(|| link(50_000, done));
        drop(pool);
        assert_eq!(wait.recv(), Ok(0));
    }
}
