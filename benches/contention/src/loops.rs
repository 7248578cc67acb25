//! The loops of the table, and what they cost on the engine and on a barrier.

use crate::barrier::Barrier;
use simulated::sync::{cache, cpus, machine};
use simulated::{Backend, Helper, Lending, Pool, Spawner, for_each, for_each_block, join};
use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

/// Lends the simulated processors as `bundled` lends threads.
struct Processors;

impl Backend for Processors {
    const NAME: &str = "bundled";
    const LENDING: Lending = Lending::Pool;

    fn pool(_: usize, _: Spawner) -> Option<Arc<dyn Pool>> {
        Some(Arc::new(Self))
    }
}

impl Pool for Processors {
    fn grow(&self, _: usize) -> bool {
        true
    }

    fn lend(&self, helper: Helper) {
        machine::start(|| helper.run());
    }
}

/// How the engine is given the items. The barrier always gets one flat loop, its best case.
#[derive(Clone, Copy)]
enum Form {
    Flat,
    /// An outer loop of this many inner ones.
    Nested(usize),
    /// Joins down to single items.
    Tree,
}

/// A loop that is run again and again. Times are in nanoseconds.
#[derive(Clone, Copy)]
pub struct Loop {
    pub name: &'static str,
    form: Form,
    /// The items, for a number of threads.
    len: fn(usize) -> usize,
    /// The time of an item, and of one in the first eighth.
    item: u64,
    front_item: u64,
    /// The serial time before each run.
    gap: u64,
    /// The runs that are counted. As many come before them, in which the engine learns.
    runs: u64,
}

const fn flat(name: &'static str, len: fn(usize) -> usize, item: u64, runs: u64) -> Loop {
    Loop { name, form: Form::Flat, len, item, front_item: item, gap: 100, runs }
}

pub const TINY: Loop = flat("tiny", |_| 256, 1, 200);
pub const EVEN: Loop = flat("even", |threads| 250 * threads, 20, 50);
pub const SMALL: Loop = flat("small", |_| 1000, 20, 100);
pub const COLD: Loop = Loop { gap: 25_000_000, ..flat("cold", |threads| 500 * threads, 1000, 2) };
pub const ALL: [Loop; 8] = [
    TINY,
    SMALL,
    EVEN,
    flat("long", |threads| 1000 * threads, 200, 10),
    Loop { front_item: 450, ..flat("skewed", |threads| 200 * threads, 50, 20) },
    Loop { form: Form::Nested(4), ..flat("nested", |threads| 200 * threads, 100, 20) },
    Loop { form: Form::Tree, ..flat("join tree", |threads| 32 * threads, 2000, 5) },
    COLD,
];

/// The means for one run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Costs {
    pub caller_misses: f64,
    pub busiest_line: f64,
    pub caller_wake_ups: f64,
    pub wake_ups: f64,
    pub time: f64,
}

thread_local!(static ITEMS_RUN: Cell<usize> = const { Cell::new(0) });

impl Loop {
    #[cfg(test)]
    pub fn repeated(self, runs: u64) -> Self {
        Self { runs, ..self }
    }

    /// The time with the work spread evenly at no cost.
    pub fn ideal(self, threads: usize) -> f64 {
        let len = (self.len)(threads);
        self.time_of(0..len, len) as f64 / threads as f64
    }

    pub fn on_engine(self, threads: usize) -> Costs {
        machine::simulate(threads, move || {
            simulated::set_threads::<Processors>(threads).expect("within the limit");
            let len = (self.len)(threads);
            let flat = |items: Range<usize>| {
                for_each_block::<Processors, _>(items, |block| self.body(block));
            };
            self.count(|| match self.form {
                Form::Flat => flat(0..len),
                Form::Nested(outer) => {
                    for_each::<Processors, _>(0..outer, |index| flat(share(index, outer, len)));
                }
                Form::Tree => self.tree(0..len),
            })
        })
    }

    pub fn on_barrier(self, threads: usize) -> Costs {
        machine::simulate(threads, move || {
            let len = (self.len)(threads);
            let barrier = Barrier::new(move |thread| self.body(share(thread, threads, len)));
            self.count(|| barrier.run())
        })
    }

    fn time_of(self, items: Range<usize>, len: usize) -> u64 {
        let front = (items.start..items.end.min(len / 8)).len();
        front as u64 * self.front_item + (items.len() - front) as u64 * self.item
    }

    fn body(self, items: Range<usize>) {
        ITEMS_RUN.set(ITEMS_RUN.get() + items.len());
        machine::work(self.time_of(items, (self.len)(cpus())));
    }

    fn tree(self, items: Range<usize>) {
        if items.len() == 1 {
            return self.body(items);
        }
        let middle = items.start.midpoint(items.end);
        join::<Processors, _, _>(
            || self.tree(items.start..middle),
            || self.tree(middle..items.end),
        );
    }

    /// Each run is counted with the gap before it, except in its time.
    fn count(self, run: impl Fn()) -> Costs {
        let timed = |_| {
            machine::work(self.gap);
            let start = machine::clock();
            run();
            assert_eq!(ITEMS_RUN.take(), (self.len)(cpus()), "items were lost or repeated");
            machine::clock() - start
        };
        let series = || {
            let time = (0..self.runs).map(timed).sum();
            let mean = |total: u64| total as f64 / self.runs as f64;
            let wake_ups = machine::take_wake_ups();
            Costs {
                caller_misses: mean(cache::take_misses()),
                busiest_line: mean(cache::take_busiest_line()),
                caller_wake_ups: mean(wake_ups[0]),
                wake_ups: mean(wake_ups.iter().sum()),
                time: mean(time),
            }
        };
        series();
        series()
    }
}

/// One of `shares` equal parts of `0..len`.
fn share(index: usize, shares: usize, len: usize) -> Range<usize> {
    index * len / shares..(index + 1) * len / shares
}
