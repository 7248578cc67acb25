//! Reductions, folds and pipelines.

use crate::backends::{Bundled, System};
use crate::harness::{Data, Meeting, elsewhere, model};
use loom_tests::{Backend, fold, reduce, try_pipeline};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

/// Fails if the load in `Nodes::finish` is relaxed, or its swap lacks either acquire or release.
#[test]
fn siblings_are_combined_once_by_whichever_finishes_last() {
    let combined_elsewhere = model::<System, _>(2, 2, || {
        let helping = elsewhere();
        let leaf = |leaves: std::ops::Range<usize>| (leaves, false);
        let total = reduce::<System, _, _>(0..3, leaf, |(left, _), (right, _)| {
            assert_eq!(left.end, right.start);
            (left.start..right.end, helping())
        });
        let (leaves, elsewhere) = total.unwrap();
        assert_eq!(leaves, 0..3);
        elsewhere
    });
    assert_eq!(combined_elsewhere, [false, true]);
}

/// Fails if a piece of `Fold::share` takes any accumulator but the one that ends where it starts.
#[test]
fn a_fold_keeps_order_whether_or_not_a_piece_continues_the_last() {
    let merges = model::<System, _>(2, 1, || {
        let push = |(items, merges): (Vec<usize>, u8), item| ([items, vec![item]].concat(), merges);
        let (items, merges) = fold::<System, _, _>(0..2, Default::default, push, |left, right| {
            ([left.0, right.0].concat(), 1)
        });
        assert_eq!(items, [0, 1]);
        merges
    });
    assert_eq!(merges, [0, 1]);
}

/// The source blocks until the first item has been consumed.
fn converse<B: Backend>() -> bool {
    let (consumed, answer, helping) = (Data::default(), Meeting::of(1), elsewhere());
    let mut helped = false;
    let source = (0..2).inspect(|&item| {
        if item == 1 {
            answer.wait()
        }
    });
    let outcome = try_pipeline::<B, _, _, ()>(source, Ok, |item| {
        assert_eq!(consumed.get(), item);
        consumed.add(1);
        helped |= helping();
        answer.look_in();
        Ok(())
    });
    assert_eq!((outcome, consumed.get()), (Ok(()), 2));
    helped
}

/// Fails if the last helper leaves before the source ends, or `State::wake` does not unpark it.
#[test]
fn a_blocked_source_holds_back_no_result() {
    assert_eq!(model::<System, _>(2, 1, converse::<System>), [false, true]);
    assert_eq!(model::<Bundled, _>(2, 2, converse::<Bundled>), [false, true]);
}

/// Fails if `State::wake` does not unpark the caller when the window has room again.
#[test]
fn a_full_window_drains() {
    model::<System, _>(2, 1, || {
        let mut next = 0;
        let outcome = try_pipeline::<System, _, _, ()>(0..10, Ok, |item| {
            assert_eq!(item, next);
            next += 1;
            Ok(())
        });
        assert_eq!((outcome, next), (Ok(()), 10));
    });
}

/// Fails if `Worker::run` does not stop the pipeline, or wake those who are parked in it.
#[test]
fn a_panic_ends_an_endless_pipeline() {
    model::<System, _>(2, 1, || {
        let transform = |item| if item == 1 { resume_unwind(Box::new(())) } else { Ok(()) };
        let run = || try_pipeline::<System, _, _, ()>(0.., transform, Ok);
        assert!(catch_unwind(AssertUnwindSafe(run)).is_err());
    });
}
