//! What a loop over an array is given at each position: a reference, or a smaller view.

use ndarray::{ArrayView, ArrayViewMut, Axis, Dimension, ShapeBuilder, StrideShape};

pub trait Item: Sized {
    type Element;
    /// What all items of an array have in common.
    type Form: Clone + Send + Sync;

    /// # Safety
    ///
    /// `first` is the first element of an item of this form, which may be borrowed as `Self` says.
    unsafe fn at(first: *mut Self::Element, form: &Self::Form) -> Self;
}

impl<A> Item for &A {
    type Element = A;
    type Form = ();

    #[inline]
    unsafe fn at(first: *mut A, (): &()) -> Self {
        // SAFETY: passed on from the caller.
        unsafe { &*first }
    }
}

impl<A> Item for &mut A {
    type Element = A;
    type Form = ();

    #[inline]
    unsafe fn at(first: *mut A, (): &()) -> Self {
        // SAFETY: passed on from the caller.
        unsafe { &mut *first }
    }
}

/// The form of a view. `ndarray` makes views with positive strides only, which can then be inverted.
#[derive(Clone)]
pub struct Subview<E> {
    shape: E,
    /// The strides without their signs.
    distances: E,
    /// 1 for each axis of negative stride.
    inverted: E,
    /// The offset from the first element to that of the lowest address.
    lowest: isize,
    /// It has elements, and no axis is inverted.
    is_plain: bool,
}

impl<E: Dimension> Subview<E> {
    pub(super) fn of(shape: E, strides: &[isize]) -> Self {
        let zeros = E::zeros(shape.ndim());
        // An empty view keeps zeros, and so stays at its first address.
        let strides = if shape.size() == 0 { &[] } else { strides };
        let is_plain = shape.size() > 0 && strides.iter().all(|&stride| stride >= 0);
        let mut form =
            Self { shape, distances: zeros.clone(), inverted: zeros, lowest: 0, is_plain };
        for (axis, &stride) in strides.iter().enumerate() {
            form.distances[axis] = stride.unsigned_abs();
            form.inverted[axis] = usize::from(stride < 0);
            form.lowest += stride.min(0) * (form.shape[axis] - 1) as isize;
        }
        form
    }
}

macro_rules! view_items {
    ($($view:ident)*) => {$(
        impl<A, E: Dimension> Item for $view<'_, A, E> {
            type Element = A;
            type Form = Subview<E>;

            #[inline(always)]
            unsafe fn at(first: *mut A, form: &Subview<E>) -> Self {
                if form.is_plain {
                    let shape = form.shape.clone().strides(form.distances.clone());
                    // SAFETY: this view has the elements of the caller's item.
                    return unsafe { Self::from_shape_ptr(shape, first) };
                }
                std::hint::cold_path();
                let (shape, lowest) = (form.shape.clone(), first.wrapping_offset(form.lowest));
                // `ndarray` may take the strides of an empty view to overlap, and needs none.
                let shape: StrideShape<E> = match shape.size() == 0 {
                    true => shape.into(),
                    false => shape.strides(form.distances.clone()),
                };
                // SAFETY: this view has the elements of the caller's item.
                let mut view = unsafe { Self::from_shape_ptr(shape, lowest) };
                for axis in 0..view.ndim() {
                    if form.inverted[axis] == 1 {
                        view.invert_axis(Axis(axis));
                    }
                }
                view
            }
        }
    )*};
}

view_items!(ArrayView ArrayViewMut);
