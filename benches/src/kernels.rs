//! Loop bodies. None is inlined, so every runtime calls the same machine code.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

thread_local! {
    /// Each item starts from the last one's result, or the processor would overlap short items.
    static CHAIN: Cell<u64> = const { Cell::new(0) };
}

/// Items that compute for a given number of steps and touch no shared memory.
pub struct Spin {
    pub steps: Vec<u32>,
    /// How often each item ran. Empty while it is being timed.
    pub visits: Vec<AtomicU64>,
}

impl Spin {
    #[inline(never)]
    pub fn item(&self, index: usize) {
        // Each step waits for the one before: four cycles, or about a nanosecond.
        let step = |x: u64, _| (x ^ 0x5555).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        CHAIN.set((0..self.steps[index]).fold(CHAIN.get(), step));
        if let Some(visits) = self.visits.get(index) {
            visits.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Returns the sum of the indices.
    #[inline(never)]
    pub fn block(&self, block: Range<usize>) -> f64 {
        block.inspect(|&index| self.item(index)).sum::<usize>() as f64
    }

    /// Only counts the visits.
    #[inline(never)]
    pub fn skip(&self, block: Range<usize>) {
        for visits in self.visits.get(block).unwrap_or_default() {
            visits.fetch_add(1, Ordering::Relaxed);
        }
    }
}

#[inline(never)]
pub fn axpy(x: &[f32], y: &mut [f32]) {
    for (y, x) in y.iter_mut().zip(x) {
        *y += 0.5 * x;
    }
}

/// The sum of `term` over pairs, in separate lanes so that it vectorises.
#[inline]
fn sum_pairs(x: &[f32], y: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    let ((x, x_rest), (y, y_rest)) = (x.as_chunks::<16>(), y.as_chunks::<16>());
    let mut lanes = [0.0; 16];
    for (x, y) in x.iter().zip(y) {
        for (lane, (&x, &y)) in lanes.iter_mut().zip(x.iter().zip(y)) {
            *lane += term(x, y);
        }
    }
    let rest = x_rest.iter().zip(y_rest).map(|(&x, &y)| term(x, y));
    lanes.into_iter().chain(rest).sum()
}

/// The dot product, vectorised.
#[inline(never)]
pub fn dot(x: &[f32], y: &[f32]) -> f32 {
    sum_pairs(x, y, |x, y| x * y)
}

#[inline(never)]
pub fn softmax(input: &[f32], width: usize, out: &mut [f32]) {
    for (row, out) in input.chunks(width).zip(out.chunks_mut(width)) {
        let max = row.iter().copied().fold(f32::MIN, f32::max);
        let mut total = 0.0;
        for (out, x) in out.iter_mut().zip(row) {
            *out = (x - max).exp();
            total += *out;
        }
        out.iter_mut().for_each(|out| *out /= total);
    }
}

#[inline(never)]
pub fn layer_norm(input: &[f32], width: usize, out: &mut [f32]) {
    for (row, out) in input.chunks(width).zip(out.chunks_mut(width)) {
        let mean = sum_pairs(row, row, |x, _| x) / width as f32;
        let variance = sum_pairs(row, row, |x, _| (x - mean).powi(2)) / width as f32;
        let scale = (variance + 1e-5).sqrt().recip();
        for (out, x) in out.iter_mut().zip(row) {
            *out = (x - mean) * scale;
        }
    }
}

/// The mean of four neighbours. `input` has two more rows than `out`.
#[inline(never)]
pub fn stencil(input: &[f32], width: usize, out: &mut [f32]) {
    let around = |offset: usize| input[offset..].iter();
    let vertical = around(0).zip(around(2 * width));
    let horizontal = around(width - 1).zip(around(width + 1));
    for (out, ((up, down), (left, right))) in out.iter_mut().zip(vertical.zip(horizontal)) {
        *out = 0.25 * (up + down + left + right);
    }
}

/// The side of the matrices that [`square_matrices`] multiplies.
pub const SIDE: usize = 16;

/// Multiplies each matrix of `input` by itself.
#[inline(never)]
pub fn square_matrices(input: &[f32], width: usize, out: &mut [f32]) {
    for (matrix, out) in input.chunks(width).zip(out.chunks_mut(width)) {
        let (matrix, _) = matrix.as_chunks::<SIDE>();
        for (left, out) in matrix.iter().zip(out.as_chunks_mut::<SIDE>().0) {
            let mut row = [0.0; SIDE];
            for (left, right) in left.iter().zip(matrix) {
                for (sum, right) in row.iter_mut().zip(right) {
                    *sum += left * right;
                }
            }
            *out = row;
        }
    }
}

/// `out = A·x`, for the rows whose `(column, value)` entries begin at `starts`.
#[inline(never)]
pub fn sparse_product(starts: &[usize], entries: &[(u32, f32)], x: &[f32], out: &mut [f32]) {
    for (out, row) in out.iter_mut().zip(starts.windows(2)) {
        let terms = entries[row[0]..row[1]].iter();
        *out = terms.map(|&(j, value)| value * x[j as usize]).sum();
    }
}
