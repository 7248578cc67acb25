//! Scopes, and panics.

use crate::common::{HAS_THREADS, named_pool, pause, pool, pools};
use rayon::prelude::*;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, mpsc};
use std::thread;

/// Panics without a message.
fn fail(code: u32) {
    resume_unwind(Box::new(code))
}

fn failure(f: impl FnOnce()) -> u32 {
    *catch_unwind(AssertUnwindSafe(f)).unwrap_err().downcast().unwrap()
}

#[test]
fn both_halves_run_and_the_first_ones_panic_wins() {
    for pool in [1, 3].into_iter().flat_map(pools) {
        let ran = AtomicUsize::new(0);
        let half = |code| (pause(), ran.fetch_add(1, Relaxed), fail(code));
        let join = || _ = rayon::join(|| half(1), || half(2));
        assert_eq!(failure(|| pool.install(join)), 1);
        assert_eq!(failure(|| _ = pool.join(join, join)), 1);
        assert_eq!(ran.into_inner(), 6);
    }
}

#[test]
fn every_task_runs_after_a_panic() {
    for pool in [1, 3].into_iter().flat_map(pools) {
        let ran = AtomicUsize::new(0);
        let task = || (ran.fetch_add(1, Relaxed), fail(3)).1;
        assert_eq!(
            failure(|| pool.scope(|s| ((0..50).for_each(|_| s.spawn(|_| task())), task()).1)),
            3
        );
        assert_eq!(
            failure(|| pool.in_place_scope_fifo(|s| (0..50).for_each(|_| s.spawn_fifo(|_| task())))),
            3
        );
        assert_eq!(ran.into_inner(), 101);
    }
}

#[test]
fn tasks_may_be_spawned_from_loops_other_threads_other_pools_and_broadcasts() {
    let other = pool(2);
    for pool in [1, 3].into_iter().flat_map(pools) {
        let ran = AtomicUsize::new(0);
        let count = || {
            assert!(pool.current_thread_index().is_some());
            ran.fetch_add(1, Relaxed);
        };
        pool.scope(|scope| {
            (0..100).into_par_iter().for_each(|_| scope.spawn(|scope| scope.spawn(|_| count())));
            thread::scope(|threads| _ = threads.spawn(|| scope.spawn(|_| count())));
            other.install(|| scope.spawn(|_| count()));
            scope.spawn_broadcast(|scope, _| scope.spawn(|_| count()));
            scope.spawn(|_| count());
        });
        assert_eq!(ran.into_inner(), 103 + pool.current_num_threads());
    }
}

#[test]
fn a_join_does_not_wait_for_the_tasks_that_its_halves_spawn() {
    for pool in pools(3).iter().filter(|_| HAS_THREADS) {
        let ((sender, receiver), stolen) = (mpsc::channel(), std::sync::Barrier::new(2));
        let task = move |_: &rayon::Scope<'_>| assert_eq!(receiver.recv(), Ok(1));
        pool.scope(|scope| {
            rayon::join(|| stolen.wait(), || (stolen.wait(), scope.spawn(task)));
            sender.send(1).unwrap();
        });
    }
}

#[test]
fn a_fifo_scope_keeps_its_order_on_each_thread() {
    for pool in pools(3) {
        let log = Mutex::new(Vec::new());
        pool.scope_fifo(|scope| {
            for task in 0..500 {
                let log = &log;
                scope.spawn_fifo(move |_| log.lock().unwrap().push((thread::current().id(), task)));
            }
        });
        let log = log.into_inner().unwrap();
        assert_eq!(log.len(), 500);
        for (thread, _) in &log {
            assert!(
                log.iter().filter(|entry| entry.0 == *thread).is_sorted_by_key(|entry| entry.1)
            );
        }
    }
}

#[test]
fn an_endless_stream_of_tasks_from_outside_starves_no_job() {
    for pool in pools(1) {
        let (sender, has_run) = mpsc::channel();
        let waiting = &AtomicUsize::new(0);
        pool.in_place_scope(|scope| {
            let top_up = || {
                for _ in waiting.load(Relaxed)..100 {
                    waiting.fetch_add(1, Relaxed);
                    scope.spawn(move |_| _ = (pause(), waiting.fetch_sub(1, Relaxed)));
                }
            };
            top_up();
            pool.spawn(move || sender.send(()).unwrap());
            while has_run.try_recv().is_err() {
                top_up();
            }
        });
    }
}

#[test]
fn a_task_from_outside_does_not_overtake_a_broadcast() {
    thread_local!(static ROUND: Cell<u32> = const { Cell::new(0) });
    named_pool(1).in_place_scope(|scope| {
        for round in 1..300 {
            scope.spawn_broadcast(move |_, _| ROUND.set(round));
            scope.spawn(move |_| assert!(ROUND.get() >= round));
            thread::yield_now();
        }
    });
}
