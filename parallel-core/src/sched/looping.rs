//! Starting a loop: shared at once, alone but open to thieves, or alone with an eye on the clock.

use super::context::{Activity, Frame, Local, with_local};
use super::part::{Blocks, Body, Loop};
use super::profiles::Entry;
use super::region::Region;
use super::slot::{Locked, Slot};
use super::spin::bounded;
use super::tenancy::{OwnThreads, has_own_threads};
use crate::backend::{Backend, Lending};
use crate::policy::profile::{Profile, Run, Split, estimate};
use crate::settings::spin_limit;
use crate::sys::sync;
use std::ops::{ControlFlow, Range};
use std::sync::atomic::Ordering::Relaxed;

/// No advice makes a loop do without a team for longer than this, in nanoseconds. On a busy machine,
/// gathering one can take as long.
const LONGEST_WATCH: u64 = 10_000_000;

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
        let code = (<F as Body>::run as *const ()).addr();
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
            let _ = local.doing(activity, || body.run(0..len, None));
            return;
        }
        let entry = Entry::find(code, shape.items, frame.threads, local.index.get());
        let profile = entry.load();
        // At most a quarter of a thread's share.
        let largest = len >> (3 + (frame.threads - 1).ilog2());
        let pace = profile.pace(len, frame.threads);
        let pace = if shape.kind == Kind::Search { pace.searching(frame.threads) } else { pace };
        let body = Loop { body, blocks: Blocks { pace, largest } };
        // Built once and in place: copying it would take a tenth of a short loop's time.
        let region = &mut Region::new(frame, Some(body));
        let is_cold = match B::LENDING {
            Lending::Team => local.slot().is_none(),
            _ => frame.registry.idle.is_unattended(frame.epoch),
        };
        match is_cold {
            true => cold::<B>(local, region, &shape, entry),
            false if profile.shares() || profile.has_surprised() => {
                shared::<B>(local, region, 0..len, entry, sync::now())
            }
            false => alone::<B>(local, region, len, entry, profile),
        }
    });
}

/// Runs a loop with its items private. That costs almost nothing, and thieves can still ask.
#[inline(always)]
fn alone<B: Backend>(
    local: &Local,
    region: &Region<'_>,
    len: usize,
    entry: Entry,
    profile: Profile,
) {
    let (body, is_learning) = (region.as_loop(), profile.is_learning());
    let start = if local.samples() || is_learning { sync::now() } else { 0 };
    let (first, patience) = (body.blocks.next(0..len).end, bounded(profile.patience()));
    let fill = |locked: &mut Locked<'_>| {
        locked.work().items = first..len;
        locked.state = locked.state.with_patience(patience);
        locked.hide_items();
    };
    region.run::<B, _>(local, fill, |slot, ()| body.drain_privately(region, slot, first, len));

    let asked_at = region.asked_at.load(Relaxed);
    if start > 0 || asked_at > 0 {
        let start = if start > 0 { start } else { asked_at.saturating_sub(patience) };
        let (time, was_shared) = (sync::now().saturating_sub(start), asked_at > 0);
        let run = Run::of(time, was_shared);
        entry.record(run, !is_learning && !was_shared, region.frame.threads);
    }
}

/// Makes `items` public, and invites the threads that they are worth. They are the rest of a loop whose call began at `start`.
#[inline(never)]
fn shared<B: Backend>(
    local: &Local,
    region: &Region<'_>,
    items: Range<usize>,
    entry: Entry,
    start: u64,
) {
    let (body, from, len) = (region.as_loop(), items.start, items.end);
    let profile = if from > 0 { Profile::default() } else { entry.load() };
    let (threads, mut is_pair) = (profile.threads(len, sync::cpus().max(2)), false);
    let fill = |locked: &mut Locked<'_>| {
        let work = locked.work();
        (work.start, work.items) = (from, items);
        work.workers.end = work.workers.start + threads.clamp(1, work.workers.len()) as u16;
        is_pair = work.workers.len() == 2;
        work.bias = if is_pair { profile.bias() } else { 0 };
        locked.state = locked.state.with_patience(profile.slack(threads));
        body.claim(region, locked, &body.blocks)
    };
    let (mut began, mut own, mut busy) = (0, 0, 0);
    let lead = |slot: &Slot, first| {
        began = sync::now();
        own = body.drain(region, slot, first, body.blocks);
        busy = sync::now() - began;
    };
    let done_at = region.run::<B, _>(local, fill, lead);

    let end = sync::now();
    let worked = done_at.unwrap_or(end) - began;
    // A search that ends early has not done the work of the rest.
    let done = len.min(region.limit.load(Relaxed).max(from + own)) - from;
    let mut work = estimate(done, own, busy, worked, region.frame.threads);
    let mut overhead = done_at.map_or(0, |_| end - start - worked);
    if from > 0 {
        (work, overhead) = (work + (began - start), 0);
    }
    let split =
        (is_pair && from == 0 && own < len).then_some(Split { len, own, waited: worked - busy });
    entry.record(
        Run {
            time: end - start,
            overhead,
            work,
            was_shared: threads > 1 || own < done,
            was_helped: own < done,
            split,
        },
        false,
        region.frame.threads,
    );
}

/// Runs a loop for which a helper would have to be woken, or a team gathered.
#[inline(never)]
fn cold<B: Backend>(local: &Local, region: &mut Region<'_>, shape: &Shape, entry: Entry) {
    let (profile, Frame { registry, epoch, threads, .. }) = (entry.load(), region.frame);
    let (start, len, is_team) = (sync::now(), shape.len, B::LENDING == Lending::Team);
    let gap = start - local.cold_at.get();
    // With few items, one block is too much to run without help.
    let few_items = len < 8 * threads;
    let wants_help = match shape.kind {
        Kind::Join => true,
        _ if is_team => profile.gathers(gap, few_items),
        _ if few_items => true,
        // A helper that cannot spin will not be there for the next loop.
        _ if spin_limit(1) == 0 || !registry.idle.is_current(epoch) => profile.wakes(u64::MAX),
        _ => profile.wakes(gap),
    };
    region.spin_budget = profile.spin_budget(gap);
    if !wants_help {
        let patience = profile.cold_patience(is_team, gap);
        let patience = if is_team { patience.min(LONGEST_WATCH) } else { bounded(patience) };
        let body = region.body.as_mut().expect("the region is a loop");
        // One block may be lost, and with a pool the delay of a wake-up too.
        body.blocks.largest /= if is_team { 1 } else { 2 };
        let (done, seen) = local.doing(Activity::Busy, || body.drain_watched(len, start, patience));
        if done == len {
            // A run that was too short for a look at the clock is only timed now and then.
            let is_sample = seen == start && !profile.is_learning();
            if !is_sample || local.samples() {
                entry.record(Run::of(sync::now() - start, false), is_sample, threads);
            }
            return local.cold_at.set(seen);
        }
        body.blocks.pace = body.blocks.pace.cautious();
        shared::<B>(local, region, done..len, entry, start);
    } else if is_team || profile.shares() || profile.has_surprised() {
        shared::<B>(local, region, 0..len, entry, start);
    } else {
        alone::<B>(local, region, len, entry, profile);
    }
    local.cold_at.set(sync::now());
}
