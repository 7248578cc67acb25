//! A tiled matrix product, with a packing buffer for each thread.
//!
//! `cargo run --release --example matmul [SIZE]`

use std::process::ExitCode;
use std::time::Instant;

use parallel::Scratch;

/// Rows and columns of a tile of the product.
const TILE: [usize; 2] = [64, 128];
/// Rows of the right matrix that are packed at a time. Such a panel fits the second-level cache.
const DEPTH: usize = 128;
const LARGEST: usize = 8192;

/// A dense matrix, row by row.
#[derive(Debug, PartialEq)]
struct Matrix {
    shape: [usize; 2],
    cells: Vec<f32>,
}

impl Matrix {
    fn random(shape: [usize; 2], seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        Self { shape, cells: (0..shape[0] * shape[1]).map(|_| rng.f32() - 0.5).collect() }
    }

    fn row(&self, row: usize) -> &[f32] {
        &self.cells[row * self.shape[1]..][..self.shape[1]]
    }
}

/// `a · b`. Each cell adds its terms in order, so the bits do not depend on tiles or threads.
fn product(a: &Matrix, b: &Matrix) -> Matrix {
    assert_eq!(a.shape[1], b.shape[0], "the matrices do not fit together");
    let (shape, inner) = ([a.shape[0], b.shape[1]], a.shape[1]);
    let mut cells = vec![0.0; shape[0] * shape[1]];
    let panels = Scratch::<Vec<f32>>::default();

    parallel::for_each(parallel::tiles_mut(&mut cells, shape, shape[1], TILE), |mut tile| {
        let columns = tile.columns();
        panels.with(|panel| {
            for start in (0..inner).step_by(DEPTH) {
                let depth = start..inner.min(start + DEPTH);
                panel.clear();
                depth.clone().for_each(|k| panel.extend_from_slice(&b.row(k)[columns.clone()]));
                for (i, out) in tile.rows().zip(tile.rows_mut()) {
                    add_products(out, &a.row(i)[depth.clone()], panel);
                }
            }
        });
    });
    Matrix { shape, cells }
}

/// Adds each row of `panel`, times its factor, to `out`.
fn add_products(out: &mut [f32], factors: &[f32], panel: &[f32]) {
    for (factor, row) in factors.iter().zip(panel.chunks_exact(out.len())) {
        out.iter_mut().zip(row).for_each(|(out, cell)| *out += factor * cell);
    }
}

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let size = match arguments.as_slice() {
        [] => Some(1024),
        [size] => size.to_str().and_then(|size| size.trim().parse().ok()),
        _ => None,
    };
    let Some(size @ 1..=LARGEST) = size else {
        eprintln!("usage: matmul [SIZE], where SIZE is a whole number from 1 to {LARGEST}");
        return ExitCode::from(2);
    };

    let [a, b] = [1, 2].map(|seed| Matrix::random([size; 2], seed));
    println!("backend: {}", parallel::BACKEND);
    let [alone, together] = [1, parallel::threads()].map(|threads| {
        let start = Instant::now();
        let c = parallel::with_threads(threads, || product(&a, &b));
        let time = start.elapsed();
        let rate = 2.0 * (size as f64).powi(3) / time.as_secs_f64() / 1e9;
        println!("threads: {threads}, time: {time:.1?}, {rate:.1} GFLOP/s");
        c
    });
    assert!(alone == together, "the products differ");
    println!("sum of the product: {}", together.cells.iter().sum::<f32>());
    ExitCode::SUCCESS
}

#[test]
fn the_product_has_the_bits_of_the_definition() {
    for [m, k, n] in [[1, 1, 1], [0, 3, 2], [2, 0, 3], [3, 2, 0], [64, 128, 128], [70, 131, 260]] {
        let (a, b) = (Matrix::random([m, k], 1), Matrix::random([k, n], 2));
        let cell = |[i, j]: [usize; 2]| (0..k).fold(0.0, |sum, k| sum + a.row(i)[k] * b.row(k)[j]);
        let cells = parallel::grid([m, n]).map(cell).collect();
        assert!(product(&a, &b) == Matrix { shape: [m, n], cells }, "{m} x {k} x {n}");
    }
}
