//! The thief's side: asking for work, taking it, and running it in a slot of its own.

use super::cap::{Cap, Permits};
use super::context::{Frame, Local};
use super::idle::Epoch;
use super::job::Job;
use super::part::{Block, Blocks};
use super::region::{Region, finish, wake_all};
use super::registry::Registry;
use super::scope::{self, Task};
use super::slot::{Locked, Slot};
use super::state::State;
use crate::sys::sync;
use std::ptr;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

/// A thread that looks for work, and what it may take.
#[derive(Clone, Copy)]
pub(super) struct Thief<'a> {
    pub(super) registry: &'a Registry,
    pub(super) epoch: Epoch,
    /// For a waiter, the slot beneath which it helps: with the work of this stolen job or, if
    /// that is null, of all the slot's children.
    pub(super) root: Option<(&'a Slot, *const Job)>,
    /// The innermost cap under which it counts already.
    held: Option<&'a Cap<'a>>,
}

/// Why a thief visits a slot.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cause {
    Invitation,
    /// It has seen the same stamp for a while.
    Search,
    /// It has asked for work, and has had no answer.
    Rescue,
}

/// What came of a visit to a slot.
pub(super) enum Visit<'a> {
    Took(Loot<'a>),
    /// Its work is private, and has been asked for.
    Asked(State),
    Nothing,
}

/// Stolen work, in the thief's new slot. Others wait for it, so it must be run.
#[must_use]
pub(super) struct Loot<'a> {
    slot: &'a Slot,
    region: &'a Region<'a>,
    permits: Permits<'a>,
    first: First,
}

/// What the thief starts on. The rest of the loot is public, for other thieves.
enum First {
    Job(*const Job),
    Block(Option<Block>, Blocks),
    Task(Option<Task>),
}

impl<'a> Thief<'a> {
    pub(super) fn helper(registry: &'a Registry, epoch: Epoch) -> Self {
        Self { registry, epoch, root: None, held: None }
    }

    pub(super) fn waiter(frame: &Frame<'a>, root: &'a Slot, awaited: *const Job) -> Self {
        Self {
            registry: frame.registry,
            epoch: frame.epoch,
            root: Some((root, awaited)),
            held: frame.cap,
        }
    }

    /// A thread that yields in an arena: it takes any work for which its seat will do.
    pub(super) fn yielder(frame: &Frame<'a>) -> Self {
        Self { held: frame.cap, ..Self::helper(frame.registry, frame.epoch) }
    }

    /// Whether the work of a slot is for this thief (invariant 8).
    pub(super) fn may_take(&self, victim: &Locked<'a>) -> bool {
        let frame = &victim.region().frame;
        let is_ours = match self.root {
            None if self.held.is_some() => frame.cap.is_some_and(Cap::has_caller),
            None => frame.epoch.is(self.epoch) && frame.make_pool.is_some(),
            Some((root, awaited)) => victim.slot.lineage().any(|slot| {
                slot.parent().is_some_and(|parent| ptr::eq(parent, root))
                    && (awaited.is_null() || ptr::eq(slot.origin(), awaited))
            }),
        };
        is_ours && Permits::needed(frame.cap, self.held).are_free()
    }

