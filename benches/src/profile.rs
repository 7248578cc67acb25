//! How the cost of a synthetic loop is spread over its items.

use std::fmt;
use std::ops::RangeInclusive;

use fastrand::Rng;

/// The outline of the costs.
#[derive(Clone, Copy, Debug)]
pub enum Shape {
    /// All the same.
    Even,
    /// In proportion to the index.
    Rising,
    /// The mirror image of `Rising`.
    Falling,
    /// A stretch of items costs 200 times as much as the others.
    Heavy {
        /// Where it lies: 0 is the front and 1 the back.
        at: f64,
        /// Its share of the items.
        share: f64,
    },
    /// Drawn from a long-tailed distribution, with this seed.
    Scattered(u64),
}

/// A synthetic loop.
#[derive(Clone, Copy, Debug)]
pub struct Profile {
    /// The number of items.
    pub len: usize,
    /// The nominal work of all items together. A step of computation counts as a nanosecond.
    pub micros: f64,
    /// How that is spread.
    pub shape: Shape,
}

impl Profile {
    /// A loop of `len` items and `micros` of work.
    pub fn new(len: usize, micros: f64, shape: Shape) -> Self {
        Self { len, micros, shape }
    }

    /// A loop of any length and shape, with work anywhere in `micros` on a logarithmic scale.
    pub fn random(random: &mut Rng, micros: RangeInclusive<f64>) -> Self {
        let mut between = |low: f64, high: f64| low * (high / low).powf(random.f64());
        let micros = between(*micros.start(), *micros.end());
        // An item costs some nanoseconds even without steps, so short loops get few.
        let len = between(2.0, (micros * 50.0).clamp(4.0, 8192.0)) as usize;
        let share = between(0.02, 0.5);
        let shape = match random.u8(..6) {
            0 => Shape::Even,
            1 => Shape::Rising,
            2 => Shape::Falling,
            3 => Shape::Scattered(random.u64(..)),
            _ => Shape::Heavy { at: random.f64(), share },
        };
        Self { len, micros, shape }
    }

    /// The steps of each item.
    pub fn steps(&self) -> Vec<u32> {
        let indices = 0..self.len;
        let weights: Vec<f64> = match self.shape {
            Shape::Even => vec![1.0; self.len],
            Shape::Rising => indices.map(|i| (i + 1) as f64).collect(),
            Shape::Falling => indices.rev().map(|i| (i + 1) as f64).collect(),
            Shape::Heavy { at, share } => {
                let count = (self.len as f64 * share).ceil() as usize;
                let first = ((self.len - count) as f64 * at) as usize;
                let heavy = first..first + count;
                indices.map(|i| if heavy.contains(&i) { 200.0 } else { 1.0 }).collect()
            }
            Shape::Scattered(seed) => {
                let mut random = Rng::with_seed(seed);
                indices.map(|_| (random.f64() + 0.005).recip()).collect()
            }
        };
        let scale = self.micros * 1e3 / weights.iter().sum::<f64>();
        weights.iter().map(|w| (w * scale).round() as u32).collect()
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0} µs in {}, ", self.micros, self.len)?;
        match self.shape {
            Shape::Even => write!(f, "even"),
            Shape::Rising => write!(f, "rising"),
            Shape::Falling => write!(f, "falling"),
            Shape::Scattered(_) => write!(f, "scattered"),
            Shape::Heavy { at, share } => {
                let place = ["front", "middle", "back"][(at * 2.0).round() as usize];
                write!(f, "{:.0}% heavy at the {place}", share * 100.0)
            }
        }
    }
}
