//! The contract between sources and loops.

use super::Schedule;
use std::ops::Range;

/// Keeps other crates from implementing `Source`, which could hand out the same parts twice.
pub struct Seal;

/// A source that several threads take from.
///
/// # Safety
///
/// `len` never changes, also across clones, and blocks and items of disjoint ranges may be used
/// on different threads at once. Iterators yield exactly the items asked for, or panic.
#[allow(clippy::len_without_is_empty, reason = "loops have no use for it")]
pub unsafe trait Parts: Clone + Send + Sync {
    type Item;
    type Block;

    /// Whether a [`cursor`](Self::cursor) is the faster way through the items.
    const STRIDED: bool = false;

    fn len(&self) -> usize;

    fn schedule(&self) -> Schedule {
        Schedule::default()
    }

    /// # Safety
    ///
    /// `range` is not empty, lies within `0..len`, and overlaps no other range that is ever taken
    /// from this value or a clone.
    unsafe fn block(&self, range: Range<usize>) -> Self::Block;

    /// # Safety
    ///
    /// As for `block`.
    unsafe fn items(&self, range: Range<usize>) -> impl Iterator<Item = Self::Item>;

    /// A handle with the same indices, from which taking `range` bit by bit disturbs no other thread.
    ///
    /// # Safety
    ///
    /// As for `block`, and only parts of `range` are taken from the result.
    #[inline]
    unsafe fn narrow(&self, _range: Range<usize>) -> Self {
        self.clone()
    }

    /// # Safety
    ///
    /// As for `block`.
    #[inline]
    unsafe fn cursor(&self, range: Range<usize>) -> impl Cursor<Item = Self::Item> {
        // SAFETY: passed on from the caller.
        OneRow { parts: unsafe { self.narrow(range.clone()) }, next: range.start }
    }

    /// Folds the items of `range`, in loops that the compiler can vectorise.
    ///
    /// # Safety
    ///
    /// As for `block`.
    #[inline]
    unsafe fn fold<A>(
        &self,
        range: Range<usize>,
        first: A,
        f: impl FnMut(A, Self::Item) -> A,
    ) -> A {
        // SAFETY: passed on from the caller.
        unsafe {
            match Self::STRIDED {
                true => self.cursor(range.clone()).fold_rows(range.len(), first, f),
                false => self.items(range).fold(first, f),
            }
        }
    }

    /// The shape of an array. The arrays in a tuple must agree in it.
    fn shape(&self) -> Option<&[usize]> {
        None
    }

    /// How many more of the arrays here are stored by column than by row. `None` if any part is not
    /// an array, so that the order of the items cannot change.
    fn column_major(&self) -> Option<isize> {
        None
    }

    /// Reverses the axes of every array. To be called before any range is taken.
    fn transpose(&mut self) {}
}

/// Walks through a range in rows: stretches of items that are evenly spaced in memory.
pub trait Cursor: Sized {
    type Item;

    /// The items left in the current row, at least one. The range must not be used up.
    fn row_len(&mut self) -> usize;

    /// Exactly the next `len` items.
    ///
    /// # Safety
    ///
    /// `len` is positive, and at most both what is left of the range and the result of a call to
    /// `row_len` since the last row.
    unsafe fn row(&mut self, len: usize) -> impl Iterator<Item = Self::Item>;

    /// Folds the next `left` items.
    ///
    /// # Safety
    ///
    /// At least that many are left of the range.
    #[inline]
    unsafe fn fold_rows<A>(
        mut self,
        mut left: usize,
        mut result: A,
        mut f: impl FnMut(A, Self::Item) -> A,
    ) -> A {
        while left > 0 {
            let len = self.row_len().min(left);
            // SAFETY: `len` is positive, and within both the row and the range.
            result = unsafe { self.row(len) }.fold(result, &mut f);
            left -= len;
        }
        result
    }
}

/// The cursor of a source of one dimension.
struct OneRow<P> {
    parts: P,
    next: usize,
}

impl<P: Parts> Cursor for OneRow<P> {
    type Item = P::Item;

    #[inline]
    fn row_len(&mut self) -> usize {
        usize::MAX
    }

    #[inline]
    unsafe fn row(&mut self, len: usize) -> impl Iterator<Item = P::Item> {
        self.next += len;
        // SAFETY: these items are within the cursor's range, and it has just passed them.
        unsafe { self.parts.items(self.next - len..self.next) }
    }
}
