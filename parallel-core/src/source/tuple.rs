//! Tuples of equally long sources, walked in step.

use super::{Cursor, Parts, Schedule, Seal, Source};
use std::ops::Range;

#[cold]
#[track_caller]
fn unequal(lengths: &[usize]) -> ! {
    panic!("the sources of a loop have unequal lengths: {lengths:?}")
}

/// The first of `shapes`, after checking that the others equal it.
#[inline]
#[track_caller]
fn common_shape<const N: usize>(shapes: [Option<&[usize]>; N]) -> Option<&[usize]> {
    let mut shapes = shapes.into_iter().flatten();
    let first = shapes.next()?;
    if let Some(other) = shapes.find(|shape| *shape != first) {
        panic!("the arrays of a loop have unequal shapes: {first:?} and {other:?}");
    }
    Some(first)
}

/// The pattern of a chain of `zip`s: `((a, b), c)`.
macro_rules! zipped {
    ($done:pat,) => { $done };
    ($done:pat, $next:ident $($rest:ident)*) => { zipped!(($done, $next), $($rest)*) };
}

/// Some indices, and a tuple of rows of that length. Unlike `zip`, its step is sure to be inlined,
/// which matters for short lanes of arrays.
struct Lockstep<R>(Range<usize>, R);

macro_rules! tuple_source {
    ($First:ident $first:ident $(, $Source:ident $name:ident)*) => {
        impl<$First: Source, $($Source: Source),*> Source for ($First, $($Source),*) {
            type Item = ($First::Item, $($Source::Item),*);
            type Block = ($First::Block, $($Source::Block),*);
            type Parts = ($First::Parts, $($Source::Parts),*);

            #[inline]
            #[track_caller]
            fn into_parts(self, _: Seal) -> Self::Parts {
                let ($first, $($name),*) = self;
                let ($first, $($name),*) = ($first.into_parts(Seal), $($name.into_parts(Seal)),*);
                common_shape([$first.shape(), $($name.shape()),*]);
                if $($name.len() != $first.len())||* {
                    unequal(&[$first.len(), $($name.len()),*]);
                }
                ($first, $($name),*)
            }
        }

        // SAFETY: every member keeps the contract, for any range within the shortest.
        unsafe impl<$First: Parts, $($Source: Parts),*> Parts for ($First, $($Source),*) {
            type Item = ($First::Item, $($Source::Item),*);
            type Block = ($First::Block, $($Source::Block),*);

            const STRIDED: bool = $First::STRIDED $(|| $Source::STRIDED)*;

            #[inline]
            fn len(&self) -> usize {
                let ($first, $($name),*) = self;
                $first.len()$(.min($name.len()))*
            }

            #[inline]
            fn schedule(&self) -> Schedule {
                let ($first, $($name),*) = self;
                $first.schedule()$(.and($name.schedule()))*
            }

            #[inline]
            unsafe fn block(&self, range: Range<usize>) -> Self::Block {
                let ($first, $($name),*) = self;
                // SAFETY: passed on from the caller.
                unsafe { ($first.block(range.clone()), $($name.block(range.clone())),*) }
            }

            #[inline]
            unsafe fn items(&self, range: Range<usize>) -> impl Iterator<Item = Self::Item> {
                let ($first, $($name),*) = self;
                // SAFETY: passed on from the caller.
                let items = unsafe { $first.items(range.clone())$(.zip($name.items(range.clone())))* };
                items.map(|zipped!($first, $($name)*)| ($first, $($name),*))
            }

            #[inline]
            unsafe fn narrow(&self, range: Range<usize>) -> Self {
                let ($first, $($name),*) = self;
                // SAFETY: passed on from the caller.
                unsafe { ($first.narrow(range.clone()), $($name.narrow(range.clone())),*) }
            }

            #[inline]
            unsafe fn cursor(&self, range: Range<usize>) -> impl Cursor<Item = Self::Item> {
                let ($first, $($name),*) = self;
                // SAFETY: passed on from the caller.
                unsafe { ($first.cursor(range.clone()), $($name.cursor(range.clone())),*) }
            }

            #[inline]
            fn shape(&self) -> Option<&[usize]> {
                let ($first, $($name),*) = self;
                $first.shape()$(.or($name.shape()))*
            }

            #[inline]
            fn column_major(&self) -> Option<isize> {
                let ($first, $($name),*) = self;
                Some($first.column_major()? $(+ $name.column_major()?)*)
            }

            fn transpose(&mut self) {
                let ($first, $($name),*) = self;
                $first.transpose();
                $($name.transpose();)*
            }
        }

        impl<$First: Cursor, $($Source: Cursor),*> Cursor for ($First, $($Source),*) {
            type Item = ($First::Item, $($Source::Item),*);

            #[inline(always)]
            fn row_len(&mut self) -> usize {
                let ($first, $($name),*) = self;
                $first.row_len()$(.min($name.row_len()))*
            }

            #[inline(always)]
            unsafe fn row(&mut self, len: usize) -> impl Iterator<Item = Self::Item> {
                let ($first, $($name),*) = self;
                // SAFETY: passed on from the caller, as no member's row is shorter than the tuple's.
                Lockstep(0..len, unsafe { ($first.row(len), $($name.row(len)),*) })
            }
        }

        impl<$First: Iterator, $($Source: Iterator),*> Iterator for Lockstep<($First, $($Source),*)> {
            type Item = ($First::Item, $($Source::Item),*);

            #[inline(always)]
            fn next(&mut self) -> Option<Self::Item> {
                self.0.next()?;
                let ($first, $($name),*) = &mut self.1;
                // SAFETY: each row has an item for each of the indices.
                Some(unsafe { ($first.next().unwrap_unchecked(), $($name.next().unwrap_unchecked()),*) })
            }
        }
    };
}

tuple_source!(A a, B b);
tuple_source!(A a, B b, C c);
tuple_source!(A a, B b, C c, D d);
tuple_source!(A a, B b, C c, D d, E e);
tuple_source!(A a, B b, C c, D d, E e, F f);
tuple_source!(A a, B b, C c, D d, E e, F f, G g);
tuple_source!(A a, B b, C c, D d, E e, F f, G g, H h);
