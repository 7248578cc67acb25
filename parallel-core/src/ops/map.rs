//! Ordered maps, written straight into their vectors.

use super::each::{first, ranges};
use crate::backend::Backend;
use crate::sched::Kind;
use crate::source::{Parts, Seal, SharedVec, Source};
use std::ops::ControlFlow;

/// The results of `f`, in the order of the items.
#[inline]
#[track_caller]
pub fn map<B: Backend, S: Source, T: Send>(source: S, f: impl Fn(S::Item) -> T + Sync) -> Vec<T> {
    let parts = source.into_parts(Seal);
    let results = SharedVec::empty(parts.len());
    ranges::<B>(&parts, Kind::Plain, |range| {
        let mut writer = results.writer(range.start);
        // SAFETY: the ranges are disjoint, and each has as many places as items.
        unsafe { parts.fold(range, (), |(), item| writer.push(f(item))) };
        ControlFlow::Continue(())
    });
    // SAFETY: the ranges covered every index, and each item filled a place.
    unsafe { results.into_vec() }
}

/// The results of `f` in the order of the items, or the error of the lowest index.
#[inline]
#[track_caller]
pub fn try_map<B: Backend, S: Source, T: Send, E: Send>(
    source: S,
    f: impl Fn(S::Item) -> Result<T, E> + Sync,
) -> Result<Vec<T>, E> {
    let parts = source.into_parts(Seal);
    let results = SharedVec::empty(parts.len());
    let error = first::<B, _, _, _>(&parts, Kind::Plain, |start| {
        let (mut writer, f) = (results.writer(start), &f);
        // SAFETY: as in `map`.
        move |item| f(item).map(|result| unsafe { writer.push(result) }).err()
    });
    // SAFETY: with no error, every item was visited and filled a place.
    error.map_or_else(|| Ok(unsafe { results.into_vec() }), Err)
}
