//! A region: one loop or scope, on its caller's stack, from its first slot to its last.

use super::context::{Frame, Local, with_local};
use super::helper;
use super::job::{Job, Stage};
use super::part::Loop;
use super::slot::{Locked, Slot};
use super::state::State;
use super::steal::{Thief, report};
use super::wait::{wait, wake_waiters};
use crate::backend::{Backend, Lending};
use crate::policy::waiting::spin_budget;
use crate::sys::ambient::Ambient;
use crate::sys::sync::{self, Alive, AtomicBool, AtomicU64, AtomicUsize, Mutex};
use crate::sys::unwind::{self, Payload, lock};
use std::ops::Range;
use std::ptr;
use std::sync::PoisonError;
use std::sync::atomic::Ordering::Relaxed;

/// How many naps a team's threads take while they wait for its leader to begin: a second or so,
/// and half as many each time that it has not.
static GATHERING_NAPS: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(10_000);

/// Has its cache lines to itself, away from what the caller writes to its stack.
#[repr(align(64))]
pub(super) struct Region<'a> {
    pub(super) frame: Frame<'a>,
    pub(super) ambient: Ambient,
    /// `None` for a scope.
    pub(super) body: Option<Loop<'a>>,
    /// No block starts at or after this item, and no task at all once it is 0. It guards no data.
    pub(super) limit: AtomicUsize,
    /// How long a helper that is woken for this region should spin, in nanoseconds.
    pub(super) spin_budget: u64,
    /// When a thief first asked for private items, or 0.
    pub(super) asked_at: AtomicU64,
    panic: Mutex<Option<Payload>>,
    pub(super) alive: Alive,
}

impl<'a> Region<'a> {
    #[inline(always)]
    pub(super) fn new(frame: Frame<'a>, body: Option<Loop<'a>>) -> Self {
        Self {
            frame,
            ambient: Ambient::capture(),
            body,
            limit: AtomicUsize::new(usize::MAX),
            spin_budget: spin_budget(0, 0),
            asked_at: AtomicU64::new(0),
            panic: Mutex::new(None),
            alive: Alive::new(),
        }
    }

