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
    /// Some neighbours have all the work, and the other items are empty.
    Clump {
        /// Where they lie: 0 is the front and 1 the back.
        at: f64,
        /// How many they are.
        count: usize,
    },
    /// Drawn from a long-tailed distribution, with this seed.
    Scattered(u64),
}

impl Shape {
    /// Any shape but a clump.
    pub fn random(random: &mut Rng) -> Self {
        let share = between(random, 0.02, 0.5);
        match random.u8(..6) {
            0 => Self::Even,
            1 => Self::Rising,
            2 => Self::Falling,
            3 => Self::Scattered(random.u64(..)),
            _ => Self::Heavy { at: random.f64(), share },
        }
    }
}

/// A number anywhere from `low` to `high` on a logarithmic scale.
pub fn between(random: &mut Rng, low: f64, high: f64) -> f64 {
    low * (high / low).powf(random.f64())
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
        let micros = between(random, *micros.start(), *micros.end());
        // An item costs some nanoseconds even without steps, so short loops get few.
        let len = between(random, 2.0, (micros * 50.0).clamp(4.0, 8192.0)) as usize;
        Self { len, micros, shape: Shape::random(random) }
    }

    /// The steps of each item.
    pub fn steps(&self) -> Vec<u32> {
        let indices = 0..self.len;
        let stretch = |at: f64, count: usize, others: f64| {
            let first = ((self.len - count) as f64 * at) as usize;
            let heavy = first..first + count;
            (0..self.len).map(|i| if heavy.contains(&i) { 200.0 } else { others }).collect()
        };
        let weights: Vec<f64> = match self.shape {
            Shape::Even => vec![1.0; self.len],
            Shape::Rising => indices.map(|i| (i + 1) as f64).collect(),
            Shape::Falling => indices.rev().map(|i| (i + 1) as f64).collect(),
            Shape::Heavy { at, share } => {
                stretch(at, (self.len as f64 * share).ceil() as usize, 1.0)
            }
            Shape::Clump { at, count } => stretch(at, count, 0.0),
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
        write!(f, "{:.0} µs in {}, {}", self.micros, self.len, self.shape)
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = |at: f64| ["front", "middle", "back"][(at * 2.0).round() as usize];
        match *self {
            Self::Even => write!(f, "even"),
            Self::Rising => write!(f, "rising"),
            Self::Falling => write!(f, "falling"),
            Self::Scattered(_) => write!(f, "scattered"),
            Self::Heavy { at, share } => {
                write!(f, "{:.0}% heavy at the {}", share * 100.0, place(at))
            }
            Self::Clump { at, count } => write!(f, "in {count} at the {}", place(at)),
        }
    }
}
