//! Panics, scopes, caps and scratch values.

use crate::backends::{A_HELPER_SLEEPS, Bundled, Observed, System};
use crate::hand_off::checked_loop;
use crate::harness::{Data, Meeting, Tally, large_model, model, race};
use loom_tests::{Scratch, for_each, join, scope, with_threads};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

/// Fails if `Region::outwait` does not wait after its own part has panicked.
#[test]
fn a_panic_reaches_the_caller_once_every_borrower_has_finished() {
    model::<Bundled, _>(2, 2, || {
        let borrowed = Data::default();
        let payload = catch_unwind(AssertUnwindSafe(|| {
            for_each::<Bundled, _>(0..2, |index| resume_unwind(Box::new(index + borrowed.get())));
        }));
        borrowed.add(2);
        assert!(*payload.unwrap_err().downcast::<usize>().unwrap() < 2);
        loom::skip_branch();
        checked_loop::<Bundled, 2>();
    });
}

/// Fails if `Region::outwait` does not wait for the children of its slot.
#[test]
fn a_scope_ends_only_after_the_tasks_of_its_tasks() {
    model::<Bundled, _>(2, 2, || {
        let ran = Data::default();
        scope::<Bundled, _>(|scope| {
            scope.spawn(|scope| {
                ran.add(1);
                scope.spawn(|_| ran.add(1));
            });
        });
        assert_eq!(ran.get(), 2);
    });
}

/// Fails if a thief takes no `Permits`.
#[test]
fn a_cap_limits_the_threads_at_work() {
    let crowded = large_model::<Bundled, _>(3, 1, || {
        let (entered, left, crowded) = (Tally::default(), Tally::default(), Tally::default());
        with_threads(2, || {
            for_each::<Bundled, _>(0..3, |_| {
                entered.add();
                loom::thread::yield_now();
                match entered.get() - left.get() {
                    1 => {}
                    2 => crowded.add(),
                    threads => panic!("{threads} threads are at work"),
                }
                left.add();
            });
        });
        assert_eq!(left.get(), 3);
        crowded.get() > 0
    });
    assert!(crowded.contains(&true));
}

/// The threads within the cap each keep a nested join open until another helper has gone to sleep.
///
/// Fails if `Thief::may_take` ignores the permits.
#[test]
fn a_helper_that_a_cap_turns_away_goes_to_sleep() {
    large_model::<Observed, _>(3, 1, || {
        let nested = || join::<Observed, _, _>(|| A_HELPER_SLEEPS.wait(), || ());
        with_threads(2, || join::<Observed, _, _>(nested, nested));
    });
}

/// The caller waits for its nested join with the lock held, while the other nested join has a
/// half on offer that needs the lock.
///
/// Fails if `Thief::may_take` ignores a waiter's root.
#[test]
fn a_lock_held_across_a_nested_join_does_not_deadlock() {
    large_model::<System, _>(3, 1, || {
        let (lock, all_busy, offered) =
            (loom::sync::Mutex::new(()), Meeting::of(3), Meeting::of(2));
        let holder = || {
            let _held = lock.lock().unwrap();
            join::<System, _, _>(|| all_busy.attend(), || (all_busy.attend(), offered.attend()));
        };
        let other = || {
            all_busy.attend();
            join::<System, _, _>(|| offered.attend(), || drop(lock.lock().unwrap()));
        };
        join::<System, _, _>(holder, other);
    });
}

/// Fails if `try_borrow` waits for a value that is in use.
#[test]
fn a_scratch_value_has_one_user_at_a_time() {
    let made = model::<Bundled, _>(1, 3, || {
        let scratch = Arc::new(Scratch::<Data>::default());
        let user = || {
            let scratch = Arc::clone(&scratch);
            move || {
                scratch.with(|value| value.add(1));
                scratch
                    .with(|outer| scratch.with(|inner| [outer, inner].map(|value| value.add(1))));
            }
        };
        race(user(), user());
        let values: Vec<Data> = Arc::into_inner(scratch).unwrap().into_values().collect();
        assert_eq!(values.iter().map(Data::get).sum::<usize>(), 6);
        values.len()
    });
    assert!(made.len() > 1 && made.iter().all(|made| (2..=4).contains(made)), "{made:?}");
}