    #[inline(always)]
    pub(super) fn as_loop(&self) -> &Loop<'a> {
        self.body.as_ref().expect("a region with items is a loop")
    }

    /// Opens a slot that `fill` puts work in, runs `first` in it, and returns once all of the
    /// region's work is done. If a team was gathered, the result is when that was.
    ///
    /// # Panics
    ///
    /// Resumes the first panic of any thread.
    #[inline(always)]
    pub(super) fn run<B: Backend, T>(
        &self,
        local: &Local,
        fill: impl FnOnce(&mut Locked<'_>) -> T,
        first: impl FnOnce(&Slot, T),
    ) -> Option<u64> {
        // Invariant 3: nothing unwinds until the slots are free.
        let done_at = unwind::or_abort(
            #[inline(always)]
            || {
                let gathers = B::LENDING == Lending::Team && local.slot().is_none();
                let team = gathers.then(|| self.open(local).slot);
                let mut locked = match team {
                    Some(team) => local.owning(team, &self.frame, || self.open(local)),
                    None => self.open(local),
                };
                let (slot, filled) = (locked.slot, fill(&mut locked));
                self.announce(locked);
                let work = || self.work(local, slot, || first(slot, filled));
                match team {
                    Some(team) => Some(self.gather::<B>(local, team, || _ = report(work()))),
                    None => (self.outwait(local, work()), None).1,
                }
            },
        );
        if self.limit.load(Relaxed) == 0
            && let Some(payload) = lock(&self.panic).take()
        {
            std::panic::resume_unwind(payload);
        }
        done_at
    }

    /// A new slot, beneath this thread's innermost if it has one.
    #[inline(always)]
    fn open(&self, local: &Local) -> Locked<'a> {
        // SAFETY: `run` frees the slot before it returns.
        let mut locked = unsafe { self.frame.registry.acquire(local, self) };
        let Frame { registry, epoch, threads, make_pool, .. } = self.frame;
        // An invitation wakes nobody, so a pool's are only for helpers that are awake.
        let awake = make_pool.map_or(threads, |_| registry.idle.awake(epoch).unwrap_or(0).max(1));
        let most = threads.min(awake + 1).min(sync::cpus()) as u16;
        let workers = match local.slot() {
            Some(parent) => nest(locked.slot, parent, most),
            None => 0..most,
        };
        locked.work().workers = workers;
        locked
    }

    /// Waits for the thieves of the caller's slot, and frees it.
    #[inline(always)]
    fn outwait(&self, local: &Local, mut locked: Locked<'_>) {
        let slot = locked.slot;
        while slot.first_child().is_some() {
            drop(locked);
            let is_over = || slot.first_child().is_none();
            local.owning(slot, &self.frame, || {
                wait(Thief::waiter(&self.frame, slot, ptr::null()), is_over, || true);
            });
            locked = slot.lock();
        }
        finish(locked);
    }

    /// Runs `lead` with a team. All its threads, the leader too, then wait for the work beneath `team`.
    fn gather<B: Backend>(&self, local: &Local, team: &Slot, lead: impl FnOnce()) -> u64 {
        let (has_begun, mut lead, mut done_at) = (AtomicBool::new(false), Some(lead), 0);
        let is_over = || team.first_child().is_none();
        let mut lead = || {
            if let Some(lead) = lead.take() {
                has_begun.store(true, Relaxed);
                lead();
                wait(Thief::waiter(&self.frame, team, ptr::null()), is_over, || true);
                done_at = sync::now();
            }
        };
        // A backend that waits for its threads before it calls `lead` must not wait for ever.
        let may_park = || {
            let naps = GATHERING_NAPS.load(Relaxed);
            (0..naps).take_while(|_| !has_begun.load(Relaxed)).for_each(|_| sync::nap());
            has_begun.load(Relaxed) || (GATHERING_NAPS.store(naps / 2, Relaxed), false).1
        };
        let frame = Frame { cap: None, ..self.frame };
        let help = |index: usize| {
            let thief = Thief::waiter(&frame, team, ptr::null());
            let help = || wait(thief, is_over, may_park);
            unwind::or_abort(|| {
                with_local(|local| local.as_worker(index.min(frame.threads) as u16, help))
            });
        };
        local.owning(team, &self.frame, || {
            B::team(self.frame.threads, &mut lead, &help);
            lead();
        });
        self.outwait(local, team.lock());
        done_at
    }

    /// Runs `first` as the owner of `slot`, and then the slot's public work. Returns its lock.
    #[inline(always)]
    pub(super) fn work<'s>(
        &self,
        local: &Local,
        slot: &'s Slot,
        first: impl FnOnce(),
    ) -> Locked<'s> {
        local.owning(
            slot,
            &self.frame,
            #[inline(always)]
            || {
                self.catch(first);
                loop {
                    let mut locked = slot.lock();
                    if !locked.has_public_work() {
                        return locked;
                    }
                    drop(locked);
                    self.work_on(slot);
                }
            },
        )
    }

    #[cold]
    fn work_on(&self, slot: &Slot) {
        self.catch(|| match &self.body {
            Some(body) => _ = body.drain(self, slot, None, body.blocks),
            None => super::scope::drain(self, slot, None),
        });
    }

    /// Runs users' code. A panic stops the region, and the first is kept for its caller.
    #[inline(always)]
    fn catch(&self, f: impl FnOnce()) {
        unwind::catch(f).unwrap_or_else(|payload| self.fail(payload));
    }

    #[cold]
    fn fail(&self, payload: Payload) {
        self.limit.store(0, Relaxed);
        let mut first = self.panic.lock().unwrap_or_else(PoisonError::into_inner);
        if first.is_none() {
            *first = Some(payload);
        } else {
            drop(first);
            unwind::contain(|| drop(payload));
        }
    }

    /// Unlocks a slot of this region. If its work is new, fetches a thread for it.
    #[inline(always)]
    pub(super) fn announce(&self, mut locked: Locked<'_>) {
        let slot = locked.slot;
        let invitee =
            if locked.state.has_private_items() { None } else { self.invitee(&mut locked) };
        if let Some(state) = locked.unlock() {
            self.invite(invitee, slot, state);
            self.wake(slot);
        }
    }

    /// The worker for whom the next steal from a slot is meant.
    #[inline]
    pub(super) fn invitee(&self, locked: &mut Locked<'_>) -> Option<u16> {
        (locked.work().workers.len() > 1 && locked.has_public_work())
            .then(|| locked.split().1.start)
    }

    #[inline]
    pub(super) fn invite(&self, invitee: Option<u16>, slot: &Slot, state: State) {
        if let Some(invitee) = invitee {
            let closure = self.body.as_ref().map_or(0, Loop::address);
            let prefetch = [ptr::from_ref(self).addr(), closure];
            self.frame.registry.mailbox(invitee).post(slot, state, prefetch);
        }
    }

    /// Wakes the threads that might otherwise sleep through work in or beside `slot`, which is pinned.
    #[inline]
    pub(super) fn wake(&self, slot: &Slot) {
        let Frame { registry, epoch, make_pool, .. } = self.frame;
        if registry.sleepers.load(Relaxed) > 0 {
            wake_waiters(slot, false);
        }
        helper::wake_if_unattended(registry, epoch, make_pool, self.spin_budget);
    }
}

/// Unlocks a slot whose work a cap has kept threads from, and wakes those that may take it now. The
/// nearest waiter may be under the cap already, so one is woken at each level.
pub(super) fn wake_all(locked: Locked<'_>) {
    let Region { frame: Frame { registry, epoch, make_pool, .. }, spin_budget, .. } =
        *locked.region();
    if registry.sleepers.load(Relaxed) > 0 {
        wake_waiters(locked.slot, true);
    }
    drop(locked);
    helper::wake_if_unattended(registry, epoch, make_pool, spin_budget);
}

/// Makes a new slot a child of `parent`, and returns the workers that it may invite, up to `most`.
fn nest(slot: &Slot, parent: &Slot, most: u16) -> Range<u16> {
    let mut parent = parent.lock();
    parent.adopt(slot, ptr::null());
    // The parent's other work has a claim on its workers.
    let (is_claimed, work) = (parent.has_public_jobs(), parent.work());
    let shares = if is_claimed { usize::MAX } else { (work.items.end - work.start).max(1) };
    let count = (work.workers.len() / shares).clamp(1, most.into());
    work.workers.start..work.workers.start + count as u16
}

/// Frees a slot that has no work and no children, and the orphans above it that were waiting for
/// that. Returns the slot above those, as it was left.
#[inline(always)]
pub(super) fn finish(mut locked: Locked<'_>) -> Option<(&Slot, State)> {
    loop {
        let origin: *const Job = locked.slot.origin();
        let mut parent = locked.free()?;
        let (slot, is_last) = (parent.slot, parent.slot.first_child().is_none());
        // SAFETY: the job's owner needs the parent's lock before the job can end (invariant 4).
        let job = unsafe { origin.as_ref() }.inspect(|job| job.set_stage(Stage::Done));
        if is_last && parent.work().is_orphan {
            locked = parent;
            continue;
        }
        let wakes = (is_last || job.is_some()) && slot.sleepers.want(origin);
        let state = parent.unlocked();
        drop(parent);
        if wakes {
            slot.sleepers.wake(u32::MAX);
        }
        return Some((slot, state));
    }
}
