//! How well many threads are kept busy, beside rayon. The work sleeps, so a few cores are enough.
//!
//! `RAYON_NUM_THREADS=64 cargo bench -p benches --bench sleeping`

mod common;

use std::thread::sleep;
use std::time::Duration;

use common::compare;
use criterion::Criterion;
use fastrand::Rng;
use parallel::InParallel;
use rayon::prelude::*;

fn main() {
    common::run(100, &[loops, sorts]);
}

fn nap(microseconds: u64) -> u32 {
    sleep(Duration::from_micros(microseconds));
    1
}

fn loops(criterion: &mut Criterion) {
    let (items, add) = (|| (0..1025).into_par_iter(), |a, b| a + b);
    compare!(criterion, "1025 items of 0.5 ms",
        "rayon" => items().map(|_| nap(500)).sum::<u32>(),
        "for_each" => parallel::for_each(0..1025, |_| _ = nap(500)),
        "reduce" => parallel::reduce(0..1025, |block| block.map(|_| nap(500)).sum(), add),
        "in_parallel" => items().in_parallel().map(|_| nap(500)).sum::<u32>(),
        "fold" => parallel::fold(0..1025, || 0, |sum, _| sum + nap(500), add),
        "pipeline" => parallel::pipeline(0..1025, |_| nap(500), drop),
    );
    compare!(criterion, "255 combinations of 1 ms",
        "rayon" => (0..256).into_par_iter().reduce_with(|a, _| a + nap(1000)),
        "reduce" => parallel::reduce(parallel::grain(0..256, 1), |_| 0, |a, _| a + nap(1000)),
    );
    let uneven = |item| nap(if Rng::with_seed(item).u8(..30) == 0 { 5000 } else { 300 });
    compare!(criterion, "2000 uneven items",
        "par_bridge" => (0..2000).par_bridge().map(uneven).sum::<u32>(),
        "pipeline" => parallel::pipeline(0..2000, uneven, drop),
    );
}

fn sorts(criterion: &mut Criterion) {
    let mut random = Rng::with_seed(1);
    let items: Vec<u64> = (0..20_000).map(|_| random.u64(..)).collect();
    let by = |a: &u64, b: &u64| {
        if (a ^ b.rotate_left(7)).is_multiple_of(200) {
            nap(200);
        }
        a.cmp(b)
    };
    compare!(criterion, "sort 20000",
        "rayon" => items.clone().par_sort_by(by),
        "parallel" => parallel::sort_by(&mut items.clone(), by),
    );
    compare!(criterion, "sort_unstable 20000",
        "rayon" => items.clone().par_sort_unstable_by(by),
        "parallel" => parallel::sort_unstable_by(&mut items.clone(), by),
    );
}
