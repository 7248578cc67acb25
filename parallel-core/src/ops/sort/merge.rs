//! Merging in parallel, and the stable sort of disordered items.
//!
//! A rotation splits a merge into two that are independent. That repeats until each thread has one,
//! and each needs only a small buffer.

use super::moves::rotate;
use super::{Compare, SHORTEST_SHARE, Sorter, gallop};
use crate::backend::Backend;

/// The most bytes that one thread's merge sets aside. They stay in its cache.
const BUFFER: usize = 256 << 10;

/// Where to cut `len` items so that the left part has its share for half of `ways` threads.
fn cut(len: usize, ways: usize) -> usize {
    let ways = ways.max(2);
    len / ways * (ways / 2)
}

impl<B: Backend, F, const STABLE: bool> Sorter<B, F, STABLE> {
    /// Has the standard library sort `ways` runs, and merges them.
    pub(super) fn merge_sort<T: Send>(&self, items: &mut [T], ways: usize)
    where
        F: Compare<T>,
    {
        if ways == 1 {
            return items.sort_by(&self.compare);
        }
        let (len, middle) = (items.len(), cut(items.len(), ways));
        let (left, right) = items.split_at_mut(middle);
        self.both(
            len,
            || self.merge_sort(left, ways / 2),
            || self.merge_sort(right, ways - ways / 2),
        );
        self.merge(items, middle, ways);
    }

    /// Merges the runs on either side of `middle`, stably, on about `ways` threads.
    pub(super) fn merge<T: Send>(&self, items: &mut [T], middle: usize, ways: usize)
    where
        F: Compare<T>,
    {
        let less = |a: &T, b: &T| (self.compare)(a, b).is_lt();
        let (left, right) = items.split_at(middle);
        let Some((last, first)) = left.last().zip(right.first()) else { return };
        if !less(first, last) {
            return;
        }
        // Items below the whole right run, or above the whole left one, are in place.
        let start = left[..middle - 1].partition_point(|item| !less(first, item));
        let end = middle + 1 + right[1..].partition_point(|item| less(item, last));
        let (items, middle) = (&mut items[start..end], middle - start);
        let (len, ways) = (items.len(), ways.min(items.len() / SHORTEST_SHARE).max(1));
        if ways == 1 && middle.min(len - middle) <= (BUFFER / size_of::<T>()).max(1) {
            return gallop::merge(items, middle, less);
        }

        // Find how many of the `low` least items are in the left run.
        let ((left, right), low) = (items.split_at(middle), cut(len, ways));
        let (mut from_left, mut most) = (low.saturating_sub(right.len()), low.min(middle));
        while from_left < most {
            let guess = from_left.midpoint(most);
            if less(&right[low - guess - 1], &left[guess]) {
                most = guess;
            } else {
                from_left = guess + 1;
            }
        }
        rotate::<B, T>(&mut items[from_left..middle + low - from_left], middle - from_left, ways);
        let (lower, upper) = items.split_at_mut(low);
        self.both(
            len,
            || self.merge(lower, from_left, ways / 2),
            || self.merge(upper, middle - from_left, ways - ways / 2),
        );
    }
}
