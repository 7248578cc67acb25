//! Handing a loop's items to other threads, and getting the results back.

use crate::backends::{Bundled, System, stir};
use crate::harness::{Data, Tally, elsewhere, model, race};
use loom_tests::sync::rehearse;
use loom_tests::{Backend, find_first, for_each};

/// Runs a loop that adds 1 to each of `N` values, and checks them. Returns how many helpers ran.
pub fn checked_loop<B: Backend, const N: usize>() -> usize {
    let items: [Data; N] = std::array::from_fn(|_| Data::default());
    let (helping, helped) = (elsewhere(), Tally::default());
    for_each::<B, _>(&items[..], |item| {
        item.add(1);
        if helping() {
            helped.add();
        }
    });
    assert_eq!(items.map(|item| item.get()), [1; N]);
    helped.get()
}

/// Fails if a thief leaves the stolen items in its victim's range.
#[test]
fn each_index_runs_once() {
    let helped = model::<Bundled, _>(2, 2, checked_loop::<Bundled, 4>);
    assert!(helped.len() > 2, "{helped:?}");
}

/// A thief that is robbed in turn leaves an orphan.
///
/// Fails if `finish` does not go on to free an orphan.
#[test]
fn each_index_runs_once_among_three_threads() {
    let helped = model::<Bundled, _>(3, 1, checked_loop::<Bundled, 4>);
    assert!(helped.len() > 2, "{helped:?}");
}

/// The owner expects no help, and claims its items without the lock while a thief rescues them.
///
/// Fails without the fence in `Slot::passes`, or that in `Thief::visit`.
#[test]
fn each_private_index_runs_once() {
    let helped = model::<Bundled, _>(2, 2, || {
        rehearse(|| _ = checked_loop::<Bundled, 3>());
        checked_loop::<Bundled, 3>()
    });
    assert_eq!(helped, [0, 1, 2]);
}

/// Fails if an early exit lowers the limit to 0, and not to its own block.
#[test]
fn an_early_exit_skips_no_earlier_index() {
    model::<Bundled, _>(2, 2, || {
        let found = find_first::<Bundled, _, _>(0..4, |index| (index > 0).then_some(index));
        assert_eq!(found, Some(1));
    });
}

/// Fails if `Region::outwait` does not wait for the children of its slot.
#[test]
fn no_helper_touches_a_region_after_its_caller_returns() {
    model::<Bundled, _>(2, 2, || {
        let borrowed = Data::default();
        for_each::<Bundled, _>(0..2, |_| assert_eq!(borrowed.get(), 0));
        borrowed.add(1);
    });
}

/// Fails if locking a slot is not `Acquire`, or unlocking it not `Release`.
#[test]
fn inputs_and_results_are_visible_with_a_helper_that_is_awake_already() {
    let helped = model::<Bundled, _>(2, 2, || {
        stir();
        checked_loop::<Bundled, 2>()
    });
    assert_eq!(helped, [0, 1]);
}

/// Fails if `Thief::visit` locks a slot that has been freed.
#[test]
fn a_slot_is_reused() {
    let helped =
        model::<Bundled, _>(2, 2, || (checked_loop::<Bundled, 2>(), checked_loop::<Bundled, 2>()));
    assert_eq!(helped, [(0, 0), (0, 1), (1, 0), (1, 1)]);
}

/// Fails if `Locked::free` is not `Release`.
#[test]
fn callers_never_share_a_slot() {
    model::<Bundled, _>(2, 1, || race(checked_loop::<Bundled, 2>, checked_loop::<Bundled, 2>));
}

/// Fails if `finish` does not wake the team.
#[test]
fn a_team_shares_a_loop() {
    assert_eq!(model::<System, _>(2, 2, checked_loop::<System, 2>), [0, 1]);
}
