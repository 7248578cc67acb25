//! Spinning: the one way in which every thread of this crate waits before it sleeps.

use crate::policy::waiting::{brief_spin, yield_interval};
use crate::settings::spin_limit;
use crate::sys::sync::{self, TINY};
use crossbeam_utils::CachePadded;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// No advice makes a thread spin for longer than this without cause, in nanoseconds.
const LONGEST: u64 = 300_000;

/// How many threads are in [`yield_until`]. While there are any, others yield as often, since one of
/// them may be waiting for the processor. It is only a hint.
static YIELDERS: CachePadded<AtomicU32> = CachePadded::new(AtomicU32::new(0));

/// Bounds a delay that the policy has advised.
#[inline]
pub(super) fn bounded(delay: u64) -> u64 {
    delay.min(LONGEST)
}

/// One stretch of waiting.
pub(super) struct Spin {
    /// There are more threads than processors.
    is_crowded: bool,
    /// When the stretch began, and when the thread last offered its processor to others.
    times: Option<(u64, u64)>,
}

impl Spin {
    pub(super) fn new(is_crowded: bool) -> Self {
        Self { is_crowded, times: None }
    }

    /// Spins for a moment. Gives the time, or `None` as soon as `ready` says so.
    #[inline]
    pub(super) fn round(&mut self, mut ready: impl FnMut() -> bool) -> Option<u64> {
        for _ in 0..if TINY { 1 } else { 8 } {
            if ready() {
                return None;
            }
            sync::spin_loop();
        }
        let now = sync::now();
        let is_crowded = self.is_crowded || super::DROP_IN && YIELDERS.load(Relaxed) > 0;
        let (_, yielded_at) = self.times.get_or_insert((now, now));
        if now - *yielded_at > bounded(yield_interval(is_crowded)) {
            *yielded_at = now;
            sync::yield_now();
        }
        Some(now)
    }

    /// What is left of `budget` at `now`.
    pub(super) fn left(&self, budget: u64, now: u64) -> u64 {
        let start = self.times.map_or(now, |(start, _)| start);
        spin_limit(bounded(budget)).saturating_sub(now - start)
    }
}

/// Spins until `ready`, for a bounded time. False if that ran out.
pub(crate) fn spin_until(ready: impl FnMut() -> bool) -> bool {
    poll(Spin::new(false), ready)
}

/// The same, while offering the processor to others. An arena's workers and a thread that waits
/// for them are usually one more than there are processors.
pub(crate) fn yield_until(ready: impl FnMut() -> bool) -> bool {
    YIELDERS.fetch_add(1, Relaxed);
    let is_ready = poll(Spin::new(true), ready);
    YIELDERS.fetch_sub(1, Relaxed);
    is_ready
}

fn poll(mut spin: Spin, mut ready: impl FnMut() -> bool) -> bool {
    while let Some(now) = spin.round(&mut ready) {
        if spin.left(brief_spin(), now) == 0 {
            return false;
        }
    }
    true
}
