//! rayon's iterators on this crate's threads.

use crate::backend::Chosen;
use rayon::iter::plumbing::UnindexedConsumer;
use rayon::iter::{IndexedParallelIterator, ParallelIterator};

/// Runs one of rayon's indexed iterators on this crate's threads, on any backend.
///
/// The result is not indexed, so `zip`, `enumerate` and the like go before it. These adaptors call
/// rayon's scheduler themselves, which starts its global pool:
///
/// | adaptor | instead |
/// |---|---|
/// | `flat_map`, `flatten` after it | `flat_map_iter`, `flatten_iter` |
/// | `chain` after it | `chain` before it |
/// | `skip` before it | a shorter slice or range |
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
        parallel_core::drive::<Chosen, I, C>(self.0, consumer)
    }

    fn opt_len(&self) -> Option<usize> {
        Some(self.0.len())
    }
}
