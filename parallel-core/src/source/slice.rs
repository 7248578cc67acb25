//! Slices, and the containers that deref to them.

use super::{Parts, Seal, Source};
use std::marker::PhantomData;
use std::ops::Range;

// SAFETY: shared references to `Sync` elements may be used anywhere.
unsafe impl<'a, T: Sync> Parts for &'a [T] {
    type Item = &'a T;
    type Block = &'a [T];

    #[inline]
    fn len(&self) -> usize {
        <[T]>::len(self)
    }

    #[inline]
    unsafe fn block(&self, range: Range<usize>) -> &'a [T] {
        // SAFETY: the range is within bounds.
        unsafe { self.get_unchecked(range) }
    }

    #[inline]
    unsafe fn items(&self, range: Range<usize>) -> impl Iterator<Item = &'a T> {
        // SAFETY: passed on from the caller.
        unsafe { self.block(range) }.iter()
    }
}

/// A mutable slice that threads take disjoint parts of.
#[doc(hidden)]
pub struct SliceMut<'a, T> {
    pub(super) start: *mut T,
    len: usize,
    _borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: each element is lent to one thread, as if its `&mut` had been sent there.
unsafe impl<T: Send> Send for SliceMut<'_, T> {}
// SAFETY: as above; a shared handle gives no access without the contract of `Parts`.
unsafe impl<T: Send> Sync for SliceMut<'_, T> {}

impl<T> Clone for SliceMut<'_, T> {
    fn clone(&self) -> Self {
        Self { ..*self }
    }
}

// SAFETY: disjoint ranges give disjoint slices.
unsafe impl<'a, T: Send> Parts for SliceMut<'a, T> {
    type Item = &'a mut T;
    type Block = &'a mut [T];

    #[inline]
    fn len(&self) -> usize {
        self.len
    }

    #[inline]
    unsafe fn block(&self, range: Range<usize>) -> &'a mut [T] {
        // SAFETY: the range is within the borrowed slice, and nobody else is given any of it.
        unsafe {
            std::slice::from_raw_parts_mut(self.start.add(range.start), range.end - range.start)
        }
    }

    #[inline]
    unsafe fn items(&self, range: Range<usize>) -> impl Iterator<Item = &'a mut T> {
        // SAFETY: passed on from the caller.
        unsafe { self.block(range) }.iter_mut()
    }
}

macro_rules! slice_sources {
    ($([$($generics:tt)*] $container:ty;)*) => {$(
        impl<'a, T: Sync, $($generics)*> Source for &'a $container {
            type Item = &'a T;
            type Block = &'a [T];
            type Parts = &'a [T];

            #[inline]
            fn into_parts(self, _: Seal) -> &'a [T] {
                self
            }
        }

        impl<'a, T: Send, $($generics)*> Source for &'a mut $container {
            type Item = &'a mut T;
            type Block = &'a mut [T];
            type Parts = SliceMut<'a, T>;

            #[inline]
            fn into_parts(self, _: Seal) -> SliceMut<'a, T> {
                let slice: &'a mut [T] = self;
                SliceMut {
                    len: slice.len(),
                    start: slice.as_mut_ptr(),
                    _borrow: PhantomData,
                }
            }
        }
    )*};
}

/// For `&slice`, which reads like `&vector`.
impl<'a, T: Sync> Source for &&'a [T] {
    type Item = &'a T;
    type Block = &'a [T];
    type Parts = &'a [T];

    #[inline]
    fn into_parts(self, _: Seal) -> &'a [T] {
        self
    }
}

slice_sources! {
    [] [T];
    [] Vec<T>;
    [] Box<[T]>;
    [const N: usize] [T; N];
}
