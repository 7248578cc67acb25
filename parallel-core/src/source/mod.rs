//! What loops run over.
//!
//! A [`Source`] turns into [`Parts`]: a handle that threads share, and from which each takes
//! disjoint ranges. That is the one unsafe contract here; the loops keep it by handing out each
//! index once.

mod adapt;
mod grid;
mod range;
mod slice;
mod tile;
mod tuple;

pub use adapt::{Chunks, Scheduled, chunks, grain, static_schedule};
pub use grid::{Grid, Tiles, grid, tiles};
pub use range::Integer;
pub use tile::{Rows, TileMut, TilesMut, rows_mut, tiles_mut};

use std::fmt;
use std::iter::FusedIterator;
use std::ops::Range;

pub(crate) use seal::Seal;

mod seal {
    /// Keeps other crates from implementing `Source`, which could hand out the same parts twice.
    pub struct Seal;
}

/// Something that a loop can run over. The crate's front page lists the sources; there are no others.
pub trait Source: Sized {
    /// One element.
    type Item;
    /// A contiguous run of elements.
    type Block;

    #[doc(hidden)]
    type Parts: Parts<Item = Self::Item, Block = Self::Block>;

    #[doc(hidden)]
    fn into_parts(self, _: Seal) -> Self::Parts;
}

/// A source that several threads take from.
///
/// # Safety
///
/// `len` never changes, also across clones, and blocks and items of disjoint ranges may be used
/// on different threads at once.
#[doc(hidden)]
pub unsafe trait Parts: Clone + Send + Sync {
    type Item;
    type Block;

    fn len(&self) -> usize;

    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    fn schedule(&self) -> Schedule {
        Schedule::default()
    }

    /// # Safety
    ///
    /// `range` is not empty, lies within `0..len`, and overlaps no other range that is ever taken
    /// from this value or a clone.
    unsafe fn block(&self, range: Range<usize>) -> Self::Block;

    /// Yields exactly `range.len()` items.
    ///
    /// # Safety
    ///
    /// As for `block`.
    unsafe fn items(&self, range: Range<usize>) -> impl Iterator<Item = Self::Item>;
}

/// What the caller has asked of a loop's blocks.
#[doc(hidden)]
#[derive(Clone, Copy, Default)]
pub struct Schedule {
    /// Blocks start at multiples of this, if it is not 0.
    pub(crate) grain: usize,
    /// One block for each thread.
    pub(crate) is_static: bool,
}

impl Schedule {
    /// The schedule that does what both ask. Past `usize::MAX`, a grain means one block.
    #[inline]
    fn and(self, other: Self) -> Self {
        let grain = match (self.grain, other.grain) {
            (0, grain) | (grain, 0) => grain,
            (a, b) => (a / greatest_common_divisor(a, b)).saturating_mul(b),
        };
        Self { grain, is_static: self.is_static || other.is_static }
    }

    /// This schedule, for a loop over chunks of `size` items.
    #[inline]
    fn in_chunks(self, size: usize) -> Self {
        match self.grain {
            0 => self,
            grain => Self { grain: grain / greatest_common_divisor(grain, size), ..self },
        }
    }
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

/// A block of a source whose items are not contiguous in memory: an iterator over them.
pub struct Items<P> {
    parts: P,
    range: Range<usize>,
}

impl<P: Parts> Items<P> {
    /// # Safety
    ///
    /// As for [`Parts::block`].
    #[inline]
    unsafe fn new(parts: &P, range: Range<usize>) -> Self {
        let parts = parts.clone();
        Self { parts, range }
    }
}

impl<P: Parts> Iterator for Items<P> {
    type Item = P::Item;

    #[inline]
    fn next(&mut self) -> Option<P::Item> {
        let index = self.range.next()?;
        // SAFETY: the range is ours, and this index has just left it.
        unsafe { self.parts.items(index..index + 1) }.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.range.size_hint()
    }

    #[inline]
    fn fold<A, F: FnMut(A, P::Item) -> A>(self, first: A, f: F) -> A {
        if self.range.is_empty() {
            return first;
        }
        // SAFETY: the range is ours, and is consumed.
        unsafe { self.parts.items(self.range) }.fold(first, f)
    }
}

impl<P: Parts> ExactSizeIterator for Items<P> {}
impl<P: Parts> FusedIterator for Items<P> {}

impl<P> fmt::Debug for Items<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Items").field(&self.range).finish()
    }
}

/// Items `pieces.start * size..pieces.end * size` of `len`, of which the last piece may be short.
#[inline]
pub(crate) fn span(pieces: Range<usize>, size: usize, len: usize) -> Range<usize> {
    pieces.start * size..pieces.end.saturating_mul(size).min(len)
}
