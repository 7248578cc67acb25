//! What loops run over.
//!
//! A [`Source`] turns into `Parts`: a handle that threads share, and from which each takes
//! disjoint ranges. That is the one unsafe contract here; the loops keep it by handing out each
//! index once.

mod adapt;
#[cfg(feature = "ndarray")]
mod array;
mod grid;
mod items;
mod parts;
mod range;
mod schedule;
mod shared_vec;
mod slice;
mod split;
mod tile;
mod tuple;
mod vec;

pub use adapt::{Chunks, Scheduled, chunks, grain, static_schedule};
#[cfg(feature = "ndarray")]
pub use array::ArrayItems;
pub use grid::{Grid, Tiles, grid, tiles};
pub use items::Items;
pub use range::Integer;
pub use split::Split;
pub use tile::{Rows, TileMut, TilesMut, rows_mut, tiles_mut};

pub(crate) use parts::{Cursor, Parts, Seal};
pub(crate) use schedule::Schedule;
pub(crate) use shared_vec::SharedVec;

use std::ops::Range;

/// Something that a loop can run over. The crate's front page lists the sources.
///
/// To make a source of your own type, implement [`Split`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a source for a parallel loop",
    note = "sources include ranges, slices, vectors, tuples of sources and types that implement `Split`",
    note = "`pipeline` takes any iterator"
)]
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

/// The items of one piece, as [`span`] gives them.
#[inline]
pub(crate) fn piece(index: usize, size: usize, len: usize) -> Range<usize> {
    let start = index * size;
    start..start + size.min(len - start)
}

/// Items `pieces.start * size..pieces.end * size` of `len`, of which the last piece may be short.
#[inline]
pub(crate) fn span(pieces: Range<usize>, size: usize, len: usize) -> Range<usize> {
    pieces.start * size..pieces.end.saturating_mul(size).min(len)
}
