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
///
/// ```
/// let mut numbers = [1, 3, 2];
/// parallel::sort_by(&mut numbers, |a, b| b.cmp(a));
/// assert_eq!(numbers, [3, 2, 1]);
/// ```
pub fn sort_by<T: Send>(items: &mut [T], compare: impl Fn(&T, &T) -> Ordering + Sync) {
    parallel_core::sort_by::<Chosen, T>(items, compare);
}

/// [`sort`], by a key that is computed for each comparison.
///
/// ```
/// let mut words = ["three", "two", "one"];
/// parallel::sort_by_key(&mut words, |word| word.len());
/// assert_eq!(words, ["two", "one", "three"]);
/// ```
pub fn sort_by_key<T: Send, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K + Sync) {
    sort_by(items, |a, b| key(a).cmp(&key(b)));
}

/// [`sort`], by a key that is computed once for each item. That suits a costly key.
///
/// It takes memory for the keys, their indices and a copy of the slice. After a panic the slice is as
/// it was.
///
/// ```
/// let mut words = ["b", "C", "a"];
/// parallel::sort_by_cached_key(&mut words, |word| word.to_lowercase());
/// assert_eq!(words, ["a", "b", "C"]);
/// ```
pub fn sort_by_cached_key<T: Send, K: Ord + Send>(items: &mut [T], key: impl Fn(&T) -> K + Sync) {
    parallel_core::sort_by_cached_key::<Chosen, T, K>(items, key);
}

/// Sorts the slice in place. Equal items end in some order, the same on every backend and run.
///
/// It takes *O*(*n* log *n*) time, and a buffer of up to 256 KiB for each thread. A bad comparison has
/// the same effects as in [`sort`].
///
/// ```
/// let mut numbers = vec![3, 1, 2];
/// parallel::sort_unstable(&mut numbers);
/// assert_eq!(numbers, [1, 2, 3]);
/// ```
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
///
/// ```
/// let mut numbers = [-3_i32, 1, 2];
/// parallel::sort_unstable_by_key(&mut numbers, |number| number.abs());
/// assert_eq!(numbers, [1, 2, -3]);
/// ```
pub fn sort_unstable_by_key<T: Send, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K + Sync) {
    sort_unstable_by(items, |a, b| key(a).cmp(&key(b)));
}
