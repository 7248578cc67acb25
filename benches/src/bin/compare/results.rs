//! What was measured, and the figures drawn from it.

use benches::contender::{Contender, Engine};
use benches::measure::{Sample, median};
use benches::plan::{Class, Row, Task};

/// Every sample of one row.
pub struct Line {
    pub row: Row,
    pub samples: Vec<(Contender, Sample)>,
    /// The round trip of a cache line before each round.
    pub ping_pongs: Vec<f64>,
}

impl Line {
    pub fn new(row: Row) -> Self {
        Self { row, samples: Vec::new(), ping_pongs: Vec::new() }
    }

    fn samples_of(&self, engine: Engine) -> impl Iterator<Item = Sample> {
        let samples = self.samples.iter().filter(move |(c, _)| c.engine == engine);
        samples.map(|&(_, sample)| sample)
    }

    /// The median over the rounds, in nanoseconds.
    pub fn time(&self, engine: Engine) -> Option<f64> {
        median(self.samples_of(engine).map(|sample| sample.nanos).collect())
    }

    /// Whether a run of `engine` had to be stopped.
    pub fn timed_out(&self, engine: Engine) -> bool {
        self.samples_of(engine).any(|sample| sample.nanos.is_infinite())
    }

    /// The fastest of the engines that are `chosen`, and its time.
    pub fn fastest(&self, chosen: impl Fn(Engine) -> bool) -> Option<(Contender, f64)> {
        let contenders = self.samples.iter().map(|&(c, _)| c).filter(|c| chosen(c.engine));
        contenders
            .filter_map(|c| Some((c, self.time(c.engine)?)))
            .min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// The least time among the engines that are `chosen`.
    pub fn best(&self, chosen: impl Fn(Engine) -> bool) -> Option<f64> {
        Some(self.fastest(chosen)?.1)
    }

    /// Who gave another result than serial code, or failed the work's own check.
    pub fn wrong(&self) -> impl Iterator<Item = Contender> {
        let expected = match self.row.task {
            Task::Irregular(_) => Some(Sample::RIGHT),
            _ => self.samples_of(Engine::Serial).next().map(|sample| sample.digest),
        };
        let ended = self.samples.iter().filter(|(_, sample)| sample.nanos.is_finite());
        ended.filter(move |(_, sample)| Some(sample.digest) != expected).map(|&(c, _)| c)
    }
}

/// A whole run.
pub struct Results {
    pub contenders: Vec<Contender>,
    pub lines: Vec<Line>,
}

impl Results {
    /// The classes that ran, in order.
    pub fn classes(&self) -> Vec<Class> {
        let mut classes: Vec<Class> = self.lines.iter().map(|line| line.row.class).collect();
        classes.dedup();
        classes
    }

    pub fn lines(&self, classes: &[Class]) -> impl Iterator<Item = &Line> {
        self.lines.iter().filter(|line| classes.contains(&line.row.class))
    }

    /// The geometric mean of `engine`'s time over `bundled`'s.
    pub fn speed_up(&self, classes: &[Class], engine: Engine) -> Option<f64> {
        let ratio = |line: &Line| Some(line.time(engine)? / line.time(Engine::Bundled)?);
        geometric_mean(self.lines(classes).filter_map(ratio))
    }
}

/// Leaves out the ratios of runs that timed out.
pub fn geometric_mean(ratios: impl Iterator<Item = f64>) -> Option<f64> {
    let logs: Vec<f64> = ratios.map(f64::ln).filter(|log| log.is_finite()).collect();
    (!logs.is_empty()).then(|| (logs.iter().sum::<f64>() / logs.len() as f64).exp())
}

/// The classes whose rows are the times of regular loops, which every peer runs.
pub const TIMED: &[Class] = &[
    Class::Fine,
    Class::Medium,
    Class::Large,
    Class::Skewed,
    Class::Shared,
    Class::Cold,
    Class::Solve,
];
