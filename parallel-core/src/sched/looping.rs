//! Starting a loop: shared at once, alone but open to thieves, or alone with an eye on the clock.

use super::context::{Activity, Frame, Local, with_local};
use super::part::{Body, Loop};
use super::profiles::Entry;
use super::region::Region;
use super::slot::{Locked, Slot};
use super::spin::bounded;
use super::tenancy::{OwnThreads, has_own_threads};
use crate::backend::{Backend, Lending};
use crate::policy::profile::{Profile, Run, estimate, is_sampled};
use crate::settings::spin_limit;
use crate::sys::sync;
use std::ops::{ControlFlow, Range};
use std::sync::atomic::Ordering::Relaxed;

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
    /// Expected to stop early, so every thread works near the front.
    Search,
    /// Its items may wait for one another, so none starts before a thread has been sent for.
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
        let _ = with_local(|local| local.doing(Activity::Alone, || body(0..shape.len)));
    } else {
        // Each body has its own copy of this function, whose address tells loops apart.
        let code = <F as Body>::call as fn(&F, Range<usize>) -> ControlFlow<()> as usize;
        start::<B>(shape, code, &body);
    }
}

#[inline(never)]
fn start<B: Backend>(shape: Shape, code: usize, body: &dyn Body) {
    if has_own_threads::<B>() {
        return start::<OwnThreads>(shape, code, body);
    }
    with_local(|local| {
        let (frame, len) = (local.place::<B>(), shape.len);
        if len == 1 || frame.threads == 1 {
            let activity = if frame.threads == 1 { Activity::Alone } else { Activity::Busy };
            let _ = local.doing(activity, || body.call(0..len));
            return;
        }
        let entry = Entry::find(code, shape.items, frame.threads, local.index.get());
        let profile = entry.load();
        // At most a quarter of a thread's share.
        let largest = len >> (2 + frame.threads.next_power_of_two().ilog2());
        let searchers = if shape.kind == Kind::Search { frame.threads as u16 } else { 0 };
        let body = Loop { body, pace: profile.pace(len, frame.threads), largest, searchers };
        let call = Call { local, frame, shape, body, entry, profile };
        let is_cold = match B::LENDING {
            Lending::Team => local.slot().is_none(),
            _ => frame.registry.idle.is_unattended(frame.epoch),
        };
        match is_cold {
            true => call.cold::<B>(),
            false if profile.shares() => call.shared::<B>(0, sync::now(), 0),
            false => call.alone::<B>(0),
        }
    });
}

/// One call of a loop.
#[derive(Clone, Copy)]
struct Call<'a> {
    local: &'a Local,
    frame: Frame<'a>,
    shape: Shape,
    body: Loop<'a>,
    entry: Entry,
    profile: Profile,
}

