//! Handing a loop's items to other threads, and getting the results back.

use crate::backends::{Bundled, NoPorch, OnePorch, stir};
use crate::harness::{Data, Meeting, Tally, elsewhere, model, race};
use loom_tests::sync::rehearse;
use loom_tests::{Backend, find_first, for_each, scope};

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

/// Enough runs for the engine to stop sharing a short loop.
const SETTLED: usize = 20;

/// A [`checked_loop`] that the engine has seen to be short `runs` times.
fn rehearsed_loop<B: Backend, const N: usize>(runs: usize) -> usize {
    rehearse(|| (0..runs).for_each(|_| _ = checked_loop::<B, N>()));
    checked_loop::<B, N>()
}

/// Fails if `Tagged::update` swaps where it should compare and exchange.
#[test]
fn each_index_runs_once() {
    let helped = model::<Bundled, _>(2, 3, checked_loop::<Bundled, 4>);
    assert!(helped.len() > 2, "{helped:?}");
}

/// Fails if `drain_all` also marks the next group as drained.
#[test]
fn each_index_runs_once_among_three_threads() {
    assert_eq!(model::<Bundled, _>(3, 2, checked_loop::<Bundled, 3>), [0, 1, 2]);
}

/// Threads report their own slices to the gate, and look at no other cursor.
///
/// Fails if `Slices::one_slice` counts one part too few.
#[test]
fn each_index_of_a_short_loop_runs_once() {
    let helped = model::<Bundled, _>(2, 2, || rehearsed_loop::<Bundled, 4>(1));
    assert!(helped.len() > 2, "{helped:?}");
}

/// The owner expects no help, and seals the gate with its last claim.
///
/// Fails if `lead_alone` closes the gate for its last claim, and does not `seal` it.
#[test]
fn each_index_of_a_solo_loop_runs_once() {
    assert_eq!(model::<Bundled, _>(2, 2, || rehearsed_loop::<Bundled, 3>(SETTLED)), [0, 1, 2]);
}

/// The owner has a claim between its first and its last.
///
/// Fails if `Tagged::advance` stores where it should compare and exchange.
#[test]
fn each_index_of_a_longer_solo_loop_runs_once() {
    let helped = model::<Bundled, _>(2, 1, || rehearsed_loop::<Bundled, 31>(SETTLED));
    assert!(helped.len() > 2, "{helped:?}");
}

/// Fails if an early exit lowers the limit to 0, and not to its own block.
#[test]
fn an_early_exit_skips_no_earlier_index() {
    model::<Bundled, _>(2, 2, || {
        assert_eq!(
            find_first::<Bundled, _, _>(0..4, |index| (index > 0).then_some(index)),
            Some(1)
        );
    });
}

/// Fails if `Gate::enter` admits to a closed gate, or `is_vacated` ignores those inside.
#[test]
fn no_helper_touches_a_region_after_its_caller_returns() {
    model::<Bundled, _>(2, 3, || {
        let borrowed = Data::default();
        for_each::<Bundled, _>(0..2, |_| assert_eq!(borrowed.get(), 0));
        borrowed.add(1);
    });
}

/// Fails if `Gate::state` is `Relaxed`, or `Gate::update` only `Acquire`.
#[test]
fn results_are_visible_to_the_caller() {
    assert_eq!(model::<Bundled, _>(2, 3, checked_loop::<Bundled, 2>), [0, 1]);
}

/// Fails if `Gate::publish` is `Relaxed`.
#[test]
fn inputs_are_visible_to_a_helper_that_is_awake_already() {
    let helped = model::<Bundled, _>(2, 2, || {
        stir();
        checked_loop::<Bundled, 2>()
    });
    assert_eq!(helped, [0, 1]);
}

/// Fails if `Tagged::value` ignores the generation.
#[test]
fn a_slot_is_reused_across_generations() {
    let helped =
        model::<Bundled, _>(2, 2, || (checked_loop::<Bundled, 2>(), checked_loop::<Bundled, 2>()));
    assert_eq!(helped, [(0, 0), (0, 1), (1, 0), (1, 1)]);
}

/// Fails if `Gate::reserve` stores where it should compare and exchange.
#[test]
fn callers_never_share_a_slot() {
    model::<Bundled, _>(2, 1, || race(checked_loop::<Bundled, 2>, checked_loop::<Bundled, 2>));
}

/// Fails if `Reserved::lead` does not rouse the sleepers.
#[test]
fn a_team_shares_a_loop() {
    assert_eq!(model::<NoPorch, _>(2, 3, checked_loop::<NoPorch, 2>), [0, 1]);
}

/// Fails if `Porch::enter` does not count a second member.
#[test]
fn a_porch_holds_the_gate_until_its_last_member_leaves() {
    assert_eq!(model::<OnePorch, _>(3, 2, checked_loop::<OnePorch, 2>), [0, 1]);
}

/// The loop is nested, so the team's barrier does not come between its helpers and its caller.
///
/// Fails if `Porch::leave` is `Relaxed`.
#[test]
fn a_porch_passes_on_what_its_members_did() {
    model::<OnePorch, _>(3, 1, || {
        let (items, meeting) = (<[Data; 3]>::default(), Meeting::of(3));
        scope::<OnePorch, _>(|_| {
            for_each::<OnePorch, _>(&items[..], |item| {
                meeting.attend();
                item.add(1);
            });
            assert_eq!(items.map(|item| item.get()), [1; 3]);
        });
    });
}
