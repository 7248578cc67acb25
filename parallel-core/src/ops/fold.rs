//! A fold with about one accumulator for each thread.
//!
//! The source is cut into a few pieces for each thread. A piece continues the accumulator of the one
//! before it if that has finished, and starts a new one otherwise. Since a thread mostly runs
//! adjacent pieces, only a steal costs an accumulator.
//!
//! The pieces are coarse so that even work needs no steal. One that takes much longer than the others
//! did has its remainder cut up in the same way, so uneven work is still shared.

use super::each::even_piece;
use super::reduce;
use crate::backend::Backend;
use crate::sched::{self, Shape, busy, threads};
use crate::source::{Parts, Seal, Source, grain, span};
use crate::sys::sync::{self, AtomicBool, AtomicU64, AtomicUsize, Mutex};
use crate::sys::unwind::{Defer, lock};
use std::ops::{ControlFlow, Range};
use std::sync::atomic::Ordering::Relaxed;

/// A thread must lag by one of its pieces before another steals from it.
const PIECES_PER_THREAD: usize = 6;
/// Nanoseconds before which no piece is overdue: cutting it up again would take longer.
const LEAST_OVERTIME: u64 = 20_000;

/// Folds the items into accumulators that start as `empty()`, and merges those in order.
#[inline]
#[track_caller]
pub fn fold<B: Backend, S: Source, A: Send>(
    source: S,
    empty: impl Fn() -> A + Sync,
    add: impl Fn(A, S::Item) -> A + Sync,
    merge: impl Fn(A, A) -> A + Sync,
) -> A {
    let parts = source.into_parts(Seal);
    let (threads, grain) = (threads::<B>(), parts.schedule().grain.max(1));
    let grains = parts.len().div_ceil(grain);
    if grains == 0 {
        return busy(empty);
    }
    // SAFETY: `Fold` passes each grain once, in ranges that are not empty.
    let add = |sum, grains| unsafe { parts.fold(span(grains, grain, parts.len()), sum, &add) };
    if grains == 1 || threads == 1 {
        return busy(|| add(empty(), 0..grains));
    }
    let pieces = PIECES_PER_THREAD * threads;
    Fold { empty, add, merge, pieces, panicked: AtomicBool::new(false) }
        .share::<B, A>(0..grains, None)
}

struct Fold<E, F, M> {
    empty: E,
    add: F,
    merge: M,
    pieces: usize,
    /// Only stops the other pieces early.
    panicked: AtomicBool,
}

impl<E: Sync, F: Sync, M: Sync> Fold<E, F, M> {
    /// Folds `range` on any number of threads, continuing `before` if there is one.
    fn share<B: Backend, A: Send>(&self, range: Range<usize>, mut before: Option<A>) -> A
    where
        E: Fn() -> A,
        F: Fn(A, Range<usize>) -> A,
        M: Fn(A, A) -> A,
    {
        let pieces = self.pieces.min(range.len());
        // The accumulator that ends where each piece starts, and that of the last piece.
        let sums: Vec<_> = (0..=pieces).map(|_| Mutex::new(before.take())).collect();
        // These two only decide when to cut a piece up, and guard no data.
        let (started, deadline) = (AtomicUsize::new(0), AtomicU64::new(u64::MAX));
        let start = sync::now();

        let run = |index: usize| {
            if started.fetch_add(1, Relaxed) + 1 == pieces {
                // From now on threads run out of work. Even pieces end within half of this overtime.
                let now = sync::now();
                let overtime = 2 * now.saturating_sub(start) / (PIECES_PER_THREAD as u64 - 1);
                deadline.store(now + overtime.max(LEAST_OVERTIME), Relaxed);
            }
            let before = lock(&sums[index]).take();
            let mut sum = before.unwrap_or_else(&self.empty);
            let mut piece = even_piece(range.clone(), pieces, index);
            let step = piece.len().isqrt();
            while !piece.is_empty() && !self.panicked.load(Relaxed) {
                let end = piece.start + step.min(piece.len());
                (sum, piece.start) = ((self.add)(sum, piece.start..end), end);
                let deadline = deadline.load(Relaxed);
                if piece.len() > 1 && deadline != u64::MAX && sync::now() > deadline {
                    sum = self.share::<B, A>(piece, Some(sum));
                    break;
                }
            }
            *lock(&sums[index + 1]) = Some(sum);
        };
        sched::run::<B, _>(Shape { items: range.len(), ..Shape::of(pieces) }, |indices| {
            let on_panic = Defer(|| self.panicked.store(true, Relaxed));
            indices.for_each(&run);
            std::mem::forget(on_panic);
            ControlFlow::Continue(())
        });

        // After a panic elsewhere the pieces have gaps between them, which `merge` must not see.
        let needed = if self.panicked.load(Relaxed) { 1 } else { sums.len() };
        let sums: Vec<A> = sums.iter().filter_map(|sum| lock(sum).take()).take(needed).collect();
        let leaf = |sums: Vec<A>| sums.into_iter().reduce(&self.merge).expect("no block is empty");
        reduce::<B, _, _>(grain(sums, 1), leaf, &self.merge).expect("the last piece left its sum")
    }
}
