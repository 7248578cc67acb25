//! Walking through part of an array in logical order.

use super::Array;
use super::item::Item;
use super::layout::Position;
use crate::source::Cursor;
use ndarray::Dimension;
use std::fmt;
use std::iter::FusedIterator;
use std::ops::Range;

/// A block of an `ndarray` source: an iterator over its elements or views, in logical order.
pub struct ArrayItems<I: Item, D> {
    array: Array<I, D>,
    at: Position,
    /// The items still to come, as the iterator counts them. A user of the cursor has its own count.
    left: usize,
}

impl<I: Item, D: Dimension> ArrayItems<I, D> {
    /// # Safety
    ///
    /// As for `Parts::block`.
    #[inline]
    pub(super) unsafe fn new(array: Array<I, D>, range: Range<usize>) -> Self {
        Self {
            array,
            at: Position { next_plane: range.start, ..Position::default() },
            left: range.len(),
        }
    }
}

impl<I: Item, D: Dimension> Cursor for ArrayItems<I, D> {
    type Item = I;

    #[inline(always)]
    fn row_len(&mut self) -> usize {
        let (layout, at) = (&self.array.layout, &mut self.at);
        if at.in_row == 0 && at.in_plane > 0 {
            let rewind = layout.row.stride.wrapping_mul(layout.row.len as isize);
            at.offset = at.offset.wrapping_add(layout.plane.stride.wrapping_sub(rewind));
            (at.in_row, at.in_plane) = (layout.row.len, at.in_plane - 1);
        } else if at.in_row == 0 {
            *at = layout.clone().seek(at.next_plane);
        }
        at.in_row
    }

    #[inline(always)]
    unsafe fn row(&mut self, len: usize) -> impl Iterator<Item = I> {
        let (first, form) =
            (self.array.first.wrapping_offset(self.at.offset), self.array.form.clone());
        let stride = self.array.layout.row.stride;
        self.at.offset = self.at.offset.wrapping_add(stride.wrapping_mul(len as isize));
        self.at.in_row -= len;
        Row { first, stride, form, indices: 0..len }
    }
}

/// Positions that a walk has passed. Unlike a closure, its step is sure to be inlined.
struct Row<I: Item> {
    first: *mut I::Element,
    stride: isize,
    form: I::Form,
    indices: Range<usize>,
}

impl<I: Item> Iterator for Row<I> {
    type Item = I;

    #[inline(always)]
    fn next(&mut self) -> Option<I> {
        let offset = self.indices.next()? as isize * self.stride;
        // SAFETY: the position is within the array and the walk's range, and comes once.
        Some(unsafe { I::at(self.first.offset(offset), &self.form) })
    }
}

impl<I: Item, D: Dimension> Iterator for ArrayItems<I, D> {
    type Item = I;

    #[inline]
    fn next(&mut self) -> Option<I> {
        self.left = self.left.checked_sub(1)?;
        self.row_len();
        // SAFETY: both the range and the row have a position left.
        unsafe { self.row(1) }.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }

    #[inline]
    fn fold<A, F: FnMut(A, I) -> A>(self, first: A, f: F) -> A {
        let left = self.left;
        // SAFETY: that many positions are left.
        unsafe { self.fold_rows(left, first, f) }
    }
}

impl<I: Item, D: Dimension> ExactSizeIterator for ArrayItems<I, D> {}
impl<I: Item, D: Dimension> FusedIterator for ArrayItems<I, D> {}

impl<I: Item, D> fmt::Debug for ArrayItems<I, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ArrayItems").field("len", &self.left).finish_non_exhaustive()
    }
}
