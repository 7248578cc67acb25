//! Starting a loop: alone, on offer or shared, and whether to wake a thread for it.

use super::context::{Activity, Frame, Local, with_local};
use super::helper::MOST_PATIENCE;
use super::pace::{SoloPace, scale};
use super::record::{Mode, Record};
use super::region::{Request, Reserved};
use super::sites::Site;
use super::slices::{Body, Cut, Slices};
use super::stalls::Stalls;
use crate::backend::{Backend, Lending};
use crate::settings::spin_limit;
use crate::sys::sync;
use std::ops::{ControlFlow, Range};
use std::sync::atomic::Ordering::Relaxed;

/// Nanoseconds of work that make one more thread worth inviting.
const WORK_PER_SEAT: u64 = 1_500;
/// Nanoseconds of work that repay waking a thread.
const WORTH_WAKING: u64 = 40_000;
/// Nanoseconds after which threads that were not invited join a shared loop.
const SHARED_GRACE: u16 = 4_000;
/// Nanoseconds without a loop after which an OpenMP team is taken to be asleep.
const TEAM_ASLEEP: u64 = 5_000_000;
/// With fewer items than this for each thread, one item is too much to risk running unattended.
const FEW_ITEMS: usize = 8;

/// The index space of a loop.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    /// The body is given ranges within `0..len`.
    pub(crate) len: usize,
    /// How many of the user's items those stand for.
    pub(crate) items: usize,
    pub(crate) kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Plain,
    /// Expected to stop early, so blocks are handed out from the front alone.
    Search,
    /// The halves of a recursion, of whose size earlier runs say little.
    Join,
}

impl Shape {
    #[inline]
    pub(crate) fn of(len: usize) -> Self {
        Self { len, items: len, kind: Kind::Plain }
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
    if B::LENDING == Lending::None {
        let _ = super::busy(|| body(0..shape.len));
    } else {
        // Each body has its own copy of this function, whose address tells loops apart.
        let code = <F as Body>::call as fn(&F, Range<usize>) -> ControlFlow<()> as usize;
        start::<B>(shape, code, &body);
    }
}

#[inline(never)]
fn start<B: Backend>(shape: Shape, code: usize, body: &dyn Body) {
    with_local(|local| {
        let frame = local.place::<B>();
        if shape.len == 1 || frame.threads == 1 {
            let _ = local.doing(Activity::Busy, || body.call(0..shape.len));
            return;
        }
        let site = local.sites.find(code, shape.items, frame.threads);
        let call = || Call { local, frame: &frame, shape, body, site };
        match B::LENDING {
            Lending::Team if frame.region.is_none() => call().without_team::<B>(),
            Lending::Pool if frame.team.roster.is_unattended() => call().without_helpers::<B>(),
            _ => match site.count_solo_run().filter(|_| shape.len <= Slices::MOST_ALONE) {
                Some(record) => _ = call().on_offer::<B>(record),
                None => call().timed::<B>(),
            },
        }
    });
}

/// One call of a loop.
#[derive(Clone, Copy)]
struct Call<'a> {
    local: &'a Local,
    frame: &'a Frame<'a>,
    shape: Shape,
    body: &'a dyn Body,
    site: Site<'a>,
}

