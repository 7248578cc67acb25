//! One face for every way of running a loop.

mod disjoint;
mod fork;
mod native;
mod peer;
mod pools;

use std::ops::{Add, Range};

use examples::{Loops, Sums};
pub use examples::{Parallel, Serial};

pub use disjoint::write_rows;
pub use fork::Fork;
pub use native::{Native, openmp_runtime_file};
#[cfg(feature = "forkunion")]
pub use pools::ForkUnion;
pub use pools::{Paralight, Rayon};

/// A way of running loops.
///
/// # Safety
///
/// [`blocks`](Self::blocks) and [`sum`](Self::sum) pass on only ranges within `0..len` that do not
/// overlap, and return after the last body has.
pub unsafe trait Runtime: Sync + Sized {
    /// Calls `body` on each index.
    fn items(&self, len: usize, body: impl Fn(usize) + Sync);

    /// Calls `body` on contiguous blocks.
    fn blocks(&self, len: usize, body: impl Fn(Range<usize>) + Sync);

    /// Adds up `body` over contiguous blocks.
    fn sum(&self, len: usize, body: impl Fn(Range<usize>) -> Sums + Sync) -> Sums;

    /// Calls `body` on contiguous blocks of `out`.
    fn write<T: Send>(&self, out: &mut [T], body: impl Fn(Range<usize>, &mut [T]) + Sync) {
        write_rows(self, out, 1, body);
    }

    /// The solver's loops.
    fn loops(&self) -> impl Loops {
        disjoint::OverRanges(self)
    }

    /// Runs `caller` on the thread that loops should be started from.
    fn enter<T: Send>(&self, caller: impl FnOnce() -> T + Send) -> T {
        caller()
    }
}

// SAFETY: the only range is `0..len`.
unsafe impl Runtime for Serial {
    fn items(&self, len: usize, body: impl Fn(usize) + Sync) {
        (0..len).for_each(body);
    }

    fn blocks(&self, len: usize, body: impl Fn(Range<usize>) + Sync) {
        body(0..len);
    }

    fn sum(&self, len: usize, body: impl Fn(Range<usize>) -> Sums + Sync) -> Sums {
        body(0..len)
    }

    fn loops(&self) -> impl Loops {
        Self
    }
}

// SAFETY: `parallel` hands out each index of a source once, and waits for every body.
unsafe impl Runtime for Parallel {
    fn items(&self, len: usize, body: impl Fn(usize) + Sync) {
        parallel::for_each(0..len, body);
    }

    fn blocks(&self, len: usize, body: impl Fn(Range<usize>) + Sync) {
        parallel::for_each_block(0..len, body);
    }

    fn sum(&self, len: usize, body: impl Fn(Range<usize>) -> Sums + Sync) -> Sums {
        parallel::reduce(0..len, body, Add::add).unwrap_or_default()
    }

    fn write<T: Send>(&self, out: &mut [T], body: impl Fn(Range<usize>, &mut [T]) + Sync) {
        parallel::for_each_block((0..out.len(), out), |(range, out)| body(range, out));
    }

    fn loops(&self) -> impl Loops {
        Self
    }
}
