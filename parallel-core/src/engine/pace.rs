//! How many items a thread takes at a time.
//!
//! Small blocks cost a claim and a clock reading each. Large ones leave threads idle at the end,
//! can swallow an expensive stretch whole, and delay the stop after a panic.

use crate::sync;

/// Bounds on the time that a block should take, in nanoseconds.
const SHORTEST_BLOCK: u64 = 1_000;
const LONGEST_BLOCK: u64 = 40_000;
/// A shared loop is cut into one block for each this many nanoseconds that it is expected to
/// take, within these bounds for each thread.
const SHARED_BLOCK: u64 = 700;
const BLOCKS_PER_THREAD: (u64, u64) = (3, 64);
/// A loop that is not expected to be shared is cut into one block for each this many.
const SOLO_BLOCK: u64 = 200;
const GROWTH: usize = 8;

pub(super) struct Pace {
    /// The size of the next block.
    block: usize,
    largest: usize,
    /// `None` while blocks simply grow, with no clock.
    timer: Option<Timer>,
}

struct Timer {
    target: u64,
    started: u64,
    last: u64,
}

/// Rounds a large block down to whole vectors and cache lines.
#[inline]
fn aligned(block: usize) -> usize {
    if block >= 32 { block & !15 } else { block.max(1) }
}

impl Pace {
    /// For a loop that should take about `work` nanoseconds on its caller alone. The first blocks
    /// are small, so that little is lost if that is wrong, and more are cut when `wary`.
    #[inline]
    pub(super) fn solo(len: usize, threads: usize, work: u64, wary: bool) -> Self {
        let blocks = (work / SOLO_BLOCK).clamp(if wary { 16 } else { 1 }, 32);
        Self {
            block: aligned(len >> (4 + threads.ilog2())),
            largest: (len >> blocks.ilog2()).max(1),
            timer: None,
        }
    }

    /// For one of `threads` threads that share a loop of about `work` nanoseconds, if that is known.
    pub(super) fn shared(len: usize, threads: usize, work: Option<u64>) -> Self {
        let (fewest, most) =
            (BLOCKS_PER_THREAD.0 * threads as u64, BLOCKS_PER_THREAD.1 * threads as u64);
        let blocks = work.map_or(most, |work| (work / SHARED_BLOCK).clamp(fewest, most));
        let largest = len.div_ceil(blocks as usize);
        let target = work.map_or(0, |work| 2 * work / blocks).clamp(SHORTEST_BLOCK, LONGEST_BLOCK);
        let block = work.map_or(1, |work| scale(len, target, work).min(largest));
        Self { block: aligned(block), largest, timer: Some(Timer { target, started: 0, last: 0 }) }
    }

    /// Starts the clock, if there is one, just before the first block.
    #[inline]
    pub(super) fn start(&mut self) {
        if let Some(timer) = &mut self.timer {
            let now = sync::now();
            (timer.started, timer.last) = (now, now);
        }
    }

    pub(super) fn is_timed(&self) -> bool {
        self.timer.is_some()
    }

    /// Nanoseconds from the start to the end of the last block, if timed.
    pub(super) fn elapsed(&self) -> u64 {
        self.timer.as_ref().map_or(0, |timer| timer.last - timer.started)
    }

    #[inline]
    pub(super) fn block(&self) -> usize {
        self.block
    }

    /// How many of the `left` items of a slice to claim.
    #[inline]
    pub(super) fn claim(&self, left: usize) -> usize {
        match &self.timer {
            // Long blocks taper off, so that threads finish together.
            Some(timer) if timer.target > 4 * SHORTEST_BLOCK => {
                aligned((left / 2).clamp(self.block / 8, self.block))
            }
            // A remnant is not worth a claim of its own.
            _ if left <= self.block.saturating_add(self.block / 4) => left,
            _ => self.block,
        }
    }

    /// Sizes the next block, after one of `items` items.
    #[inline]
    pub(super) fn ran(&mut self, items: usize) {
        let mut block = self.block.saturating_mul(GROWTH).min(self.largest);
        if let Some(timer) = &mut self.timer {
            let now = sync::now();
            let took = now - std::mem::replace(&mut timer.last, now);
            timer.target = timer.target.max((now - timer.started) / 16).min(LONGEST_BLOCK);
            if took > timer.target || block > self.block {
                block = block.min(scale(items, timer.target, took));
            }
        }
        self.block = aligned(block);
    }
}

/// `items * numerator / denominator`, roughly.
pub(super) fn scale(items: usize, numerator: u64, denominator: u64) -> usize {
    (items as f32 * numerator as f32 / denominator.max(1) as f32) as usize
}
