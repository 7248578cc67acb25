//! What was measured, and the figures drawn from it.

use benches::contender::{Contender, Engine};
use benches::measure::{Sample, median};
use benches::plan::{Class, Row};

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

    /// The least time among the engines that are `chosen`.
    pub fn best(&self, chosen: impl Fn(Engine) -> bool) -> Option<f64> {
        let engines = self.samples.iter().map(|(c, _)| c.engine).filter(|&e| chosen(e));
        engines.filter_map(|engine| self.time(engine)).min_by(f64::total_cmp)
    }

    /// Who gave another result than serial code.
    pub fn wrong(&self) -> impl Iterator<Item = Contender> {
        let expected = self.samples_of(Engine::Serial).next().map(|sample| sample.digest);
        let wrong = self.samples.iter().filter(move |(_, sample)| Some(sample.digest) != expected);
        wrong.map(|&(contender, _)| contender)
    }
}

/// A whole run.
pub struct Results {
    pub contenders: Vec<Contender>,
    pub lines: Vec<Line>,
}

impl Results {
    pub fn peers(&self) -> impl Iterator<Item = Contender> {
        self.contenders.iter().copied().filter(|c| c.engine.is_peer())
    }

    pub fn lines(&self, classes: &[Class]) -> impl Iterator<Item = &Line> {
        self.lines.iter().filter(|line| classes.contains(&line.row.class))
    }

    /// The geometric mean of `engine`'s time over `bundled`'s.
    pub fn speed_up(&self, classes: &[Class], engine: Engine) -> Option<f64> {
        let ratio = |line: &Line| Some(line.time(engine)? / line.time(Engine::Bundled)?);
        let logs: Vec<f64> = self.lines(classes).filter_map(ratio).map(f64::ln).collect();
        (!logs.is_empty()).then(|| (logs.iter().sum::<f64>() / logs.len() as f64).exp())
    }
}

/// The classes whose rows are the times of loops.
pub const TIMED: &[Class] = &[
    Class::Fine,
    Class::Medium,
    Class::Large,
    Class::Skewed,
    Class::Shared,
    Class::Cold,
    Class::Solve,
];
