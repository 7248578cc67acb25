//! The stable sort: the standard library sorts about one run for each thread, and they are merged
//! in parallel. A stable order is unique, so it does not depend on the threads.
//!
//! A merge copies items into a buffer, each after its last comparison, and copies them back only
//! when it is complete. A panic leaves the slice with every item that it had.

use super::for_each_block;
use super::quick_sort::order_single_run;
use crate::backend::Backend;
use crate::engine::{busy, join_sized, threads};
use std::cmp::Ordering;
use std::mem::MaybeUninit;
use std::ptr;

/// Runs and merges are not cut shorter than this.
const SHORTEST_RUN: usize = 1024;
const SHORTEST_MERGE: usize = 4096;

/// Sorts by `compare`, keeping equal items in their order.
pub fn sort_by<B: Backend, T: Send>(items: &mut [T], compare: impl Fn(&T, &T) -> Ordering + Sync) {
    let runs = threads::<B>().min(items.len() / SHORTEST_RUN);
    busy(|| {
        if runs < 2 || size_of::<T>() == 0 {
            items.sort_by(&compare);
        } else if !order_single_run(items, &compare) {
            sort::<B, T, _>(items, &mut Box::new_uninit_slice(items.len()), &compare, runs);
        }
    });
}

fn sort<B: Backend, T: Send, F: Fn(&T, &T) -> Ordering + Sync>(
    items: &mut [T],
    buffer: &mut [MaybeUninit<T>],
    compare: &F,
    runs: usize,
) {
    if runs == 1 {
        return items.sort_by(compare);
    }
    let len = items.len();
    let middle = len / runs * (runs / 2);
    let (left, right) = items.split_at_mut(middle);
    let (left_buffer, right_buffer) = buffer.split_at_mut(middle);
    join_sized::<B, _, _>(
        len,
        || sort::<B, T, F>(left, left_buffer, compare, runs / 2),
        || sort::<B, T, F>(right, right_buffer, compare, runs - runs / 2),
    );

    // Items below the whole right run, or above the whole left one, are in place.
    let start = left.partition_point(|item| compare(&right[0], item).is_ge());
    let end = middle + right.partition_point(|item| compare(item, &left[middle - 1]).is_lt());
    let (items, buffer) = (&mut items[start..end], &mut buffer[start..end]);
    let (left, right) = items.split_at_mut(middle - start);
    merge::<B, T, F>(left, right, buffer, compare, SHORTEST_MERGE.max(len / (8 * runs)));
    for_each_block::<B, _>((items, buffer), |(items, merged)| {
        // SAFETY: `merged` holds each item of the slice once, and copying it back cannot panic.
        unsafe {
            ptr::copy_nonoverlapping(merged.as_ptr().cast(), items.as_mut_ptr(), items.len())
        };
    });
}

/// Fills `out` with copies of all of `left` and `right`, each once, whatever `compare` says.
fn merge<B: Backend, T: Send, F: Fn(&T, &T) -> Ordering + Sync>(
    left: &mut [T],
    right: &mut [T],
    out: &mut [MaybeUninit<T>],
    compare: &F,
    piece: usize,
) {
    let len = out.len();
    if len <= piece {
        return merge_serial(left, right, out, compare);
    }
    let (from_left, from_right) = if left.len() >= right.len() {
        let pivot = &left[left.len() / 2];
        (left.len() / 2, right.partition_point(|item| compare(item, pivot).is_lt()))
    } else {
        let pivot = &right[right.len() / 2];
        (left.partition_point(|item| compare(pivot, item).is_ge()), right.len() / 2)
    };
    let (low_left, high_left) = left.split_at_mut(from_left);
    let (low_right, high_right) = right.split_at_mut(from_right);
    let (low, high) = out.split_at_mut(from_left + from_right);
    join_sized::<B, _, _>(
        len,
        || merge::<B, T, F>(low_left, low_right, low, compare, piece),
        || merge::<B, T, F>(high_left, high_right, high, compare, piece),
    );
}

fn merge_serial<T>(
    left: &[T],
    right: &[T],
    out: &mut [MaybeUninit<T>],
    compare: &impl Fn(&T, &T) -> Ordering,
) {
    assert_eq!(left.len() + right.len(), out.len());
    let out = out.as_mut_ptr().cast::<T>();
    let (mut l, mut r) = (0, 0);
    while l < left.len() && r < right.len() {
        let take_right = compare(&right[r], &left[l]).is_lt();
        let item = std::hint::select_unpredictable(take_right, &right[r], &left[l]);
        // SAFETY: `l + r` is within `out`, which does not drop the copy.
        unsafe { ptr::copy_nonoverlapping(item, out.add(l + r), 1) };
        (l, r) = (l + usize::from(!take_right), r + usize::from(take_right));
    }
    let rest = if l < left.len() { &left[l..] } else { &right[r..] };
    // SAFETY: exactly this much of `out` is left.
    unsafe { ptr::copy_nonoverlapping(rest.as_ptr(), out.add(l + r), rest.len()) };
}
