//! Loops over a source.

use crate::Source;
use crate::backend::Chosen;

/// Calls `body` once for each item of `source`, in no particular order.
///
/// ```
/// let mut squares = vec![0; 100];
/// parallel::for_each((0..100, &mut squares), |(i, square)| *square = i * i);
/// assert_eq!(squares[9], 81);
/// ```
///
/// # Panics
///
/// Before any work, if the members of a tuple differ in length or shape. Resumes a panic of `body`.
#[inline]
#[track_caller]
pub fn for_each<S: Source>(source: S, body: impl Fn(S::Item) + Sync) {
    parallel_core::for_each::<Chosen, S>(source, body);
}

/// Calls `body` on contiguous, non-empty blocks that together hold each item once.
///
/// Where blocks start and end differs from run to run, unless a [`grain`](crate::grain) or a
/// [`static_schedule`](crate::static_schedule) says otherwise.
///
/// ```
/// let from = vec![7_u8; 1 << 16];
/// let mut to = vec![0_u8; 1 << 16];
/// parallel::for_each_block((&mut to, &from), |(to, from)| to.copy_from_slice(from));
/// assert_eq!(to, from);
/// ```
///
/// # Panics
///
/// As [`for_each`] does.
#[inline]
#[track_caller]
pub fn for_each_block<S: Source>(source: S, body: impl Fn(S::Block) + Sync) {
    parallel_core::for_each_block::<Chosen, S>(source, body);
}

/// Turns blocks into partial results with `leaf`, and combines neighbours with `combine`.
/// `None` if `source` is empty.
///
/// Order is kept, so `combine` need only be associative. The length alone decides the blocks and
/// the order of combining, so floats come out the same on every backend, thread count and run.
///
/// The blocks, called *leaves*, number up to 64 below 65,536 items and up to 512 from 2²⁰ on. A
/// [`grain`](crate::grain) of 1 gives 512 to a short source too. Each leaf makes a partial result, so
/// where that is costly, as with a large histogram, use [`fold`].
///
/// ```
/// let (x, y) = (vec![0.5_f64; 1000], vec![4.0_f64; 1000]);
/// let dot = parallel::reduce(
///     (&x, &y),
///     |(x, y)| x.iter().zip(y).map(|(x, y)| x * y).sum::<f64>(),
///     |left, right| left + right,
/// );
/// assert_eq!(dot, Some(2000.0));
/// ```
///
/// # Panics
///
/// As [`for_each`] does.
#[inline]
#[track_caller]
pub fn reduce<S: Source, T: Send>(
    source: S,
    leaf: impl Fn(S::Block) -> T + Sync,
    combine: impl Fn(T, T) -> T + Sync,
) -> Option<T> {
    parallel_core::reduce::<Chosen, S, T>(source, leaf, combine)
}

/// Adds the items to accumulators that start as `empty()`, and merges those in order.
///
/// There is about one accumulator for each thread, and more where uneven work is shared out, so they
/// may be costly to make and to merge. Each gets a contiguous run of items, in order. Where those
/// runs end differs from call to call: use [`reduce`] for floats that must be reproducible.
///
/// ```
/// use std::collections::HashMap;
///
/// let words = ["to", "be", "or", "not", "to", "be"];
/// let counts = parallel::fold(
///     &words,
///     HashMap::new,
///     |mut counts, word| {
///         *counts.entry(*word).or_insert(0) += 1;
///         counts
///     },
///     |mut left, right| {
///         right.into_iter().for_each(|(word, count)| *left.entry(word).or_insert(0) += count);
///         left
///     },
/// );
/// assert_eq!((counts["to"], counts["or"]), (2, 1));
/// ```
///
/// # Panics
///
/// As [`for_each`] does.
#[inline]
#[track_caller]
pub fn fold<S: Source, A: Send>(
    source: S,
    empty: impl Fn() -> A + Sync,
    add: impl Fn(A, S::Item) -> A + Sync,
    merge: impl Fn(A, A) -> A + Sync,
) -> A {
    parallel_core::fold::<Chosen, S, A>(source, empty, add, merge)
}

