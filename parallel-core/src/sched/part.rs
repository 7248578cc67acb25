//! One thread's part of a loop: claiming blocks from its front, and giving thieves its back.

use super::region::Region;
use super::slot::{Locked, Slot};
use crate::policy::blocks::{self, Pace};
use crate::sys::os::Moment;
use crate::sys::sync;
use std::ops::{ControlFlow, Range};
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

/// A loop body with its type erased.
pub(super) trait Body: Sync {
    /// Runs `block`, and then the blocks that it can claim from the `private` items. That loop is
    /// here so that it needs no indirect call.
    fn run(&self, block: Range<usize>, private: Option<&Private<'_>>) -> ControlFlow<Stop>;
}

/// The items up to `end` of a slot that this thread owns.
pub(super) struct Private<'a> {
    blocks: &'a Blocks,
    slot: &'a Slot,
    end: usize,
}

/// Why a body has stopped early.
pub(super) enum Stop {
    /// The block that starts here has ended the loop.
    Exit(usize),
    /// Claiming this block needs the lock.
    Contested(Range<usize>),
}

impl<F: Fn(Range<usize>) -> ControlFlow<()> + Sync> Body for F {
    fn run(&self, mut block: Range<usize>, private: Option<&Private<'_>>) -> ControlFlow<Stop> {
        loop {
            self(block.clone()).map_break(|()| Stop::Exit(block.start))?;
            let Some(private) = private.filter(|private| block.end < private.end) else {
                return ControlFlow::Continue(());
            };
            block = private.blocks.next(block.end..private.end);
            if !private.slot.claim_privately(block.end) {
                return ControlFlow::Break(Stop::Contested(block));
            }
        }
    }
}

/// How one thread cuts its items into blocks.
#[derive(Clone, Copy)]
pub(super) struct Blocks {
    pub(super) pace: Pace,
    /// The bound on a block, whatever the pace advises.
    pub(super) largest: usize,
}

impl Blocks {
    /// The first block of `items`, which is not empty.
    #[inline(always)]
    pub(super) fn next(&self, items: Range<usize>) -> Range<usize> {
        let size = self.pace.block(items.start).min(self.largest).max(1);
        items.start..items.start + size.min(items.end - items.start)
    }

    /// For the `left` items of a loop to which a thief has come unplanned.
    pub(super) fn narrowed(self, left: usize) -> Self {
        Self { pace: self.pace.narrowed(left), ..self }
    }
}

/// What every thread needs to know of a loop.
pub(super) struct Loop<'a> {
    pub(super) body: &'a dyn Body,
    pub(super) blocks: Blocks,
}

/// A claimed block.
pub(super) struct Block {
    items: Range<usize>,
    /// The slot has no items left.
    is_last: bool,
}

impl Loop<'_> {
    /// Where the body's captures are.
    #[inline]
    pub(super) fn address(&self) -> usize {
        ptr::from_ref(self.body).addr()
    }

    /// Claims the next block of a slot whose items are public.
    #[inline]
    pub(super) fn claim(
        &self,
        region: &Region<'_>,
        locked: &mut Locked<'_>,
        blocks: &Blocks,
    ) -> Option<Block> {
        let items = &mut locked.work().items;
        if items.start >= region.limit.load(Relaxed).min(items.end) {
            items.start = items.end;
            return None;
        }
        let block = blocks.next(items.clone());
        items.start = block.end;
        Some(Block { is_last: block.end == items.end, items: block })
    }

    #[inline(always)]
    fn run(
        &self,
        region: &Region<'_>,
        block: Range<usize>,
        private: Option<&Private<'_>>,
    ) -> Option<Range<usize>> {
        match self.body.run(block, private).break_value()? {
            Stop::Exit(start) => (region.limit.fetch_min(start + 1, Relaxed), None).1,
            Stop::Contested(block) => Some(block),
        }
    }

    /// Runs `first`, and then the public items of the caller's slot. Returns how many it ran.
    pub(super) fn drain(
        &self,
        region: &Region<'_>,
        slot: &Slot,
        first: Option<Block>,
        mut blocks: Blocks,
    ) -> usize {
        let claim = |blocks: &Blocks| {
            let mut locked = slot.lock();
            let block = self.claim(region, &mut locked, blocks);
            // SAFETY: the slot is this thread's.
            unsafe { locked.answer() };
            block
        };
        let (mut next, mut done) = (first.or_else(|| claim(&blocks)), 0);
        let mut start = if blocks.pace.is_timed { sync::now() } else { 0 };
        while let Some(Block { items, is_last }) = next {
            done += items.len();
            self.run(region, items, None);
            if is_last {
                break;
            }
            if blocks.pace.is_timed {
                let now = sync::now();
                blocks.pace.ran(now - std::mem::replace(&mut start, now));
            }
            next = claim(&blocks);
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
        let private = Private { blocks: &self.blocks, slot, end: len };
        if let Some(block) = self.run(region, 0..first, Some(&private)) {
            self.go_public(region, slot, block, len);
        }
    }

    /// Runs the items up to `len` with no slot, until a block ends more than `patience` after
    /// `start`. Returns how far that came, and the latest reading of the clock.
    #[inline]
    pub(super) fn drain_watched(&self, len: usize, start: u64, patience: u64) -> (usize, u64) {
        let (mut done, mut now, mut moment) = (0, start, Moment::begin());
        while done < len && now - start <= patience {
            let block = self.blocks.next(done..len);
            done = if self.body.run(block.clone(), None).is_break() { len } else { block.end };
            if moment.has_passed() {
                now = sync::now();
            }
        }
        (done, now)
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
        let blocks = self.blocks.narrowed(len - block.start);
        let first = (start == block.end).then_some(Block { items: block, is_last: false });
        self.drain(region, slot, first, blocks);
    }

    /// Takes some of the victim's public items: those from `cut` on, or in a search the next few.
    pub(super) fn steal(&self, victim: &mut Locked<'_>, cut: usize) -> Range<usize> {
        let items = &mut victim.work().items;
        debug_assert!(items.start < items.end);
        if let Some(step) = self.blocks.pace.search_step(items.start) {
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
        let (cut, kept) = blocks::split(part, next, work.workers.len(), work.bias);
        // A range of one worker is not split: both keep it, and neither invites anybody.
        let kept = kept.max(1).min(usize::from(end - start - 1));
        (cut, start + kept as u16..end)
    }
}
