//! Each translation in `docs/migration.md` that no other benchmark times, beside the rayon code it replaces.

mod common;

use std::collections::HashMap;
use std::hint::black_box;

use common::compare;
use criterion::Criterion;
use parallel::{ExecutorConfig, ExecutorManager, InParallel, Scratch};
use rayon::prelude::*;

fn main() {
    common::run(100, &[loops, adaptors, pools]);
}

const SIZES: [usize; 3] = [1000, 50_000, 2_000_000];

/// A few nanoseconds of work.
fn mix(item: &u64) -> u64 {
    (0..4).fold(*item, |x, _| (x ^ x >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

fn loops(criterion: &mut Criterion) {
    for len in SIZES {
        let (input, mut output): (Vec<u64>, _) = ((0..len as u64).collect(), vec![0; len]);
        macro_rules! row {
            ($name:literal, $rayon:expr, $ours:expr) => {
                compare!(criterion, format!("{} {len}", $name), "rayon" => $rayon, "parallel" => $ours)
            };
        }
        let visit = |item| _ = black_box(mix(item));
        row!("for_each", input.par_iter().for_each(visit), parallel::for_each(&input, visit));
        let number = |(index, to): (usize, &mut u64)| *to = mix(&(index as u64));
        row!(
            "enumerate",
            output.par_iter_mut().enumerate().for_each(number),
            parallel::for_each((0..len, &mut output), number)
        );
        let copy = |(to, from): (&mut u64, &u64)| *to = mix(from);
        row!(
            "zip",
            output.par_iter_mut().zip(&input).for_each(copy),
            parallel::for_each((&mut output, &input), copy)
        );
        let change = |chunk: &mut [u64]| chunk.iter_mut().for_each(|item| *item = mix(item));
        row!(
            "chunks",
            output.par_chunks_mut(100).for_each(change),
            parallel::for_each(parallel::chunks(&mut output, 100), change)
        );
        row!(
            "with_min_len",
            input.par_iter().with_min_len(500).for_each(visit),
            parallel::for_each(parallel::grain(&input, 500), visit)
        );
        row!("collect", input.par_iter().map(mix).collect::<Vec<_>>(), parallel::map(&input, mix));
        row!(
            "max",
            input.par_iter().map(mix).max(),
            parallel::reduce(&input, |block| block.iter().map(mix).max(), Option::max)
        );
        let check = |item| if mix(item) == 1 { Err(*item) } else { Ok(()) };
        row!(
            "try_for_each",
            input.par_iter().try_for_each(check),
            parallel::try_for_each(&input, check)
        );
        let wanted = mix(&input[len * 2 / 3]);
        let find = |item| (mix(item) == wanted).then_some(*item);
        row!(
            "find_map_first",
            input.par_iter().find_map_first(find),
            parallel::find_first(&input, find)
        );
        let (buffer, note) = (
            || vec![0; 512],
            |buffer: &mut Vec<u64>, item: &u64| black_box(buffer)[mix(item) as usize % 512] += 1,
        );
        row!(
            "for_each_init",
            input.par_iter().for_each_init(buffer, note),
            parallel::for_each_block(&input, |block| {
                let mut buffer = buffer();
                block.iter().for_each(|item| note(&mut buffer, item));
            })
        );
        let scratch = Scratch::new(buffer);
        row!(
            "for_each_init by Scratch",
            input.par_iter().for_each_init(buffer, note),
            parallel::for_each_block(&input, |block| {
                scratch.with(|buffer| block.iter().for_each(|item| note(buffer, item)));
            })
        );
    }
}

fn adaptors(criterion: &mut Criterion) {
    for len in SIZES {
        let input: Vec<u64> = (0..len as u64).collect();
        macro_rules! row {
            ($name:literal, |$items:ident| $chain:expr) => {
                compare!(criterion, format!("{} {len}", $name),
                    "rayon" => { let $items = input.par_iter(); $chain },
                    "parallel" => { let $items = input.par_iter().in_parallel(); $chain },
                )
            };
        }
        row!("filter", |items| items.filter(|item| mix(item) & 1 == 0).collect::<Vec<_>>());
        row!("flat_map_iter", |items| items
            .flat_map_iter(|item| 0..mix(item) % 4)
            .collect::<Vec<_>>());
        row!("any", |items| items.any(|item| mix(item) == 1));
        row!("map_init", |items| items.map_init(|| vec![1; 512], |v, item| v[0] ^ mix(item)).max());
        row!("into a map", |items| items
            .map(|item| (mix(item) % 1000, *item))
            .collect::<HashMap<_, _>>());
    }
}

fn pools(criterion: &mut Criterion) {
    let (threads, task) = (parallel::threads(), || _ = black_box(mix(&1)));
    compare!(criterion, "scope of 1000",
        "rayon" => rayon::scope(|scope| (0..1000).for_each(|_| scope.spawn(|_| task()))),
        "parallel" => parallel::scope(|scope| (0..1000).for_each(|_| scope.spawn(|_| task()))),
    );

    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
    let config = ExecutorConfig::latency().threads_per_stream(threads);
    let executor = ExecutorManager::new().executor_with("pool", config).unwrap();
    for len in SIZES {
        let visit = |item: usize| _ = black_box(mix(&(item as u64)));
        compare!(criterion, format!("install {len}"),
            "rayon" => pool.install(|| (0..len).into_par_iter().for_each(visit)),
            "executor" => executor.run(|| parallel::for_each(0..len, visit)).unwrap(),
            "with_threads" => parallel::with_threads(threads, || parallel::for_each(0..len, visit)),
        );
    }
}
