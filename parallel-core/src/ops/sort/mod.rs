//! The sorts. Both first make use of any order in the input, and differ in what they do with the rest.
//!
//! | file | job |
//! |---|---|
//! | `runs` | finding order in the input |
//! | `merge`, `gallop` | merging two runs: in parallel, and on one thread |
//! | `quick`, `partition` | the unstable sort of disordered items |
//! | `moves` | reversing, rotating and swapping in parallel |
//! | `cached` | sorting by keys that are computed once |
//!
//! Items are `Send` but need not be `Sync`, so no two threads ever look at one item, not even a pivot.
//!
//! The result does not depend on the threads. A stable sort or merge has only one result, and those
//! alone are cut up by the thread count. Every other step depends on the data alone.

mod cached;
mod gallop;
mod merge;
mod moves;
mod partition;
mod quick;
mod runs;

pub use cached::sort_by_cached_key;

use crate::backend::Backend;
use crate::sched::{busy, join, threads};
use std::cmp::Ordering;
use std::marker::PhantomData;

/// The standard library sorts this many items by insertion, which suits any order.
const TINY: usize = 20;
/// A slice of up to this many integers is sorted before another thread could help.
const SERIAL: usize = 1024;
/// No thread is given fewer items than this to sort or merge.
const SHORTEST_SHARE: usize = 256;

/// Sorts by `compare`, keeping equal items in their order.
pub fn sort_by<B: Backend, T: Send>(items: &mut [T], compare: impl Fn(&T, &T) -> Ordering + Sync) {
    Sorter::<B, _, true>::run(items, compare);
}

/// Sorts by `compare`, in no particular order among equal items.
pub fn sort_unstable_by<B: Backend, T: Send>(
    items: &mut [T],
    compare: impl Fn(&T, &T) -> Ordering + Sync,
) {
    Sorter::<B, _, false>::run(items, compare);
}

/// One call of a sort.
struct Sorter<B, F, const STABLE: bool> {
    compare: F,
    /// The length of the whole slice.
    len: usize,
    threads: usize,
    _backend: PhantomData<fn() -> B>,
}

/// What the steps of a sort are generic over.
trait Compare<T>: Fn(&T, &T) -> Ordering + Sync {}

impl<T, F: Fn(&T, &T) -> Ordering + Sync> Compare<T> for F {}

impl<B: Backend, F, const STABLE: bool> Sorter<B, F, STABLE> {
    fn run<T: Send>(items: &mut [T], compare: F)
    where
        F: Compare<T>,
    {
        if size_of::<T>() > 0 {
            let (len, threads) =
                (items.len(), if items.len() > SERIAL { threads::<B>() } else { 1 });
            busy(|| Self { compare, len, threads, _backend: PhantomData }.sort(items));
        }
    }

    /// Among how many threads to divide a step on `len` items. Steps on small parts of the slice are
    /// not divided, since there are enough of them.
    fn ways(&self, len: usize) -> usize {
        (len / SHORTEST_SHARE.max(self.len / (4 * self.threads))).clamp(1, self.threads)
    }

    fn sort<T: Send>(&self, items: &mut [T])
    where
        F: Compare<T>,
    {
        let len = items.len();
        if len <= TINY {
            return items.sort_by(&self.compare);
        }
        let middle = if let Some(run) = self.order_long_run(items) {
            self.sort(&mut items[run..]);
            run
        } else if self.is_nearly_ordered(items) {
            let (left, right) = items.split_at_mut(len / 2);
            self.both(len, || self.sort(left), || self.sort(right));
            len / 2
        } else if STABLE {
            return self.merge_sort(items, self.ways(len));
        } else {
            return self.quicksort(items);
        };
        self.merge(items, middle, self.ways(len));
    }

    /// Runs two steps that together cover `len` items.
    fn both(&self, len: usize, a: impl FnOnce() + Send, b: impl FnOnce() + Send) {
        if len < 2 * SHORTEST_SHARE || self.threads == 1 {
            a();
            b();
        } else {
            join::<B, (), ()>(a, b);
        }
    }
}
