//! Ranges of integers, with or without a step.

use super::{Items, Parts, Seal, Source};
use std::iter::StepBy;
use std::ops::{Range, RangeInclusive};

mod sealed {
    pub trait Sealed: Copy + Ord + Send + Sync {
        /// `self + steps`, wrapping around.
        fn forward(self, steps: u128) -> Self;

        /// `end - self`, for `self <= end`.
        fn distance(self, end: Self) -> u128;
    }
}

/// The primitive integer types.
pub trait Integer: sealed::Sealed {}

macro_rules! integers {
    ($($ty:ty)*) => {$(
        impl sealed::Sealed for $ty {
            #[inline]
            fn forward(self, steps: u128) -> Self {
                self.wrapping_add(steps as Self)
            }

            #[inline]
            fn distance(self, end: Self) -> u128 {
                end.abs_diff(self) as u128
            }
        }

        impl Integer for $ty {}
    )*};
}

integers!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);

#[inline]
#[track_caller]
fn checked_len(len: Option<u128>) -> usize {
    let len = len.and_then(|len| usize::try_from(len).ok());
    len.expect("the range has more than usize::MAX items")
}

/// `len` integers from `start` on.
#[doc(hidden)]
#[derive(Clone)]
pub struct Run<T, const INCLUSIVE: bool> {
    start: T,
    len: usize,
}

macro_rules! range_source {
    ($range:ident, $inclusive:literal, |$source:ident| $ends:expr, |$first:ident, $last:ident| $block:expr) => {
        impl<T: Integer> Source for $range<T> {
            type Item = T;
            type Block = Self;
            type Parts = Run<T, $inclusive>;

            #[inline]
            #[track_caller]
            fn into_parts(self, _: Seal) -> Self::Parts {
                let ($source, empty) = (&self, self.is_empty());
                let (start, end): (T, T) = $ends;
                let len = if empty {
                    Some(0)
                } else {
                    start.distance(end).checked_add($inclusive.into())
                };
                Run { start, len: checked_len(len) }
            }
        }

        // SAFETY: integers alias nothing.
        unsafe impl<T: Integer> Parts for Run<T, $inclusive> {
            type Item = T;
            type Block = $range<T>;

            #[inline]
            fn len(&self) -> usize {
                self.len
            }

            #[inline]
            unsafe fn block(&self, range: Range<usize>) -> $range<T> {
                let $first = self.start.forward(range.start as u128);
                let $last = self.start.forward((range.end - usize::from($inclusive)) as u128);
                $block
            }

            #[inline]
            unsafe fn items(&self, range: Range<usize>) -> impl Iterator<Item = T> {
                let start = self.start;
                range.map(move |index| start.forward(index as u128))
            }
        }
    };
}

range_source!(Range, false, |range| (range.start, range.end), |first, end| first..end);
range_source!(RangeInclusive, true, |range| (*range.start(), *range.end()), |first, last| first
    ..=last);

/// `len` integers from `start` on, `step` apart.
#[doc(hidden)]
#[derive(Clone)]
pub struct Steps<T> {
    start: Option<T>,
    step: u128,
    len: usize,
}

macro_rules! step_source {
    ($($range:ident)*) => {$(
        impl<T: Integer> Source for StepBy<$range<T>>
        where
            Self: Iterator<Item = T>,
        {
            type Item = T;
            type Block = Items<Steps<T>>;
            type Parts = Steps<T>;

            #[track_caller]
            fn into_parts(mut self, _: Seal) -> Steps<T> {
                // The hint is exact once what is left spans at most `usize::MAX` integers, which
                // `0..=u64::MAX` does not before its first step.
                let (start, second) = (self.next(), self.next());
                let rest = self.size_hint().1.expect("the range spans more than usize::MAX integers");
                let len = checked_len(Some(start.iter().chain(&second).count() as u128 + rest as u128));
                let step = start.zip(second).map_or(0, |(first, second)| first.distance(second));
                Steps { start, step, len }
            }
        }
    )*};
}

step_source!(Range RangeInclusive);

// SAFETY: integers alias nothing. `start` is only `None` when there is no range to take.
unsafe impl<T: Integer> Parts for Steps<T> {
    type Item = T;
    type Block = Items<Self>;

    fn len(&self) -> usize {
        self.len
    }

    unsafe fn block(&self, range: Range<usize>) -> Items<Self> {
        // SAFETY: passed on from the caller.
        unsafe { Items::new(self, range) }
    }

    #[inline]
    unsafe fn items(&self, range: Range<usize>) -> impl Iterator<Item = T> {
        let (start, step) = (self.start.expect("the range is not empty"), self.step);
        range.map(move |index| start.forward(index as u128 * step))
    }
}
