//! `scope`: a region whose work is tasks. Each thread that takes part keeps those that it spawns in
//! its own slot, and runs the newest first, so a tree of tasks needs memory only for its depth.

use super::context::{Activity, with_local};
use super::region::Region;
use super::slot::{Locked, Slot};
use super::steal::Thief;
use super::tenancy::{OwnThreads, has_own_threads};
use super::wait::help;
use crate::backend::Backend;
use crate::sys::sync::Mutex;
use crate::sys::unwind::{self, lock};
use smallbox::{SmallBox, smallbox};
use std::marker::PhantomData;
use std::sync::atomic::Ordering::Relaxed;
use std::{fmt, ptr};

/// A closure to call once. A small one is stored in place, as freeing it on another thread would
/// take longer than a short task.
type Borrowing<'env> = SmallBox<dyn FnMut(&Scope<'_, 'env>) + Send + 'env, [usize; 6]>;

/// A task, with what it borrows forgotten. It ends before its region does (invariant 3).
pub(super) type Task = Borrowing<'static>;

/// Spawns tasks that may borrow anything that outlives `'env`. See `scope`.
pub struct Scope<'s, 'env> {
    place: Place<'s, 'env>,
    /// `'env` must not shrink, or a task could borrow from the body that spawns it.
    _invariant: PhantomData<fn(&'env ()) -> &'env ()>,
}

enum Place<'s, 'env> {
    /// The slot of the body or task that was given this scope.
    Slot(&'s Region<'s>, &'s Slot),
    /// There is only one thread.
    Stack(&'s Mutex<Vec<Borrowing<'env>>>),
}

impl<'s, 'env> Scope<'s, 'env> {
    fn new(place: Place<'s, 'env>) -> Self {
        Self { place, _invariant: PhantomData }
    }

    /// Adds a task, which runs before the scope ends unless something in it panics.
    pub fn spawn(&self, task: impl FnOnce(&Scope<'_, 'env>) + Send + 'env) {
        let mut task = Some(task);
        self.push(smallbox!(move |scope: &Scope<'_, 'env>| task
            .take()
            .into_iter()
            .for_each(|task| task(scope))));
    }

    /// Runs unstarted work from inside the tasks that other threads have taken, until there is none.
    /// It does nothing on another thread than that of the body or task that was given this scope.
    pub(crate) fn help_started_tasks(&self) {
        if let Place::Slot(region, slot) = self.place
            && with_local(|local| local.slot().is_some_and(|own| ptr::eq(own, slot)))
        {
            unwind::or_abort(|| help(Thief::waiter(&region.frame, slot, ptr::null())));
        }
    }

    /// Tells this scope from others that have not ended. 0 if it has only one thread.
    pub(crate) fn id(&self) -> usize {
        if let Place::Slot(region, _) = self.place { ptr::from_ref(region).addr() } else { 0 }
    }

    /// Calls `f` with the scope of this [`id`](Self::id), if the caller's work is part of it.
    ///
    /// # Safety
    ///
    /// Any region at that address is a scope's, which ends before `'env` does.
    #[inline]
    pub(crate) unsafe fn with_enclosing(id: usize, f: impl FnOnce(Option<&Scope<'_, 'env>>)) {
        with_local(|local| {
            // A task in the slot of a stolen job would hold up that job's join.
            let holds_tasks = |slot: &&Slot| slot.region().addr() == id && slot.origin().is_null();
            let slot = local.slot().and_then(|own| own.lineage().find(holds_tasks));
            // SAFETY: the slot's owner waits for the caller's work, so it is in use (invariant 3).
            f(slot.map(|slot| Scope::new(Place::Slot(unsafe { &*slot.region() }, slot))).as_ref());
        });
    }

    fn push(&self, task: Borrowing<'env>) {
        match self.place {
            Place::Stack(tasks) => lock(tasks).push(task),
            // The slot's owner is in the body or task that lends us `self`, and drains it afterwards.
            Place::Slot(region, slot) => unwind::or_abort(|| {
                // SAFETY: only the lifetime changes, and `scope` outlasts every task.
                let task = unsafe { std::mem::transmute::<Borrowing<'env>, Task>(task) };
                let mut locked = slot.lock();
                locked.with_tasks(|tasks| tasks.push_back(task));
                region.announce(locked);
            }),
        }
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}

/// Runs `first`, and then the tasks of the caller's slot. After a panic it drops them instead.
pub(super) fn drain(region: &Region<'_>, slot: &Slot, first: Option<Task>) {
    let scope = Scope::new(Place::Slot(region, slot));
    let pop = || {
        let mut locked = slot.lock();
        let task = locked.work().has_tasks.then(|| locked.with_tasks(|tasks| tasks.pop_back()))?;
        // SAFETY: the slot is this thread's.
        unsafe { locked.answer() };
        task
    };
    for mut task in first.into_iter().chain(std::iter::from_fn(pop)) {
        if region.limit.load(Relaxed) > 0 {
            task(&scope);
        }
    }
}

/// Moves the older half of the victim's tasks to the thief's slot, but for one to start on.
pub(super) fn steal(victim: &mut Locked<'_>, own: &mut Locked<'_>) -> Option<Task> {
    victim.with_tasks(|tasks| {
        let mut stolen = tasks.drain(..tasks.len().div_ceil(2));
        let first = stolen.next();
        if stolen.len() > 0 {
            own.with_tasks(|own| own.extend(stolen));
        }
        first
    })
}

/// The first slot of the scope that `slot`, which is pinned, holds tasks of.
pub(super) fn root<'a>(region: &Region<'_>, slot: &'a Slot) -> &'a Slot {
    // Without a pool, the slot at the top of a tree is that of the team.
    let is_team = |slot: &Slot| region.frame.make_pool.is_none() && slot.parent().is_none();
    slot.parent()
        .filter(|parent| ptr::addr_eq(parent.region(), region) && !is_team(parent))
        .unwrap_or(slot)
}

/// Runs `body`, and every task spawned in the scope.
pub fn scope<'env, B: Backend, R>(body: impl FnOnce(&Scope<'_, 'env>) -> R) -> R {
    if has_own_threads::<B>() {
        return scope::<OwnThreads, R>(body);
    }
    with_local(|local| {
        let frame = local.place::<B>();
        if frame.threads == 1 {
            let tasks = Mutex::new(Vec::new());
            let (scope, pop) = (Scope::new(Place::Stack(&tasks)), || lock(&tasks).pop());
            return local.doing(Activity::Alone, || {
                let result = body(&scope);
                std::iter::from_fn(pop).for_each(|mut task| task(&scope));
                result
            });
        }
        let (region, mut result) = (Region::new(frame, None), None);
        let lead = |slot: &Slot, ()| {
            result = Some(body(&Scope::new(Place::Slot(&region, slot))));
            drain(&region, slot, None);
        };
        region.run::<B, _>(local, |_| (), lead);
        result.expect("a panic has been resumed before this")
    })
}
