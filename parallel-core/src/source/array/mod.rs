//! The arrays and views of `ndarray`: by element, by lane and along an axis.
//!
//! All are a pointer and a [`Layout`]. They differ in the [`Item`] made at each position.

mod item;
mod layout;
mod walk;

pub use walk::ArrayItems;

use super::{Cursor, Parts, Seal, Source};
use item::{Item, Subview};
use layout::Layout;
use ndarray::iter::{AxisIter, AxisIterMut, Lanes, LanesMut};
use ndarray::{ArrayBase, ArrayRef, ArrayView, ArrayViewMut, Data, DataMut, Dimension};
use ndarray::{Axis, Ix1, NdProducer};
use std::ops::Range;

/// Items that are borrowed for as long as `I` says, at the positions of a layout.
#[doc(hidden)]
pub struct Array<I: Item, D> {
    first: *mut I::Element,
    layout: Layout<D>,
    form: I::Form,
}

// SAFETY: each item goes to one thread, as if it had been sent there.
unsafe impl<I: Item + Send, D: Send> Send for Array<I, D> {}
// SAFETY: as above; a shared handle gives no access without the contract of `Parts`.
unsafe impl<I: Item + Send, D: Sync> Sync for Array<I, D> {}

impl<I: Item, D: Clone> Clone for Array<I, D> {
    #[inline]
    fn clone(&self) -> Self {
        Self { first: self.first, layout: self.layout.clone(), form: self.form.clone() }
    }
}

// SAFETY: `ndarray` promises that different positions of a mutable view share no element.
unsafe impl<I: Item + Send, D: Dimension> Parts for Array<I, D> {
    type Item = I;
    type Block = ArrayItems<I, D>;

    const STRIDED: bool = true;

    #[inline]
    fn len(&self) -> usize {
        self.layout.len()
    }

    #[inline]
    unsafe fn block(&self, range: Range<usize>) -> ArrayItems<I, D> {
        // SAFETY: passed on from the caller.
        unsafe { ArrayItems::new(self.clone(), range) }
    }

    #[inline]
    unsafe fn items(&self, range: Range<usize>) -> impl Iterator<Item = I> {
        // SAFETY: passed on from the caller.
        unsafe { self.block(range) }
    }

    #[inline]
    unsafe fn cursor(&self, range: Range<usize>) -> impl Cursor<Item = I> {
        // SAFETY: passed on from the caller.
        unsafe { self.block(range) }
    }

    fn shape(&self) -> Option<&[usize]> {
        Some(self.layout.shape())
    }

    fn column_major(&self) -> Option<isize> {
        Some(self.layout.column_major())
    }

    fn transpose(&mut self) {
        self.layout = self.layout.transposed();
    }
}

macro_rules! element_sources {
    ($([$($bounds:tt)*] $source:ty => $item:ty, |$this:ident| $view:expr;)*) => {$(
        impl<'a, $($bounds)*, D: Dimension> Source for $source {
            type Item = $item;
            type Block = ArrayItems<$item, D>;
            type Parts = Array<$item, D>;

            #[inline]
            fn into_parts(self, _: Seal) -> Self::Parts {
                let $this = self;
                let view = $view;
                let layout = Layout::new(view.raw_dim(), |axis| view.strides()[axis]);
                Array { first: view.as_ptr().cast_mut(), layout, form: () }
            }
        }
    )*};
}

element_sources! {
    [A: Sync] ArrayView<'a, A, D> => &'a A, |view| view;
    [A: Send] ArrayViewMut<'a, A, D> => &'a mut A, |view| view;
    [A: Sync] &'a ArrayRef<A, D> => &'a A, |array| array.view();
    [A: Send] &'a mut ArrayRef<A, D> => &'a mut A, |array| array.view_mut();
    [A: Sync + 'a, S: Data<Elem = A>] &'a ArrayBase<S, D> => &'a A, |array| array.view();
    [A: Send + 'a, S: DataMut<Elem = A>] &'a mut ArrayBase<S, D> => &'a mut A, |array| array.view_mut();
}

macro_rules! subview_sources {
    ($($source:ident<$bound:ident> => $view:ident<$inner:ty>, $outer:ty;)*) => {$(
        impl<'a, A: $bound, D: Dimension> Source for $source<'a, A, D> {
            type Item = $view<'a, A, $inner>;
            type Block = ArrayItems<Self::Item, $outer>;
            type Parts = Array<Self::Item, $outer>;

            fn into_parts(self, _: Seal) -> Self::Parts {
                // `stride_of` is not in ndarray's documentation. Without it, a stride can only be
                // found by stepping through up to half of the views.
                let layout = Layout::new(self.raw_dim(), |axis| self.stride_of(Axis(axis)));
                let Some(view) = self.into_iter().next() else {
                    let form = Subview::of(Default::default(), &[]);
                    return Array { first: std::ptr::null_mut(), layout, form };
                };
                let form = Subview::of(view.raw_dim(), view.strides());
                Array { first: view.as_ptr().cast_mut(), layout, form }
            }
        }
    )*};
}

subview_sources! {
    Lanes<Sync> => ArrayView<Ix1>, D;
    LanesMut<Send> => ArrayViewMut<Ix1>, D;
    AxisIter<Sync> => ArrayView<D>, Ix1;
    AxisIterMut<Send> => ArrayViewMut<D>, Ix1;
}
