//! A loop as a region: one slice for each thread, claimed from the front in blocks.
//!
//! A thread starts on its home slice, the same from loop to loop, so data stays in its cache.
//! Then it takes from the other slices of its group, and then from groups not yet marked drained.

use super::pace::Pace;
use super::region::{Job, Reserved};
use super::team::{Slot, group_size};
use crate::sync::{self, AtomicUsize};
use std::ops::{ControlFlow, Range};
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

pub(super) struct Slices<'a> {
    body: &'a dyn Body,
    start: usize,
    len: usize,
    /// No block starts at or after this offset. Lowered by a panic or an early exit.
    limit: AtomicUsize,
    work: Option<u64>,
    /// Cursors count units of `1 << shift` items, so that any length fits their 32 bits.
    shift: u32,
    units: u32,
    per_slice: u32,
    count: u16,
    threads: u16,
    generation: u32,
}

/// What one thread carries from block to block.
struct Turn<'a> {
    pace: &'a mut Pace,
    stay: &'a dyn Fn() -> bool,
    done: usize,
}

impl<'a> Slices<'a> {
    /// Cuts `range`, which is about `work` nanoseconds, into `count` slices for `threads` threads.
    #[inline]
    pub(super) fn new(
        body: &'a dyn Body,
        range: Range<usize>,
        count: usize,
        threads: usize,
        work: Option<u64>,
    ) -> Self {
        let len = range.len();
        let shift = len.ilog2().saturating_sub(30);
        let units = (((len - 1) >> shift) + 1) as u32;
        let (per_slice, count) = if count == 1 {
            (units, 1)
        } else {
            let share = units.div_ceil(count as u32);
            let share = if share >= 256 { share.next_multiple_of(16) } else { share };
            (share, units.div_ceil(share))
        };
        Self {
            body,
            start: range.start,
            len,
            limit: AtomicUsize::new(len),
            work,
            shift,
            units,
            per_slice,
            count: count as u16,
            threads: threads as u16,
            generation: 0,
        }
    }

    pub(super) fn range(&self) -> Range<usize> {
        self.start..self.start + self.len
    }

    pub(super) fn pace(&self) -> Pace {
        Pace::shared(self.len, self.threads.into(), self.work)
    }

    /// Readies the slot's cursors, and claims the owner's first units without an exchange.
    #[inline]
    pub(super) fn prepare(&mut self, reserved: &Reserved<'_>, pace: &Pace) -> u32 {
        self.generation = reserved.ticket.generation;
        let first = self.claim(pace, self.per_slice);
        // SAFETY: the slot is reserved and not yet published.
        unsafe {
            reserved.slot.cursors.prepare(self.count.into(), sync::cpus);
            reserved.slot.cursors.get(0).set(self.generation, first);
        }
        first
    }

    /// The owner's part. Returns how many items it ran.
    #[inline]
    pub(super) fn lead(&self, slot: &Slot, first: u32, pace: &mut Pace) -> usize {
        pace.start();
        let mut turn = Turn { pace, stay: &|| true, done: 0 };
        self.run(0..first, &mut turn);
        if self.count == 1 {
            self.drain(slot, 0, &mut turn);
        } else {
            self.drain_all(slot, 0, &mut turn);
        }
        turn.done
    }

    /// How many of the `left` units of a slice to claim.
    #[inline]
    fn claim(&self, pace: &Pace, left: u32) -> u32 {
        (pace.claim((left as usize).saturating_mul(1 << self.shift)) >> self.shift)
            .clamp(1, left as usize) as u32
    }

    /// Runs claimed units. False if the rest of their slice is past the limit.
    #[inline]
    fn run(&self, units: Range<u32>, turn: &mut Turn<'_>) -> bool {
        let mut at = (units.start as usize) << self.shift;
        let end =
            if units.end == self.units { self.len } else { (units.end as usize) << self.shift };
        while at < end {
            if at >= self.limit.load(Relaxed) {
                return false;
            }
            // One unit of a huge loop can be more than a block.
            let items = if self.shift == 0 { end - at } else { turn.pace.block().min(end - at) };
            if self.body.call(self.start + at..self.start + at + items).is_break() {
                self.limit.fetch_min(at, Relaxed);
            }
            turn.pace.ran(items);
            turn.done += items;
            at += items;
        }
        true
    }

    /// Works on one slice until it is drained. False if told to leave before that.
    #[inline]
    fn drain(&self, slot: &Slot, slice: usize, turn: &mut Turn<'_>) -> bool {
        let base = slice as u32 * self.per_slice;
        let size = self.per_slice.min(self.units - base);
        // SAFETY: only the owner and visitors are given `self` and the slot that it is in.
        let cursor = unsafe { slot.cursors.get(slice) };
        loop {
            if !turn.pace.is_timed() && slot.gate.state().is_overdue() {
                *turn.pace = self.pace();
                turn.pace.start();
            }
            let claim = |taken| (taken < size).then(|| taken + self.claim(turn.pace, size - taken));
            let Some((from, to)) = cursor.update(self.generation, claim) else {
                return true;
            };
            if !self.run(base + from..base + to, turn) || to == size {
                return true;
            }
            if !(turn.stay)() {
                return false;
            }
        }
    }

    /// Works on every slice, starting at `home`. False if told to leave before all are drained.
    fn drain_all(&self, slot: &Slot, home: usize, turn: &mut Turn<'_>) -> bool {
        let count = usize::from(self.count);
        let width = group_size(count);
        let groups = count.div_ceil(width);
        let drained = &slot.cursors.drained;
        for step in 0..groups {
            // Members of a group fan out over the others.
            let group = match step {
                0 => home / width,
                _ => (home / width + 1 + (step - 1 + home % width) % (groups - 1)) % groups,
            };
            if step > 0 && drained.get(self.generation) >> group & 1 == 1 {
                continue;
            }
            let slices = group * width..count.min((group + 1) * width);
            let first = (slices.start + home % width).min(slices.end - 1);
            for slice in (first..slices.end).chain(slices.start..first) {
                if !(turn.stay)() || !self.drain(slot, slice, turn) {
                    return false;
                }
            }
            if groups > 1 {
                drained.update(self.generation, |bits| {
                    (bits >> group & 1 == 0).then_some(bits | 1 << group)
                });
            }
        }
        true
    }
}

impl Job for Slices<'_> {
    fn demand(&self, slot: &Slot) -> usize {
        // SAFETY: only visitors call this.
        let taken = unsafe { slot.cursors.get(0) }.get(self.generation);
        (self.units - taken) as usize
    }

    fn help(&self, slot: &Slot, seat: u16, stay: &dyn Fn() -> bool) -> bool {
        let mut pace = self.pace();
        pace.start();
        let mut turn = Turn { pace: &mut pace, stay, done: 0 };
        self.drain_all(slot, usize::from(seat.max(1) % self.count), &mut turn)
    }

    fn stop(&self) {
        self.limit.store(0, Relaxed);
    }
}
