//! Jobs for crates that use rayon. Nothing here knows whether `rayon-core` is patched.

#[cfg(feature = "heavy")]
mod heavy;
mod iterators;
mod libraries;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::hint::black_box;

/// One run of a job whose input is prepared.
pub type Run = Box<dyn FnMut(&mut Output) + Send>;

/// A use of one crate.
pub struct Job {
    pub name: &'static str,
    /// A small, a medium and a large size, unless the job has only one.
    pub sizes: &'static [usize],
    pub prepare: fn(usize) -> Run,
}

/// Every job of this build.
pub fn jobs() -> impl Iterator<Item = &'static Job> {
    let jobs = libraries::JOBS.iter().chain(iterators::JOBS);
    #[cfg(feature = "heavy")]
    let jobs = jobs.chain(heavy::JOBS);
    jobs
}

/// Takes a run's result. The default one only keeps it from being optimised away.
#[derive(Default)]
pub struct Output(Option<DefaultHasher>);

impl Output {
    fn record(&mut self, result: impl Hash) {
        match &mut self.0 {
            Some(hasher) => result.hash(hasher),
            None => drop(black_box(result)),
        }
    }

    fn record_floats(&mut self, floats: &[f32]) {
        if self.0.is_some() {
            floats.iter().for_each(|float| self.record(float.to_bits()));
        }
        black_box(floats);
    }
}

/// Runs a job once, and returns a hash of its result.
pub fn checksum(run: &mut Run) -> u64 {
    let mut output = Output(Some(DefaultHasher::new()));
    run(&mut output);
    output.0.map_or(0, |hasher| hasher.finish())
}

fn numbers(len: usize) -> Vec<u32> {
    let mut rng = fastrand::Rng::with_seed(len as u64);
    (0..len).map(|_| rng.u32(..)).collect()
}

/// Small whole numbers, whose sums are exact in any order.
fn floats(len: usize) -> Vec<f32> {
    numbers(len).iter().map(|number| (number % 16) as f32).collect()
}

/// A few nanoseconds of arithmetic.
fn mix(number: u32) -> u64 {
    (0..4).fold(number.into(), |x: u64, _| (x ^ (x >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9))
}
