//! Partitioning, on one thread for each pivot. Items are only swapped, so none can be lost.

use super::moves::swap;
use crate::backend::Backend;
use crate::ops::for_each;

/// The items that are tested before any is moved.
const BLOCK: usize = u64::BITS as usize;

/// Gives each pivot a share of `items`, moves the items that pass `test` against their pivot to the
/// front, and counts them. The pivots are borrowed mutably so that they can be sent.
pub(super) fn partition<B: Backend, T: Send>(
    pivots: &mut [T],
    items: &mut [T],
    test: impl Fn(&T, &T) -> bool + Sync,
) -> usize {
    if let [pivot] = pivots {
        return partition_one(items, pivot, &test);
    }
    // A share is a piece of each half. The pivots are near the median, so swaps between the two
    // pieces bring nearly every item to its side.
    let size = items.len().div_ceil(2 * pivots.len()).max(1);
    let mut pieces: Vec<_> = items.chunks_mut(size).map(|piece| (piece, 0)).collect();
    pieces.resize_with(2 * pivots.len(), Default::default);
    let (lower, upper) = pieces.split_at_mut(pivots.len());
    for_each::<B, _>((pivots, lower, upper), |(pivot, lower, upper)| {
        (lower.1, upper.1) = partition_two(lower.0, upper.0, pivot, &test);
    });

    // Swap the items that failed and lie before the boundary with those that passed and lie behind it.
    let boundary: usize = pieces.iter().map(|(_, passed)| passed).sum();
    let (mut early, mut late) = (Vec::new(), Vec::new());
    for (index, (piece, passed)) in pieces.into_iter().enumerate() {
        let before = boundary.saturating_sub(index * size).min(piece.len());
        if passed < before {
            early.push(&mut piece[passed..before]);
        } else if before < passed {
            late.push(&mut piece[before..passed]);
        }
    }
    swap::<B, T>(early, late);
    boundary
}

/// Partitions one slice. Not inlined, so that the compiler knows the pivot to be none of the items.
#[inline(never)]
fn partition_one<T>(items: &mut [T], pivot: &T, test: &impl Fn(&T, &T) -> bool) -> usize {
    let mut ends = Ends { front: 0, back: items.len(), early: 0, late: 0 };
    while let Some((first, rest)) = items[ends.front..ends.back].split_first_chunk_mut()
        && let Some(last) = rest.last_chunk_mut()
    {
        ends.step(first, last, |item| test(item, pivot));
    }
    let mut front = ends.front;
    for index in ends.front..ends.back {
        let passes = test(&items[index], pivot);
        items.swap(front, index);
        front += usize::from(passes);
    }
    front
}

/// Partitions each of two slices, after swapping items that pass into `lower`. Counts both.
#[inline(never)]
fn partition_two<T>(
    lower: &mut [T],
    upper: &mut [T],
    pivot: &T,
    test: &impl Fn(&T, &T) -> bool,
) -> (usize, usize) {
    let mut ends = Ends { front: 0, back: upper.len(), early: 0, late: 0 };
    while let Some(first) = lower[ends.front..].first_chunk_mut()
        && let Some(last) = upper[..ends.back].last_chunk_mut()
    {
        ends.step(first, last, |item| test(item, pivot));
    }
    let passed = partition_one(&mut lower[ends.front..], pivot, test);
    (ends.front + passed, partition_one(&mut upper[..ends.back], pivot, test))
}

/// A partition's way in from both ends. All items before `front` pass, and none from `back` on does.
struct Ends {
    front: usize,
    back: usize,
    /// A bit for each item that is still to leave the block at the front, and that at the back.
    early: u64,
    late: u64,
}

impl Ends {
    /// Swaps the items of the two blocks that are on the wrong side, until one block is finished. No
    /// branch depends on a single test, and items that are in place do not move.
    #[inline(always)]
    fn step<T>(
        &mut self,
        first: &mut [T; BLOCK],
        last: &mut [T; BLOCK],
        test: impl Fn(&T) -> bool,
    ) {
        let Self { front, back, early, late } = self;
        if *early == 0 {
            *early = !test_block(first, &test);
        }
        if *late == 0 {
            *late = test_block(last, &test);
        }
        while *early != 0 && *late != 0 {
            let [a, b] = [*early, *late].map(|bits| bits.trailing_zeros() as usize % BLOCK);
            std::mem::swap(&mut first[a], &mut last[b]);
            (*early, *late) = (*early & (*early - 1), *late & (*late - 1));
        }
        *front += BLOCK * usize::from(*early == 0);
        *back -= BLOCK * usize::from(*late == 0);
    }
}

/// A bit for each item that passes. Bytes are gathered apart, so that they do not wait for each other.
#[inline(always)]
fn test_block<T>(block: &[T; BLOCK], test: impl Fn(&T) -> bool) -> u64 {
    let byte =
        |items: &[T; 8]| items.iter().rfold(0, |bits, item| 2 * bits + u64::from(test(item)));
    block.as_chunks().0.iter().rfold(0, |bits, items| bits << 8 | byte(items))
}
