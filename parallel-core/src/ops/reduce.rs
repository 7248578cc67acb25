//! Reduction over a fixed tree.
//!
//! The length and the grain alone cut the source into leaves, which a binary tree aligned to
//! powers of two combines. A thread combines the whole subtrees within its block, and the caller
//! the rest, so scheduling decides who computes a node and never what it is.

use crate::backend::Backend;
use crate::sched::{self, Shape, busy};
use crate::source::{Parts, Seal, Source, span};
use crate::sys::os::prefetch;
use crate::sys::sync::TINY;
use crate::sys::unwind::Defer;
use std::mem::{MaybeUninit, align_of, size_of};
use std::ops::ControlFlow;

/// A tree has up to this many leaves, however short the source.
const FEWEST_LEAVES: usize = 16;
const MOST_LEAVES: usize = 512;
/// Partials larger than this many bytes are boxed, so that the stack holds few of them.
const LARGE_PARTIAL: usize = 256;

/// The items in each leaf but the last.
#[inline]
pub(super) fn leaf_size(len: usize, grain: usize) -> usize {
    if grain > 0 {
        return grain.saturating_mul(len.div_ceil(grain).div_ceil(MOST_LEAVES));
    }
    // About half the square root: cheap items want long leaves, and expensive ones many.
    let leaves = (1usize << (len.ilog2() / 2) >> 1).clamp(FEWEST_LEAVES, MOST_LEAVES);
    (((len - 1) >> leaves.ilog2()) + 1).next_power_of_two()
}

/// A finished subtree, kept at the index of its first leaf, and its height.
type Node<T> = Option<(T, u8)>;

/// Reduces blocks with `leaf`, and their results in order with `combine`.
#[inline]
#[track_caller]
pub fn reduce<B: Backend, S: Source, T: Send>(
    source: S,
    leaf: impl Fn(S::Block) -> T + Sync,
    combine: impl Fn(T, T) -> T + Sync,
) -> Option<T> {
    let parts = source.into_parts(Seal);
    if const { size_of::<T>() > LARGE_PARTIAL } {
        let (leaf, combine) =
            (|block| Box::new(leaf(block)), |a: Box<T>, b: Box<T>| Box::new(combine(*a, *b)));
        tree::<B, _, _>(&parts, leaf, combine).map(|total| *total)
    } else {
        tree::<B, _, _>(&parts, leaf, combine)
    }
}

#[inline]
fn tree<B: Backend, P: Parts, T: Send>(
    parts: &P,
    leaf: impl Fn(P::Block) -> T + Sync,
    combine: impl Fn(T, T) -> T + Sync,
) -> Option<T> {
    let len = parts.len();
    if len == 0 {
        return None;
    }
    let size = leaf_size(len, parts.schedule().grain);
    let leaves = len.div_ceil(size);
    with_nodes(leaves, |nodes| {
        let shared = nodes.into_parts(Seal);
        sched::run::<B, _>(Shape { items: len, ..Shape::of(leaves) }, |range| {
            // SAFETY: the engine's ranges are disjoint and within the leaves.
            let nodes = unsafe { shared.block(range.clone()) };
            // SAFETY: each leaf comes once, and leaves are disjoint.
            let leaf = |index| leaf(unsafe { parts.block(span(index..index + 1, size, len)) });
            let mut start = range.start;
            while start < range.end {
                let height = start.trailing_zeros().min((range.end - start).ilog2());
                nodes[start - range.start] =
                    Some((subtree(start, height, leaf, &combine), height as u8));
                start += 1 << height;
            }
            ControlFlow::Continue(())
        });
        busy(|| finish(nodes, &combine))
    })
}

/// The whole subtree of this `height` whose first leaf is `start`.
#[inline]
fn subtree<T>(
    start: usize,
    height: u32,
    leaf: impl Fn(usize) -> T,
    combine: impl Fn(T, T) -> T,
) -> T {
    // The left sibling that waits at each height, like the bits of a counter.
    let mut waiting = [const { None }; MOST_LEAVES.ilog2() as usize];
    let mut offset = 0usize;
    loop {
        let mut value = leaf(start + offset);
        let merges = offset.trailing_ones();
        for left in &mut waiting[..merges as usize] {
            value = combine(left.take().expect("the left sibling is complete"), value);
        }
        if merges == height {
            return value;
        }
        waiting[merges as usize] = Some(value);
        offset += 1;
    }
}

/// Combines the subtrees that the blocks have left.
#[inline]
fn finish<T>(nodes: &mut [Node<T>], combine: impl Fn(T, T) -> T) -> Option<T> {
    // Some are in other threads' caches, and each says where the next is.
    let bytes = nodes.as_ptr_range();
    (bytes.start.addr()..bytes.end.addr()).step_by(64).for_each(prefetch);
    let mut start = 0;
    while let Some((mut value, mut height)) = nodes.get_mut(start).and_then(Option::take) {
        let mut first = start;
        start += 1 << height;
        while first >> height & 1 == 1 {
            first -= 1 << height;
            value = combine(nodes[first].take()?.0, value);
            height += 1;
        }
        nodes[first] = Some((value, height));
    }
    // One subtree is left for each bit of the number of leaves, the smallest last.
    let mut total = None;
    while start > 0 {
        start &= start - 1;
        let (left, _) = nodes[start].take()?;
        total = Some(match total {
            Some(right) => combine(left, right),
            None => left,
        });
    }
    total
}

/// Lends `count` empty nodes, from a fixed amount of stack if they fit.
#[inline]
fn with_nodes<T, R>(count: usize, f: impl FnOnce(&mut [Node<T>]) -> R) -> R {
    type Room = [u128; if TINY { 8 } else { 2 * MOST_LEAVES }];
    let mut room = MaybeUninit::<Room>::uninit();
    let mut heap = Vec::new();
    let fits = count * size_of::<Node<T>>() <= size_of::<Room>()
        && align_of::<Node<T>>() <= align_of::<Room>();
    let first: *mut Node<T> = if fits {
        room.as_mut_ptr().cast()
    } else {
        heap.reserve_exact(count);
        heap.as_mut_ptr()
    };
    // SAFETY: either place has the size and alignment for `count` nodes.
    (0..count).for_each(|index| unsafe { first.add(index).write(None) });
    let nodes = std::ptr::slice_from_raw_parts_mut(first, count);
    // SAFETY: the nodes are initialised, and neither `room` nor the empty `heap` drops them.
    let _drop = Defer(move || unsafe { nodes.drop_in_place() });
    // SAFETY: as above, and this borrow ends before they are dropped.
    f(unsafe { &mut *nodes })
}