impl Call<'_> {
    fn has_few_items(&self) -> bool {
        self.shape.kind == Kind::Join || self.shape.items < FEW_ITEMS * self.frame.threads
    }

    /// Reserves a slot, or else runs the items from `from` on without one.
    #[inline(always)]
    fn reserve(&self, from: usize) -> Option<Reserved<'_>> {
        let reserved = Reserved::new(self.local, self.frame);
        if reserved.is_none() {
            let _ = self.local.doing(Activity::Alone, || self.body.call(from..self.shape.len));
        }
        reserved
    }

    /// Runs a loop that helpers are at hand for, and learns from its time.
    #[inline(never)]
    fn timed<B: Backend>(self) {
        let (start, record) = (sync::now(), self.site.record());
        if record.mode == Mode::Shared || self.shape.len > Slices::MOST_ALONE {
            let (time, helped) = self.shared::<B>(start, 0, record.work(), 0);
            // A loop that nobody was free for says nothing of what help is worth, and lost little.
            if helped || time < 2 * WORK_PER_SEAT {
                self.site.revise(|record| record.ran_shared(start, time));
            }
        } else if !self.on_offer::<B>(record) {
            self.site.revise(|record| record.ran_alone(start, sync::now() - start));
        }
    }

    /// Runs the loop alone, but where the watcher finds it if it takes longer than expected.
    /// True if it did.
    #[inline(always)]
    fn on_offer<B: Backend>(self, record: Record) -> bool {
        let len = self.shape.len;
        let Some(reserved) = self.reserve(0) else { return false };
        let request = Request { seats: 1, grace: record.grace, patience: 0, linger: true };
        let mut slices = Slices::alone(self.body, len, self.frame.threads);
        let pace = SoloPace::new(len, self.frame.threads, record.solo_cuts);
        let (first, slot) = (pace.claim(len) as u32, reserved.slot);
        slices.prepare(&reserved, first);
        let lead = || slices.lead_alone(slot, first, pace);
        let overdue = reserved.publish::<B>(self.local, request, &slices, lead);
        if overdue {
            self.site.revise(Record::surprised);
        }
        overdue
    }

    /// Shares the items from `from` on, which should be `work` nanoseconds. Returns the time since
    /// `start`, and whether anybody helped.
    fn shared<B: Backend>(
        &self,
        start: u64,
        from: usize,
        work: Option<u64>,
        patience: u64,
    ) -> (u64, bool) {
        let (len, record) = (self.shape.len - from, self.site.record());
        // An OpenMP team comes whole, however little there is to do.
        let whole = B::LENDING == Lending::Team && self.frame.region.is_none();
        let worth =
            work.filter(|_| !whole).map_or(usize::MAX, |work| (work / WORK_PER_SEAT) as usize);
        let seats = worth.min(sync::cpus()).min(self.frame.threads).min(len).max(2);
        let linger = record.nests || work.is_none_or(|work| work > WORTH_WAKING);
        let request = Request { seats: seats as u16, grace: SHARED_GRACE, patience, linger };
        // Loops that follow one another probably share data, which stays put if they share edges.
        // That is worth more than making up for the helpers' later start.
        let follows = self.local.last_shared.replace(record.key) != record.key;
        let gain = (record.lead() - 1.0).abs() * work.unwrap_or(0) as f32 / seats as f32;
        let lead = if follows && gain < WORK_PER_SEAT as f32 { 1.0 } else { record.lead() };
        let slices = if self.shape.kind == Kind::Search { 1 } else { seats };
        let cut = Cut { slices, threads: seats, work, lead, uneven: record.is_uneven() };
        let loops = self.local.nested_loops.get();
        let Some(reserved) = self.reserve(from) else { return (sync::now() - start, false) };
        let mut slices = Slices::new(self.body, from..self.shape.len, cut);
        let mut pace = slices.pace();
        let (first, slot) = (slices.first_claim(&pace), reserved.slot);
        slices.prepare(&reserved, first);
        reserved
            .publish::<B>(self.local, request, &slices, || slices.lead(slot, 0..first, &mut pace));
        let (time, helped_until) = (sync::now() - start, slot.helped_until.load(Relaxed));

        self.site.revise(|record| {
            record.nests |= self.local.nested_loops.get() != loops;
            if helped_until > start && from == 0 {
                // Had both finished together, the owner would have done this many items.
                let late = helped_until as i64 - pace.last() as i64;
                let ideal = pace.done() as f32 + late as f32 / (2.0 * pace.rate().max(0.01));
                record.balance(ideal * seats as f32 / len as f32, late.unsigned_abs(), time);
            }
            // The owner's pace stands for everybody's, within what the time allows.
            let work = scale(self.shape.len, pace.busy(), pace.done() as u64) as u64;
            // Gathering a team and parting from it are no work, and nor is a wait for it that is
            // longer than the loop has been: that is a stall.
            let until_done = || pace.busy() + (self.local.led_until.get() - pace.last());
            let least =
                if whole { until_done().min(record.work().unwrap_or(u64::MAX)) } else { time };
            record.measured(work.min(time * self.frame.threads as u64).max(least));
        });
        (time, pace.done() < len)
    }

    /// Runs the loop unpublished, looking at the clock between blocks, and shares the rest once
    /// that looks like more than `budget` nanoseconds. Returns the time if it never did.
    fn alone_within<B: Backend>(&self, start: u64, budget: u64) -> Option<u64> {
        let (len, mut done) = (self.shape.len, 0);
        let mut pace = SoloPace::new(len, self.frame.threads, self.site.record().solo_cuts);
        loop {
            let block = done..done + pace.claim(len - done);
            pace.grow();
            done = block.end;
            let flow = self.local.doing(Activity::Busy, || self.body.call(block));
            let time = sync::now() - start;
            if done == len || flow.is_break() {
                return Some(time);
            }
            // Cold caches slow the first blocks down, so a forecast alone is not enough.
            if time > budget / 4 && scale(len - done, time, done as u64) as u64 > budget {
                self.site.revise(Record::surprised);
                self.shared::<B>(start + time, done, None, 0);
                return None;
            }
        }
    }

    /// Runs a loop for which a pool's thread would have to be woken.
    #[cold]
    fn without_helpers<B: Backend>(self) {
        let start = sync::now();
        let gap = start - self.local.cold_at.get();
        let work = self.site.record().work();
        if gap < spin_limit(MOST_PATIENCE) {
            // Loops are coming close together: a helper would be there for the next.
            self.shared::<B>(start, 0, work, (2 * gap).min(MOST_PATIENCE));
        } else if self.has_few_items() || work.is_none_or(|work| work > WORTH_WAKING) {
            self.shared::<B>(start, 0, work, 0);
        } else if let Some(time) = self.alone_within::<B>(start, WORTH_WAKING) {
            self.site.revise(|record| record.measured(time));
        }
        self.local.cold_at.set(sync::now());
    }

    /// Runs a loop for which an OpenMP team would have to be gathered. Nobody watches a loop that
    /// runs alone here, so one of few items does so only until it has once taken long.
    fn without_team<B: Backend>(self) {
        let (local, site, record) = (self.local, self.site, self.site.record());
        let (start, work) = (sync::now(), record.work().unwrap_or(u64::MAX));
        let gap = start - local.cold_at.get();
        let risky =
            self.shape.kind == Kind::Join || (record.has_run_long() && self.has_few_items());
        let budget = if risky {
            None
        } else if local.stalls.get().rules_out(start, work) {
            Some(Stalls::LONGEST_ALONE)
        } else {
            (gap > TEAM_ASLEEP && work < WORTH_WAKING).then_some(WORTH_WAKING)
        };

        let time = if let Some(budget) = budget {
            let time = self.alone_within::<B>(start, budget);
            time.inspect(|&time| site.revise(|record| record.measured(time)))
        } else if record.mode == Mode::Shared || risky {
            let (time, _) = self.shared::<B>(start, 0, record.work(), 0);
            if let Some(work) = record.work().and(site.record().work()) {
                local.stalls.set(local.stalls.get().after(start, time, work));
            }
            site.revise(|record| record.ran_shared(start, time));
            Some(time)
        } else {
            let budget = 2 * work.min(WORTH_WAKING) + 4_000;
            self.alone_within::<B>(start, budget).inspect(|&time| {
                if time > work.saturating_add(work / 2 + 1_500) {
                    site.revise(Record::surprised);
                    site.revise(|record| record.note_length(time));
                } else if site.count_solo_run().is_none() {
                    site.revise(|record| record.ran_alone(start, time));
                }
            })
        };
        local.cold_at.set(time.map_or_else(sync::now, |time| start + time));
    }
}
