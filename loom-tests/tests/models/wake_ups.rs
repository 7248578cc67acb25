//! No wake-up is lost. The bodies here wait for one another, so a lost one is a deadlock.

use crate::backends::{Bundled, System, stir};
use crate::harness::{Meeting, model};
use loom_tests::{Backend, join, scope, with_threads};

/// A join whose halves must run at the same time.
pub fn join_at<B: Backend>(meeting: &Meeting) {
    join::<B, _, _>(|| meeting.attend(), || meeting.attend());
}

/// Has a helper start a nested join, with which only the waiting caller can help.
fn nested_join_on_a_helper<B: Backend>() {
    let (outer, inner) = (Meeting::of(2), Meeting::of(2));
    join::<B, _, _>(|| outer.attend(), || (outer.attend(), join_at::<B>(&inner)));
}

/// Fails if `IdleSet::leave` or `Locked::unlock` has no fence, or `Helper::serve` no last look.
#[test]
fn a_helper_that_is_falling_asleep_misses_no_region() {
    model::<Bundled, _>(2, 2, || {
        stir();
        join_at::<Bundled>(&Meeting::of(2));
    });
}

/// Fails if a searcher that finds work wakes nobody.
#[test]
fn a_searcher_that_finds_work_wakes_another() {
    model::<Bundled, _>(3, 1, || {
        let meeting = Meeting::of(3);
        join::<Bundled, _, _>(|| join_at::<Bundled>(&meeting), || meeting.attend());
    });
}

/// Fails if `finish` wakes no sleeper.
#[test]
fn the_last_helper_to_leave_wakes_the_caller() {
    model::<Bundled, _>(2, 2, || join_at::<Bundled>(&Meeting::of(2)));
}

/// Fails if `wait` has no fence or no last look, or `Region::wake` wakes no waiter.
#[test]
fn a_parked_caller_wakes_for_a_nested_region() {
    model::<Bundled, _>(2, 2, nested_join_on_a_helper::<Bundled>);
}

/// Fails if a team's threads leave before its leader, or `finish` does not wake them.
#[test]
fn a_team_stays_for_nested_regions_and_wakes_at_the_end() {
    model::<System, _>(2, 2, || {
        join::<System, _, _>(|| join_at::<System>(&Meeting::of(2)), || ());
    });
}

/// Fails if `Scope::push` does not announce its task.
#[test]
fn a_scope_that_ran_dry_gets_help_again() {
    model::<Bundled, _>(2, 2, || {
        let meetings = [Meeting::of(2), Meeting::of(2)];
        scope::<Bundled, _>(|scope| {
            for meeting in &meetings {
                scope.spawn(|_| meeting.attend());
                meeting.attend();
            }
        });
    });
}

/// The caller has three items at once, of which its announcement fetches help for one.
///
/// Fails if a woken waiter wakes nobody, and nor does a thief that leaves work behind.
#[test]
fn each_thief_fetches_the_next() {
    model::<System, _>(3, 0, || {
        let meeting = Meeting::of(3);
        scope::<System, _>(|scope| {
            loom::thread::yield_now();
            (0..2).for_each(|_| scope.spawn(|_| meeting.attend()));
            meeting.attend();
        });
    });
}

/// Two threads wait above a third, which offers them a half each.
///
/// Fails if `wake_waiters` stops at a waiter that is awake.
#[test]
fn a_woken_waiter_wakes_the_next() {
    model::<System, _>(3, 0, || {
        let (stolen, meeting) = ([Meeting::of(2), Meeting::of(2)], Meeting::of(3));
        let innermost =
            || join::<System, _, _>(|| join_at::<System>(&meeting), || meeting.attend());
        let inner =
            || join::<System, _, _>(|| stolen[1].attend(), || (stolen[1].attend(), innermost()));
        join::<System, _, _>(|| stolen[0].attend(), || (stolen[0].attend(), inner()));
    });
}

/// The caller waits above a cap, and parks because that is full. The thread with the permit then
/// goes on to work outside the cap.
///
/// Fails if `Loot::run` wakes nobody after it has given its permits back.
#[test]
fn a_permit_that_comes_back_wakes_a_thread() {
    model::<System, _>(3, 0, || {
        let (stolen, started, ran) = (Meeting::of(2), Meeting::of(1), Meeting::of(1));
        scope::<System, _>(|outer| {
            let capped = || {
                scope::<System, _>(|inner| {
                    inner.spawn(|_| {
                        started.look_in();
                        outer.spawn(|_| ran.wait());
                        (0..5).for_each(|_| loom::thread::yield_now());
                    });
                    started.wait();
                    inner.spawn(|_| ran.look_in());
                    ran.wait();
                });
            };
            let first = || (stolen.attend(), started.wait());
            join::<System, _, _>(first, || (stolen.attend(), with_threads(2, capped)));
        });
    });
}
