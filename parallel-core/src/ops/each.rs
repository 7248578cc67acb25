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
    let start = |block: usize| block * (grains / blocks) + block.min(grains % blocks);
    sched::run::<B, _>(shape(blocks), |mut blocks| {
        blocks.try_for_each(|block| body(span(start(block)..start(block + 1), grain, len)))
    });
}

/// Calls `body` on every item.
#[inline]
#[track_caller]
pub fn for_each<B: Backend, S: Source>(source: S, body: impl Fn(S::Item) + Sync) {
    let parts = source.into_parts(Seal);
    ranges::<B>(&parts, Kind::Plain, |range| {
        // SAFETY: the ranges are disjoint, and the parts are used for nothing else.
        unsafe { parts.items(range) }.for_each(&body);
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
    first::<B, _, _>(source, Kind::Plain, |item| body(item).err()).map_or(Ok(()), Err)
}

/// The first `Some` that `test` gives, by index.
#[inline]
#[track_caller]
pub fn find_first<B: Backend, S: Source, T: Send>(
    source: S,
    test: impl Fn(S::Item) -> Option<T> + Sync,
) -> Option<T> {
    first::<B, _, _>(source, Kind::Search, test)
}

#[inline]
#[track_caller]
fn first<B: Backend, S: Source, T: Send>(
    source: S,
    kind: Kind,
    test: impl Fn(S::Item) -> Option<T> + Sync,
) -> Option<T> {
    let parts = source.into_parts(Seal);
    let best = Mutex::new(None);
    // Where the block that gave `best` starts, or 0 after a panic; it guards no data. A search that
    // ended early looks cheap, so the next has long blocks, which must be left in the middle.
    let limit = AtomicUsize::new(usize::MAX);
    ranges::<B>(&parts, kind, |range| {
        let start = range.start;
        let wanted = || start < limit.load(Relaxed);
        let on_panic = Defer(|| limit.store(0, Relaxed));
        // SAFETY: as in `for_each`.
        let found = unsafe { parts.items(range) }.take_while(|_| wanted()).find_map(&test);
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
