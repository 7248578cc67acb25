//! An ordered map, written straight into its vector.

use super::each::ranges;
use crate::backend::Backend;
use crate::sched::Kind;
use crate::source::{Parts, Seal, Source};
use crate::sys::sync::Mutex;
use crate::sys::unwind::{Defer, lock};
use std::cell::Cell;
use std::mem::needs_drop;
use std::ops::{ControlFlow, Range};

/// The results of `f`, in the order of the items.
#[inline]
#[track_caller]
pub fn map<B: Backend, S: Source, T: Send>(source: S, f: impl Fn(S::Item) -> T + Sync) -> Vec<T> {
    let parts = source.into_parts(Seal);
    let len = parts.len();
    let mut results = Vec::<T>::with_capacity(len);
    let places = results.spare_capacity_mut()[..len].into_parts(Seal);
    // What must be dropped if `f` panics. Every block reports here before the panic is resumed.
    let written = Mutex::new(Vec::<Range<usize>>::new());
    let undo = Defer(|| {
        for range in lock(&written).drain(..) {
            // SAFETY: the range was initialised, is listed once, and its block has ended.
            unsafe { places.items(range).for_each(|place| place.assume_init_drop()) };
        }
    });
    ranges::<B>(&parts, Kind::Plain, |range| {
        let end = Cell::new(range.start);
        let _report = Defer(|| {
            if needs_drop::<T>() && end.get() > range.start {
                lock(&written).push(range.start..end.get());
            }
        });
        // SAFETY: the ranges are disjoint, and both have `len` items.
        let pairs = unsafe { places.items(range.clone()).zip(parts.items(range.clone())) };
        pairs.for_each(|(place, item)| {
            place.write(f(item));
            end.set(end.get() + 1);
        });
        ControlFlow::Continue(())
    });
    std::mem::forget(undo);
    // SAFETY: the ranges covered `0..len`, and `Parts::items` yields an item for each index.
    unsafe { results.set_len(len) };
    results
}
