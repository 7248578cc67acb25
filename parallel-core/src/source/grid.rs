//! Index spaces of several dimensions, flattened in row-major order.

use super::{Parts, Seal, Source, piece};
use std::array;
use std::iter::FusedIterator;
use std::ops::Range;

/// The source that [`grid`] makes. A block is a `Grid` too: an iterator over part of the space.
#[derive(Clone, Debug)]
pub struct Grid<const N: usize> {
    shape: [usize; N],
    next: [usize; N],
    /// The flat indices still to come.
    range: Range<usize>,
}

/// Every index `[i, j, …]` of a space of `N` dimensions, the last changing fastest.
///
/// ```
/// let products = parallel::map(parallel::grid([2, 3]), |[i, j]| (i + 1) * (j + 1));
/// assert_eq!(products, [1, 2, 3, 2, 4, 6]);
/// ```
///
/// # Panics
///
/// If the number of indices overflows `usize`.
#[track_caller]
pub fn grid<const N: usize>(shape: [usize; N]) -> Grid<N> {
    const { assert!(N > 0, "an index space needs a dimension") };
    let size = shape.iter().try_fold(1usize, |size, &side| size.checked_mul(side));
    let Some(size) = size.or(shape.contains(&0).then_some(0)) else {
        panic!("the index space {shape:?} has more than usize::MAX items");
    };
    Grid { shape, next: [0; N], range: 0..size }
}

impl<const N: usize> Grid<N> {
    /// Part of what is left, which must not be empty. This is the only place that divides.
    #[inline]
    fn part(&self, range: Range<usize>) -> Self {
        let range = self.range.start + range.start..self.range.start + range.end;
        let (mut next, mut rest) = ([0; N], range.start);
        for axis in (1..N).rev() {
            (next[axis], rest) = (rest % self.shape[axis], rest / self.shape[axis]);
        }
        next[0] = rest;
        Self { next, range, ..*self }
    }

    /// Moves on by `steps`, which do not pass the end of the row.
    #[inline]
    fn advance(&mut self, steps: usize) {
        self.range.start += steps;
        self.next[N - 1] += steps;
        for axis in (1..N).rev() {
            if self.next[axis] < self.shape[axis] {
                break;
            }
            self.next[axis] = 0;
            self.next[axis - 1] += 1;
        }
    }
}

impl<const N: usize> Iterator for Grid<N> {
    type Item = [usize; N];

    #[inline]
    fn next(&mut self) -> Option<[usize; N]> {
        let index = (!self.range.is_empty()).then_some(self.next)?;
        self.advance(1);
        Some(index)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.range.size_hint()
    }

    /// Runs row by row, so that the innermost loop is a plain one.
    #[inline]
    fn fold<A, F: FnMut(A, [usize; N]) -> A>(mut self, mut result: A, mut f: F) -> A {
        while !self.range.is_empty() {
            let mut index = self.next;
            let steps = self.range.len().min(self.shape[N - 1] - index[N - 1]);
            for last in index[N - 1]..index[N - 1] + steps {
                index[N - 1] = last;
                result = f(result, index);
            }
            self.advance(steps);
        }
        result
    }
}

impl<const N: usize> ExactSizeIterator for Grid<N> {}
impl<const N: usize> FusedIterator for Grid<N> {}

/// Keeps the methods of [`Parts`] apart from those of an iterator.
#[doc(hidden)]
#[derive(Clone)]
pub struct Space<I>(I);

/// The source that [`tiles`] makes. A block is a `Tiles` too: an iterator over some of them.
#[derive(Clone, Debug)]
pub struct Tiles<const N: usize> {
    corners: Grid<N>,
    shape: [usize; N],
    tile: [usize; N],
}

/// The tiles that cover a space of `N` dimensions, each a range for every dimension.
///
/// Tiles at the far edges may be smaller than `tile`.
///
/// ```
/// let tiles = parallel::map(parallel::tiles([2, 5], [2, 3]), |[rows, columns]| (rows, columns));
/// assert_eq!(tiles, [(0..2, 0..3), (0..2, 3..5)]);
/// ```
///
/// # Panics
///
/// If a side of `tile` is 0, or the number of indices overflows `usize`.
#[track_caller]
pub fn tiles<const N: usize>(shape: [usize; N], tile: [usize; N]) -> Tiles<N> {
    assert!(!tile.contains(&0), "the tile {tile:?} has a side of 0");
    grid(shape);
    Tiles { corners: grid(array::from_fn(|axis| shape[axis].div_ceil(tile[axis]))), shape, tile }
}

impl<const N: usize> Tiles<N> {
    #[inline]
    pub(super) fn part(&self, range: Range<usize>) -> Self {
        Self { corners: self.corners.part(range), ..*self }
    }
}

impl<const N: usize> Iterator for Tiles<N> {
    type Item = [Range<usize>; N];

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let at = self.corners.next()?;
        Some(array::from_fn(|axis| piece(at[axis], self.tile[axis], self.shape[axis])))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.corners.size_hint()
    }
}

impl<const N: usize> ExactSizeIterator for Tiles<N> {}
impl<const N: usize> FusedIterator for Tiles<N> {}

macro_rules! space_source {
    ($($space:ident)*) => {$(
        impl<const N: usize> Source for $space<N> {
            type Item = <Self as Iterator>::Item;
            type Block = Self;
            type Parts = Space<Self>;

            #[inline]
            fn into_parts(self, _: Seal) -> Space<Self> {
                Space(self)
            }
        }

        // SAFETY: indices alias nothing.
        unsafe impl<const N: usize> Parts for Space<$space<N>> {
            type Item = <$space<N> as Iterator>::Item;
            type Block = $space<N>;

            #[inline]
            fn len(&self) -> usize {
                self.0.len()
            }

            #[inline]
            unsafe fn block(&self, range: Range<usize>) -> $space<N> {
                self.0.part(range)
            }

            #[inline]
            unsafe fn items(&self, range: Range<usize>) -> impl Iterator<Item = Self::Item> {
                self.0.part(range)
            }
        }
    )*};
}

space_source!(Grid Tiles);
