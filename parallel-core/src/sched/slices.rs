//! A loop as a region: one slice for each thread, claimed from the front in blocks.
//!
//! A thread starts on its home slice, the same from loop to loop, so data stays in its cache.
//! Then it takes from the other slices of its group, and then from groups not yet marked drained.
//!
//! In a short loop, looking at another thread's cursor costs about as much as it could gain. There
//! a thread that finishes its home slice only tells the gate, which closes when every slice has
//! been reported. It comes back for more if the gate stays open for a while.

use super::gate::Progress;
use super::pace::{Pace, SoloPace};
use super::region::{Job, Reserved};
use super::team::{Slot, group_size};
use crate::sys::sync::{self, AtomicUsize};
use std::ops::{ControlFlow, Range};
use std::sync::atomic::Ordering::Relaxed;

/// Loops with less work than this for each thread, in nanoseconds, are short.
const SHORT: u64 = 100_000;
/// The same for an uneven loop of more than two slices, whose threads wait longer for each other.
const SHORT_UNEVEN: u64 = 10_000;
/// How long the owner of a short loop gives the others to finish their slices, in nanoseconds
/// for each doubling of the threads.
const STEAL_AFTER: u64 = 1_000;

/// A loop body with its type erased.
pub(super) trait Body: Sync {
    fn call(&self, range: Range<usize>) -> ControlFlow<()>;
}

impl<F: Fn(Range<usize>) -> ControlFlow<()> + Sync> Body for F {
    fn call(&self, range: Range<usize>) -> ControlFlow<()> {
        self(range)
    }
}

/// How to cut a loop.
#[derive(Clone, Copy)]
pub(super) struct Cut {
    pub(super) slices: usize,
    /// The threads expected to take part.
    pub(super) threads: usize,
    /// The nanoseconds that the loop is expected to take on one thread.
    pub(super) work: Option<u64>,
    /// The size of the owner's slice, as a multiple of the mean.
    pub(super) lead: f32,
    /// The cost of items has been seen to vary, so blocks should be smaller.
    pub(super) uneven: bool,
}

/// Has its cache line to itself: every thread reads it between blocks.
#[repr(align(64))]
pub(super) struct Slices<'a> {
    body: &'a dyn Body,
    start: usize,
    len: usize,
    /// No block starts at or after this offset. Lowered by a panic or an early exit.
    limit: AtomicUsize,
    /// 0 if unknown.
    work: u32,
    generation: u32,
    /// Cursors count units of `1 << shift` items, so that any length fits their 32 bits.
    units: u32,
    /// The units of the owner's slice.
    lead: u32,
    count: u16,
    threads: u16,
    shift: u8,
    uneven: bool,
}

/// What one thread carries from block to block.
struct Turn<'a, S> {
    pace: &'a mut Pace,
    stay: S,
}

/// How work on a slice ended.
#[derive(PartialEq)]
enum Drained {
    /// This thread claimed its last unit.
    ByUs,
    /// Another did, or the rest is past the limit.
    Otherwise,
    /// The thread was told to leave.
    No,
}

impl<'a> Slices<'a> {
    /// The longest loop whose units are its items.
    pub(super) const MOST_ALONE: usize = (1 << 31) - 1;

    /// One slice of up to [`MOST_ALONE`](Self::MOST_ALONE) items, of which nothing is known.
    #[inline]
    pub(super) fn alone(body: &'a dyn Body, len: usize, threads: usize) -> Self {
        Self::new(
            body,
            0..len & Self::MOST_ALONE,
            Cut { slices: 1, threads, work: None, lead: 1.0, uneven: true },
        )
    }

    #[inline(always)]
    pub(super) fn new(body: &'a dyn Body, range: Range<usize>, cut: Cut) -> Self {
        let len = range.len();
        let shift = if len <= Self::MOST_ALONE { 0 } else { len.ilog2() - 30 };
        let units = (((len - 1) >> shift) + 1) as u32;
        let count = (cut.slices.min(Progress::MOST_PARTS) as u32).min(units.max(1));
        let lead = if count == 1 {
            units
        } else {
            let lead = (units as f32 * cut.lead / count as f32 + 0.5) as u32;
            aligned(lead, units / count).clamp(1, units - (count - 1))
        };
        Self {
            body,
            start: range.start,
            len,
            limit: AtomicUsize::new(len),
            work: cut.work.map_or(0, |work| work.min(u32::MAX.into()) as u32),
            generation: 0,
            units,
            lead,
            count: count as u16,
            threads: cut.threads as u16,
            shift: shift as u8,
            uneven: cut.uneven,
        }
    }

