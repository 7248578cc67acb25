//! Sorting, with the standard library's sorts at the leaves.

use crate::backend::Chosen;
use std::cmp::Ordering;

/// Sorts the slice, keeping equal items in their order.
///
/// It takes *O*(*n* log *n*) time, and memory for up to the size of the slice. If a comparison panics or is
/// not a total order, the slice keeps all of its items, in some order, and the sort may panic.
///
/// ```
/// let mut numbers = vec![3, 1, 2];
/// parallel::sort(&mut numbers);
/// assert_eq!(numbers, [1, 2, 3]);
/// ```
pub fn sort<T: Ord + Send>(items: &mut [T]) {
    sort_by(items, T::cmp);
}

/// [`sort`], by a comparator.
pub fn sort_by<T: Send>(items: &mut [T], compare: impl Fn(&T, &T) -> Ordering + Sync) {
    parallel_core::sort_by::<Chosen, T>(items, compare);
}

/// [`sort`], by a key that is computed for each comparison.
pub fn sort_by_key<T: Send, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K + Sync) {
    sort_by(items, |a, b| key(a).cmp(&key(b)));
}

/// Sorts the slice in place. Equal items end in some order, the same on every backend and run.
///
/// It takes *O*(*n* log *n*) time. A bad comparison has the same effects as in [`sort`].
pub fn sort_unstable<T: Ord + Send>(items: &mut [T]) {
    sort_unstable_by(items, T::cmp);
}

/// [`sort_unstable`], by a comparator.
///
/// ```
/// let mut numbers = [0.5, -1.0, 2.0];
/// parallel::sort_unstable_by(&mut numbers, f64::total_cmp);
/// assert_eq!(numbers, [-1.0, 0.5, 2.0]);
/// ```
pub fn sort_unstable_by<T: Send>(items: &mut [T], compare: impl Fn(&T, &T) -> Ordering + Sync) {
    parallel_core::sort_unstable_by::<Chosen, T>(items, compare);
}

/// [`sort_unstable`], by a key that is computed for each comparison.
pub fn sort_unstable_by_key<T: Send, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K + Sync) {
    sort_unstable_by(items, |a, b| key(a).cmp(&key(b)));
}
