//! Reduction over the fixed tree of [`Leaves`].
//!
//! A thread reduces the whole subtrees within its block, and takes each up the tree as far as the
//! siblings are finished. So few partial results wait at a time, and combining is parallel too.

mod nodes;

use super::Leaves;
use crate::backend::Backend;
use crate::sched::{self, Shape, busy, threads};
use crate::source::{Parts, Seal, Source};
use nodes::with_nodes;
use std::ops::{ControlFlow, Range};

/// Partials larger than this many bytes are boxed, so that the stack holds few of them.
const LARGE_PARTIAL: usize = 256;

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
        let leaf = |block| boxed(|| leaf(block));
        let combine = |a: Box<T>, b: Box<T>| boxed(|| combine(*a, *b));
        reduce_parts::<B, _, _>(parts, leaf, combine).map(|total| *total)
    } else {
        reduce_parts::<B, _, _>(parts, leaf, combine)
    }
}

/// Not inlined, which keeps the value out of the frames of the recursion.
#[inline(never)]
fn boxed<T>(make: impl FnOnce() -> T) -> Box<T> {
    Box::new(make())
}

#[inline]
fn reduce_parts<B: Backend, P: Parts, T: Send>(
    parts: P,
    leaf: impl Fn(P::Block) -> T + Sync,
    combine: impl Fn(T, T) -> T + Sync,
) -> Option<T> {
    let leaves = Leaves::new(parts.len(), parts.schedule().grain);
    let (count, items) = (leaves.count(), parts.len());
    let tree = Tree { parts, leaves, leaf, combine };
    if count <= 1 || threads::<B>() == 1 {
        // SAFETY: this is the only node taken.
        return (count > 0).then(|| busy(|| unsafe { tree.node(0..count) }));
    }
    with_nodes(count, |nodes| {
        sched::run::<B, _>(Shape { items, ..Shape::of(count) }, |mut block| {
            while !block.is_empty() {
                let height = block.start.trailing_zeros().min(block.len().ilog2());
                let node = block.start..block.start + (1 << height);
                block.start = node.end;
                // SAFETY: the blocks are disjoint, and this aligned subtree has just left ours.
                unsafe { nodes.finish(node.start, height, tree.node(node), &tree.combine) };
            }
            ControlFlow::Continue(())
        });
    })
}

struct Tree<P, L, C> {
    parts: P,
    leaves: Leaves,
    leaf: L,
    combine: C,
}

impl<P: Parts, T, L: Fn(P::Block) -> T, C: Fn(T, T) -> T> Tree<P, L, C> {
    /// Computes the node over these leaves, on this thread.
    ///
    /// # Safety
    ///
    /// There is at least one leaf, all exist, and no other call is given any of them.
    unsafe fn node(&self, node: Range<usize>) -> T {
        let combine = &self.combine;
        let leaf = |offset: usize| {
            let index = node.start + offset;
            // SAFETY: the leaf is the caller's, and is computed once below.
            (self.leaf)(unsafe { self.parts.block(self.leaves.items(index..index + 1)) })
        };
        match node.end - node.start {
            1 => leaf(0),
            // The general case gives the same, at the cost of a call for each leaf.
            4 => combine(combine(leaf(0), leaf(1)), combine(leaf(2), leaf(3))),
            _ => {
                let [left, right] = Leaves::children(node);
                // SAFETY: the children share out the caller's leaves.
                unsafe { combine(self.node(left), self.node(right)) }
            }
        }
    }
}
