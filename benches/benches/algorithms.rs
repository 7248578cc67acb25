//! Tiles, `map` and scan, beside the same jobs written by hand on `for_each_block`.

mod common;

use std::hint::black_box;

use criterion::Criterion;
use parallel::{chunks, for_each_block};

fn main() {
    common::run(400, &[tiles, map, scan]);
}

const TILE: usize = 32;

fn tiles(criterion: &mut Criterion) {
    for side in [128, 2048] {
        let input: Vec<f32> = (0..side * side).map(|i| i as f32).collect();
        let mut out = vec![0.0; side * side];
        // Part of one row of the transpose.
        let fill = |row: usize, first: usize, out: &mut [f32]| {
            for (column, out) in (first..).zip(out) {
                *out = input[column * side + row];
            }
        };
        let mut group = criterion.benchmark_group(format!("tiles {side}"));
        group.bench_function("by hand", |bencher| {
            bencher.iter(|| {
                let bands = (0..side / TILE, chunks(&mut out, TILE * side));
                for_each_block(bands, |(indices, bands)| {
                    for (index, band) in indices.zip(bands) {
                        for first in (0..side).step_by(TILE) {
                            for (row, out) in (index * TILE..).zip(band.chunks_mut(side)) {
                                fill(row, first, &mut out[first..side.min(first + TILE)]);
                            }
                        }
                    }
                });
            });
        });
        group.bench_function("parallel", |bencher| {
            bencher.iter(|| {
                let tiles = parallel::tiles_mut(&mut out, [side; 2], side, [TILE; 2]);
                parallel::for_each(tiles, |mut tile| {
                    let first = tile.columns().start;
                    tile.rows().zip(tile.rows_mut()).for_each(|(row, out)| fill(row, first, out));
                });
            });
        });
    }
}

fn map(criterion: &mut Criterion) {
    let f = |x: &f32| x.sqrt() + 1.0;
    for len in [1 << 12, 1 << 21] {
        let input: Vec<f32> = (0..len).map(|i| i as f32).collect();
        let mut group = criterion.benchmark_group(format!("map {len}"));
        group.bench_function("by hand", |bencher| {
            bencher.iter(|| {
                let mut out = Box::new_uninit_slice(len);
                for_each_block((&mut out, &input), |(out, input)| {
                    out.iter_mut().zip(input).for_each(|(out, x)| _ = out.write(f(x)));
                });
                out
            });
        });
        group.bench_function("parallel", |bencher| bencher.iter(|| parallel::map(&input, f)));
    }
}

fn scan(criterion: &mut Criterion) {
    const LEAF: usize = 4096;
    for len in [1 << 12, 1 << 15, 1 << 22] {
        let mut items: Vec<u64> = (0..len as u64).collect();
        let mut group = criterion.benchmark_group(format!("scan {len}"));
        group.bench_function("by hand", |bencher| {
            bencher.iter(|| {
                let mut totals = vec![0; len / LEAF];
                for_each_block(
                    (&mut totals[1..], chunks(&items[..len - LEAF], LEAF)),
                    |(totals, leaves)| {
                        for (total, leaf) in totals.iter_mut().zip(leaves) {
                            *total = leaf.iter().copied().fold(0, u64::wrapping_add);
                        }
                    },
                );
                accumulate(&mut totals, 0);
                for_each_block((&totals, chunks(&mut items, LEAF)), |(totals, leaves)| {
                    totals.iter().zip(leaves).for_each(|(total, leaf)| accumulate(leaf, *total));
                });
            });
        });
        group.bench_function("parallel", |bencher| {
            bencher.iter(|| {
                parallel::inclusive_scan(black_box(&mut items), |a, b| a.wrapping_add(*b))
            });
        });
    }
}

fn accumulate(items: &mut [u64], mut total: u64) {
    for item in items {
        total = total.wrapping_add(*item);
        *item = total;
    }
}
