//! Rearranging items in parallel, with no comparisons.

use crate::backend::Backend;
use crate::ops::for_each;
use crate::source::chunks;

/// The items that one thread moves or scans at a time.
pub(super) const STRETCH: usize = 4096;

pub(super) fn reverse<B: Backend, T: Send>(items: &mut [T]) {
    let (half, len) = (items.len() / 2, items.len());
    if half <= STRETCH {
        return items.reverse();
    }
    let (front, back) = items.split_at_mut(len - half);
    let pairs = front[..half].chunks_mut(STRETCH).zip(back.rchunks_mut(STRETCH));
    for_each::<B, _>(pairs.collect::<Vec<_>>(), |(front, back)| {
        front.iter_mut().zip(back.iter_mut().rev()).for_each(|(a, b)| std::mem::swap(a, b));
    });
}

/// Moves the first `middle` items behind the others, on about `ways` threads.
pub(super) fn rotate<B: Backend, T: Send>(items: &mut [T], middle: usize, ways: usize) {
    let (len, short) = (items.len(), middle.min(items.len() - middle));
    let ways = ways.min(len / (4 * STRETCH));
    if ways <= 1 || short == 0 {
        return items.rotate_left(middle);
    }
    let size = len.div_ceil(ways);
    if short > size / ways {
        reverse::<B, T>(&mut items[..middle]);
        reverse::<B, T>(&mut items[middle..]);
        return reverse::<B, T>(items);
    }

    // Each piece rotates by the short side. The items that wrapped around then move on by one piece.
    let leftwards = short == middle;
    for_each::<B, _>(chunks(&mut *items, size), |piece| match leftwards {
        true => piece.rotate_left(short),
        false => piece.rotate_right(short),
    });
    let mut wrapped: Vec<_> = match leftwards {
        true => {
            items.chunks_mut(size).filter_map(|piece| piece.rchunks_mut(short).next()).collect()
        }
        false => items.chunks_mut(size).rev().map(|piece| &mut piece[..short]).collect(),
    };
    wrapped.iter_mut().reduce(|this, next| {
        this.swap_with_slice(next);
        next
    });
}

/// Swaps the items of the slices in `left` with those in `right`, which are as many.
pub(super) fn swap<B: Backend, T: Send>(left: Vec<&mut [T]>, right: Vec<&mut [T]>) {
    let (mut left, mut right) = (left.into_iter(), right.into_iter());
    let (mut pairs, mut this, mut that) = (Vec::new(), left.next(), right.next());
    while let (Some(a), Some(b)) = (this, that) {
        let count = a.len().min(b.len()).min(STRETCH);
        let ((a, a_rest), (b, b_rest)) = (a.split_at_mut(count), b.split_at_mut(count));
        pairs.push((a, b));
        this = if a_rest.is_empty() { left.next() } else { Some(a_rest) };
        that = if b_rest.is_empty() { right.next() } else { Some(b_rest) };
    }
    for_each::<B, _>(pairs, |(a, b)| a.swap_with_slice(b));
}
