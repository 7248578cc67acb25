//! A panic stops the work, waits for every borrower, and reaches the caller.

use crate::common::*;
use crate::nesting::visit_somehow;
use parallel::{for_each, join, scope};
use std::thread;

#[test]
fn the_payload_reaches_the_caller_and_the_threads_stay_usable() {
    property(20, |rng| {
        let len = 1 + length(rng, 12);
        let bad = rng.usize(..len);
        let visit = |index| {
            if index == bad {
                throw(index)
            }
        };
        assert_eq!(payload::<usize, _>(|| for_each(0..len, visit)), bad);
        assert_eq!(payload::<usize, _>(|| visit_somehow(0..len, rng.u64(..), &visit)), bad);
        assert_loops_work();
    });
}

#[test]
fn a_panic_waits_for_every_borrower() {
    at_each_count(|threads| {
        let caller = thread::current().id();
        for on_caller in [true, threads == 1] {
            let (inside, thrown) = (Count::default(), Count::default());
            let body = || {
                let _inside = inside.live();
                if (thread::current().id() == caller) == on_caller && thrown.add() == 0 {
                    throw("first");
                }
                nap(10);
            };
            assert_eq!(payload::<&str, _>(|| on_every_thread(body)), "first");
            assert_eq!(inside.get(), 0);
        }
    });
}

#[test]
fn a_panic_on_every_thread_leaks_no_payload() {
    at_each_count(|_| {
        let payloads = Count::default();
        let first = payload::<Live, _>(|| on_every_thread(|| throw(payloads.live())));
        assert_eq!(payloads.get(), 1);
        drop(first);
        on_every_thread(assert_loops_work);
    });
}

#[test]
fn each_thread_starts_only_a_few_slow_items_after_a_panic() {
    at_each_count(|threads| {
        // The panicking thread may be descheduled while it unwinds, so the best try counts.
        let late = (0..10).map(|_| {
            let (started, at_panic) = (Count::default(), std::sync::OnceLock::new());
            payload::<(), _>(|| {
                for_each(0..100_000, |_| {
                    if started.add() == 10 * threads {
                        let _note = OnDrop(|| _ = at_panic.set(started.get()));
                        throw(());
                    }
                    nap(1);
                });
            });
            started.get() - at_panic.get().unwrap()
        });
        assert!({ late }.any(|late| late <= 4 * threads));
    });
}

#[test]
fn join_resumes_a_panic_of_either_half_and_drops_the_other_result() {
    at_each_count(|threads| {
        let check = || {
            let values = Count::default();
            let (left, right) = (Meeting::of(threads.min(2)), Meeting::of(threads.min(2)));
            let good = |meeting: &Meeting| {
                meeting.attend();
                nap(2);
                values.live()
            };
            let bad = |meeting: &Meeting| {
                meeting.attend();
                throw(5_u8)
            };
            assert_eq!(payload::<u8, _>(|| join(|| bad(&left), || good(&left))), 5);
            assert_eq!(payload::<u8, _>(|| join(|| good(&right), || bad(&right))), 5);
            assert_eq!(values.get(), 0);
        };
        check();
        scope(|_| check());
    });
}

#[test]
fn a_panic_in_a_scope_drops_the_tasks_that_have_not_run() {
    at_each_count(|_| {
        for in_body in [true, false] {
            let tasks = Count::default();
            let body = |scope: &parallel::Scope<'_, '_>| {
                for index in 0..200 {
                    let task = tasks.live();
                    scope.spawn(move |_| {
                        let _task = task;
                        if index == 100 && !in_body {
                            throw(3_u8);
                        }
                    });
                }
                if in_body {
                    throw(3_u8);
                }
            };
            assert_eq!(payload::<u8, _>(|| scope(body)), 3);
            assert_eq!(tasks.get(), 0);
        }
    });
}

#[test]
fn a_panic_caught_in_a_body_does_not_stop_the_outer_loop() {
    at_each_count(|_| {
        let visits = Visits::new(100);
        for_each(0..100_usize, |outer| {
            visits.visit(payload(|| for_each(0..50, |_| throw(outer))));
        });
        visits.assert_each_once();
    });
}

#[test]
fn a_loop_may_run_while_its_caller_unwinds() {
    at_each_count(|_| {
        let done = Flag::default();
        payload::<(), _>(|| {
            let _cleanup = OnDrop(|| {
                on_every_thread(assert_loops_work);
                done.raise();
            });
            throw(())
        });
        assert!(done.is_raised());
    });
}
