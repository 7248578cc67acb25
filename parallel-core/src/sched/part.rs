//! One thread's part of a loop: claiming blocks from its front, and giving thieves its back.

use super::region::Region;
use super::slot::{Locked, Slot};
use crate::policy::blocks::{self, Pace, search_step};
use crate::sys::sync;
use std::ops::{ControlFlow, Range};
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

/// A loop body with its type erased.
pub(super) trait Body: Sync {
    fn call(&self, range: Range<usize>) -> ControlFlow<()>;
}

impl<F: Fn(Range<usize>) -> ControlFlow<()> + Sync> Body for F {
    fn call(&self, range: Range<usize>) -> ControlFlow<()> {
        self(range)
    }
}

/// What every thread needs to know of a loop.
#[derive(Clone, Copy)]
pub(super) struct Loop<'a> {
    pub(super) body: &'a dyn Body,
    pub(super) pace: Pace,
    /// The bound on a block, whatever the pace advises.
    pub(super) largest: usize,
    /// For a loop that is expected to stop early, its threads; or else 0.
    pub(super) searchers: u16,
}

/// A claimed block.
pub(super) struct Block {
    items: Range<usize>,
    /// The slot has no items left.
    is_last: bool,
}

impl Loop<'_> {
    /// Where the body's captures are.
    pub(super) fn address(&self) -> usize {
        ptr::from_ref(self.body).addr()
    }

    /// Where the next block of `items`, which is not empty, ends.
    #[inline(always)]
    pub(super) fn block_end(&self, items: &Range<usize>, pace: &Pace) -> usize {
        let mut size = pace.block().min(self.largest);
        if self.searchers > 0 {
            size = size.min(search_step(items.start, self.searchers.into()));
        }
        items.start + size.max(1).min(items.end - items.start)
    }

    /// Claims the next block of a slot whose items are public.
    #[inline]
    pub(super) fn claim(
        &self,
        region: &Region<'_>,
        locked: &mut Locked<'_>,
        pace: &Pace,
    ) -> Option<Block> {
        let items = &mut locked.work().items;
        if items.start >= region.limit.load(Relaxed).min(items.end) {
            items.start = items.end;
            return None;
        }
        let block = items.start..self.block_end(items, pace);
        items.start = block.end;
        Some(Block { is_last: block.end == items.end, items: block })
    }

    #[inline(always)]
    fn call(&self, region: &Region<'_>, items: Range<usize>) -> ControlFlow<()> {
        let flow = self.body.call(items.clone());
        if flow.is_break() {
            region.limit.fetch_min(items.start + 1, Relaxed);
        }
        flow
    }

    /// Runs `first`, and then the public items of the caller's slot. Returns how many it ran.
    pub(super) fn drain(
        &self,
        region: &Region<'_>,
        slot: &Slot,
        first: Option<Block>,
        mut pace: Pace,
    ) -> usize {
        let claim = |pace: &Pace| {
            let mut locked = slot.lock();
            let block = self.claim(region, &mut locked, pace);
            // SAFETY: the slot is this thread's.
            unsafe { locked.answer() };
            block
        };
        let (mut next, mut done) = (first.or_else(|| claim(&pace)), 0);
        let mut start = if pace.is_timed { sync::now() } else { 0 };
        while let Some(Block { items, is_last }) = next {
            done += items.len();
            let _ = self.call(region, items);
            if is_last {
                break;
            }
            if pace.is_timed {
                let now = sync::now();
                pace.ran(now - std::mem::replace(&mut start, now));
            }
            next = claim(&pace);
        }
        done
    }

    /// Runs `first`, and then the private items up to `len`, with no lock until a thief asks.
    #[inline(always)]
    pub(super) fn drain_privately(
        &self,
        region: &Region<'_>,
        slot: &Slot,
        first: usize,
        len: usize,
    ) {
        let mut block = 0..first;
        while self.call(region, block.clone()).is_continue() && block.end < len {
            block = block.end..self.block_end(&(block.end..len), &self.pace);
            if !slot.claim_privately(block.end) {
                return self.go_public(region, slot, block, len);
            }
        }
    }

    /// The rest of a private claim of `block` that needs the lock.
    #[cold]
    fn go_public(&self, region: &Region<'_>, slot: &Slot, block: Range<usize>, len: usize) {
        let mut locked = slot.lock();
        // SAFETY: the slot is this thread's.
        unsafe { locked.publish() };
        // Whoever published the items did so from one end of the block or the other.
        let start = locked.work().start;
        debug_assert!(start == block.start || start == block.end);
        drop(locked);
        let pace = self.pace.narrowed(len - block.start);
        let first = (start == block.end).then_some(Block { items: block, is_last: false });
        self.drain(region, slot, first, pace);
    }

    /// Takes some of the victim's public items: those from `cut` on, or in a search the next few.
    pub(super) fn steal(&self, victim: &mut Locked<'_>, cut: usize) -> Range<usize> {
        let items = &mut victim.work().items;
        debug_assert!(items.start < items.end);
        if self.searchers > 0 {
            let step = search_step(items.start, self.searchers.into()).saturating_mul(2);
            let stolen = items.start..items.start + step.clamp(1, items.len());
            items.start = stolen.end;
            return stolen;
        }
        let cut = cut.clamp(items.start, items.end - 1);
        cut..std::mem::replace(&mut items.end, cut)
    }
}

impl Locked<'_> {
    /// Where the next thief's items would begin, and the workers that would go with it.
    #[inline]
    pub(super) fn split(&mut self) -> (usize, Range<u16>) {
        let has_items = self.has_public_items();
        let work = self.work();
        let (part, next) =
            if has_items { (work.start..work.items.end, work.items.start) } else { (0..0, 0) };
        let Range { start, end } = work.workers;
        let (cut, kept) = blocks::split(part, next, work.workers.len());
        // With one worker, owner and thief both stand for it.
        let kept = kept.max(1).min(usize::from(end - start - 1));
        (cut, start + kept as u16..end)
    }
}
