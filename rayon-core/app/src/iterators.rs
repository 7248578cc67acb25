//! Code that calls rayon itself.

use crate::{Job, Run, mix, numbers};
use rayon::prelude::*;

pub(crate) const JOBS: &[Job] = &[
    Job { name: "rayon-par_lines", sizes: &[200, 10_000, 500_000], prepare: par_lines },
    Job { name: "rayon-collect", sizes: &[500, 20_000, 2_000_000], prepare: filter_map_collect },
    Job { name: "rayon-par_sort", sizes: &[3_000, 20_000, 400_000], prepare: par_sort },
    // Last, since a pool that has broadcast hands all later work over to its threads.
    Job { name: "rayon-broadcast", sizes: &[1_000, 100_000, 4_000_000], prepare: broadcast },
];

fn par_lines(lines: usize) -> Run {
    let text: String = numbers(lines).iter().map(|number| format!("{number}\n")).collect();
    Box::new(move |output| {
        output.record(text.par_lines().filter_map(|line| line.parse::<u64>().ok()).sum::<u64>());
    })
}

fn filter_map_collect(len: usize) -> Run {
    let numbers = numbers(len);
    Box::new(move |output| {
        let kept = numbers.par_iter().filter(|&&number| number % 3 == 0);
        output.record(kept.map(|number| number / 3).collect::<Vec<_>>());
    })
}

fn par_sort(len: usize) -> Run {
    let numbers = numbers(len);
    Box::new(move |output| {
        let mut sorted = numbers.clone();
        sorted.par_sort();
        output.record(sorted);
    })
}

/// Each thread sums its share.
fn broadcast(len: usize) -> Run {
    let numbers = numbers(len);
    Box::new(move |output| {
        let sums = rayon::broadcast(|thread| {
            let share = numbers.chunks(len.div_ceil(thread.num_threads())).nth(thread.index());
            share.unwrap_or_default().iter().map(|&number| mix(number) >> 32).sum::<u64>()
        });
        output.record(sums.iter().sum::<u64>());
    })
}
