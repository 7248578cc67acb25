//! Disjoint mutable rows and tiles of a strided two-dimensional buffer.

use super::grid::{Tiles, tiles};
use super::slice::SliceMut;
use super::{Items, Parts, Seal, Source};
use std::fmt;
use std::ops::Range;

/// A buffer in which row `r` starts at `r * stride`, and all rows fit without overlapping.
struct Strided<'a, T> {
    buffer: SliceMut<'a, T>,
    stride: usize,
}

impl<T> Clone for Strided<'_, T> {
    fn clone(&self) -> Self {
        Self { buffer: self.buffer.clone(), stride: self.stride }
    }
}

impl<'a, T: Send> Strided<'a, T> {
    #[track_caller]
    fn new(buffer: &'a mut [T], [height, width]: [usize; 2], stride: usize) -> Self {
        assert!(width <= stride, "rows of {width} items overlap at a stride of {stride}");
        let needed = match height {
            0 => Some(0),
            _ => (height - 1).checked_mul(stride).and_then(|last| last.checked_add(width)),
        };
        let len = buffer.len();
        assert!(
            needed.is_some_and(|needed| needed <= len),
            "{height} rows of {width} items at a stride of {stride} do not fit in {len} items"
        );
        let buffer = buffer.into_parts(Seal);
        Self { buffer, stride }
    }

    /// # Safety
    ///
    /// The row and columns are within the shape, and not in use elsewhere.
    #[inline]
    unsafe fn row(&self, row: usize, columns: &Range<usize>) -> &'a mut [T] {
        // SAFETY: `new` checked that the shape fits the buffer, and the items are the caller's.
        unsafe {
            let start = self.buffer.start.add(row * self.stride + columns.start);
            std::slice::from_raw_parts_mut(start, columns.len())
        }
    }
}

/// The source that [`rows_mut`] makes.
pub struct Rows<'a, T>(RowParts<'a, T>);

/// The rows of a buffer of shape `[height, width]`, in which row `r` starts at `r * stride`.
///
/// ```
/// let mut padded = [0; 6];
/// parallel::for_each((1..=2, parallel::rows_mut(&mut padded, [2, 2], 3)), |(n, row)| row.fill(n));
/// assert_eq!(padded, [1, 1, 0, 2, 2, 0]);
/// ```
///
/// # Panics
///
/// If the rows overlap or do not fit.
#[track_caller]
pub fn rows_mut<T: Send>(buffer: &mut [T], shape: [usize; 2], stride: usize) -> Rows<'_, T> {
    Rows(RowParts(Strided::new(buffer, shape, stride), shape))
}

/// The source that [`tiles_mut`] makes.
pub struct TilesMut<'a, T>(TileParts<'a, T>);

/// The tiles of a buffer of shape `[height, width]`, in which row `r` starts at `r * stride`.
///
/// Tiles at the far edges may be smaller than `tile`.
///
/// ```
/// let mut image = [0; 6];
/// parallel::for_each(parallel::tiles_mut(&mut image, [2, 3], 3, [2, 2]), |mut tile| {
///     let width = tile.columns().len();
///     tile.rows_mut().for_each(|row| row.fill(width));
/// });
/// assert_eq!(image, [2, 2, 1, 2, 2, 1]);
/// ```
///
/// # Panics
///
/// If the rows overlap or do not fit, or a side of `tile` is 0.
#[track_caller]
pub fn tiles_mut<T: Send>(
    buffer: &mut [T],
    shape: [usize; 2],
    stride: usize,
    tile: [usize; 2],
) -> TilesMut<'_, T> {
    TilesMut(TileParts(Strided::new(buffer, shape, stride), tiles(shape, tile)))
}

/// A rectangle of a strided buffer that no other tile overlaps.
pub struct TileMut<'a, T> {
    buffer: Strided<'a, T>,
    rows: Range<usize>,
    columns: Range<usize>,
}

impl<T: Send> TileMut<'_, T> {
    /// The rows of the buffer that this tile covers.
    pub fn rows(&self) -> Range<usize> {
        self.rows.clone()
    }

    /// The columns of the buffer that this tile covers.
    pub fn columns(&self) -> Range<usize> {
        self.columns.clone()
    }

    /// The tile's part of the buffer's row `row`.
    ///
    /// # Panics
    ///
    /// If `row` is not among [`rows`](Self::rows).
    #[inline]
    #[track_caller]
    pub fn row_mut(&mut self, row: usize) -> &mut [T] {
        assert!(self.rows.contains(&row), "row {row} is not in the tile's rows {:?}", self.rows);
        // SAFETY: the items are this tile's, which stays borrowed.
        unsafe { self.buffer.row(row, &self.columns) }
    }

    /// The tile's part of each of its rows, from the top.
    #[inline]
    pub fn rows_mut(&mut self) -> impl ExactSizeIterator<Item = &mut [T]> {
        // SAFETY: as in `row_mut`, and each row comes once.
        self.rows().map(|row| unsafe { self.buffer.row(row, &self.columns) })
    }
}

impl<T> fmt::Debug for TileMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TileMut").field(&self.rows).field(&self.columns).finish()
    }
}

/// Declares the parts of a strided source, given its length and the items of a range.
macro_rules! strided_source {
    ($source:ident, $parts:ident($layout:ty), $item:ty, |$this:ident| $len:expr, |$range:ident| $items:expr) => {
        #[doc(hidden)]
        pub struct $parts<'a, T>(Strided<'a, T>, $layout);

        impl<T> Clone for $parts<'_, T> {
            fn clone(&self) -> Self {
                Self(self.0.clone(), self.1.clone())
            }
        }

        impl<T> fmt::Debug for $source<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($source)).field(&self.0.1).finish()
            }
        }

        impl<'a, T: Send> Source for $source<'a, T> {
            type Item = $item;
            type Block = Items<$parts<'a, T>>;
            type Parts = $parts<'a, T>;

            fn into_parts(self, _: Seal) -> Self::Parts {
                self.0
            }
        }

        // SAFETY: different rows, and different tiles, share no item.
        unsafe impl<'a, T: Send> Parts for $parts<'a, T> {
            type Item = $item;
            type Block = Items<Self>;

            #[inline]
            fn len(&self) -> usize {
                let $this = self;
                $len
            }

            #[inline]
            unsafe fn block(&self, range: Range<usize>) -> Items<Self> {
                // SAFETY: passed on from the caller.
                unsafe { Items::new(self, range) }
            }

            #[inline]
            unsafe fn items(&self, $range: Range<usize>) -> impl Iterator<Item = $item> {
                let $this = self;
                $items
            }
        }
    };
}

strided_source!(Rows, RowParts([usize; 2]), &'a mut [T], |this| this.1[0], |range| {
    // SAFETY: the rows of the range are the caller's, and each comes once.
    range.map(|row| unsafe { this.0.row(row, &(0..this.1[1])) })
});

strided_source!(TilesMut, TileParts(Tiles<2>), TileMut<'a, T>, |this| this.1.len(), |range| {
    this.1.part(range).map(|[rows, columns]| TileMut { buffer: this.0.clone(), rows, columns })
});
