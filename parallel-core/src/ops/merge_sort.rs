//! The stable sort: the standard library sorts one run for each thread, and they are merged in
//! parallel. A stable order is unique, so it does not depend on the threads.
//!
//! A merge is split in two by a rotation, until each thread has a pair of runs that the standard
//! library's sort merges in one pass. Items are only swapped here, so none can be lost.

use super::runs::{order_single_run, rotate};
use crate::backend::Backend;
use crate::sched::{busy, join, threads};
use std::cmp::Ordering;

/// Runs are not cut shorter than this.
const SHORTEST_RUN: usize = 1024;

/// Sorts by `compare`, keeping equal items in their order.
pub fn sort_by<B: Backend, T: Send>(items: &mut [T], compare: impl Fn(&T, &T) -> Ordering + Sync) {
    let runs = threads::<B>().min(items.len() / SHORTEST_RUN);
    busy(|| {
        if runs < 2 || size_of::<T>() == 0 {
            items.sort_by(&compare);
        } else if !order_single_run::<B, T>(items, &compare) {
            sort::<B, T, _>(items, &compare, runs);
        }
    });
}

/// Where to cut `len` items so that the left part has its share for half of the threads.
fn cut(len: usize, threads: usize) -> usize {
    len / threads * (threads / 2)
}

fn sort<B: Backend, T: Send, F: Fn(&T, &T) -> Ordering + Sync>(
    items: &mut [T],
    compare: &F,
    threads: usize,
) {
    if threads == 1 {
        return items.sort_by(compare);
    }
    let middle = cut(items.len(), threads);
    let (left, right) = items.split_at_mut(middle);
    join::<B, _, _>(
        || sort::<B, T, F>(left, compare, threads / 2),
        || sort::<B, T, F>(right, compare, threads - threads / 2),
    );
    merge::<B, T, F>(items, middle, compare, threads);
}

/// Merges the runs on either side of `middle`.
fn merge<B: Backend, T: Send, F: Fn(&T, &T) -> Ordering + Sync>(
    items: &mut [T],
    middle: usize,
    compare: &F,
    threads: usize,
) {
    let (left, right) = items.split_at(middle);
    let (Some(last), Some(first)) = (left.last(), right.first()) else { return };
    if threads == 1 {
        // Items below the whole right run, or above the whole left one, are in place.
        let start = left.partition_point(|item| compare(first, item).is_ge());
        let end = middle + right.partition_point(|item| compare(item, last).is_lt());
        return items[start..end].sort_by(compare);
    }

    // Find how many of the `low` least items are in the left run.
    let low = cut(items.len(), threads);
    let (mut from_left, mut most) = (low.saturating_sub(right.len()), low.min(middle));
    while from_left < most {
        let guess = from_left.midpoint(most);
        match compare(&right[low - guess - 1], &left[guess]) {
            Ordering::Less => most = guess,
            _ => from_left = guess + 1,
        }
    }
    rotate::<B, T>(&mut items[from_left..middle + low - from_left], middle - from_left);
    let (lower, upper) = items.split_at_mut(low);
    join::<B, _, _>(
        || merge::<B, T, F>(lower, from_left, compare, threads / 2),
        || merge::<B, T, F>(upper, middle - from_left, compare, threads - threads / 2),
    );
}
