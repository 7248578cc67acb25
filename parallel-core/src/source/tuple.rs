//! Tuples of equally long sources, walked in step.

use super::{Parts, Schedule, Seal, Source};
use std::ops::Range;

#[cold]
#[track_caller]
fn unequal(lengths: &[usize]) -> ! {
    panic!("the sources of a loop have unequal lengths: {lengths:?}")
}

/// The pattern of a chain of `zip`s: `((a, b), c)`.
macro_rules! zipped {
    ($done:pat,) => { $done };
    ($done:pat, $next:ident $($rest:ident)*) => { zipped!(($done, $next), $($rest)*) };
}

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
