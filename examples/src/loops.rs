//! The two loops that the solver needs, on `parallel` and as plain code.

use std::ops::{Add, Range};

/// Two sums taken in one pass.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub struct Sums(pub f64, pub f64);

impl Add for Sums {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0, self.1 + other.1)
    }
}

/// Runs a body on blocks of rows, handing it those rows of the vectors that it writes.
pub trait Loops {
    /// Updates one vector and adds up what the blocks return.
    fn update_and_sum(
        &self,
        out: &mut [f64],
        body: impl Fn(Range<usize>, &mut [f64]) -> Sums + Sync,
    ) -> Sums;

    /// Updates two equally long vectors.
    fn update_both(
        &self,
        a: &mut [f64],
        b: &mut [f64],
        body: impl Fn(Range<usize>, &mut [f64], &mut [f64]) + Sync,
    );
}

/// Loops on `parallel`.
#[derive(Clone, Copy, Debug)]
pub struct Parallel;

impl Loops for Parallel {
    fn update_and_sum(
        &self,
        out: &mut [f64],
        body: impl Fn(Range<usize>, &mut [f64]) -> Sums + Sync,
    ) -> Sums {
        parallel::reduce((0..out.len(), out), |(rows, out)| body(rows, out), Add::add)
            .unwrap_or_default()
    }

    fn update_both(
        &self,
        a: &mut [f64],
        b: &mut [f64],
        body: impl Fn(Range<usize>, &mut [f64], &mut [f64]) + Sync,
    ) {
        parallel::for_each_block((0..a.len(), a, b), |(rows, a, b)| body(rows, a, b));
    }
}

/// Plain code: one call of the body on all rows.
#[derive(Clone, Copy, Debug)]
pub struct Serial;

impl Loops for Serial {
    fn update_and_sum(
        &self,
        out: &mut [f64],
        body: impl Fn(Range<usize>, &mut [f64]) -> Sums + Sync,
    ) -> Sums {
        body(0..out.len(), out)
    }

    fn update_both(
        &self,
        a: &mut [f64],
        b: &mut [f64],
        body: impl Fn(Range<usize>, &mut [f64], &mut [f64]) + Sync,
    ) {
        body(0..a.len(), a, b);
    }
}
