//! Starting a loop: alone, on offer or shared, and whether to wake a thread for it.

use super::context::{Activity, Frame, Local, with_local};
use super::helper::MOST_PATIENCE;
use super::pace::{Pace, scale};
use super::region::{Request, Reserved};
use super::sites::{Mode, Record, revise};
use super::slices::{Body, Cut, Slices};
use crate::backend::{Backend, BackendKind};
use crate::settings::spin_limit;
use crate::sync;
use std::cell::Cell;
use std::ops::{ControlFlow, Range};
use std::sync::atomic::Ordering::Relaxed;

/// Nanoseconds of work that make one more thread worth inviting.
const WORK_PER_SEAT: u64 = 1_500;
/// Nanoseconds of work that repay waking a thread.
const WORTH_WAKING: u64 = 40_000;
/// Nanoseconds after which threads that were not invited join a shared loop.
const SHARED_GRACE: u16 = 4_000;
/// An OpenMP team that took this much longer than the work was held up by other processes.
const STALL: u64 = 500_000;
/// With fewer items than this for each thread, one item is too much to risk running unattended.
const FEW_ITEMS: usize = 8;

/// The index space of a loop.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    /// The body is given ranges within `0..len`.
    pub(crate) len: usize,
    /// How many of the user's items those stand for.
    pub(crate) items: usize,
    /// Hand out blocks from the front alone, for a loop that is expected to stop early.
    pub(crate) in_order: bool,
}

impl Shape {
    #[inline]
    pub(crate) fn of(len: usize) -> Self {
        Self { len, items: len, in_order: false }
    }
}

/// Calls `body` on disjoint ranges that cover `0..shape.len`. After a `Break`, ranges that start
/// later than that one may be left out.
#[inline]
pub(crate) fn run<B: Backend, F>(shape: Shape, body: F)
where
    F: Fn(Range<usize>) -> ControlFlow<()> + Sync,
{
    if shape.len == 0 {
        return;
    }
    if B::KIND == BackendKind::Off {
        let _ = super::busy(|| body(0..shape.len));
    } else {
        // Each body has its own copy of this function, whose address tells loops apart.
        let site = <F as Body>::call as fn(&F, Range<usize>) -> ControlFlow<()> as usize;
        start::<B>(shape, site, &body);
    }
}

fn start<B: Backend>(shape: Shape, site: usize, body: &dyn Body) {
    with_local(|local| {
        let frame = local.place::<B>();
        if shape.len == 1 || frame.threads == 1 {
            let _ = local.doing(Activity::Busy, || body.call(0..shape.len));
            return;
        }
        let cell = local.sites.find(site, shape.items, frame.threads);
        let call = Call { local, frame: &frame, shape, body, cell, record: cell.get() };
        match B::KIND {
            BackendKind::System if frame.region.is_none() => call.without_team::<B>(),
            BackendKind::Bundled if frame.team.roster.is_unattended() => {
                call.without_helpers::<B>()
            }
            _ if call.record.mode == Mode::Shared => {
                let time = call.shared::<B>(0, call.record.work(), 0);
                call.revise(|record| record.ran_shared(time));
            }
            _ => call.on_offer::<B>(),
        }
    });
}

/// One call of a loop.
struct Call<'a> {
    local: &'a Local,
    frame: &'a Frame<'a>,
    shape: Shape,
    body: &'a dyn Body,
    cell: &'a Cell<Record>,
    /// The record as the call found it.
    record: Record,
}

