//! The unstable sort of disordered items: quicksort down to leaves, which the standard library sorts.
//!
//! Threads cannot share a pivot. So a long slice is cut into chunks, and each is partitioned around
//! a pivot of its own. The pivots are neighbours in a sample, so the two sides overlap only in the
//! few items between the least pivot and the greatest. A merge puts those right at the end.

use super::partition::partition;
use super::runs::sample;
use super::{Compare, Sorter};
use crate::backend::Backend;

/// Bounds on the leaves: no shorter than this, and about this many at most.
const SHORTEST_LEAF: usize = 400;
const MOST_LEAVES: usize = 128;
/// The chunks of the first partition, and of all partitions at any later level together.
const MOST_CHUNKS: usize = 32;

impl<B: Backend, F, const STABLE: bool> Sorter<B, F, STABLE> {
    pub(super) fn quicksort<T: Send>(&self, items: &mut [T])
    where
        F: Compare<T>,
    {
        self.descend(items, 2 * MOST_LEAVES.ilog2() + 2);
    }

    /// At `depth` 0 the pivots have been poor, and the standard library's sort takes over.
    fn descend<T: Send>(&self, items: &mut [T], depth: u32)
    where
        F: Compare<T>,
    {
        let (len, compare) = (items.len(), &self.compare);
        if len <= SHORTEST_LEAF.max(self.len / MOST_LEAVES) || depth == 0 {
            return items.sort_unstable_by(compare);
        }
        // The sample has at least 32 items for each pivot, so the sides overlap in a 32nd at most.
        let chunks = (len / self.len.div_ceil(MOST_CHUNKS)).min(len.isqrt() / 16).max(1);
        let samples = if chunks > 1 { 2 * len.isqrt() } else { len.isqrt() / 2 };
        let common = self.choose_pivots(items, samples, chunks);

        let (pivots, rest) = items.split_at_mut(chunks);
        let less = partition::<B, T>(pivots, rest, |item, pivot| compare(item, pivot).is_lt());
        let equal = match common {
            true => partition::<B, T>(pivots, &mut rest[less..], |item, pivot| {
                compare(pivot, item).is_ge()
            }),
            false => 0,
        };
        let (left, right) = items.split_at_mut(chunks + less);
        self.both(
            len,
            || self.descend(left, depth - 1),
            || self.descend(&mut right[equal..], depth - 1),
        );
        if !common {
            self.merge(items, chunks + less, self.ways(len));
        }
    }

    /// Moves the `count` middle items of a sample to the front. True if they are all equal, and so
    /// common that the items which equal them are worth setting aside.
    fn choose_pivots<T>(&self, items: &mut [T], samples: usize, count: usize) -> bool
    where
        F: Compare<T>,
    {
        let stride = items.len() / samples;
        (0..samples).for_each(|index| items.swap(index, sample(index, stride)));
        let first = (samples - count) / 2;
        let (below, _, above) = items[..samples].select_nth_unstable_by(first, &self.compare);
        if count > 1 {
            above.select_nth_unstable_by(count - 2, &self.compare);
        }
        let (many, greatest) = (below.len() / 8, &items[first + count - 1]);
        let equal = items[..first].iter().filter(|item| (self.compare)(item, greatest).is_ge());
        let common = equal.count() > many;
        (0..count).for_each(|index| items.swap(index, first + index));
        common
    }
}
