//! Publishing a region: the owner's side of the hand-off between threads.

use super::context::{Activity, Frame, Local, scoped, with_local};
use super::gate::{Progress, State};
use super::roster::MakePool;
use super::search::{Find, Search};
use super::team::{Slot, Terms, Ticket, Whereabouts};
use super::visit::{Visitor, visit};
use super::wait::wait;
use crate::backend::{Backend, Lending};
use crate::sys::ambient::Ambient;
use crate::sys::sync::{self, Alive, Mutex};
use crate::sys::unwind::{self, Payload, lock};
use std::sync::PoisonError;
use std::sync::atomic::Ordering::Relaxed;

/// Deeper regions are not published, which bounds every walk over ancestors.
const MAX_DEPTH: u16 = 256;
/// The nested joins that a thread may offer when it starts on a region.
pub(super) const FIRST_OFFERS: u32 = 8;

/// The work of a region, as visitors see it.
pub(super) trait Job: Sync {
    /// The job opens and closes the gate itself, as work comes and goes.
    fn keeps_gate(&self) -> bool {
        false
    }

    /// At most how many more threads could be kept busy.
    fn demand(&self, slot: &Slot) -> usize;

    /// Where the data that the work starts from is.
    fn captures(&self) -> *const () {
        std::ptr::from_ref(self).cast()
    }

    /// Works while there is work and `stay` says so.
    fn help(&self, slot: &Slot, seat: u16, stay: &dyn Fn() -> bool) -> Progress;

    /// Asks everybody to start nothing more, after a panic.
    fn stop(&self) {}
}

/// Has its cache lines to itself, away from what the owner writes to its stack.
#[repr(align(64))]
pub(super) struct Region<'a> {
    pub(super) job: &'a dyn Job,
    pub(super) frame: Frame<'a>,
    pub(super) generation: u32,
    pub(super) ambient: Ambient,
    panic: Mutex<Option<Payload>>,
    pub(super) alive: Alive,
}

impl Region<'_> {
    /// Runs one thread's part. `None` if it panicked.
    #[inline(always)]
    pub(super) fn take_part<R>(&self, local: &Local, part: impl FnOnce() -> R) -> Option<R> {
        let part = || local.with_frame(&self.frame, || local.doing(Activity::Busy, part));
        unwind::catch(part).map_err(|payload| self.fail(payload)).ok()
    }

    #[cold]
    fn fail(&self, payload: Payload) {
        self.job.stop();
        let mut first = lock(&self.panic);
        if first.is_none() {
            *first = Some(payload);
        } else {
            drop(first);
            unwind::contain(|| drop(payload));
        }
    }
}

/// What an owner asks of the team.
#[derive(Clone, Copy)]
pub(super) struct Request {
    /// The threads that it expects to use, itself included.
    pub(super) seats: u16,
    /// See [`Terms::grace`].
    pub(super) grace: u16,
    /// How long a helper woken for this region should wait for more.
    pub(super) patience: u64,
    /// The threads of an OpenMP team stay until the end, for regions nested in this one.
    pub(super) linger: bool,
}

/// A reserved slot. Until it is given to [`publish`](Self::publish), no helper can sleep.
#[must_use]
pub(super) struct Reserved<'a> {
    frame: &'a Frame<'a>,
    pub(super) slot: &'a Slot,
    pub(super) ticket: Ticket,
}

impl<'a> Reserved<'a> {
    /// `None` if regions nest too deeply or the slots have run out.
    #[inline]
    pub(super) fn new(local: &Local, frame: &'a Frame<'a>) -> Option<Self> {
        if frame.depth >= MAX_DEPTH {
            return None;
        }
        let usual = &local.usual_slots[usize::from(frame.depth) % local.usual_slots.len()];
        let ticket = frame.team.reserve(usual.get())?;
        usual.set(ticket.index);
        local.nested_loops.set(local.nested_loops.get().wrapping_add(frame.depth.min(1).into()));
        let slot = frame.team.slot(ticket.index);
        Some(Self { frame, slot, ticket })
    }

