//! A slot: where one thread keeps the work that it has not started, for thieves to take.
//!
//! This file has the slot's lock, its place in the tree of slots, and its private and public ends.

use super::job::{Job, Public, Stage};
use super::region::Region;
use super::scope::Task;
use super::sleepers::Sleepers;
use super::spin::spin_until;
use super::state::{LOCKED, State};
use crate::sys::os::FloatMode;
use crate::sys::sync::{self, AtomicPtr, AtomicU64, AtomicUsize, UnsafeCell, const_fn};
use crossbeam_utils::CachePadded;
use std::collections::VecDeque;
use std::ops::Range;
use std::ptr::{self, null_mut};
use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release, SeqCst};

/// For storing and loading a pointer to a slot, which another thread may have just allocated. That
/// happens in a `OnceLock`, out of the models' sight.
pub(super) const LINK: Ordering = Release;
pub(super) const FOLLOW: Ordering = Acquire;
use std::sync::atomic::compiler_fence;

/// All that a thief touches is in the first cache line. Anybody may read the atomics at any time,
/// but only as hints unless the slot is pinned (invariant 2).
#[repr(C)]
pub(super) struct Slot {
    state: AtomicU64,
    first_child: AtomicPtr<Slot>,
    region: AtomicPtr<()>,
    work: UnsafeCell<Work>,
    parent: AtomicPtr<Slot>,
    /// Guarded by the parent's lock.
    next_sibling: AtomicPtr<Slot>,
    /// The stolen job that the slot was opened for, or null.
    origin: AtomicPtr<Job>,
    pub(super) sleepers: Sleepers,
    private: CachePadded<Private>,
}

/// What the lock guards.
#[repr(C)]
pub(super) struct Work {
    /// The loop's items that nobody has claimed.
    pub(super) items: Range<usize>,
    /// The first item of the part: where the slot began, or where its items became public.
    pub(super) start: usize,
    /// The indices of the workers that this work is meant for. The first stands for the owner.
    pub(super) workers: Range<u16>,
    /// How many jobs the owner has published at once since the last steal.
    pub(super) public_pushes: u8,
    /// The owner has left, and the last child frees the slot.
    pub(super) is_orphan: bool,
    pub(super) has_tasks: bool,
    /// See `blocks::split`.
    pub(super) bias: i8,
    /// The oldest job that is public and not stolen, or null.
    oldest: *const Job,
    /// A scope's tasks, oldest first. Boxed, so that an unused slot is all zeroes.
    #[expect(clippy::box_collection)]
    tasks: Option<Box<VecDeque<Task>>>,
}

/// What the owner writes without the lock.
struct Private {
    /// The newest job, or null.
    newest: AtomicPtr<Job>,
    /// The first item that the owner has not claimed, while the items are private.
    next_item: AtomicUsize,
    /// The slot's place in its registry.
    index: AtomicUsize,
    /// The floating-point mode when the oldest job was pushed, which stands for that of all.
    /// Reading it for each would take longer than the whole join.
    float_mode: AtomicUsize,
}

// SAFETY: `work` is only reached through the lock. Jobs and tasks may run on any thread.
unsafe impl Sync for Slot {}
// SAFETY: as above.
unsafe impl Send for Slot {}

impl Slot {
    const_fn! {
        pub(super) fn new() -> Self {
            let (oldest, tasks, is_orphan, has_tasks) = (ptr::null(), None, false, false);
            let (items, start, workers, public_pushes, bias) = (0..0, 0, 0..0, 0, 0);
            let work = Work { items, start, workers, public_pushes, is_orphan, has_tasks, bias, oldest, tasks };
            Self {
                state: AtomicU64::new(0),
                first_child: AtomicPtr::new(null_mut()),
                region: AtomicPtr::new(null_mut()),
                work: UnsafeCell::new(work),
                parent: AtomicPtr::new(null_mut()),
                next_sibling: AtomicPtr::new(null_mut()),
                origin: AtomicPtr::new(null_mut()),
                sleepers: Sleepers::new(),
                private: CachePadded::new(Private {
                    newest: AtomicPtr::new(null_mut()),
                    next_item: AtomicUsize::new(0),
                    index: AtomicUsize::new(0),
                    float_mode: AtomicUsize::new(0),
                }),
            }
        }
    }

