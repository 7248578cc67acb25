//! rayon's iterators on this crate's threads.

mod drive;

use rayon::iter::plumbing::UnindexedConsumer;
use rayon::iter::{IndexedParallelIterator, ParallelIterator};

/// Runs one of rayon's indexed iterators on this crate's threads, on any backend.
///
/// The result is not indexed, so `zip`, `enumerate` and the like go before it. The length alone
/// decides where the iterator is split, so a sum of floats is the same on every backend. The pieces are
/// the leaves of [`reduce`](crate::reduce), or 128 at most if each result owns memory. `with_max_len`
/// before it makes more. rayon's `fold` makes an accumulator for each piece, so for costly ones use
/// this crate's [`fold`](crate::fold).
///
/// These adaptors call rayon's scheduler themselves, which starts its global pool. No other does.
///
/// | adaptor | instead |
/// |---|---|
/// | `flat_map`, `flatten` after it | `flat_map_iter`, `flatten_iter`, or `.in_parallel()` on the inner iterators too |
/// | `chain` after it, or with it as the argument | `chain` before it |
/// | `skip` before it, also within the argument of `zip`, `chain` or `interleave` | a shorter slice or range, or `.rev().take(len - n).rev()` |
///
/// These cannot be combined with it, and run on rayon's pool when used without:
///
/// | rayon | instead |
/// |---|---|
/// | `collect_into_vec`, `unzip_into_vecs` | `par_extend`, `collect`, `unzip` |
/// | `position_first`, `position_any`, `position_last`, `positions` | `enumerate` before it, and `find_first`, `find_any`, `find_last` or `filter_map` after |
/// | `eq`, `cmp`, `lt` and the other comparisons | `zip` before it, and `all` or `find_first` after |
/// | `by_exponential_blocks`, `by_uniform_blocks` | [`find_first`](crate::find_first) |
/// | `par_sort` and its forms | [`sort`](crate::sort) and its forms |
/// | ranges of `u64`, `i64`, `u128` and `i128` | [`for_each`](crate::for_each), or a range of `usize` and `map` |
/// | `par_bridge` | [`pipeline`](crate::pipeline) |
/// | `par_split`, `par_chunk_by`, and iterators over strings, maps and sets | collect into a `Vec` first |
/// | `split`, `walk_tree` | [`join`](crate::join), [`scope`](crate::scope) |
///
/// ```
/// use parallel::InParallel;
/// use rayon::prelude::*;
///
/// let words = ["a", "bb", "ccc"];
/// let long: Vec<_> = words.par_iter().enumerate().in_parallel().filter(|(_, w)| w.len() > 1).collect();
/// assert_eq!(long, [(1, &"bb"), (2, &"ccc")]);
/// ```
pub trait InParallel: IndexedParallelIterator {
    /// Has this crate drive the iterator, and whatever follows it.
    fn in_parallel(self) -> Driven<Self> {
        Driven(self)
    }
}

impl<I: IndexedParallelIterator> InParallel for I {}

/// The iterator that [`InParallel::in_parallel`] makes.
#[derive(Clone, Debug)]
#[must_use = "iterators are lazy"]
pub struct Driven<I>(I);

impl<I: IndexedParallelIterator> ParallelIterator for Driven<I> {
    type Item = I::Item;

    fn drive_unindexed<C: UnindexedConsumer<I::Item>>(self, consumer: C) -> C::Result {
        drive::drive(self.0, consumer)
    }

    fn opt_len(&self) -> Option<usize> {
        Some(self.0.len())
    }
}
