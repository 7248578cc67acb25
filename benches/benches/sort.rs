//! Sorting `u64`s in several orders and sizes, beside the standard library and rayon.

mod common;

use std::cell::LazyCell;

use criterion::{BatchSize, Criterion, SamplingMode};
use fastrand::Rng;
use rayon::slice::ParallelSliceMut;

type Sort = fn(&mut [u64]);

/// The element at an index, given the length.
type Order = fn(u64, u64, &mut Rng) -> u64;

const ORDERS: [(&str, Order); 8] = [
    ("random", |_, _, random| random.u64(..)),
    ("sorted", |i, _, _| i),
    ("reversed", |i, len, _| len - i),
    ("sorted but the last", |i, len, _| (i + 1) % len),
    ("0.1% strays", |i, len, random| if random.u16(..1000) == 0 { random.u64(..len) } else { i }),
    ("1% strays", |i, len, random| if random.u8(..100) == 0 { random.u64(..len) } else { i }),
    ("organ pipe", |i, len, _| i.min(len - i)),
    ("16 values", |_, _, random| random.u64(..16)),
];

fn main() {
    common::run(150, &[stable, unstable, cached]);
}

fn stable(criterion: &mut Criterion) {
    sorts(criterion, "sort", [|v| v.sort(), |v| v.par_sort(), |v| parallel::sort(v)]);
}

fn unstable(criterion: &mut Criterion) {
    sorts(
        criterion,
        "sort_unstable",
        [|v| v.sort_unstable(), |v| v.par_sort_unstable(), |v| parallel::sort_unstable(v)],
    );
}

fn cached(criterion: &mut Criterion) {
    for len in [1_000, 200_000] {
        let mut random = Rng::with_seed(1);
        let input: Vec<u64> = (0..len).map(|_| random.u64(..)).collect();
        common::compare!(criterion, format!("sort_by_cached_key {len}"),
            "rayon" => input.clone().par_sort_by_cached_key(u64::to_string),
            "parallel" => parallel::sort_by_cached_key(&mut input.clone(), u64::to_string),
        );
    }
}

fn sorts(criterion: &mut Criterion, kind: &str, sorts: [Sort; 3]) {
    for len in [1_000, 50_000, 4_000_000] {
        for (order, element) in ORDERS {
            let mut random = Rng::with_seed(1);
            let input = LazyCell::new(|| {
                (0..len).map(|i| element(i, len, &mut random)).collect::<Vec<_>>()
            });
            let mut group = criterion.benchmark_group(format!("{kind} {len} {order}"));
            group.sampling_mode(SamplingMode::Flat);
            for (name, sort) in ["std", "rayon", "parallel"].into_iter().zip(sorts) {
                group.bench_function(name, |bencher| {
                    bencher.iter_batched_ref(
                        || input.to_vec(),
                        |v| sort(v),
                        BatchSize::PerIteration,
                    );
                });
            }
        }
    }
}
