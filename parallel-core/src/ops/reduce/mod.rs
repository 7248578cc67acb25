//! Reduction over the fixed tree of [`Leaves`].
//!
//! A thread reduces the whole subtrees within its block, and takes each up the tree as far as the
//! siblings are finished. So few partial results wait at a time, and combining is parallel too.

mod nodes;

use super::Leaves;
use crate::backend::Backend;
use crate::sched::{self, Shape, busy, join, threads};
use crate::source::{Parts, Seal, Source};
use crate::sys::sync::per_thread;
use crate::sys::unwind::Defer;
use nodes::with_nodes;
use std::cell::Cell;
use std::ops::{ControlFlow, Range};

/// Partials larger than this many bytes are boxed, so that the stack holds few of them.
const LARGE_PARTIAL: usize = 256;
/// Beneath this many reductions, a thread's next ones go by `join`. A loop is faster, but takes
/// 3 KiB of stack where a `join` takes 200 bytes.
const DEEP: u32 = 4;

per_thread! {
    static DEPTH: Cell<u32> = Cell::new(0);
}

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
    let count = leaves.count();
    let tree = Tree { parts, leaves, leaf, combine };
    if count <= 1 || threads::<B>() == 1 {
        // SAFETY: this is the only node taken.
        return (count > 0).then(|| busy(|| unsafe { tree.node(0..count) }));
    }
    let depth = DEPTH.with(|depth| depth.replace(depth.get() + 1));
    let _leave = Defer(|| DEPTH.with(|cell| cell.set(depth)));
    // SAFETY: as above.
    unsafe {
        if depth < DEEP {
            tree.looped::<B>(count)
        } else {
            busy(|| Some(tree.joined::<B>(0..count)))
        }
    }
}

struct Tree<P, L, C> {
    parts: P,
    leaves: Leaves,
    leaf: L,
    combine: C,
}

impl<P: Parts, T: Send, L: Fn(P::Block) -> T + Sync, C: Fn(T, T) -> T + Sync> Tree<P, L, C> {
    /// Computes the root by a loop over the leaves.
    ///
    /// # Safety
    ///
    /// There are `count` leaves, and no other call is given any of them.
    #[inline]
    unsafe fn looped<B: Backend>(&self, count: usize) -> Option<T> {
        with_nodes(count, |nodes| {
            sched::run::<B, _>(
                Shape { items: self.parts.len(), ..Shape::of(count) },
                |mut block| {
                    while !block.is_empty() {
                        let height = block.start.trailing_zeros().min(block.len().ilog2());
                        let node = block.start..block.start + (1 << height);
                        block.start = node.end;
                        // SAFETY: the blocks are disjoint, and this aligned subtree has just left ours.
                        unsafe { nodes.finish(node.start, height, self.node(node), &self.combine) };
                    }
                    ControlFlow::Continue(())
                },
            );
        })
    }

    /// Computes a node with a `join` for each below it.
    ///
    /// # Safety
    ///
    /// As for `node`.
    unsafe fn joined<B: Backend>(&self, node: Range<usize>) -> T {
        if node.len() == 1 {
            // SAFETY: passed on from the caller.
            return unsafe { self.node(node) };
        }
        // SAFETY: the children share out the caller's leaves.
        let [left, right] =
            Leaves::children(node).map(|child| || unsafe { self.joined::<B>(child) });
        let (left, right) = join::<B, T, T>(left, right);
        (self.combine)(left, right)
    }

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
            (self.leaf)(unsafe { self.parts.block(self.leaves.items(index)) })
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
