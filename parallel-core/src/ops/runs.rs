//! What both sorts do with items that are in order already.

use super::{for_each_block, try_for_each};
use crate::backend::Backend;
use crate::source::chunks;
use std::cmp::Ordering;

/// The items that one thread checks at a time.
const STRETCH: usize = 4096;

/// Sorts items that ascend or strictly descend already. Gives up at the first that does neither.
pub(super) fn order_single_run<B: Backend, T: Send>(
    items: &mut [T],
    compare: &(impl Fn(&T, &T) -> Ordering + Sync),
) -> bool {
    if is_run::<B, T>(items, |a, b| compare(b, a).is_ge()) {
        return true;
    }
    let descends = is_run::<B, T>(items, |a, b| compare(b, a).is_lt());
    if descends {
        reverse::<B, T>(items);
    }
    descends
}

/// The items are borrowed mutably because they need not be `Sync`.
fn is_run<B: Backend, T: Send>(items: &mut [T], in_order: impl Fn(&T, &T) -> bool + Sync) -> bool {
    let check = |stretch: &mut [T]| stretch.is_sorted_by(&in_order).then_some(()).ok_or(());
    let first = items.len().min(STRETCH);
    check(&mut items[..first]).is_ok()
        && (first..items.len())
            .step_by(STRETCH)
            .all(|seam| in_order(&items[seam - 1], &items[seam]))
        && try_for_each::<B, _, _>(chunks(&mut items[first..], STRETCH), check).is_ok()
}

fn reverse<B: Backend, T: Send>(items: &mut [T]) {
    let (half, len) = (items.len() / 2, items.len());
    let (front, back) = items.split_at_mut(len - half);
    let mut pairs: Vec<_> =
        front[..half].chunks_mut(STRETCH).zip(back.rchunks_mut(STRETCH)).collect();
    for_each_block::<B, _>(&mut pairs, |pairs| {
        for (front, back) in pairs {
            front.iter_mut().zip(back.iter_mut().rev()).for_each(|(a, b)| std::mem::swap(a, b));
        }
    });
}

/// Moves the first `middle` items behind the others.
pub(super) fn rotate<B: Backend, T: Send>(items: &mut [T], middle: usize) {
    let (left, right) = items.split_at_mut(middle);
    if left.len() == right.len() {
        for_each_block::<B, _>((left, right), |(left, right)| left.swap_with_slice(right));
    } else if !left.is_empty() && !right.is_empty() {
        reverse::<B, T>(left);
        reverse::<B, T>(right);
        reverse::<B, T>(items);
    }
}
