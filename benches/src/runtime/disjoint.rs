//! Mutable slices for runtimes that only hand out ranges.

use std::marker::PhantomData;
use std::ops::Range;
use std::slice;

use examples::{Loops, Sums};

use super::Runtime;

/// A slice that several threads write, each in its own part.
struct Disjoint<'a, T>(*mut T, PhantomData<&'a mut [T]>);

// SAFETY: sharing it only ever moves exclusive access to some elements to another thread.
unsafe impl<T: Send> Sync for Disjoint<'_, T> {}

impl<'a, T> Disjoint<'a, T> {
    fn new(slice: &'a mut [T]) -> Self {
        Self(slice.as_mut_ptr(), PhantomData)
    }

    /// # Safety
    ///
    /// `range` is within the slice, and overlaps no other that is asked for.
    unsafe fn part(&self, range: Range<usize>) -> &'a mut [T] {
        // SAFETY: as the caller promises.
        unsafe { slice::from_raw_parts_mut(self.0.add(range.start), range.len()) }
    }
}

/// Calls `body` on blocks of the rows of `out`, which are `width` elements long.
pub fn write_rows<T: Send>(
    runtime: &impl Runtime,
    out: &mut [T],
    width: usize,
    body: impl Fn(Range<usize>, &mut [T]) + Sync,
) {
    let rows = out.len() / width;
    let out = Disjoint::new(out);
    runtime.blocks(rows, |rows| {
        // SAFETY: a `Runtime` gives disjoint ranges of the rows.
        let out = unsafe { out.part(rows.start * width..rows.end * width) };
        body(rows, out);
    });
}

pub(super) struct OverRanges<'a, R>(pub &'a R);

impl<R: Runtime> Loops for OverRanges<'_, R> {
    fn update_and_sum(
        &self,
        out: &mut [f64],
        body: impl Fn(Range<usize>, &mut [f64]) -> Sums + Sync,
    ) -> Sums {
        let len = out.len();
        let out = Disjoint::new(out);
        // SAFETY: a `Runtime` gives disjoint ranges of `0..len`.
        self.0.sum(len, |rows| body(rows.clone(), unsafe { out.part(rows) }))
    }

    fn update_both(
        &self,
        a: &mut [f64],
        b: &mut [f64],
        body: impl Fn(Range<usize>, &mut [f64], &mut [f64]) + Sync,
    ) {
        let b = Disjoint::new(&mut b[..a.len()]);
        write_rows(self.0, a, 1, |rows, a| {
            // SAFETY: these are disjoint ranges of `a`, and `b` is as long.
            body(rows.clone(), a, unsafe { b.part(rows) });
        });
    }
}