    pub(super) fn pace(&self) -> Pace {
        let work = (self.work > 0).then_some(self.work.into());
        Pace::shared(self.len, self.threads.into(), work, self.uneven)
    }

    fn is_short(&self) -> bool {
        let short = if self.count > 2 && self.uneven { SHORT_UNEVEN } else { SHORT };
        self.count > 1 && (1..short * u64::from(self.threads)).contains(&self.work.into())
    }

    /// The units of a slice.
    #[inline]
    fn slice(&self, slice: usize) -> Range<u32> {
        if slice == 0 {
            return 0..self.lead;
        }
        let (rest, others) = (self.units - self.lead, u32::from(self.count) - 1);
        let edge = |slice: usize| match slice as u32 {
            0 => self.lead,
            last if last == others => self.units,
            inner => {
                self.lead
                    + aligned(
                        (u64::from(rest) * u64::from(inner) / u64::from(others)) as u32,
                        rest / others,
                    )
            }
        };
        edge(slice - 1)..edge(slice)
    }

    /// How many units the owner starts with.
    pub(super) fn first_claim(&self, pace: &Pace) -> u32 {
        self.claim(pace, self.lead)
    }

    /// Readies the slot's cursors, and claims the owner's `first` units without an exchange.
    #[inline]
    pub(super) fn prepare(&mut self, reserved: &Reserved<'_>, first: u32) {
        // SAFETY: the slot is reserved and not yet published.
        unsafe {
            reserved.slot.cursors.prepare(self.count.into(), sync::cpus);
            reserved.slot.cursors.get(0).set(reserved.ticket.generation, first);
        }
        self.generation = reserved.ticket.generation;
    }

    /// The owner's part of a loop made by [`alone`](Self::alone), for as long as nobody comes.
    #[inline(always)]
    pub(super) fn lead_alone(&self, slot: &Slot, first: u32, mut pace: SoloPace) {
        // SAFETY: the caller owns the slot.
        let cursor = unsafe { slot.cursors.get(0) };
        let mut block = 0..first;
        loop {
            if self.body.call(block.start as usize..block.end as usize).is_break() {
                return self.stop_at(block.start as usize);
            }
            if block.end == self.units {
                return;
            }
            pace.grow();
            block = block.end..block.end + pace.claim((self.units - block.end) as usize) as u32;
            // The last claim closes the gate too, which saves an exchange.
            let claimed = match block.end == self.units {
                true => slot.gate.seal(self.generation),
                false => {
                    slot.gate.is_untouched(self.generation)
                        && cursor.advance(self.generation, &block)
                }
            };
            if !claimed {
                return self.lead(slot, 0..0, &mut self.pace());
            }
        }
    }

    /// The owner's part, starting with units that it has claimed.
    pub(super) fn lead(&self, slot: &Slot, claimed: Range<u32>, pace: &mut Pace) {
        pace.start();
        let turn = &mut Turn { pace, stay: || true };
        let whole = self.run(claimed.clone(), turn) && claimed.end == self.lead;
        let ours = whole || self.drain(slot, 0, turn) == Drained::ByUs;
        if !(ours && self.is_short() && self.others_finish(slot, turn.pace)) {
            self.drain_all(slot, 0, turn);
        }
    }

    /// Reports the owner's slice, and waits a little for the gate to close.
    fn others_finish(&self, slot: &Slot, pace: &mut Pace) -> bool {
        let mut state = slot.gate.report(self.generation, self.one_slice());
        let wait = STEAL_AFTER * u64::from(self.threads.ilog2());
        let until = pace.last() + wait + u64::from(self.work) / (32 * u64::from(self.threads));
        // An item that takes longer than the wait is better taken now, or helped with.
        let until = if pace.rate() > STEAL_AFTER as f32 { 0 } else { until };
        while state.is_open() && !state.is_empty() && sync::now() < until {
            sync::spin_loop();
            state = slot.gate.state();
        }
        if state.is_open() {
            pace.start();
        }
        !state.is_open()
    }

