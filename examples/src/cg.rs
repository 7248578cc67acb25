//! Conjugate gradients with a diagonal preconditioner, in three fused loops an iteration.
//!
//! The kernels are never inlined, so that every kind of [`Loops`] times the same machine code.

use std::ops::Range;

use crate::{Error, Loops, Matrix, Sums};

/// The relative residual at which [`solve`] stops.
pub const TOLERANCE: f64 = 1e-8;

/// What [`solve`] found.
#[derive(Clone, Debug, PartialEq)]
pub struct Solution {
    /// The solution vector.
    pub x: Vec<f64>,
    /// The number of products with the matrix that it took.
    pub iterations: usize,
}

impl Solution {
    /// A hash of every bit of the solution.
    pub fn checksum(&self) -> u64 {
        self.x.iter().fold(0, |hash: u64, x| {
            (hash.rotate_left(5) ^ x.to_bits()).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        })
    }
}

/// Solves `matrix·x = rhs`, starting from zero, to a relative residual of [`TOLERANCE`].
///
/// # Panics
///
/// If `rhs` does not have one entry for each row.
pub fn solve(loops: &impl Loops, matrix: &Matrix, rhs: &[f64]) -> Result<Solution, Error> {
    assert_eq!(rhs.len(), matrix.rows(), "one entry of `rhs` for each row");
    let scale: Vec<f64> = matrix.diagonal().iter().map(|d| d.recip()).collect();
    let mut x = vec![0.0; rhs.len()];
    if rhs.iter().all(|&b| b == 0.0) {
        return Ok(Solution { x, iterations: 0 });
    }
    let mut q = x.clone();
    let mut r = rhs.to_vec();
    let mut p: Vec<f64> = r.iter().zip(&scale).map(|(r, scale)| r * scale).collect();

    let Sums(mut rz, rhs_squared) = lower_residual(0.0, &q, &scale, &mut r);
    let goal = rhs_squared * TOLERANCE * TOLERANCE;
    if !goal.is_normal() {
        return Err(Error::OutOfRange);
    }

    let limit = 100 + 10 * rhs.len();
    for iterations in 1..=limit {
        let Sums(pq, _) = loops.update_and_sum(&mut q, |rows, q| multiply(matrix, rows, &p, q));
        if pq <= 0.0 {
            return Err(Error::Indefinite);
        }
        if !pq.is_finite() {
            return Err(Error::OutOfRange);
        }
        let alpha = rz / pq;
        let Sums(next_rz, r_squared) = loops.update_and_sum(&mut r, |rows, r| {
            lower_residual(alpha, &q[rows.clone()], &scale[rows], r)
        });
        let beta = next_rz / rz;
        rz = next_rz;
        loops.update_both(&mut x, &mut p, |rows, x, p| {
            advance(alpha, beta, &r[rows.clone()], &scale[rows], x, p);
        });
        if r_squared <= goal {
            return Ok(Solution { x, iterations });
        }
    }
    Err(Error::NoConvergence(limit))
}

/// Refuses a matrix that is not positive definite.
///
/// [`solve`] only notices where its right-hand side reaches a direction of negative curvature, and
/// `A·1` may not: it solves `[[1, 2], [2, 1]]` in one step. A random one reaches them all.
pub fn check_definite(loops: &impl Loops, matrix: &Matrix) -> Result<(), Error> {
    let mut random = fastrand::Rng::with_seed(1);
    let rhs = matrix.diagonal().iter();
    let rhs: Vec<f64> = rhs.map(|d| d.sqrt() * (random.f64() - 0.5)).collect();
    match solve(loops, matrix, &rhs) {
        // The iterates of a singular matrix grow without bound.
        Err(Error::OutOfRange) => Err(Error::Indefinite),
        result => result.map(drop),
    }
}

/// `q = A·p` on `rows`. Returns their share of `p·q`.
#[inline(never)]
fn multiply(matrix: &Matrix, rows: Range<usize>, p: &[f64], q: &mut [f64]) -> Sums {
    let mut pq = 0.0;
    for ((product, q), p) in matrix.product(rows.clone(), p).zip(q).zip(&p[rows]) {
        *q = product;
        pq += p * product;
    }
    Sums(pq, 0.0)
}

/// `r -= alpha·q`. Returns `r·z` and `r·r`, where `z` is `scale·r`.
#[inline(never)]
fn lower_residual(alpha: f64, q: &[f64], scale: &[f64], r: &mut [f64]) -> Sums {
    // Floats are not added out of order unless asked, so only separate sums vectorise.
    const LANES: usize = 4;
    let (mut rz, mut rr) = ([0.0; LANES], [0.0; LANES]);
    let mut step = |q: &[f64], scale: &[f64], r: &mut [f64]| {
        for (lane, r) in r.iter_mut().enumerate() {
            *r -= alpha * q[lane];
            rz[lane] += *r * *r * scale[lane];
            rr[lane] += *r * *r;
        }
    };
    let (q, q_rest) = q.as_chunks::<LANES>();
    let (scale, scale_rest) = scale.as_chunks::<LANES>();
    let (r, r_rest) = r.as_chunks_mut::<LANES>();
    for ((q, scale), r) in q.iter().zip(scale).zip(r) {
        step(q, scale, r);
    }
    step(q_rest, scale_rest, r_rest);
    Sums(rz.iter().sum(), rr.iter().sum())
}

/// `x += alpha·p`, then `p = scale·r + beta·p`.
#[inline(never)]
fn advance(alpha: f64, beta: f64, r: &[f64], scale: &[f64], x: &mut [f64], p: &mut [f64]) {
    for (((x, p), r), scale) in x.iter_mut().zip(p).zip(r).zip(scale) {
        *x += alpha * *p;
        *p = scale * r + beta * *p;
    }
}
