//! The fixed tree over which a sequence is reduced.
//!
//! The length and the grain alone cut it into leaves, which a binary tree aligned to powers of two
//! combines. So scheduling decides who computes a node, and never what it is.

use crate::source::piece;
use std::ops::Range;

/// One for each of 64 threads. A leaf of a vectorised sum costs 5 to 9 ns, so a short source cannot
/// afford more.
const FEWEST: usize = 64;
const MOST: usize = 512;

/// A sequence cut into leaves.
#[derive(Clone, Copy, Debug)]
pub struct Leaves {
    len: usize,
    /// The items in each leaf but the last.
    pub size: usize,
}

impl Leaves {
    /// The leaves of `len` items, which start at multiples of `grain` unless that is 0.
    #[inline]
    pub fn new(len: usize, grain: usize) -> Self {
        let least = len.max(1);
        if grain > 0 {
            return Self { len, size: grain.saturating_mul(least.div_ceil(grain).div_ceil(MOST)) };
        }
        // About half the square root: cheap items want long leaves, and expensive ones many.
        let height = (least.ilog2() / 2).saturating_sub(1).clamp(FEWEST.ilog2(), MOST.ilog2());
        let size = ((least - 1) >> height) + 1;
        // A round size suits vector loops. Keeping five binary digits adds a sixteenth at most.
        let dropped = (1 << size.ilog2().saturating_sub(4)) - 1;
        Self { len, size: (size + dropped) & !dropped }
    }

    /// The number of leaves.
    #[inline]
    pub fn count(self) -> usize {
        self.len.div_ceil(self.size)
    }

    /// The items of a leaf.
    #[inline]
    pub(super) fn items(self, leaf: usize) -> Range<usize> {
        piece(leaf, self.size, self.len)
    }

    /// The two children of a node that has several leaves.
    #[inline]
    pub fn children(node: Range<usize>) -> [Range<usize>; 2] {
        let middle = node.start + (1 << (node.end - node.start - 1).ilog2());
        [node.start..middle, middle..node.end]
    }
}
