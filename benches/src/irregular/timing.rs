//! Timing irregular work after its history, and checking that each item ran once in each call.

use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use super::{History, Irregular, layer};
use crate::kernels::Spin;
use crate::measure::{Sample, mean_of, nanos};
use crate::profile::{Profile, Shape};
use crate::runtime::Fork;

const WINDOW: Duration = Duration::from_millis(20);
/// Shorter items compute even where others sleep, since no sleep is that short.
const SHORTEST_SLEEP: u32 = 20_000;
const RARE_CALLS: u32 = 2;
const EMPTY_CALLS: u32 = 200;

/// The innermost items of a workload.
struct Items<'a> {
    work: &'a Irregular,
    spin: Spin,
    /// Nanoseconds to sleep in each item. Empty where all compute.
    sleeps: Vec<u32>,
    calls: AtomicU64,
}

impl<'a> Items<'a> {
    fn new(work: &'a Irregular, costs: Profile) -> Self {
        let mut steps = costs.steps();
        let take_long = |steps: &mut u32| match *steps {
            SHORTEST_SLEEP.. => std::mem::take(steps),
            _ => 0,
        };
        let sleeps = steps.iter_mut().filter(|_| work.sleeps).map(take_long).collect();
        Self { work, spin: Spin { steps, visits: Vec::new() }, sleeps, calls: AtomicU64::new(0) }
    }

    fn counted(mut self) -> Self {
        self.spin.visits.resize_with(self.spin.steps.len(), AtomicU64::default);
        self
    }

    /// Every call goes through here, so that all have the same call sites.
    #[inline(never)]
    fn call(&self, on: impl Fork) {
        self.calls.fetch_add(1, Ordering::Relaxed);
        layer::run(on, &self.work.layers, &|index| {
            if let Some(&sleep @ 1..) = self.sleeps.get(index) {
                thread::sleep(Duration::from_nanos(sleep.into()));
            }
            self.spin.item(index);
        });
    }

    /// The mean nanoseconds of so many calls.
    fn time(&self, on: impl Fork, calls: u32) -> f64 {
        let start = Instant::now();
        (0..calls).for_each(|_| self.call(on));
        nanos(start.elapsed()) / f64::from(calls)
    }

    fn each_ran_once_a_call(&self) -> bool {
        let calls = self.calls.load(Ordering::Relaxed);
        self.spin.visits.iter().all(|visits| visits.load(Ordering::Relaxed) == calls)
    }
}

impl Irregular {
    /// Times it. The digest is [`Sample::RIGHT`] if every item ran as often as it should.
    pub fn measure(&self, on: impl Fork) -> Sample {
        let work = self.clone();
        match self.history {
            History::InTask => on.in_task(move || work.measure_here(on)),
            // Callers from outside the pool are the point.
            History::NewCallers(_) => work.measure_here(on),
            _ => on.enter(|| work.measure_here(on)),
        }
    }

    fn measure_here(&self, on: impl Fork) -> Sample {
        if self.sleeps {
            // Starts the threads of a runtime that does so on demand, from another call site.
            on.items(4 * self.threads, |_| thread::sleep(Duration::from_millis(1)));
        }
        let items = Items::new(self, self.costs).counted();
        let cheap = |micros| Items::new(self, Profile::new(self.costs.len, micros, Shape::Even));
        let after = |cheap: &Items, calls| {
            (0..calls).for_each(|_| cheap.call(on));
            items.time(on, 1)
        };
        let steadily = |timed: &Items| {
            items.call(on);
            mean_of(WINDOW, || timed.call(on))
        };
        let disturbed = |disturb: &(dyn Fn() + Sync)| {
            thread::scope(|scope| {
                scope.spawn(|| {
                    thread::sleep(Duration::from_millis(5));
                    disturb();
                });
                items.time(on, 1)
            })
        };
        let nanos = match self.history {
            History::Steady | History::InTask => steadily(&items),
            History::Fine => steadily(&Items::new(self, self.costs)),
            History::AfterCheap(calls, micros) => after(&cheap(micros), calls),
            History::Rare => {
                let empty = cheap(0.0);
                (0..RARE_CALLS).map(|_| after(&empty, 999)).sum::<f64>() / f64::from(RARE_CALLS)
            }
            History::AfterCostly(calls) => {
                let empty = cheap(0.0);
                (0..calls).for_each(|_| items.call(on));
                empty.time(on, EMPTY_CALLS)
            }
            History::Terminated => disturbed(&|| on.terminate()),
            History::Narrowed => disturbed(&|| {
                on.set_threads(1);
                thread::sleep(Duration::from_millis(10));
                on.set_threads(self.threads);
            }),
            History::NewCallers(callers) => {
                let start = Instant::now();
                for _ in 0..callers {
                    // An explicit join also waits for the thread's destructors.
                    thread::scope(|scope| scope.spawn(|| items.call(on)).join())
                        .expect("a caller does not panic");
                }
                nanos(start.elapsed())
            }
        };
        Sample { nanos, digest: if items.each_ran_once_a_call() { Sample::RIGHT } else { 0 } }
    }
}
