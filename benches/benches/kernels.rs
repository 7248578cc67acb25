//! Kernels, small and large, beside serial code and rayon.

mod common;

use benches::runtime::{Parallel, Rayon, Serial};
use benches::work::{Pass, Work};
use criterion::Criterion;

fn main() {
    common::run(400, &[kernels]);
}

fn kernels(criterion: &mut Criterion) {
    for work in [
        Work::Empty(1024),
        Work::Axpy(1 << 10),
        Work::Axpy(1 << 22),
        Work::Dot(1 << 10),
        Work::Dot(1 << 22),
        Work::Sparse(1 << 10),
        Work::Sparse(1 << 17),
        Work::Stencil(64),
        Work::Stencil(2048),
    ] {
        let mut group = criterion.benchmark_group(work.to_string());
        for (name, mut job) in [
            ("serial", work.prepare(&Serial, true)),
            ("rayon", work.prepare(&Rayon { inside: false }, true)),
            ("parallel", work.prepare(&Parallel, true)),
        ] {
            group.bench_function(name, |bencher| bencher.iter(|| job(Pass::Timed)));
        }
    }
}