    fn one_slice(&self) -> Progress {
        Progress::part_of(self.count)
    }

    /// How many of the `left` units of a slice to claim.
    #[inline]
    fn claim(&self, pace: &Pace, left: u32) -> u32 {
        let items = pace.claim((left as usize).saturating_mul(1 << self.shift));
        (items >> self.shift).max(1).min(left as usize) as u32
    }

    fn stop_at(&self, offset: usize) {
        self.limit.fetch_min(offset, Relaxed);
    }

    /// Runs claimed units. False if the rest of their slice is past the limit.
    fn run(&self, units: Range<u32>, turn: &mut Turn<'_, impl Fn() -> bool>) -> bool {
        let offset =
            |unit: u32| if unit == self.units { self.len } else { (unit as usize) << self.shift };
        let (mut at, end) = (offset(units.start), offset(units.end));
        while at < end {
            if at >= self.limit.load(Relaxed) {
                return false;
            }
            // One unit of a huge loop can be more than a block.
            let items = if self.shift == 0 { end - at } else { turn.pace.block().min(end - at) };
            if self.body.call(self.start + at..self.start + at + items).is_break() {
                self.stop_at(at);
            }
            turn.pace.ran(items);
            at += items;
        }
        true
    }

    /// Works on one slice until it is drained.
    fn drain(&self, slot: &Slot, slice: usize, turn: &mut Turn<'_, impl Fn() -> bool>) -> Drained {
        let Range { start, end } = self.slice(slice);
        let size = end - start;
        // SAFETY: only the owner and visitors are given `self` and the slot that it is in.
        let cursor = unsafe { slot.cursors.get(slice) };
        while (turn.stay)() {
            let claim = |taken| (taken < size).then(|| taken + self.claim(turn.pace, size - taken));
            match cursor.update(self.generation, claim) {
                Some((from, to)) if self.run(start + from..start + to, turn) => {
                    if to == size {
                        return Drained::ByUs;
                    }
                }
                _ => return Drained::Otherwise,
            }
        }
        Drained::No
    }

    /// Works on the slices other than `home`, which is drained. False if told to leave first.
    fn drain_all(&self, slot: &Slot, home: usize, turn: &mut Turn<'_, impl Fn() -> bool>) -> bool {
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
            let mut others =
                (first..slices.end).chain(slices.start..first).filter(|&slice| slice != home);
            if others.any(|slice| self.drain(slot, slice, turn) == Drained::No) {
                return false;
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

/// Moves an edge between slices of about `size` units down to a whole cache line, if they are large.
#[inline]
fn aligned(edge: u32, size: u32) -> u32 {
    if size >= 256 { edge & !15 } else { edge }
}

impl Job for Slices<'_> {
    fn captures(&self) -> *const () {
        std::ptr::from_ref(self.body).cast()
    }

    fn demand(&self, slot: &Slot) -> usize {
        // SAFETY: only visitors call this.
        let taken = unsafe { slot.cursors.get(0) }.get(self.generation);
        (self.units - taken) as usize
    }

    fn help(&self, slot: &Slot, seat: u16, stay: &dyn Fn() -> bool) -> Progress {
        let mut pace = self.pace();
        pace.start();
        let turn = &mut Turn { pace: &mut pace, stay };
        let home = usize::from(seat.max(1) % self.count);
        let progress = match self.drain(slot, home, turn) {
            Drained::ByUs if self.is_short() && home > 0 => self.one_slice(),
            Drained::No => Progress::NONE,
            _ if self.drain_all(slot, home, turn) => Progress::ALL,
            _ => Progress::NONE,
        };
        // The first helper stands for all, so that this line is not fought over.
        if pace.done() > 0 && seat <= 1 {
            slot.helped_until.store(pace.last(), Relaxed);
        }
        progress
    }

    fn stop(&self) {
        self.stop_at(0);
    }
}
