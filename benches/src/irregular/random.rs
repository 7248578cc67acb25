//! Workloads drawn from a seed: the same kinds for every seed, with other sizes and shapes.

use fastrand::Rng;

use super::History::*;
use super::Layer::*;
use super::{Irregular, Layer, Split, Threads};
use crate::profile::{Shape, between};

/// The longest chain, which a thread's stack must hold.
const CHAIN: usize = 1000;

/// Work of every kind: computing on `threads` threads, and sleeping on 16 and on 64.
pub fn random(seed: u64, threads: usize) -> Vec<Irregular> {
    let mut random = Rng::with_seed(seed);
    let kinds = |threads| Generator { random: random.fork(), threads }.kinds();
    [(threads, false), (16, true), (64, true)].into_iter().flat_map(kinds).collect()
}

struct Generator {
    random: Rng,
    threads: Threads,
}

impl Generator {
    fn kinds(mut self) -> Vec<Irregular> {
        let mut all = Vec::new();
        for _ in 0..2 {
            let cheap = AfterCheap(self.count(50, 3000), between(&mut self.random, 0.1, 10.0));
            all.extend([
                self.flat(|_, len| Loop(len)),
                self.clump(),
                self.flat(|_, len| Loop(len)).with(cheap),
                self.flat(|this, len| Joins(len, this.split())),
                self.nested(2),
            ]);
        }
        let (cheap, costly) = (AfterCheap(self.count(50, 3000), 0.0), self.count(2, 8));
        all.extend([
            self.clump().with(cheap),
            self.flat(|_, len| Loop(len)).with(Rare),
            self.flat(|_, len| Loop(len)).with(AfterCostly(costly)),
            self.flat(|this, len| Joins(len, this.split())).with(cheap),
            self.flat(|_, len| Joins(len.min(CHAIN), Split::RestFirst)),
            self.flat(|_, len| Joins(len.min(CHAIN), Split::RestLast)),
            self.flat(|_, len| Flood(len)),
            self.flat(|this, len| Tasks(len, this.split())),
            self.nested(3),
            self.nested(2).with(AfterCheap(self.count(50, 300), 0.0)),
        ]);
        all
    }

    fn count(&mut self, least: usize, most: usize) -> usize {
        between(&mut self.random, least as f64, most as f64).round() as usize
    }

    /// A number of items. Few sleep, since each sleep costs the cores some microseconds.
    fn items(&mut self) -> usize {
        let (threads, sleeps) = self.threads;
        self.count(4 * threads, if sleeps { 16 } else { 512 } * threads)
    }

    /// The microseconds of a whole workload: some milliseconds for each thread.
    fn micros(&mut self) -> f64 {
        let (threads, sleeps) = self.threads;
        let (least, most) = if sleeps { (5e3, 10e3) } else { (1e3, 6e3) };
        between(&mut self.random, least, most) * threads as f64
    }

    fn split(&mut self) -> Split {
        let small = self.random.usize(3..=30);
        Split::Percent(if self.random.bool() { small } else { 100 - small })
    }

    fn over(&mut self, layers: &[Layer]) -> Irregular {
        Irregular::new(self.threads, layers, self.micros(), Shape::random(&mut self.random))
    }

    fn flat(&mut self, layer: fn(&mut Self, usize) -> Layer) -> Irregular {
        let len = self.items();
        let layer = layer(self, len);
        self.over(&[layer])
    }

    /// A few heavy neighbours among thousands of empty items.
    fn clump(&mut self) -> Irregular {
        let count = self.count(2 * self.threads.0, 8 * self.threads.0);
        let len = self.count(2000, 20_000).max(count);
        let shape = Shape::Clump { at: self.random.f64(), count };
        Irregular::new(self.threads, &[Loop(len)], self.micros(), shape)
    }

    fn nested(&mut self, depth: usize) -> Irregular {
        let mut left = self.items();
        let mut layers = Vec::new();
        for inner in (0..depth).rev() {
            let len = if inner == 0 { left.max(2) } else { self.count(2, left.isqrt().max(2) * 2) };
            left = left.div_ceil(len);
            layers.push(match self.random.u8(..6) {
                0 => Joins(len, self.split()),
                1 => Joins(len.min(CHAIN), Split::RestFirst),
                2 => Flood(len),
                3 => Tasks(len, self.split()),
                _ => Loop(len),
            });
        }
        self.over(&layers)
    }
}