    #[inline(always)]
    pub(super) fn state(&self) -> State {
        State(self.state.load(Relaxed))
    }

    #[inline]
    fn follow(&self, link: &AtomicPtr<Slot>) -> Option<&Slot> {
        // SAFETY: links stay within one registry, whose slots are freed together (invariant 1).
        unsafe { link.load(FOLLOW).as_ref() }
    }

    #[inline]
    pub(super) fn parent(&self) -> Option<&Slot> {
        self.follow(&self.parent)
    }

    #[inline]
    pub(super) fn first_child(&self) -> Option<&Slot> {
        self.follow(&self.first_child)
    }

    pub(super) fn next_sibling(&self) -> Option<&Slot> {
        self.follow(&self.next_sibling)
    }

    /// This slot, and those above it. It must be pinned, or the chain may have no end.
    pub(super) fn lineage(&self) -> impl Iterator<Item = &Slot> {
        std::iter::successors(Some(self), |slot| slot.parent())
    }

    #[inline]
    pub(super) fn origin(&self) -> *const Job {
        self.origin.load(Relaxed)
    }

    #[inline]
    pub(super) fn region(&self) -> *const Region<'static> {
        self.region.load(Relaxed).cast()
    }

    /// Its place in the registry, if the caller owns it.
    #[inline]
    pub(super) fn index(&self) -> usize {
        self.private.index.load(Relaxed)
    }

    /// Takes the slot at `index` for work in `region`, if it is free.
    ///
    /// # Safety
    ///
    /// The region must live until the slot is freed (invariant 3).
    #[inline]
    pub(super) unsafe fn acquire(&self, index: usize, region: &Region<'_>) -> Option<Locked<'_>> {
        let free = Some(self.state()).filter(|state| !state.is_active())?;
        let locked = self.exchange(free, free.acquired(!sync::has_heavy_fence())).ok()?;
        self.region.store(ptr::from_ref(region).cast_mut().cast(), Relaxed);
        self.private.index.store(index, Relaxed);
        Some(locked)
    }

    #[inline]
    fn exchange(&self, from: State, to: State) -> Result<Locked<'_>, State> {
        match self.state.compare_exchange(from.0, to.0, Acquire, Relaxed) {
            Ok(_) => Ok(Locked { slot: self, state: to, before: from }),
            Err(actual) => Err(State(actual)),
        }
    }

    /// Locks a slot that the caller knows to be in use.
    #[inline]
    pub(super) fn lock(&self) -> Locked<'_> {
        // Reading the state first would fetch its cache line twice.
        while self.state.fetch_or(LOCKED, Acquire) & LOCKED != 0 {
            self.await_unlock();
        }
        let state = self.state();
        debug_assert!(state.is_active());
        Locked { slot: self, state, before: state }
    }

    #[cold]
    fn await_unlock(&self) {
        match self.state() {
            state if state.is_forked() => returned_after_fork(),
            state if state.is_locked() => _ = self.after(state),
            _ => {}
        }
    }

    /// Locks the slot, unless it is free or stops being `wanted`. Its state is probably `guess`.
    #[inline]
    pub(super) fn lock_if(
        &self,
        mut guess: State,
        wanted: impl Fn(State) -> bool,
    ) -> Option<Locked<'_>> {
        while guess.is_active() && wanted(guess) {
            match guess.is_locked() {
                true => guess = self.after(guess),
                false => match self.exchange(guess, guess.locked()) {
                    Ok(locked) => return Some(locked),
                    Err(actual) => guess = actual,
                },
            }
        }
        None
    }

    /// Waits for the state that follows a locked one.
    #[cold]
    fn after(&self, locked: State) -> State {
        // The holder runs no users' code, so it only takes long if it has been descheduled.
        while !spin_until(|| self.state() != locked) {
            sync::nap();
        }
        self.state()
    }

    /// The owner's half of the race with a rescue, after a store to the private end. True if no
    /// thief can have missed that store.
    #[inline(always)]
    fn passes(&self, items: bool) -> bool {
        compiler_fence(SeqCst);
        let state = self.state();
        state.lets_owner_pass(items, false)
            || state.is_fenced() && {
                sync::fence(SeqCst);
                self.state().lets_owner_pass(items, true)
            }
    }

    /// The owner's first step in a push. Returns its newest job, or null.
    #[inline(always)]
    pub(super) fn before_push(&self) -> *const Job {
        let newest = self.private.newest.load(Relaxed);
        if newest.is_null() {
            self.private.float_mode.store(FloatMode::current().0, Relaxed);
        }
        newest
    }

    /// Pushes or pops a job. If this gives false, the owner must take the lock next.
    ///
    /// # Safety
    ///
    /// The caller owns the slot, and keeps invariant 4 for every job from `job` down.
    #[inline(always)]
    #[must_use]
    pub(super) unsafe fn set_newest(&self, job: *const Job) -> bool {
        self.private.newest.store(job.cast_mut(), Release);
        self.passes(false)
    }

    /// Claims the private items before `next`. If this gives false, they are the owner's only if
    /// [`Work::start`] equals `next` once they have been published.
    #[inline(always)]
    #[must_use]
    pub(super) fn claim_privately(&self, next: usize) -> bool {
        self.private.next_item.store(next, Relaxed);
        self.passes(true)
    }

    /// Makes the slot unusable in a forked child, if it was in use.
    #[cfg(all(unix, not(target_family = "wasm"), not(parallel_model)))]
    pub(super) fn abandon(&self) {
        if self.state().is_active() || self.sleepers.is_locked() {
            self.state.store(State::forked().0, Relaxed);
        }
    }
}

