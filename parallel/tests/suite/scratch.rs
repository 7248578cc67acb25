//! Scratch values: one for each body that runs at the same time.

use crate::common::*;
use parallel::{Scratch, for_each};

#[test]
fn values_are_reused_across_loops_and_collected_afterwards() {
    at_each_count(|threads| {
        let mut sums = Scratch::<usize>::default();
        assert_eq!(sums.iter_mut().count(), 0);
        for _ in 0..10 {
            for_each(0..1000, |index| sums.with(|sum| *sum += index));
        }
        assert!(sums.iter_mut().count() <= threads);
        let meeting = Meeting::of(threads);
        on_every_thread(|| sums.with(|_| meeting.attend()));
        assert_eq!(sums.iter_mut().count(), threads);
        assert_eq!(sums.into_values().sum::<usize>(), 4_995_000);
    });
}

#[test]
fn a_thread_keeps_its_values_when_calls_nest_or_alternate() {
    at_each_count(|threads| {
        let scratches = [(); 10].map(|()| Scratch::new(|| std::thread::current().id()));
        let meetings = [(); 10].map(|()| Meeting::of(threads));
        let done = Meeting::of(threads);
        on_every_thread(|| {
            for (scratch, meeting) in scratches.iter().zip(&meetings) {
                scratch.with(|_| scratch.with(|_| meeting.attend()));
            }
            let me = std::thread::current().id();
            for scratch in scratches.iter().cycle().take(100) {
                scratch.with(|outer| scratch.with(|inner| assert_eq!([*outer, *inner], [me; 2])));
            }
            done.attend();
        });
        assert!(scratches.into_iter().all(|scratch| scratch.into_values().count() == 2 * threads));
    });
}

#[test]
fn threads_that_come_one_after_another_share_one_value() {
    let scratch = Scratch::<usize>::default();
    let (done, all) = (Count::default(), Meeting::of(8));
    std::thread::scope(|scope| {
        for turn in 0..8 {
            let (scratch, done, all) = (&scratch, &done, &all);
            scope.spawn(move || {
                eventually("a turn", || done.get() == turn);
                scratch.with(|uses| *uses += 1);
                done.add();
                all.attend();
            });
        }
    });
    assert!(scratch.into_values().eq([8]));
}

#[test]
fn callers_and_nested_bodies_never_share_a_value() {
    at_each_count(|_| {
        let uses = Scratch::new(|| (false, 0));
        let borrow = |inner: &dyn Fn()| {
            uses.with(|(in_use, count)| {
                assert!(!std::mem::replace(in_use, true));
                inner();
                (*in_use, *count) = (false, *count + 1);
            });
        };
        let work = || for_each(0..20, |_| borrow(&|| for_each(0..9, |_| borrow(&|| spin(2000)))));
        std::thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(work)));
        assert_eq!(uses.into_values().map(|(_, count)| count).sum::<usize>(), 600);
    });
}

#[test]
fn a_panic_in_a_body_or_in_making_a_value_leaks_nothing() {
    at_each_count(|threads| {
        let (values, made) = (Count::default(), Count::default());
        let scratch = Scratch::new(|| if made.add() == 0 { throw(()) } else { values.live() });
        payload::<(), _>(|| scratch.with(|_| ()));
        payload::<(), _>(|| on_every_thread(|| scratch.with(|_| throw(()))));
        on_every_thread(|| scratch.with(|_| ()));
        assert!((1..=threads).contains(&values.get()));
        drop(scratch);
        assert_eq!(values.get(), 0);
    });
}
