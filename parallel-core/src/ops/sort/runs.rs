//! Finding order in the input.

use super::moves::{STRETCH, reverse};
use super::{Compare, Sorter};
use crate::backend::Backend;
use crate::ops::find_first;
use crate::source::chunks;

/// Fewer items are sorted in about the time of sampling, halving and merging them.
const SHORTEST_SAMPLED: usize = 96;

impl<B: Backend, F, const STABLE: bool> Sorter<B, F, STABLE> {
    /// If a run at the front holds half of the items or more, makes it ascend and returns its length.
    pub(super) fn order_long_run<T: Send>(&self, items: &mut [T]) -> Option<usize>
    where
        F: Compare<T>,
    {
        let (compare, half) = (&self.compare, items.len() / 2);
        let ascending = self.ascending_len(items);
        if ascending >= half {
            return Some(ascending);
        }
        // Reversing would change the order of equal items.
        let descends =
            |a: &T, b: &T| if STABLE { compare(b, a).is_lt() } else { compare(a, b).is_ge() };
        let descending = self.run_len(items, descends);
        (descending >= half).then(|| {
            reverse::<B, T>(&mut items[..descending]);
            descending
        })
    }

    /// How many items at the front are sorted.
    pub(super) fn ascending_len<T: Send>(&self, items: &mut [T]) -> usize
    where
        F: Compare<T>,
    {
        self.run_len(items, |a, b| (self.compare)(b, a).is_ge())
    }

    /// How many items at the front are `in_order`.
    fn run_len<T: Send>(&self, items: &mut [T], in_order: impl Fn(&T, &T) -> bool + Sync) -> usize {
        let end_in = |items: &[T]| first_break(items, &in_order);
        let len = items.len();
        let head = if len < 4 * STRETCH || self.ways(len) == 1 { len } else { STRETCH };
        end_in(&items[..head]).unwrap_or_else(|| {
            // No two stretches may share an item, so the pairs across their seams are checked here.
            let mut seams = (head..len).step_by(STRETCH);
            let most = seams.find(|&seam| !in_order(&items[seam - 1], &items[seam])).unwrap_or(len);
            let stretches =
                ((head..most).step_by(STRETCH), chunks(&mut items[head..most], STRETCH));
            find_first::<B, _, _>(stretches, |(start, stretch)| Some(start + end_in(stretch)?))
                .unwrap_or(most)
        })
    }

    /// Whether so few items of a sample are out of place that merging beats sorting afresh. The
    /// unstable sort reverses items that nearly descend.
    pub(super) fn is_nearly_ordered<T: Send>(&self, items: &mut [T]) -> bool
    where
        F: Compare<T>,
    {
        if items.len() < SHORTEST_SAMPLED {
            return false;
        }
        let count = items.len().isqrt().max(16);
        let stride = items.len() / count;
        // A merge pays for each stray item at every level. The quicksort is the faster rival.
        let strays = 1 + count / if STABLE { 128 } else { 256 };
        let (mut rises, mut falls) = (0, 0);
        for index in 1..count {
            let [a, b] = [index - 1, index].map(|index| &items[sample(index, stride)]);
            let order = (self.compare)(a, b);
            (rises, falls) =
                (rises + usize::from(order.is_lt()), falls + usize::from(order.is_gt()));
            if rises.min(falls) > strays {
                return false;
            }
        }
        // Nearly all ties are no sign of order, and a quicksort soon removes them. But the standard
        // library's stable sort takes long stretches of them for runs, and merges those slowly.
        if rises.max(falls) <= 2 * strays && !(STABLE && strays > 1) {
            return false;
        }
        if !STABLE && falls > rises {
            reverse::<B, T>(items);
        }
        true
    }
}

/// The first item that is not `in_order` with the one before it.
#[inline]
fn first_break<T>(items: &[T], in_order: impl Fn(&T, &T) -> bool) -> Option<usize> {
    let (mut start, is_break) = (0, |pair: &[T]| !in_order(&pair[0], &pair[1]));
    // Several pairs at a time, since the loop costs as much as a comparison of integers.
    while let Some(few) = items[start..].first_chunk::<5>() {
        if let Some(pair) = few.windows(2).position(is_break) {
            return Some(start + pair + 1);
        }
        start += 4;
    }
    Some(start + items[start..].windows(2).position(is_break)? + 1)
}

/// The position of item `index` of a sample that has one in each `stride`. The jitter keeps periodic
/// data from matching the stride, and is the same on every platform.
#[inline]
pub(super) fn sample(index: usize, stride: usize) -> usize {
    let jitter = u64::from((index as u32).wrapping_mul(0x9e37_79b9));
    index * stride + (jitter.wrapping_mul(stride as u64) >> 32) as usize
}
