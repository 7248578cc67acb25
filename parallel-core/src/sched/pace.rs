//! How many items a thread takes at a time.
//!
//! Small blocks cost a claim and a clock reading each. Large ones leave threads idle at the end,
//! can swallow an expensive stretch whole, and delay the stop after a panic.

use crate::sys::sync;

/// Bounds on the time that a block should take, in nanoseconds.
const SHORTEST_BLOCK: u64 = 1_000;
const LONGEST_BLOCK: u64 = 40_000;
/// `n` blocks cost a thread `n` overheads, and risk one `n`th of its work in waiting. The sum is
/// least at the square root of its work, counted in this many nanoseconds.
const EVEN_UNIT: u64 = 400;
const UNEVEN_UNIT: u64 = 60;
const MOST_BLOCKS: u64 = 64;
const GROWTH: usize = 8;

/// The blocks of a loop that its caller expects to run alone. The first is small, so that little
/// is lost if that is wrong, and they grow with no look at the clock.
#[derive(Clone, Copy)]
pub(super) struct SoloPace {
    block: usize,
    largest: usize,
}

impl SoloPace {
    /// How often to halve a loop of `work` nanoseconds for its largest block: more often if it
    /// has lately taken longer than expected.
    pub(super) fn cuts(work: u64, wary: bool) -> u8 {
        (work / 1_500).clamp(if wary { 8 } else { 1 }, 32).ilog2() as u8
    }

    #[inline]
    pub(super) fn new(len: usize, threads: usize, cuts: u8) -> Self {
        Self { block: aligned(len >> (3 + (threads | 1).ilog2())), largest: len >> cuts }
    }

    /// How many of the `left` items to run next.
    #[inline]
    pub(super) fn claim(&self, left: usize) -> usize {
        with_remnant(self.block, left)
    }

    #[inline]
    pub(super) fn grow(&mut self) {
        self.block = aligned(self.block.saturating_mul(2 * GROWTH).min(self.largest));
    }
}

/// The blocks of one thread in a shared loop.
pub(super) struct Pace {
    /// The size of the next block.
    block: usize,
    largest: usize,
    /// The nanoseconds that a block should take.
    target: u64,
    /// The items run, and the nanoseconds spent on them.
    done: usize,
    busy: u64,
    /// When the last block ended, and the nanoseconds that each of its items took.
    last: u64,
    rate: f32,
}

/// Rounds a large block down to whole vectors and cache lines.
#[inline]
fn aligned(block: usize) -> usize {
    if block >= 32 { block & !15 } else { block.max(1) }
}

/// `block`, or all that is `left` if the rest would not be worth a claim of its own.
#[inline]
fn with_remnant(block: usize, left: usize) -> usize {
    if left - (block / 2).min(left) <= block { left } else { block }
}

impl Pace {
    fn new(block: usize, largest: usize, target: u64) -> Self {
        Self { block: aligned(block), largest, target, done: 0, busy: 0, last: 0, rate: 0.0 }
    }

    /// For one of `threads` threads that share a loop of about `work` nanoseconds, if that is known.
    pub(super) fn shared(len: usize, threads: usize, work: Option<u64>, uneven: bool) -> Self {
        let Some(work) = work else {
            return Self::new(1, len.div_ceil(MOST_BLOCKS as usize * threads), SHORTEST_BLOCK);
        };
        let each = work as f32 / threads as f32;
        let unit = if uneven { UNEVEN_UNIT } else { EVEN_UNIT };
        let blocks = ((each / unit as f32).sqrt() as u64).clamp(2, MOST_BLOCKS) as f32;
        let largest = (len as f32 / (blocks * threads as f32)) as usize + 1;
        let target = ((2.0 * each / blocks) as u64).clamp(SHORTEST_BLOCK, LONGEST_BLOCK);
        Self::new(scale(len, target, work).min(largest), largest, target)
    }

    /// Starts the clock before the first block, or again after a pause.
    pub(super) fn start(&mut self) {
        self.last = sync::now();
    }

    pub(super) fn done(&self) -> usize {
        self.done
    }

    pub(super) fn busy(&self) -> u64 {
        self.busy
    }

    pub(super) fn last(&self) -> u64 {
        self.last
    }

    pub(super) fn rate(&self) -> f32 {
        self.rate
    }

    pub(super) fn block(&self) -> usize {
        self.block
    }

    /// How many of the `left` items of a slice to claim.
    #[inline]
    pub(super) fn claim(&self, left: usize) -> usize {
        if self.target > 8 * SHORTEST_BLOCK {
            // Long blocks taper off, so that threads finish together.
            aligned((left / 2).max(self.block / 4).min(self.block))
        } else {
            with_remnant(self.block, left)
        }
    }

    /// Sizes the next block by the time that the last one, of `items` items, took.
    pub(super) fn ran(&mut self, items: usize) {
        let now = sync::now();
        let took = now - std::mem::replace(&mut self.last, now);
        (self.done, self.busy, self.rate) =
            (self.done + items, self.busy + took, took as f32 / items as f32);
        self.target = self.target.max(self.busy / 16).min(LONGEST_BLOCK);
        let mut block = self.block.saturating_mul(GROWTH).min(self.largest);
        if took > self.target || block > self.block {
            block = block.min(scale(items, self.target, took));
        }
        self.block = aligned(block);
    }
}

/// `items * numerator / denominator`, roughly.
pub(super) fn scale(items: usize, numerator: u64, denominator: u64) -> usize {
    (items as f32 * numerator as f32 / denominator.max(1) as f32) as usize
}
