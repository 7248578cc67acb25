//! Partitioning, on one thread for each pivot. Items are only swapped, so none can be lost.

use super::moves::swap;
use crate::backend::Backend;
use crate::ops::map;
use crate::source::chunks;

/// Items of up to this many bytes are cheaper to move than to branch on.
const SMALL_ITEM: usize = 64;

/// Cuts `items` into a chunk for each pivot, moves the items that pass `test` against their chunk's
/// pivot to the front, and counts them. The pivots are borrowed mutably so that they can be sent.
pub(super) fn partition<B: Backend, T: Send>(
    pivots: &mut [T],
    items: &mut [T],
    test: impl Fn(&T, &T) -> bool + Sync,
) -> usize {
    if pivots.len() == 1 || items.is_empty() {
        return partition_chunk(items, &pivots[0], &test);
    }
    let size = items.len().div_ceil(pivots.len());
    let pairs = (&mut pivots[..items.len().div_ceil(size)], chunks(&mut *items, size));
    let counts = map::<B, _, _>(pairs, |(pivot, chunk)| partition_chunk(chunk, pivot, &test));

    // Swap the items that failed and lie before the boundary with those that passed and lie behind it.
    let boundary: usize = counts.iter().sum();
    let (mut early, mut late) = (Vec::new(), Vec::new());
    for (index, (chunk, count)) in items.chunks_mut(size).zip(counts).enumerate() {
        let before = boundary.saturating_sub(index * size).min(chunk.len());
        if count < before {
            early.push(&mut chunk[count..before]);
        } else if before < count {
            late.push(&mut chunk[before..count]);
        }
    }
    swap::<B, T>(early, late);
    boundary
}

/// Not inlined, so that the compiler knows the pivot to be none of the items.
#[inline(never)]
fn partition_chunk<T>(items: &mut [T], pivot: &T, test: impl Fn(&T, &T) -> bool) -> usize {
    let (mut front, mut back) = (0, items.len());
    if size_of::<T>() <= SMALL_ITEM {
        let mut step = |index: usize| {
            let passes = test(&items[index], pivot);
            items.swap(front.min(index), index);
            front += usize::from(passes);
        };
        (0..back).for_each(&mut step);
        return front;
    }
    while front < back {
        if test(&items[front], pivot) {
            front += 1;
            continue;
        }
        back -= 1;
        while front < back && !test(&items[back], pivot) {
            back -= 1;
        }
        if front < back {
            items.swap(front, back);
            front += 1;
        }
    }
    front
}
