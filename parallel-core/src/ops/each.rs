//! Loops that visit items, to the end or until one is found.

use crate::backend::Backend;
use crate::sched::{self, Kind, Shape};
use crate::source::{Parts, Seal, Source, span};
use crate::sys::sync::{AtomicUsize, Mutex};
use crate::sys::unwind::{Defer, lock};
use std::ops::{ControlFlow, Range};
use std::sync::PoisonError;
use std::sync::atomic::Ordering::Relaxed;

/// Calls `body` on disjoint, non-empty ranges that cover `parts` and follow its schedule.
#[inline]
pub(super) fn ranges<B: Backend>(
    parts: &impl Parts,
    kind: Kind,
    body: impl Fn(Range<usize>) -> ControlFlow<()> + Sync,
) {
    let (len, schedule) = (parts.len(), parts.schedule());
    let shape = |len| Shape { kind, ..Shape::of(len) };
    if schedule.grain == 0 && !schedule.is_static {
        return sched::run::<B, _>(shape(len), body);
    }
    let grain = schedule.grain.max(1);
    let grains = len.div_ceil(grain);
    if !schedule.is_static {
        return sched::run::<B, _>(shape(grains), |grains| body(span(grains, grain, len)));
    }
    let blocks = sched::threads::<B>().min(grains);
    sched::run::<B, _>(shape(blocks), |mut indices| {
        indices.try_for_each(|index| body(span(even_piece(0..grains, blocks, index), grain, len)))
    });
}

/// Piece `index` of `range`, when that is cut into `pieces` whose lengths differ by one at most.
#[inline]
pub(super) fn even_piece(range: Range<usize>, pieces: usize, index: usize) -> Range<usize> {
    let (size, longer) = (range.len() / pieces, range.len() % pieces);
    let start = |index: usize| range.start + index * size + index.min(longer);
    start(index)..start(index + 1)
}

/// Calls `body` on every item.
#[inline]
#[track_caller]
pub fn for_each<B: Backend, S: Source>(source: S, body: impl Fn(S::Item) + Sync) {
    let mut parts = source.into_parts(Seal);
    // This loop promises no order, so arrays are walked in that of their memory.
    if parts.column_major().is_some_and(|majority| majority > 0) {
        parts.transpose();
    }
    ranges::<B>(&parts, Kind::Plain, |range| {
        // SAFETY: the ranges are disjoint, and the parts are used for nothing else.
        unsafe { parts.fold(range, (), |(), item| body(item)) };
        ControlFlow::Continue(())
    });
}

/// Calls `body` on blocks that together hold every item.
#[inline]
#[track_caller]
pub fn for_each_block<B: Backend, S: Source>(source: S, body: impl Fn(S::Block) + Sync) {
    let parts = source.into_parts(Seal);
    ranges::<B>(&parts, Kind::Plain, |range| {
        // SAFETY: as in `for_each`.
        body(unsafe { parts.block(range) });
        ControlFlow::Continue(())
    });
}

/// Calls `body` on items until it fails, and returns the error of the lowest index.
#[inline]
#[track_caller]
pub fn try_for_each<B: Backend, S: Source, E: Send>(
    source: S,
    body: impl Fn(S::Item) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let parts = source.into_parts(Seal);
    first::<B, _, _, _>(&parts, Kind::Plain, |_| |item| body(item).err()).map_or(Ok(()), Err)
}

/// The first `Some` that `test` gives, by index.
#[inline]
#[track_caller]
pub fn find_first<B: Backend, S: Source, T: Send>(
    source: S,
    test: impl Fn(S::Item) -> Option<T> + Sync,
) -> Option<T> {
    first::<B, _, _, _>(&source.into_parts(Seal), Kind::Search, |_| &test)
}

/// The first `Some` by index. Each block has its own test, which `test_from` makes given the block's
/// start, and which is called on the block's items in order. With no `Some`, all have been tested.
#[inline]
pub(super) fn first<B: Backend, P: Parts, T: Send, F: FnMut(P::Item) -> Option<T>>(
    parts: &P,
    kind: Kind,
    test_from: impl Fn(usize) -> F + Sync,
) -> Option<T> {
    let best = Mutex::new(None);
    // Where the block that gave `best` starts, or 0 after a panic; it guards no data. Blocks may be
    // long, so it is checked within them.
    let limit = AtomicUsize::new(usize::MAX);
    ranges::<B>(parts, kind, |range| {
        let start = range.start;
        let wanted = || start < limit.load(Relaxed);
        let on_panic = Defer(|| limit.store(0, Relaxed));
        // SAFETY: as in `for_each`.
        let found = search(unsafe { parts.items(range) }, test_from(start), wanted);
        std::mem::forget(on_panic);
        if let Some(found) = found {
            let mut best = lock(&best);
            if start < limit.fetch_min(start, Relaxed) {
                *best = Some(found);
            }
        }
        if wanted() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    best.into_inner().unwrap_or_else(PoisonError::into_inner)
}

/// The first `Some` that `test` gives, unless `wanted` turns false before that.
#[inline]
fn search<I: Iterator, T>(
    mut items: I,
    mut test: impl FnMut(I::Item) -> Option<T>,
    wanted: impl Fn() -> bool,
) -> Option<T> {
    while wanted() {
        // Asking at every item would halve the speed of a cheap test.
        for _ in 0..4 {
            if let Some(found) = test(items.next()?) {
                return Some(found);
            }
        }
    }
    None
}