    /// Steals from `slot`, whose state was `seen`, or asks it for work.
    pub(super) fn visit(
        &self,
        local: &Local,
        slot: &'a Slot,
        seen: State,
        cause: Cause,
    ) -> Visit<'a> {
        // After this, the owner's earlier pushes, pops and claims can be seen, and its later ones
        // see the request (invariant 5).
        let has_fenced = cause == Cause::Rescue
            && if seen.is_fenced() {
                (sync::fence(SeqCst), true).1
            } else {
                sync::heavy_fence() || (sync::nap(), false).1
            };
        let is_wanted = |state: State| match cause {
            Cause::Invitation => state.is_open(),
            _ => state.stamp() == seen.stamp() && state.may_have_work(),
        };
        let Some(mut victim) = slot.lock_if(seen, is_wanted).filter(|victim| self.may_take(victim))
        else {
            return Visit::Nothing;
        };
        if has_fenced && victim.state.is_asked() {
            // SAFETY: the stamp is unchanged, so the request has stood since before the fence.
            unsafe { victim.publish() };
        }
        if victim.has_public_work() {
            return self.steal(local, victim).map_or(Visit::Nothing, Visit::Took);
        }
        if !victim.state.is_private() {
            return Visit::Nothing;
        }
        if victim.state.has_private_items() && !victim.state.is_asked() {
            victim.region().asked_at.store(sync::now(), Relaxed);
        }
        victim.state = victim.state.asked();
        Visit::Asked(victim.unlocked())
    }

    /// Takes the oldest of the victim's public work: items or tasks, and else a job.
    fn steal(&self, local: &Local, mut victim: Locked<'a>) -> Option<Loot<'a>> {
        let region = victim.region();
        let permits = match Permits::needed(region.frame.cap, self.held).take() {
            Ok(permits) => permits,
            // Not modelled: it takes two nested caps and more threads than loom can explore.
            Err(some) => return some.give_back().then(|| wake_all(victim)).and(None),
        };
        // SAFETY: the new slot becomes a child of one of the region's, and so keeps that in use.
        let mut own = unsafe { self.registry.acquire(local, region) };
        let (cut, workers) = victim.split();
        let is_planned = victim.work().workers.len() > 1;
        if is_planned || victim.has_public_items() {
            victim.state = victim.state.restamped();
        }
        if is_planned {
            victim.work().workers.end = workers.start;
        }
        (own.work().workers, victim.work().public_pushes) = (workers, 0);

        let mut parent = victim.slot;
        let first = if victim.has_public_items() {
            let body = region.as_loop();
            let items = body.steal(&mut victim, cut);
            if is_planned {
                own.state = own.state.with_patience(victim.state.patience());
            }
            let blocks = if is_planned { body.blocks } else { body.blocks.narrowed(items.len()) };
            (own.work().start, own.work().items) = (items.start, items);
            First::Block(body.claim(region, &mut own, &blocks), blocks)
        } else if victim.work().has_tasks {
            // Thieves of tasks are siblings, or each steal would make the tree deeper.
            parent = scope::root(region, victim.slot);
            First::Task(scope::steal(&mut victim, &mut own))
        } else {
            First::Job(victim.steal_job().expect("the slot has public work"))
        };
        let origin = if let First::Job(job) = first { job } else { ptr::null() };
        match ptr::eq(parent, victim.slot) {
            true => victim.adopt(own.slot, origin),
            false => parent.lock().adopt(own.slot, origin),
        }
        if victim.state.is_private() && !victim.has_public_work() {
            victim.state = victim.state.asked();
        }

        let (slot, invitee, state) = (victim.slot, region.invitee(&mut victim), victim.unlocked());
        drop(victim);
        region.invite(invitee, slot, state);
        let slot = own.slot;
        region.announce(own);
        if state.may_have_work() {
            // Only for speed: a thief that leaves work behind fetches the next one at once.
            region.wake(parent);
        }
        Some(Loot { slot, region, permits, first })
    }
}

impl<'a> Loot<'a> {
    /// Does the work. [`report`] must follow, on the slot that this returns. That is a step of its
    /// own, because the region may end during it, and `self` refers to the region.
    #[must_use]
    pub(super) fn run(self, local: &Local) -> &'a Slot {
        let Self { slot, region, permits, first } = self;
        let first = || match first {
            // SAFETY: we have stolen the job.
            First::Job(job) => unsafe { Job::run(job) },
            First::Block(block, blocks) => {
                region.ambient.enter(|| _ = region.as_loop().drain(region, slot, block, blocks));
            }
            First::Task(task) => region.ambient.enter(|| scope::drain(region, slot, task)),
        };
        drop(permits.seated(|| drop(region.work(local, slot, first))));
        if permits.give_back() {
            wake_all(slot.lock());
        }
        region.alive.check();
        slot
    }
}

/// Gives up a slot that has no work left. Returns the slot that it reported to, as it left that.
pub(super) fn report(mut locked: Locked<'_>) -> Option<(&Slot, State)> {
    if locked.slot.first_child().is_none() {
        return finish(locked);
    }
    // Waiting for our own thieves would keep this thread from other work.
    locked.work().is_orphan = true;
    locked.state = locked.state.made_public();
    None
}
