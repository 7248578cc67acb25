//! Cutting a loop: into blocks that one thread claims, and between an owner and a thief.

use super::tuning::*;
use super::{hint_size, scale};
use std::ops::Range;

/// Chooses the size of one thread's blocks.
#[derive(Clone, Copy)]
pub(crate) struct Pace {
    block: usize,
    largest: usize,
    /// In a search, how often to halve the items behind for the next block; or else 0.
    search_cuts: u8,
    /// Each block is timed, and sizes the next.
    pub(crate) is_timed: bool,
}

impl Pace {
    /// For a loop of `len` items that is cut into `1 << cuts` blocks.
    #[inline]
    pub(super) fn new(len: usize, cuts: u8, is_timed: bool) -> Self {
        let largest = aligned(len.checked_shr(cuts.into()).unwrap_or(0), 64).max(1);
        Self { block: largest, largest, search_cuts: 0, is_timed }
    }

    /// The same loop, where nothing is known of what an item costs.
    #[inline]
    pub(crate) fn cautious(self) -> Self {
        Self { block: 1, largest: aligned(self.largest / 8, 64).max(1), is_timed: true, ..self }
    }

    /// The same loop, when a thief's coming unplanned suggests that the `left` items are slow.
    pub(crate) fn narrowed(self, left: usize) -> Self {
        Self { block: self.block.min(left / 4).max(1), is_timed: true, ..self }
    }

    /// The same loop, as a search on `threads` threads. Work beyond the match is wasted, so none
    /// takes more at once than a fraction of what lies behind.
    #[inline]
    pub(crate) fn searching(self, threads: usize) -> Self {
        Self { search_cuts: (threads | 1).ilog2() as u8 + 1, ..self }
    }

    /// The size of the block that starts at `next`.
    #[inline(always)]
    pub(crate) fn block(&self, next: usize) -> usize {
        hint_size(match self.search_cuts {
            0 => self.block,
            cuts => self.block.min((next >> cuts) + 1),
        })
    }

    /// In a search, how many items a thief takes from `next` on.
    pub(crate) fn search_step(&self, next: usize) -> Option<usize> {
        (self.search_cuts > 0).then(|| hint_size((next >> self.search_cuts) * 2 + 2))
    }

    /// After a block that `took` so long.
    pub(crate) fn ran(&mut self, took: u64) {
        let fits = scale(self.block as u64, LONGEST_BLOCK, took) as usize;
        self.block = aligned(fits.min(self.block.saturating_mul(4)), 64).clamp(1, self.largest);
    }
}

/// How often to halve a loop for its blocks, if it is usually `work` and has been `worst`.
pub(super) fn cuts(work: u64, worst: u64, threads: usize) -> u8 {
    // `n` blocks cost a thread `n` overheads, and leave it idle for one `n`th of its work at the
    // end. The sum is least at the square root.
    let balanced = (work.saturating_mul(threads as u64) / BLOCK_COST).isqrt();
    // A block that turns out slow idles every other thread. The more there are, the more it pays
    // to guard against that, as far as the work hides the cost.
    let (least, doublings) = (4 * threads as u64, u64::from((threads | 2).ilog2()));
    let guarded = (2 * work / BLOCK_COST).clamp(least, least * doublings * doublings);
    let blocks = balanced.max(guarded).max(work.max(worst / 2) / LONGEST_BLOCK);
    blocks.next_power_of_two().ilog2() as u8
}

/// Rounds down to whole vectors and cache lines, if `items` is at least `large`.
#[inline]
fn aligned(items: usize, large: usize) -> usize {
    if items >= large { items & !15 } else { items }
}

/// Where the thief's part of `part` begins, and how many of the `threads` meant for it stay with
/// the owner. The items from `next` on are unclaimed. The owner gets `bias` 256ths of the part more
/// than its share.
///
/// With threads to share between, the cut does not depend on timing. So each thread gets the same
/// items in every run, and finds them in its cache.
#[inline]
pub(crate) fn split(part: Range<usize>, next: usize, threads: usize, bias: i8) -> (usize, usize) {
    let (len, half) = (part.len(), threads.div_ceil(2));
    let (items, kept) = match len {
        _ if threads < 2 || len < 2 => (0, half),
        _ if bias != 0 => (
            aligned(
                scale((len as u64).saturating_mul(2), (128 + i64::from(bias)) as u64, 256)
                    .div_ceil(2) as usize,
                256,
            ),
            half,
        ),
        _ if len < threads => (len.div_ceil(2), threads * len.div_ceil(2) / len),
        _ => (aligned(len - len / threads * (threads - half), 256 * half), half),
    };
    let cut = Some(part.start.saturating_add(items)).filter(|cut| *cut >= next && items > 0);
    (hint_size(cut.unwrap_or_else(|| next.midpoint(part.end))), hint_size(kept))
}

#[cfg(all(test, not(parallel_model)))]
mod tests {
    use super::*;

    /// The sizes of the parts that `threads` threads end up with.
    fn shares(part: Range<usize>, threads: usize) -> Vec<usize> {
        if threads == 1 || part.len() == 1 {
            return vec![part.len()];
        }
        let (cut, kept) = split(part.clone(), part.start + 1, threads, 0);
        [shares(part.start..cut, kept), shares(cut..part.end, threads - kept)].concat()
    }

    #[test]
    fn planned_threads_get_nearly_equal_parts() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let (threads, len) = (rng.usize(2..100), rng.usize(10_000..1_000_000));
            let shares = shares(0..len, threads);
            assert_eq!(shares.len(), threads);
            assert!(shares.iter().all(|share| share.abs_diff(len / threads) <= 32 + threads));
        }
        assert_eq!(shares(0..5, 64), [1; 5]);
    }

    #[test]
    fn an_unplanned_thief_takes_half_of_what_is_left() {
        assert_eq!(split(0..100, 60, 1, 0).0, 80);
        assert_eq!(split(0..100, 60, 2, 0).0, 80);
        assert_eq!(split(0..100, 99, 1, 0).0, 99);
    }

    #[test]
    fn blocks_grow_on_cheap_items_and_shrink_at_once_on_slow_ones() {
        let mut pace = Pace::new(1 << 20, 3, false).cautious();
        assert_eq!(pace.block(0), 1);
        (0..10).for_each(|_| pace.ran(10));
        assert_eq!(pace.block(0), 1 << 14);
        pace.ran(1_000_000 << 14);
        assert_eq!(pace.block(0), 1);
    }

    #[test]
    fn more_work_or_a_past_surprise_gives_more_blocks() {
        assert_eq!(cuts(50, 0, 2), 3);
        assert!(cuts(1_000_000, 0, 2) > 3 && cuts(50, 64_000_000, 2) >= 10);
    }
}
