//! rayon's iterators through `.in_parallel()`, beside plain rayon and serial code.

mod common;

use std::hint::black_box;

use criterion::Criterion;
use parallel::InParallel;
use rayon::prelude::*;

fn main() {
    common::run(400, &[iterators]);
}

/// Times `$chain` on each kind of `$iterator` over `$input`.
macro_rules! bench_chain {
    ($criterion:ident, $name:literal, $input:ident, |$iterator:ident| $chain:expr) => {
        let mut group = $criterion.benchmark_group(format!("{} {}", $name, $input.len()));
        bench_chain!(group, "serial", $iterator = black_box(&$input).iter(), $chain);
        bench_chain!(group, "rayon", $iterator = black_box(&$input).par_iter(), $chain);
        bench_chain!(
            group,
            "parallel",
            $iterator = black_box(&$input).par_iter().in_parallel(),
            $chain
        );
        group.finish();
    };
    ($group:ident, $name:literal, $iterator:ident = $source:expr, $chain:expr) => {
        $group.bench_function($name, |bencher| {
            bencher.iter(|| {
                let $iterator = $source;
                $chain
            });
        });
    };
}

fn iterators(criterion: &mut Criterion) {
    for len in [256, 4096, 1 << 21] {
        let input: Vec<f64> = (0..len).map(f64::from).collect();
        bench_chain!(criterion, "map, sum", input, |items| items.map(|x| x.sqrt()).sum::<f64>());
        bench_chain!(criterion, "map, collect", input, |items| items
            .map(|x| x.sqrt())
            .collect::<Vec<_>>());
        bench_chain!(criterion, "filter, collect", input, |items| items
            .filter(|x| x.sqrt() as u32 & 3 == 0)
            .collect::<Vec<_>>());
    }
}
