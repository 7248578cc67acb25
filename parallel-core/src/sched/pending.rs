//! Running unstarted work in the middle of other work, for code that yields or has stalled.

use super::context::{Activity, Local, scoped, with_local};
use super::slot::Slot;
use super::state::State;
use super::steal::{Cause, Thief, Visit, report};
use super::tenancy::{Tenancy, with_tenancy};
use crate::backend::{Backend, Lending};
use crate::sys::unwind;
use std::ptr;

/// Work that a thread with no slot has put off.
pub(crate) trait Deferred {
    fn is_pending(&self) -> bool;

    /// Runs one piece, if there is one. Never unwinds.
    fn run(&self);
}

/// An entry in a tenancy's list of deferred work.
pub(super) struct Pending<'a> {
    work: &'a dyn Deferred,
    older: *const Pending<'static>,
}

/// Whether work that starts here has one thread, and so no slot.
#[inline(always)]
pub(crate) fn is_alone<B: Backend>() -> bool {
    B::LENDING == Lending::None
        || with_local(|local| {
            local.join_slot().is_none()
                && (local.activity() == Activity::Alone || super::threads::<B>() == 1)
        })
}

/// Whether the caller is in a loop or an outermost join that was too short to share, and that no
/// thief has shown interest in.
#[inline]
pub(crate) fn is_unshared() -> bool {
    with_local(|local| local.slot().is_some_and(|slot| slot.state().has_private_items()))
}

/// Runs `f` on one thread, which may run `work` if it yields.
#[inline]
pub(crate) fn deferring<R>(work: &dyn Deferred, f: impl FnOnce() -> R) -> R {
    let alone = || with_local(|local| local.doing(Activity::Alone, f));
    with_tenancy(|tenancy| {
        let Some(Tenancy { pending, .. }) = tenancy else { return alone() };
        let entry = Pending { work, older: pending.get() };
        scoped(pending, ptr::from_ref(&entry).cast(), alone)
    })
}

impl Tenancy<'_> {
    /// The newest deferred work that is pending.
    fn deferred(&self) -> Option<&dyn Deferred> {
        // SAFETY: an entry is in the list only during a call that encloses this one.
        let entry = |pointer: *const Pending<'static>| unsafe { pointer.as_ref() };
        let entries = std::iter::successors(entry(self.pending.get()), |newer| entry(newer.older));
        entries.map(|entry| entry.work).find(|work| work.is_pending())
    }

    /// Whether the thread has offered work that nobody has started.
    pub(crate) fn has_pending_work(&self) -> bool {
        let has_work = |slot: &Slot| {
            let mut locked = slot.lock();
            // SAFETY: the slot is this thread's.
            unsafe { locked.publish() };
            locked.has_public_work()
        };
        self.deferred().is_some()
            || with_local(|local| {
                local.slot().is_some_and(has_work)
                    || own_slots(local).any(|slot| slot.state().is_open())
            })
    }

    /// Runs a piece of the work that this thread has offered. False if there is none.
    pub(crate) fn run_own_work(&self) -> bool {
        self.deferred().map(Deferred::run).is_some()
            || with_local(|local| own_slots(local).any(|slot| steal(local, slot)))
    }

    /// Runs a piece of the work of any thread that has the same seats. False if there is none.
    pub(crate) fn run_any_work(&self) -> bool {
        with_local(|local| {
            local.frame().is_some_and(|frame| {
                (0..frame.registry.used()).any(|index| steal(local, frame.registry.slot(index)))
            })
        })
    }

    /// For a waiter in a blocked process: sees to work that no thief can take, for lack of a seat.
    pub(super) fn relieve(&self) {
        if let Some(work) = self.deferred() {
            self.present(|| work.run());
        } else if self.seating.seats.is_some() && with_local(has_unstarted_work) {
            (self.seating.send_stand_in)(self);
        }
    }
}

/// Whether [`Tenancy::run_any_work`] may find some.
fn has_unstarted_work(local: &Local) -> bool {
    local.frame().is_some_and(|frame| {
        let slots = (0..frame.registry.used()).map(|index| frame.registry.slot(index));
        let mut locked = slots.filter_map(|slot| slot.lock_if(slot.state(), State::may_have_work));
        locked.any(|victim| Thief::yielder(frame).may_take(&victim))
    })
}

/// The caller's slots, from the innermost to the one that it opened to steal or to begin.
fn own_slots(local: &Local) -> impl Iterator<Item = &Slot> {
    std::iter::successors(local.slot(), |slot| {
        slot.parent().filter(|parent| !ptr::eq(parent.region(), slot.region()))
    })
}

/// Takes work from `slot` and runs it, without waiting for the owner, who may be the caller.
fn steal(local: &Local, slot: &Slot) -> bool {
    let Some(thief) = local.frame().map(Thief::yielder) else { return false };
    unwind::or_abort(|| {
        let visit = match thief.visit(local, slot, slot.state(), Cause::Search) {
            Visit::Asked(state) => thief.visit(local, slot, state, Cause::Rescue),
            visit => visit,
        };
        if let Visit::Took(loot) = visit { (report(loot.run(local).lock()), true).1 } else { false }
    })
}