#[cold]
fn returned_after_fork() -> ! {
    // The threads that held the other items are gone, perhaps halfway through changing them.
    let message = "parallel: a process forked inside a loop body or task has returned into the \
                   loop; it may only exec or exit\n";
    let _ = std::io::Write::write_all(&mut std::io::stderr(), message.as_bytes());
    std::process::abort()
}

/// The lock of a slot.
pub(super) struct Locked<'a> {
    pub(super) slot: &'a Slot,
    /// What the state will be once it is unlocked.
    pub(super) state: State,
    before: State,
}

impl<'a> Locked<'a> {
    #[inline]
    pub(super) fn work(&mut self) -> &mut Work {
        // SAFETY: we hold the lock.
        self.slot.work.with_mut(|work| unsafe { &mut *work })
    }

    /// The region, for as long as the slot is in use.
    #[inline]
    pub(super) fn region(&self) -> &'a Region<'a> {
        // SAFETY: invariant 3. Callers that keep the result keep the slot pinned.
        let region = unsafe { &*self.slot.region().cast::<Region<'a>>() };
        region.alive.check();
        region
    }

    /// Changes the scope's tasks.
    #[inline]
    pub(super) fn with_tasks<R>(&mut self, f: impl FnOnce(&mut VecDeque<Task>) -> R) -> R {
        let work = self.work();
        let tasks = work.tasks.get_or_insert_default();
        let result = f(tasks);
        work.has_tasks = !tasks.is_empty();
        result
    }

    #[inline]
    pub(super) fn has_public_items(&mut self) -> bool {
        !self.state.has_private_items() && !self.work().items.is_empty()
    }

    #[inline]
    pub(super) fn has_public_jobs(&mut self) -> bool {
        !self.work().oldest.is_null()
    }

    #[inline]
    pub(super) fn has_public_work(&mut self) -> bool {
        self.has_public_items() || self.work().has_tasks || self.has_public_jobs()
    }

    /// Makes the items of a new slot private.
    #[inline]
    pub(super) fn hide_items(&mut self) {
        let next = self.work().items.start;
        self.slot.private.next_item.store(next, Relaxed);
        self.state = self.state.made_private(true);
    }

    /// Makes all private work public.
    ///
    /// # Safety
    ///
    /// The caller owns the slot, or has made sure that the owner sees its request (invariant 5).
    pub(super) unsafe fn publish(&mut self) {
        if self.state.has_private_items() {
            let (next, work) = (self.slot.private.next_item.load(Relaxed), self.work());
            debug_assert!(work.items.start <= next && next <= work.items.end);
            (work.start, work.items.start) = (next, next);
        }
        self.state = self.state.made_public();
        let (mut job, mut newer) =
            (self.slot.private.newest.load(Acquire).cast_const(), ptr::null());
        // SAFETY: the owner must take the lock before any of these jobs ends (invariant 4).
        while let Some(live) = unsafe { job.as_ref() } {
            if live.stage() != Stage::Private {
                break;
            }
            let float_mode = FloatMode(self.slot.private.float_mode.load(Relaxed));
            live.set_public(Public { newer, float_mode });
            (job, newer) = (live.older, job);
        }
        if !self.has_public_jobs() {
            self.work().oldest = newer;
        } else if !newer.is_null() {
            // SAFETY: as above. With public jobs left, the walk has ended at the newest of them.
            unsafe { (*job).set_public(Public { newer, ..(*job).public() }) };
        }
    }

    /// Publishes, if a thief has asked or would find nothing.
    ///
    /// # Safety
    ///
    /// The caller owns the slot.
    #[inline]
    pub(super) unsafe fn answer(&mut self) {
        if self.state.is_asked() || self.state.is_private() && !self.has_public_work() {
            // SAFETY: passed on from the caller.
            unsafe { self.publish() };
        }
    }

    /// Takes the oldest public job.
    pub(super) fn steal_job(&mut self) -> Option<*const Job> {
        let oldest = self.work().oldest;
        // SAFETY: a public job lives until its owner has taken the lock (invariant 4).
        let job = unsafe { oldest.as_ref() }?;
        debug_assert!(job.stage() == Stage::Public);
        job.set_stage(Stage::Stolen);
        // SAFETY: the job was public.
        self.work().oldest = unsafe { job.public() }.newer;
        Some(oldest)
    }

    /// Takes back the newest public job.
    ///
    /// # Safety
    ///
    /// `job` is that job.
    pub(super) unsafe fn withdraw(&mut self, job: &Job) {
        debug_assert!(job.stage() == Stage::Public);
        if ptr::eq(self.work().oldest, job) {
            self.work().oldest = ptr::null();
        } else {
            // SAFETY: the next older job outlives this one, and is public too.
            unsafe { (*job.older).set_public(Public { newer: ptr::null(), ..job.public() }) };
        }
    }

    /// Makes `child`, a new and locked slot for the job `origin` if that is not null, a child of this one.
    #[inline]
    pub(super) fn adopt(&mut self, child: &Slot, origin: *const Job) {
        child.parent.store(ptr::from_ref(self.slot).cast_mut(), LINK);
        child.origin.store(origin.cast_mut(), Relaxed);
        child.next_sibling.store(self.slot.first_child.load(FOLLOW), LINK);
        self.slot.first_child.store(ptr::from_ref(child).cast_mut(), LINK);
    }

    /// Frees a slot that has no children and no public work. Returns its parent, locked.
    #[inline(always)]
    pub(super) fn free(mut self) -> Option<Locked<'a>> {
        debug_assert!(
            self.slot.first_child().is_none() && self.slot.private.newest.load(Relaxed).is_null()
        );
        debug_assert!(!self.has_public_work());
        let slot = self.slot;
        let parent = slot.parent().map(Slot::lock);
        if let Some(parent) = &parent {
            let mut link = &parent.slot.first_child;
            while let Some(sibling) = slot.follow(link).filter(|child| !ptr::eq(*child, slot)) {
                link = &sibling.next_sibling;
            }
            link.store(slot.next_sibling.load(FOLLOW), LINK);
            slot.parent.store(null_mut(), Relaxed);
            slot.origin.store(null_mut(), Relaxed);
        }
        let work = self.work();
        (work.items, work.start) = (0..0, 0);
        (work.public_pushes, work.is_orphan, work.bias) = (0, false, 0);
        // Thieves read the next cache line, so it is only written if need be.
        drop(work.tasks.take_if(|_| true));
        slot.state.store(self.state.freed().0, Release);
        std::mem::forget(self);
        parent
    }

    /// Unlocks. The result is the new state if the slot had no work and may now have some: the
    /// caller must then wake a thread, and this has been the fence before it looks for one.
    #[inline]
    #[must_use]
    pub(super) fn unlock(mut self) -> Option<State> {
        let state = self.unlocked();
        let is_news = state.may_have_work() && !self.before.may_have_work();
        if is_news {
            sync::fence_after_rmw();
        }
        drop(self);
        is_news.then_some(state)
    }

    /// The state that unlocking would leave.
    #[inline]
    pub(super) fn unlocked(&mut self) -> State {
        let is_open = self.has_public_work();
        self.state.unlocked(is_open)
    }
}

impl Drop for Locked<'_> {
    #[inline]
    fn drop(&mut self) {
        let state = self.unlocked();
        self.slot.state.store(state.0, Release);
    }
}