    /// The frame of code inside the region.
    #[inline]
    pub(super) fn inner_frame(&self) -> Frame<'a> {
        Frame {
            region: Some((&self.slot.gate, self.ticket.index)),
            depth: self.frame.depth + 1,
            ..*self.frame
        }
    }

    /// Offers `job` to other threads while the caller runs `own`, and returns when all are done.
    /// True if the region was overdue.
    ///
    /// # Panics
    ///
    /// Resumes the first panic of any thread.
    #[inline(always)]
    pub(super) fn publish<B: Backend>(
        self,
        local: &Local,
        request: Request,
        job: &impl Job,
        own: impl FnOnce(),
    ) -> bool {
        let Self { frame, slot, ticket } = self;
        // Invariant 3: nothing unwinds from here until the slot is released.
        let (state, panic) = unwind::or_abort(|| {
            let region = Region {
                job,
                frame: self.inner_frame(),
                generation: ticket.generation,
                ambient: Ambient::capture(),
                panic: Mutex::new(None),
                alive: Alive::new(),
            };
            slot.region.store((&raw const region).cast_mut().cast(), Relaxed);
            slot.set_terms(Terms {
                seats: request.seats,
                grace: request.grace,
                parent: frame.region.map_or(0, |(_, index)| index),
                depth: frame.depth,
            });
            let keeps_gate = job.keeps_gate();
            slot.gate.publish(ticket.generation, !keeps_gate);

            let leads_team = B::LENDING == Lending::Team && frame.region.is_none();
            let whereabouts = || {
                let job_at = std::ptr::from_ref(job).addr();
                Whereabouts([(&raw const region).addr(), job_at, job.captures().addr()])
            };
            let state = if leads_team {
                lead_team::<B>(frame, ticket, request.linger, whereabouts(), || {
                    let state = self.lead(local, &region, job, request.linger, own);
                    local.led_until.set(sync::now());
                    state
                })
            } else {
                if !keeps_gate {
                    let make = (B::LENDING == Lending::Pool).then_some(B::pool as MakePool);
                    announce(frame, ticket, request, make, whereabouts);
                }
                self.lead(local, &region, job, false, own)
            };
            if ticket.generation == u32::MAX {
                // SAFETY: the slot is still ours, and finished.
                unsafe { slot.cursors.clear() };
            }
            slot.gate.release(ticket.generation);
            (state, region.panic.into_inner().unwrap_or_else(PoisonError::into_inner))
        });
        if let Some(payload) = panic {
            std::panic::resume_unwind(payload);
        }
        state.is_overdue()
    }

    /// Does the owner's part and waits for the visitors. If `awaited`, others wait for it too.
    #[inline(always)]
    fn lead(
        &self,
        local: &Local,
        region: &Region<'_>,
        job: &impl Job,
        awaited: bool,
        own: impl FnOnce(),
    ) -> State {
        let Self { frame, slot, ticket } = *self;
        if frame.depth == 0 {
            local.offers.set(FIRST_OFFERS);
        }
        region.take_part(local, own);
        let mut state = slot.gate.state();
        if awaited || (state.is_open() && !job.keeps_gate()) {
            state = slot.gate.owner_done(ticket.generation, given_up(job));
            if state.has_sleeper() {
                slot.rouse();
            }
        }
        if state.is_vacated() {
            return state;
        }
        wait(frame.team, local, ticket.index, frame.cap, State::is_vacated)
    }
}

/// What a thread reports that is done with `job` for good: an owner, or after a panic.
#[inline]
pub(super) fn given_up(job: &(impl Job + ?Sized)) -> Progress {
    if job.keeps_gate() { Progress::NONE } else { Progress::ALL }
}

/// Tells the team of work that `frame`'s thread has put in `ticket`'s slot, after a fence.
#[inline]
pub(super) fn announce(
    frame: &Frame<'_>,
    ticket: Ticket,
    request: Request,
    pool: Option<MakePool>,
    whereabouts: impl FnOnce() -> Whereabouts,
) {
    let team = frame.team;
    // With every thread busy in an outer region, the bell would only be fought over.
    let heard =
        || frame.region.is_none() || team.roster.is_watched() || team.waiting.load(Relaxed) > 0;
    if request.seats > 1 && heard() {
        team.bell.point_to(whereabouts());
        team.bell.ring(ticket, request.seats);
    }
    if frame.region.is_some() && team.dozing.load(Relaxed) > 0 {
        let slots = std::iter::once(ticket.index).chain(team.ancestors(ticket.index));
        let slots = slots.map(|index| team.slot(index));
        slots.filter(|slot| slot.gate.state().has_sleeper()).for_each(Slot::rouse);
    }
    if let Some(make) = pool.filter(|_| team.roster.is_unattended()) {
        team.wake(frame.era, request.patience, make);
    }
}

/// Runs `lead` with an OpenMP team to help, whose threads serve this region alone.
fn lead_team<B: Backend>(
    frame: &Frame<'_>,
    ticket: Ticket,
    linger: bool,
    whereabouts: Whereabouts,
    lead: impl FnOnce() -> State,
) -> State {
    let team = frame.team;
    let (mut lead, mut state) = (Some(lead), None);
    let help = move |seat: usize| {
        whereabouts.prefetch();
        let assist = |local: &Local| {
            let search = Search::new(team, seat as u16, Some(ticket.index), 0);
            let visitor = Visitor { search: &search, held: None, stay: &|| true };
            let uninvited = false;
            visit(team, local, Find { ticket, uninvited }, &visitor, |_| ());
            if linger {
                wait(team, local, ticket.index, None, State::is_finished);
            }
        };
        with_local(|local| scoped(&local.seat, seat as u16, || unwind::or_abort(|| assist(local))));
    };
    B::team(frame.threads, &mut || state = lead.take().map(|lead| lead()), &help);
    state.expect("a backend runs `lead` once")
}
