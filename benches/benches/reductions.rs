//! `reduce`, `fold` and `Scratch`, beside rayon and serial code.

mod common;

use std::collections::HashMap;
use std::hint::black_box;

use common::compare;
use criterion::Criterion;
use fastrand::Rng;
use rayon::prelude::*;

fn main() {
    common::run(300, &[dot, histogram, words, scratch]);
}

fn dot(criterion: &mut Criterion) {
    type Dot = fn(&[f32], &[f32]) -> f32;
    let plain: Dot = |x, y| x.iter().zip(y).map(|(x, y)| x * y).sum();
    for (kind, dot) in [("plain", plain), ("vectorised", benches::dot)] {
        for len in [1024, 1 << 17] {
            let (x, y) = (vec![1.0; len], vec![2.0; len]);
            compare!(criterion, format!("{kind} dot {len}"),
                "serial" => dot(black_box(&x), &y),
                "parallel" => parallel::reduce((&x, &y), |(x, y)| dot(x, y), |a, b| a + b),
            );
        }
    }
}

fn histogram(criterion: &mut Criterion) {
    for (len, bins) in [(1000, 256), (4_000_000, 256), (100_000, 1 << 16), (16_000_000, 1 << 20)] {
        let mut random = Rng::with_seed(1);
        let items: Vec<u32> = (0..len).map(|_| random.u32(..bins)).collect();
        let empty = || vec![0_u32; bins as usize];
        let add = |mut counts: Vec<u32>, bin: &u32| {
            counts[*bin as usize] += 1;
            counts
        };
        let merge = |mut left: Vec<u32>, right: Vec<u32>| {
            left.iter_mut().zip(right).for_each(|(left, right)| *left += right);
            left
        };
        compare!(criterion, format!("histogram of {len} in {bins}"),
            "rayon" => items.par_iter().fold(empty, add).reduce_with(merge),
            "parallel" => parallel::fold(&items, empty, add, merge),
        );
    }
}

type Counts<'a> = HashMap<&'a str, u32>;

fn count<'a>(mut counts: Counts<'a>, (word, times): (&'a str, u32)) -> Counts<'a> {
    *counts.entry(word).or_default() += times;
    counts
}

fn words(criterion: &mut Criterion) {
    for (len, distinct) in [(2000, 500), (1_000_000, 50_000)] {
        let vocabulary: Vec<String> = (0..=distinct).map(|rank| format!("word{rank}")).collect();
        // As in a language, a word's frequency falls with its rank.
        let mut random = Rng::with_seed(1);
        let mut word = || vocabulary[f64::from(distinct).powf(random.f64()) as usize].as_str();
        let text: Vec<&str> = (0..len).map(|_| word()).collect();
        let add = |counts, &word| count(counts, (word, 1));
        let merge = |left, right| Counts::into_iter(right).fold(left, count);
        compare!(criterion, format!("word count of {len}"),
            "rayon" => text.par_iter().fold(Counts::new, add).reduce_with(merge),
            "parallel" => parallel::fold(&text, Counts::new, add, merge),
        );
    }
}

fn scratch(criterion: &mut Criterion) {
    let sums = parallel::Scratch::<u64>::default();
    let pairs = || parallel::for_each(0..1_000_000, |n| sums.with(|a| sums.with(|b| *a += *b ^ n)));
    compare!(criterion, "a million nested pairs of Scratch::with",
        "one thread" => parallel::with_threads(1, pairs),
        "parallel" => pairs(),
    );
}
