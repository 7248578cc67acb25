//! The unstable sort: quicksort down to leaves, which the standard library sorts.
//!
//! Every step depends on the data alone, so equal items end in the same order on any threads.
//! Items are only ever swapped, so no comparator can lose or duplicate one.

use super::runs::order_single_run;
use crate::backend::Backend;
use crate::sched::{busy, join};
use std::cmp::Ordering;

/// Bounds on the leaves: no shorter than this, and about this many at most.
const SHORTEST_LEAF: usize = 600;
const MOST_LEAVES: usize = 128;

/// Sorts by `compare`, in no particular order among equal items.
pub fn sort_unstable_by<B: Backend, T: Send>(
    items: &mut [T],
    compare: impl Fn(&T, &T) -> Ordering + Sync,
) {
    busy(|| {
        if items.len() <= SHORTEST_LEAF {
            return items.sort_unstable_by(&compare);
        }
        if !order_single_run::<B, T>(items, &compare) {
            let leaf = SHORTEST_LEAF.max(items.len() / MOST_LEAVES);
            let depth = 2 * (items.len() / leaf).ilog2() + 2;
            sort::<B, T, _>(items, &compare, None, leaf, depth);
        }
    });
}

/// `floor` is an earlier pivot that no item is less than. It is borrowed mutably so that it can be
/// sent. At `depth` 0 the pivots have been poor, and the standard library's sort takes over.
fn sort<B: Backend, T: Send, F: Fn(&T, &T) -> Ordering + Sync>(
    items: &mut [T],
    compare: &F,
    floor: Option<&mut T>,
    leaf: usize,
    depth: u32,
) {
    let len = items.len();
    if len <= leaf || depth == 0 {
        return items.sort_unstable_by(compare);
    }
    move_pivot_to_front(items, compare);
    let (pivot, rest) = items.split_first_mut().expect("the slice is longer than a leaf");
    if floor.as_deref().is_some_and(|floor| compare(floor, pivot).is_ge()) {
        // The pivot is the least item, so all that equal it are in place once at the front.
        let equal = partition(rest, |item| compare(pivot, item).is_ge());
        return sort::<B, T, F>(&mut rest[equal..], compare, floor, leaf, depth - 1);
    }
    let less = partition(rest, |item| compare(item, pivot).is_lt());
    items.swap(0, less);
    let (left, right) = items.split_at_mut(less);
    let (pivot, right) = right.split_first_mut().expect("the pivot is there");
    join::<B, _, _>(
        || sort::<B, T, F>(left, compare, floor, leaf, depth - 1),
        || sort::<B, T, F>(right, compare, Some(pivot), leaf, depth - 1),
    );
}

/// Takes the median of a sample from all over the slice: an even split leaves no thread idle.
fn move_pivot_to_front<T>(items: &mut [T], compare: &impl Fn(&T, &T) -> Ordering) {
    let count = (items.len().isqrt() / 2) | 1;
    let stride = items.len() / count;
    for index in 0..count {
        // The jitter keeps periodic data from matching the stride.
        let jitter = index.wrapping_mul(0x9e37_79b9) % stride;
        items.swap(index, index * stride + jitter);
    }
    items[..count].select_nth_unstable_by(count / 2, compare);
    items.swap(0, count / 2);
}

/// Moves the items that pass `test` to the front, and counts them.
fn partition<T>(items: &mut [T], test: impl Fn(&T) -> bool) -> usize {
    let (mut front, mut back) = (0, items.len());
    if size_of::<T>() <= 64 {
        // No branch depends on the data.
        for index in 0..back {
            let passes = test(&items[index]);
            items.swap(front, index);
            front += usize::from(passes);
        }
        return front;
    }
    // Large items move only when they must.
    while front < back {
        if test(&items[front]) {
            front += 1;
            continue;
        }
        back -= 1;
        while front < back && !test(&items[back]) {
            back -= 1;
        }
        if front < back {
            items.swap(front, back);
            front += 1;
        }
    }
    front
}
