//! A vector by value, whose items are moved.

use super::{Parts, Seal, SharedVec, Source};
use std::ops::Range;
use std::ptr;
use std::sync::Arc;

impl<T: Send> Source for Vec<T> {
    type Item = T;
    type Block = Vec<T>;
    type Parts = Owned<T>;

    #[inline]
    fn into_parts(self, _: Seal) -> Owned<T> {
        Owned(Arc::new(SharedVec::full(self)))
    }
}

/// Counted, since a block of chunks holds a handle and may outlive its loop. The last handle drops
/// the items that nobody took.
#[doc(hidden)]
pub struct Owned<T>(Arc<SharedVec<T>>);

impl<T> Clone for Owned<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

// SAFETY: disjoint ranges move different items.
unsafe impl<T: Send> Parts for Owned<T> {
    type Item = T;
    type Block = Vec<T>;

    #[inline]
    fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    unsafe fn block(&self, range: Range<usize>) -> Vec<T> {
        let mut block = Vec::with_capacity(range.len());
        // SAFETY: the range is the caller's, and its items move into a buffer that has room for them.
        unsafe {
            let items = self.0.take(range);
            ptr::copy_nonoverlapping(items.cast(), block.as_mut_ptr(), items.len());
            block.set_len(items.len());
        }
        block
    }

    #[inline]
    unsafe fn items(&self, range: Range<usize>) -> impl Iterator<Item = T> {
        // SAFETY: the range is the caller's. The result borrows `self`, so the buffer outlives it.
        Drain(unsafe { self.0.take(range) })
    }
}

/// Owns the items that it points to, and not their memory.
struct Drain<T>(*mut [T]);

impl<T> Iterator for Drain<T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        let (first, rest) = (self.0.cast::<T>(), self.0.len().checked_sub(1)?);
        // SAFETY: there is a first item, which we own until this moves past it.
        unsafe {
            self.0 = ptr::slice_from_raw_parts_mut(first.add(1), rest);
            Some(first.read())
        }
    }
}

impl<T> Drop for Drain<T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: we own the items that are left.
        unsafe { self.0.drop_in_place() };
    }
}
