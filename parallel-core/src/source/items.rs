//! The block of a source that has no better one.

use super::Parts;
use std::fmt;
use std::iter::FusedIterator;
use std::ops::Range;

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
    pub(super) unsafe fn new(parts: &P, range: Range<usize>) -> Self {
        // SAFETY: passed on from the caller, and only `range` is taken from the result.
        let parts = unsafe { parts.narrow(range.clone()) };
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
        unsafe { self.parts.fold(self.range, first, f) }
    }
}

impl<P: Parts> ExactSizeIterator for Items<P> {}
impl<P: Parts> FusedIterator for Items<P> {}

impl<P> fmt::Debug for Items<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Items").field(&self.range).finish()
    }
}