/// The results of `f`, in the order of the items.
///
/// ```
/// let lengths = parallel::map(&["one", "three"], |word| word.len());
/// assert_eq!(lengths, [3, 5]);
/// ```
///
/// # Panics
///
/// As [`for_each`] does. The results made so far are dropped.
#[inline]
#[track_caller]
pub fn map<S: Source, T: Send>(source: S, f: impl Fn(S::Item) -> T + Sync) -> Vec<T> {
    parallel_core::map::<Chosen, S, T>(source, f)
}

/// The results of `f` in the order of the items, unless it fails.
///
/// ```
/// let parse = |word: &&str| word.parse::<u8>().map_err(|_| word.to_string());
/// assert_eq!(parallel::try_map(&["1", "2"], parse), Ok(vec![1, 2]));
/// assert_eq!(parallel::try_map(&["1", "two", "three"], parse), Err("two".into()));
/// ```
///
/// # Errors
///
/// As [`try_for_each`] does. The results made so far are dropped.
///
/// # Panics
///
/// As [`map`] does.
#[inline]
#[track_caller]
pub fn try_map<S: Source, T: Send, E: Send>(
    source: S,
    f: impl Fn(S::Item) -> Result<T, E> + Sync,
) -> Result<Vec<T>, E> {
    parallel_core::try_map::<Chosen, S, T, E>(source, f)
}

/// Calls `body` on items until it fails.
///
/// With a [`CancelToken`](crate::CancelToken), this is a loop that another thread can stop:
///
/// ```
/// let token = parallel::CancelToken::new();
/// let remote = token.clone();
/// std::thread::spawn(move || remote.cancel());
/// let outcome = parallel::try_for_each(0..usize::MAX, |_| token.check());
/// assert_eq!(outcome, Err(parallel::Cancelled));
/// ```
///
/// # Errors
///
/// The error of the lowest index that fails. Every item before it has run, and some after it may have.
///
/// # Panics
///
/// As [`for_each`] does.
#[inline]
#[track_caller]
pub fn try_for_each<S: Source, E: Send>(
    source: S,
    body: impl Fn(S::Item) -> Result<(), E> + Sync,
) -> Result<(), E> {
    parallel_core::try_for_each::<Chosen, S, E>(source, body)
}

/// The `Some` that `test` gives for the lowest index. All threads search from the front.
///
/// ```
/// let root = parallel::find_first(0..1_000_000_u64, |n| (n * n > 1_000_000).then_some(n));
/// assert_eq!(root, Some(1001));
/// ```
///
/// # Panics
///
/// As [`for_each`] does.
#[inline]
#[track_caller]
pub fn find_first<S: Source, T: Send>(
    source: S,
    test: impl Fn(S::Item) -> Option<T> + Sync,
) -> Option<T> {
    parallel_core::find_first::<Chosen, S, T>(source, test)
}

/// Replaces each item of a mutable slice by the combination of all up to and including it.
///
/// `combine` must be associative. The result is as reproducible as that of [`reduce`]. Slices of up
/// to 4,096 items are scanned in one pass, unless a [`grain`](crate::grain) cuts them finer.
///
/// ```
/// let mut sums = [1, 2, 3, 4];
/// parallel::inclusive_scan(&mut sums, |a, b| a + b);
/// assert_eq!(sums, [1, 3, 6, 10]);
/// ```
pub fn inclusive_scan<'a, T: Clone + Send + 'a>(
    items: impl Source<Block = &'a mut [T]>,
    combine: impl Fn(&T, &T) -> T + Sync,
) {
    parallel_core::inclusive_scan::<Chosen, T>(items, combine);
}

/// Replaces each item by the combination of `first` and all before it, and returns that of them all.
///
/// See [`inclusive_scan`].
///
/// ```
/// let mut offsets = [3, 1, 4];
/// let total = parallel::exclusive_scan(&mut offsets, 0, |a, b| a + b);
/// assert_eq!((offsets, total), ([0, 3, 4], 8));
/// ```
pub fn exclusive_scan<'a, T: Clone + Send + 'a>(
    items: impl Source<Block = &'a mut [T]>,
    first: T,
    combine: impl Fn(&T, &T) -> T + Sync,
) -> T {
    parallel_core::exclusive_scan::<Chosen, T>(items, first, combine)
}