impl Call<'_> {
    #[inline]
    fn revise(&self, change: impl FnOnce(&mut Record)) {
        revise(self.cell, &self.record, change);
    }

    fn has_few_items(&self) -> bool {
        self.shape.len == 2 || self.shape.items < FEW_ITEMS * self.frame.threads
    }

    #[inline]
    fn solo_pace(&self) -> Pace {
        let work = self.record.work().unwrap_or(u64::MAX);
        Pace::solo(self.shape.len, self.frame.threads, work, self.record.is_wary())
    }

    /// Reserves a slot, or else runs the items from `from` on without one.
    #[inline]
    fn reserve(&self, from: usize) -> Option<Reserved<'_>> {
        let reserved = Reserved::new(self.local, self.frame);
        if reserved.is_none() {
            let _ = self.local.doing(Activity::Alone, || self.body.call(from..self.shape.len));
        }
        reserved
    }

    /// Runs the loop alone, but where the watcher finds it if it takes longer than expected.
    #[inline]
    fn on_offer<B: Backend>(&self) {
        let Some(reserved) = self.reserve(0) else { return };
        let timed = self.record.mode == Mode::Trial;
        let start = if timed { sync::now() } else { 0 };
        let grace = (2 * self.record.work().unwrap_or(0) + 1_000).min(u16::MAX.into()) as u16;
        let request = Request { seats: 1, grace, patience: 0, linger: true };
        let cut =
            Cut { slices: 1, threads: self.frame.threads, work: None, lead: 1.0, uneven: true };
        let (mut slices, pace) = (Slices::new(self.body, 0..self.shape.len, cut), self.solo_pace());
        let (first, slot) = (slices.prepare(&reserved, &pace), reserved.slot);
        if reserved
            .publish::<B>(self.local, request, &slices, || slices.lead_alone(slot, first, pace))
        {
            self.revise(Record::surprised);
        } else {
            let time = if timed { sync::now() - start } else { 0 };
            self.revise(|record| record.ran_alone(time));
        }
    }

    /// Shares the items from `from` on, which should be `work` nanoseconds. Returns the time taken.
    #[inline(never)]
    fn shared<B: Backend>(&self, from: usize, work: Option<u64>, patience: u64) -> u64 {
        let len = self.shape.len - from;
        let worth = work.map_or(usize::MAX, |work| (work / WORK_PER_SEAT) as usize);
        let seats = worth.min(sync::cpus()).min(self.frame.threads).min(len).max(2);
        let linger = self.record.nests || work.is_none_or(|work| work > WORTH_WAKING);
        let request = Request { seats: seats as u16, grace: SHARED_GRACE, patience, linger };
        let cut = Cut {
            slices: if self.shape.in_order { 1 } else { seats },
            threads: seats,
            work,
            lead: self.record.lead(),
            uneven: self.record.is_uneven(),
        };
        let (start, loops) = (sync::now(), self.local.nested_loops.get());
        let mut slices = Slices::new(self.body, from..self.shape.len, cut);
        let mut pace = slices.pace();
        let Some(reserved) = self.reserve(from) else { return sync::now() - start };
        let (first, slot) = (slices.prepare(&reserved, &pace), reserved.slot);
        reserved
            .publish::<B>(self.local, request, &slices, || slices.lead(slot, 0..first, &mut pace));
        let (time, helped_until) = (sync::now() - start, slot.helped_until.load(Relaxed));

        self.revise(|record| {
            record.nests |= self.local.nested_loops.get() != loops;
            if helped_until > start && from == 0 {
                // Had both finished together, the owner would have done this many items.
                let late = helped_until as i64 - pace.last() as i64;
                let ideal = pace.done() as f32 + late as f32 / (2.0 * pace.rate().max(0.01));
                record.balance(ideal * seats as f32 / len as f32, late.unsigned_abs(), time);
            }
            // The owner's pace stands for everybody's, but it cannot have had more help than this.
            let work = (scale(self.shape.len, pace.busy(), pace.done() as u64) as u64)
                .min(time * self.frame.threads as u64);
            record.measured(if B::KIND == BackendKind::System { work } else { work.max(time) });
        });
        time
    }

    /// Runs the loop unpublished, looking at the clock between blocks, and shares the rest once
    /// that looks like more than `budget` nanoseconds. Returns the time if it never did.
    fn alone_within<B: Backend>(&self, start: u64, budget: u64, activity: Activity) -> Option<u64> {
        let (len, mut pace, mut done) = (self.shape.len, self.solo_pace(), 0);
        loop {
            let block = done..done + pace.claim(len - done).min(len - done);
            pace.grow();
            done = block.end;
            let flow = self.local.doing(activity, || self.body.call(block));
            let time = sync::now() - start;
            if done == len || flow.is_break() {
                return Some(time);
            }
            // Cold caches slow the first blocks down, so a forecast alone is not enough.
            if time > budget / 4 && scale(len - done, time, done as u64) as u64 > budget {
                self.shared::<B>(done, None, 0);
                self.revise(Record::surprised);
                return None;
            }
        }
    }

    /// Runs a loop for which a pool's thread would have to be woken.
    #[cold]
    fn without_helpers<B: Backend>(&self) {
        let start = sync::now();
        let gap = start - self.local.cold_at.get();
        let work = self.record.work();
        if gap < spin_limit(MOST_PATIENCE) {
            // Loops are coming close together: a helper would be there for the next.
            self.shared::<B>(0, work, (2 * gap).min(MOST_PATIENCE));
        } else if self.has_few_items() || work.is_none_or(|work| work > WORTH_WAKING) {
            self.shared::<B>(0, work, 0);
        } else if let Some(time) = self.alone_within::<B>(start, WORTH_WAKING, Activity::Busy) {
            self.revise(|record| record.measured(time));
        }
        self.local.cold_at.set(sync::now());
    }

    /// Runs a loop for which an OpenMP team would have to be gathered.
    fn without_team<B: Backend>(&self) {
        let start = sync::now();
        let work = self.record.work();
        let stalled =
            start < self.local.stalled_until.get() && work.is_some_and(|work| work < 4 * STALL);
        let shared = self.record.mode == Mode::Shared;
        if stalled {
            if let Some(time) = self.alone_within::<B>(start, 8 * STALL, Activity::Alone) {
                self.revise(|record| record.measured(time));
            }
        } else if shared || self.has_few_items() {
            let time = self.shared::<B>(0, work, 0);
            let expected = self.cell.get().work().unwrap_or(u64::MAX);
            if work.is_some() && time.saturating_sub(expected) > STALL {
                self.local.stalled_until.set(start + 32 * time.min(20 * STALL));
            } else if !self.has_few_items() {
                self.revise(|record| record.ran_shared(time));
            }
        } else {
            let budget = 2 * work.unwrap_or(0) + 4_000;
            match self.alone_within::<B>(start, budget, Activity::Busy) {
                Some(time) if time > 2 * budget => self.revise(Record::surprised),
                Some(time) => self.revise(|record| record.ran_alone(time)),
                None => {}
            }
        }
    }
}