impl Call<'_> {
    #[inline(never)]
    fn record(&self, run: Run, is_sampled: bool) {
        let mut profile = self.profile;
        profile.record(run, is_sampled, self.frame.threads);
        self.entry.store(profile);
    }

    /// Runs the loop with its items private. That costs almost nothing, and thieves can still ask.
    #[inline(always)]
    fn alone<B: Backend>(&self, spin_budget: u64) {
        let (body, len, calls) = (&self.body, self.shape.len, &self.local.calls);
        let is_learning = self.profile.is_learning();
        let start =
            (is_sampled(calls.replace(calls.get().wrapping_add(1))) || is_learning).then(sync::now);
        let (first, patience) =
            (body.block_end(&(0..len), &body.pace), bounded(self.profile.patience()));
        let region = Region::new(self.frame, Some(*body), spin_budget);
        let fill = |locked: &mut Locked<'_>| {
            locked.work().items = first..len;
            locked.slot.patience.store(patience as u32, Relaxed);
            locked.hide_items();
        };
        region.run::<B, _>(self.local, fill, |slot, ()| {
            body.drain_privately(&region, slot, first, len)
        });

        let asked_at = Some(region.asked_at.load(Relaxed)).filter(|time| *time > 0);
        if let Some(start) = start.or(asked_at.map(|time| time.saturating_sub(patience))) {
            let (time, was_shared) = (sync::now().saturating_sub(start), asked_at.is_some());
            self.record(
                Run { time, overhead: 0, work: time, was_shared },
                !is_learning && !was_shared,
            );
        }
    }

    /// Invites other threads to the items from `from` on, in a call that began at `start`.
    #[inline(never)]
    fn shared<B: Backend>(&self, from: usize, start: u64, spin_budget: u64) {
        let (body, len) = (&self.body, self.shape.len);
        let region = Region::new(self.frame, Some(*body), spin_budget);
        let threads = if from > 0 { usize::MAX } else { self.profile.threads(sync::cpus()) };
        let fill = |locked: &mut Locked<'_>| {
            let work = locked.work();
            (work.start, work.items) = (from, from..len);
            work.workers.end = work.workers.start + threads.clamp(1, work.workers.len()) as u16;
            body.claim(&region, locked, &body.pace)
        };
        let (mut began, mut own, mut busy) = (0, 0, 0);
        let lead = |slot: &Slot, first| {
            began = sync::now();
            own = body.drain(&region, slot, first, body.pace);
            busy = sync::now() - began;
        };
        let done_at = region.run::<B, _>(self.local, fill, lead);

        let end = sync::now();
        let worked = done_at.unwrap_or(end) - began;
        // A search that ends early has not done the work of the rest.
        let done = len.min(region.limit.load(Relaxed).max(from + own)) - from;
        let mut work = estimate(done, own, busy, worked, self.frame.threads);
        let mut overhead = done_at.map_or(0, |_| end - start - worked);
        if from > 0 {
            (work, overhead) = (work + (began - start), 0);
        }
        self.record(Run { time: end - start, overhead, work, was_shared: true }, false);
    }

    /// Runs a loop for which a helper would have to be woken, or a team gathered.
    #[inline(never)]
    fn cold<B: Backend>(mut self) {
        let (profile, Frame { registry, epoch, threads, .. }) = (self.profile, self.frame);
        let start = sync::now();
        let gap = start - self.local.cold_at.get();
        let wants_help = self.shape.kind == Kind::Join
            || match B::LENDING {
                Lending::Team => profile.gathers(gap),
                // With few items, one block is too much to run without help.
                _ if self.shape.len < 8 * threads => true,
                // A helper that cannot spin will not be there for the next loop.
                _ if spin_limit(1) == 0 || !registry.idle.is_current(epoch) => {
                    profile.wakes(u64::MAX)
                }
                _ => profile.wakes(gap),
            };
        let end = match wants_help {
            false => self.watched::<B>(start, gap),
            true if B::LENDING == Lending::Team || profile.shares() => {
                (self.shared::<B>(0, start, profile.spin_budget()), None).1
            }
            true => (self.alone::<B>(profile.spin_budget()), None).1,
        };
        self.local.cold_at.set(end.unwrap_or_else(sync::now));
    }

    /// Runs the loop with no slot, and shares the rest as soon as a block ends late. Returns when
    /// it ended, if none did.
    fn watched<B: Backend>(&mut self, start: u64, gap: u64) -> Option<u64> {
        let (len, mut done) = (self.shape.len, 0);
        let patience = self.profile.cold_patience(B::LENDING == Lending::Team, gap);
        if B::LENDING == Lending::Pool {
            // One block may be lost, and then a wake-up's delay.
            self.body.largest /= 2;
        }
        loop {
            let block = done..self.body.block_end(&(done..len), &self.body.pace);
            done = block.end;
            let flow = self.local.doing(Activity::Busy, || self.body.body.call(block));
            let time = sync::now() - start;
            if done == len || flow.is_break() {
                self.record(Run { time, overhead: 0, work: time, was_shared: false }, false);
                return Some(start + time);
            }
            if time > patience.min(16 * bounded(u64::MAX)) {
                self.body.pace = self.body.pace.cautious();
                self.shared::<B>(done, start, 0);
                return None;
            }
        }
    }
}
