//! The caller's path must not grow in step with the threads. Simulated time makes these exact.

use crate::loops::{COLD, Costs, EVEN, Loop, SMALL, TINY};

const FEW: usize = 8;
const MANY: usize = 64;

/// Whether `figure` grows by over half as much as the threads do, from at least 1.
fn grows_linearly(costs: &[Costs; 2], figure: fn(&Costs) -> f64) -> bool {
    let [few, many] = costs.each_ref().map(figure);
    many > few.max(1.0) * (MANY / FEW / 2) as f64
}

fn on_engine(each: Loop) -> [Costs; 2] {
    [FEW, MANY].map(|threads| each.on_engine(threads))
}

#[test]
fn the_callers_costs_do_not_grow_linearly() {
    for each in [TINY, SMALL.repeated(12), EVEN.repeated(12)] {
        let (name, costs) = (each.name, on_engine(each));
        assert!(!grows_linearly(&costs, |costs| costs.caller_misses), "{name}: {costs:#?}");
        assert!(!grows_linearly(&costs, |costs| costs.caller_wake_ups), "{name}: {costs:#?}");
    }
}

#[test]
fn the_caller_wakes_one_thread_and_that_wakes_the_rest() {
    for (costs, threads) in on_engine(COLD.repeated(1)).iter().zip([FEW, MANY]) {
        assert_eq!((costs.caller_wake_ups, costs.wake_ups), (1.0, (threads - 1) as f64));
    }
}

#[test]
fn the_model_shows_the_linear_costs_of_a_barrier() {
    let costs = [FEW, MANY].map(|threads| COLD.repeated(1).on_barrier(threads));
    assert!(grows_linearly(&costs, |costs| costs.caller_wake_ups), "{costs:#?}");
    assert!(grows_linearly(&costs, |costs| costs.busiest_line), "{costs:#?}");
}

#[test]
fn a_simulation_repeats_exactly() {
    let run = || EVEN.repeated(4).on_engine(FEW);
    assert_eq!(run(), run());
}
