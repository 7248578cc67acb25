//! Work that a scheduler cannot predict: nested [layers](Layer) over uneven items, with a [`History`].

mod fixed;
mod layer;
mod random;
mod timing;

use std::fmt;

pub use fixed::{fixed, tiny_tasks};
pub use layer::{Layer, Split};
pub use random::random;

use crate::profile::{Profile, Shape};

/// The calls that come before and around the timed ones.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum History {
    /// It is called repeatedly.
    Steady,
    /// The same, inside an executor's task.
    InTask,
    /// It is called repeatedly, with items too short to be counted while they are timed.
    Fine,
    /// One call is timed, after this many that had only this many microseconds of work.
    AfterCheap(usize, f64),
    /// Every call is empty but each 1,000th, which is timed.
    Rare,
    /// Empty calls are timed, after this many that were not.
    AfterCostly(usize),
    /// Another thread terminates the pool, 5 ms into the call.
    Terminated,
    /// Another thread sets one thread, 5 ms into the call, and restores the count 10 ms later.
    Narrowed,
    /// This many new threads make one call each, in turn. All are timed together.
    NewCallers(usize),
}

/// One irregular workload.
#[derive(Clone, Debug)]
pub struct Irregular {
    /// The constructs, from the outermost in.
    pub layers: Vec<Layer>,
    /// The costs of the innermost items.
    pub costs: Profile,
    /// What comes before the timed calls.
    pub history: History,
    /// The threads that the runtime gets.
    pub threads: usize,
    /// Whether long items sleep, which shows how well more threads than cores are kept busy.
    pub sleeps: bool,
}

/// The threads of a workload, and whether its items sleep.
type Threads = (usize, bool);

impl Irregular {
    /// Steady work whose items cost `micros` in all.
    fn new((threads, sleeps): Threads, layers: &[Layer], micros: f64, shape: Shape) -> Self {
        let costs = Profile::new(layers.iter().map(|l| l.children()).product(), micros, shape);
        Self { layers: layers.to_vec(), costs, history: History::Steady, threads, sleeps }
    }

    fn with(self, history: History) -> Self {
        Self { history, ..self }
    }

    /// The nanoseconds of the costliest block of the largest size allowed, if a loop is outermost.
    pub fn costliest_block(&self) -> f64 {
        let (Layer::Loop(len), false) =
            (self.layers[0], matches!(self.history, History::AfterCostly(_)))
        else {
            return 0.0;
        };
        let items = (len / (4 * self.threads)).max(1) * (self.costs.len / len);
        let steps = self.costs.steps();
        let blocks = steps.windows(items).map(|block| block.iter().copied().map(f64::from).sum());
        blocks.fold(0.0, f64::max)
    }
}

impl fmt::Display for Irregular {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let layers: Vec<String> = self.layers.iter().map(Layer::to_string).collect();
        let Profile { micros, shape, .. } = self.costs;
        write!(f, "{}, {:.1} ms {shape}", layers.join(" over "), micros / 1e3)?;
        match self.history {
            History::Steady | History::Fine => Ok(()),
            History::InTask => write!(f, ", in a task"),
            History::AfterCheap(calls, _) => write!(f, ", after {calls} cheap calls"),
            History::Rare => write!(f, ", every 1000th call"),
            History::AfterCostly(calls) => write!(f, ", empty after {calls} calls"),
            History::Terminated => write!(f, ", terminate meanwhile"),
            History::Narrowed => write!(f, ", set_threads meanwhile"),
            History::NewCallers(callers) => write!(f, ", {callers} new callers"),
        }?;
        write!(f, ", {} {}", self.threads, if self.sleeps { "sleeping" } else { "computing" })
    }
}
