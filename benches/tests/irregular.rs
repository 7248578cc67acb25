//! Irregular work checks itself: it passes on right runtimes and fails on a wrong one.

use std::ops::Range;

use benches::irregular::{self, History, Irregular, Layer, Split};
use benches::measure::Sample;
use benches::profile::{Profile, Shape};
use benches::runtime::{Fork, Parallel, Rayon, Runtime, Serial};
use examples::Sums;

const LAYERS: [Layer; 6] = [
    Layer::Loop(5),
    Layer::Joins(5, Split::Percent(90)),
    Layer::Joins(5, Split::RestFirst),
    Layer::Joins(5, Split::RestLast),
    Layer::Flood(5),
    Layer::Tasks(5, Split::Percent(10)),
];

fn passes(on: impl Fork, layers: &[Layer], history: History) -> bool {
    let costs = Profile::new(layers.iter().map(|l| l.children()).product(), 1.0, Shape::Rising);
    let work = Irregular { layers: layers.to_vec(), costs, history, threads: 2, sleeps: false };
    work.measure(on).digest == Sample::RIGHT
}

#[test]
fn every_nesting_passes_on_both_runtimes() {
    let history = History::AfterCheap(2, 0.0);
    for outer in LAYERS.into_iter().chain([Layer::BeneathJoins(3), Layer::BeneathScopes(3)]) {
        for inner in LAYERS {
            assert!(passes(Parallel, &[outer, inner], history), "{outer} over {inner}");
            assert!(
                passes(Rayon { inside: true }, &[outer, inner], history),
                "{outer} over {inner}"
            );
        }
    }
    assert!(passes(Parallel, &[Layer::Queens], History::AfterCheap(0, 0.0)));
}

/// Forgets the last item of a loop, the second half of a join and every task.
#[derive(Clone, Copy)]
struct Forgetful;

// SAFETY: the only range is `0..len`.
unsafe impl Runtime for Forgetful {
    fn items(&self, len: usize, body: impl Fn(usize) + Sync) {
        Serial.items(len - 1, body);
    }

    fn blocks(&self, _: usize, _: impl Fn(Range<usize>) + Sync) {}

    fn sum(&self, _: usize, _: impl Fn(Range<usize>) -> Sums + Sync) -> Sums {
        Sums::default()
    }
}

impl Fork for Forgetful {
    fn join(self, a: impl FnOnce() + Send, _: impl FnOnce() + Send) {
        a();
    }

    fn scope<T: Send>(self, first: T, task: impl Fn(T, &dyn Fn(T)) + Sync) {
        task(first, &drop);
    }

    fn in_task<T: Send + 'static>(self, task: impl FnOnce() -> T + Send + 'static) -> T {
        task()
    }
}

#[test]
fn forgotten_items_fail_after_every_history() {
    use History::*;
    let cheap = AfterCheap(2, 0.0);
    for layer in LAYERS {
        assert!(!passes(Forgetful, &[layer], cheap), "{layer}");
    }
    for history in [Steady, InTask, Fine, Rare, AfterCostly(2), Terminated, Narrowed, NewCallers(2)]
    {
        assert!(passes(Parallel, &LAYERS[..1], history), "{history:?}");
        assert!(!passes(Forgetful, &LAYERS[..1], history), "{history:?}");
    }
}

#[test]
fn random_work_costs_what_it_says_on_any_machine() {
    for (seed, threads) in (0..12).zip([1, 2, 128].into_iter().cycle()) {
        for work in irregular::random(seed, threads) {
            let total: f64 = work.costs.steps().into_iter().map(f64::from).sum();
            assert!((total - work.costs.micros * 1e3).abs() <= work.costs.len as f64, "{work}");
        }
    }
}

#[test]
fn the_costliest_block_is_a_quarter_of_a_thread_s_share() {
    let blocks = |layer| {
        let work = irregular::fixed().into_iter().find(|work| work.layers[0] == layer);
        work.unwrap().costliest_block()
    };
    assert_eq!(blocks(Layer::Loop(1024)), 4.0 * 500e3);
    assert_eq!(blocks(Layer::Queens), 0.0);
}
