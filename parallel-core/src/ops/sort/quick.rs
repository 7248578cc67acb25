//! The unstable sort of disordered items: quicksort down to leaves, which the standard library sorts.
//!
//! Threads cannot share a pivot. So a long slice is cut into shares, and each is partitioned around
//! a pivot of its own. The pivots are neighbours in a sample, so the two sides overlap only in the
//! few items between the least pivot and the greatest. A merge puts those right at the end.

use super::partition::partition;
use super::runs::sample;
use super::{Compare, SERIAL, Sorter};
use crate::backend::Backend;

/// Bounds on the leaves: no shorter than this, and about this many at most.
const SHORTEST_LEAF: usize = 400;
const MOST_LEAVES: usize = 128;
/// The shares of the first partition, and of all partitions at any later level together.
const MOST_SHARES: usize = 32;
const SHORTEST_PARTITION: usize = 2048;

impl<B: Backend, F, const STABLE: bool> Sorter<B, F, STABLE> {
    pub(super) fn quicksort<T: Send>(&self, items: &mut [T])
    where
        F: Compare<T>,
    {
        self.descend(items, if self.len > SERIAL { 2 * MOST_LEAVES.ilog2() + 2 } else { 0 });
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
        if self.ascending_len(items) == len {
            return;
        }
        // The sample has at least 32 items for each pivot, so the sides overlap in a 32nd at most.
        let shortest = SHORTEST_PARTITION.max(self.len / MOST_SHARES);
        let shares = (len / shortest).min(len.isqrt() / 16).max(1);
        let samples = if shares > 1 { 2 * len.isqrt() } else { len.isqrt() / 2 };
        let is_common = self.choose_pivots(items, samples, shares);
        let below = |items: &mut [T]| {
            let (pivots, rest) = items.split_at_mut(shares);
            let less = partition::<B, T>(pivots, rest, |item, pivot| compare(item, pivot).is_lt());
            // The pivots go to the upper side.
            (0..shares.min(less)).for_each(|index| items.swap(index, shares.max(less) + index));
            less
        };

        let (less, most) = if is_common {
            // The items that equal the pivots end up in place, between `less` and `most`.
            let (pivots, rest) = items.split_at_mut(shares);
            let most = shares
                + partition::<B, T>(pivots, rest, |item, pivot| compare(pivot, item).is_ge());
            let lower = &mut items[..most];
            (if self.ascending_len(lower) == most { 0 } else { below(lower) }, most)
        } else {
            let less = below(items);
            (less, less)
        };
        let (lower, upper) = items.split_at_mut(most);
        self.both(
            len,
            || self.descend(&mut lower[..less], depth - 1),
            || self.descend(upper, depth - 1),
        );
        if !is_common {
            self.merge(items, less, self.ways(len));
        }
    }

    /// Moves the `count` middle items of a sample to the front. True if they are all equal, and so
    /// are most of the items below them, which would leave the lower side nearly empty.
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
        let (many, greatest) = (below.len() / 2, &items[first + count - 1]);
        let equal = items[..first].iter().filter(|item| (self.compare)(item, greatest).is_ge());
        let common = equal.count() > many;
        (0..count).for_each(|index| items.swap(index, first + index));
        common
    }
}
