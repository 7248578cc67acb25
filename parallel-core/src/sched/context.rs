//! What the calling thread is in the middle of.

use super::cap::Cap;
use super::idle::{Epoch, MakePool};
use super::registry::Registry;
use super::slot::Slot;
use super::tenancy::{OwnThreads, has_own_threads};
use crate::backend::{Backend, Lending};
use crate::policy::profile::is_sampled;
use crate::settings::{self, MAX_THREADS, ThreadRule};
use crate::sys::sync::per_thread;
use crate::sys::unwind::Defer;
use std::cell::Cell;
use std::ptr;

/// Where work that starts here would run. Bodies see their region's frame, on any thread.
#[derive(Clone, Copy)]
pub(super) struct Frame<'a> {
    pub(super) registry: &'a Registry,
    /// The registry's epoch when the outermost region began.
    pub(super) epoch: Epoch,
    /// The most threads that a loop may use, the caller included.
    pub(super) threads: usize,
    pub(super) cap: Option<&'a Cap<'a>>,
    /// `None` unless the backend lends threads from a pool.
    pub(super) make_pool: Option<MakePool>,
}

impl<'a> Frame<'a> {
    /// The frame of code that nothing encloses.
    #[inline]
    pub(super) fn outermost(registry: &'a Registry) -> Self {
        Self { registry, epoch: Epoch::UNSET, threads: usize::MAX, cap: None, make_pool: None }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Activity {
    Free,
    /// In a loop body or a task.
    Busy,
    /// In one that has a single thread.
    Alone,
}

/// The state of one thread. Its pointers are null, or outlive the call that set them (invariant 7).
pub(super) struct Local {
    frame: Cell<*const Frame<'static>>,
    /// The innermost slot that this thread owns.
    slot: Cell<*const Slot>,
    /// The same, unless the frame has changed since, so that a join needs a slot of its own.
    join_slot: Cell<*const Slot>,
    activity: Cell<Activity>,
    /// The worker index of a helper; 0 for a caller.
    pub(super) index: Cell<u16>,
    /// Where a caller looks for a free slot first.
    pub(super) usual_slot: Cell<usize>,
    /// Counts short loops, wrapping around.
    calls: Cell<u32>,
    /// How long the last work took that this thread stole, in nanoseconds.
    pub(super) worked: Cell<u64>,
    /// When this thread last finished a loop that found no helper at hand.
    pub(super) cold_at: Cell<u64>,
}

per_thread! {
    static LOCAL: Local = Local {
        frame: Cell::new(ptr::null()),
        slot: Cell::new(ptr::null()),
        join_slot: Cell::new(ptr::null()),
        activity: Cell::new(Activity::Free),
        index: Cell::new(0),
        usual_slot: Cell::new(0),
        calls: Cell::new(0),
        worked: Cell::new(0),
        cold_at: Cell::new(0),
    };
}

#[inline(always)]
pub(super) fn with_local<R>(f: impl FnOnce(&Local) -> R) -> R {
    // Taking the address first keeps `f` out of `LocalKey::with`, which is then always inlined.
    let local = LOCAL.with(ptr::from_ref);
    // SAFETY: the local has no destructor, so it lives as long as this thread.
    f(unsafe { &*local })
}

/// Sets `cell` to `value` until the result is dropped.
#[inline(always)]
fn set<T: Copy>(cell: &Cell<T>, value: T) -> impl Drop {
    let outer = cell.replace(value);
    Defer(move || cell.set(outer))
}

/// Sets `cell` to `value` for the length of `f`.
#[inline(always)]
pub(super) fn scoped<T: Copy, R>(cell: &Cell<T>, value: T, f: impl FnOnce() -> R) -> R {
    let _restore = set(cell, value);
    f()
}

impl Local {
    #[inline]
    pub(super) fn frame(&self) -> Option<&Frame<'_>> {
        // SAFETY: invariant 7. Contexts nest, and a `&Local` is lent for one call, so what is
        // current when it is read outlives any use of the result that follows the nesting.
        unsafe { self.frame.get().as_ref() }
    }

    #[inline]
    pub(super) fn slot(&self) -> Option<&Slot> {
        // SAFETY: as in `frame`.
        unsafe { self.slot.get().as_ref() }
    }

    #[inline(always)]
    pub(super) fn join_slot(&self) -> Option<&Slot> {
        // SAFETY: as in `frame`.
        unsafe { self.join_slot.get().as_ref() }
    }

    #[inline(always)]
    pub(super) fn activity(&self) -> Activity {
        self.activity.get()
    }

    /// Whether to time this short loop.
    #[inline]
    pub(super) fn samples(&self) -> bool {
        is_sampled(self.calls.replace(self.calls.get().wrapping_add(1)))
    }

    /// Runs `f` in another frame, whose registry is that of this thread's slot if it has one.
    #[inline]
    pub(super) fn with_frame<R>(&self, frame: &Frame<'_>, f: impl FnOnce() -> R) -> R {
        let _frame = set(&self.frame, ptr::from_ref(frame).cast());
        let _join_slot = set(&self.join_slot, ptr::null());
        f()
    }

    /// Runs `f` as users' code that is unrelated to the work that this thread is in the middle of.
    #[inline]
    pub(super) fn afresh<R>(&self, frame: &Frame<'_>, f: impl FnOnce() -> R) -> R {
        let _outside = (set(&self.slot, ptr::null()), set(&self.index, 0));
        let _activity = set(&self.activity, Activity::Busy);
        self.with_frame(frame, f)
    }

    /// Runs `f` as the owner of `slot`, whose region has this `frame`.
    #[inline(always)]
    pub(super) fn owning<R>(&self, slot: &Slot, frame: &Frame<'_>, f: impl FnOnce() -> R) -> R {
        let _frame = set(&self.frame, ptr::from_ref(frame).cast());
        let _slots = (set(&self.slot, slot), set(&self.join_slot, slot));
        let _activity = set(&self.activity, Activity::Busy);
        f()
    }

    /// Runs `f` as users' code of at least this `activity`.
    #[inline]
    pub(super) fn doing<R>(&self, activity: Activity, f: impl FnOnce() -> R) -> R {
        let _activity = set(&self.activity, self.activity().max(activity));
        f()
    }

    /// Runs `f` as the worker of this `index`, unless the thread is in users' code, which may hold
    /// a lock.
    pub(super) fn as_worker(&self, index: u16, f: impl FnOnce()) {
        if self.activity() == Activity::Free {
            let _index = set(&self.index, index);
            f();
        }
    }

    /// The frame for a region that starts here, with its epoch and thread count settled.
    #[inline(always)]
    pub(super) fn place<B: Backend>(&self) -> Frame<'_> {
        let outermost = || Frame::outermost(Registry::shared());
        let mut frame = self.frame().copied().unwrap_or_else(outermost);
        if B::LENDING == Lending::None || self.activity() == Activity::Alone {
            frame.threads = 1;
        } else if self.slot().is_none() {
            frame.epoch = frame.registry.idle.epoch();
            if frame.epoch.threads() == 0 {
                frame.epoch = first_epoch::<B>();
            }
            let size = frame.epoch.threads();
            let size = match B::threads().map(|threads| threads.clamp(1, MAX_THREADS)) {
                Some(threads) if frame.epoch.is_explicit() => threads.min(size),
                other => other.unwrap_or(size),
            };
            frame.threads = frame.threads.min(size);
            frame.make_pool = (B::LENDING == Lending::Pool).then_some(B::pool);
        }
        frame
    }

    #[cfg(all(unix, not(target_family = "wasm"), not(parallel_model)))]
    pub(super) fn reset_after_fork(&self) {
        // Outside a body or task, the frame only holds a cap, with all of its permits.
        if self.activity.replace(Activity::Free) != Activity::Free {
            self.frame.set(ptr::null());
            self.slot.set(ptr::null());
            self.join_slot.set(ptr::null());
            super::tenancy::forget();
        }
        self.index.set(0);
    }
}

/// Gives the shared registry its thread count.
#[cold]
fn first_epoch<B: Backend>() -> Epoch {
    let idle = &Registry::shared().idle;
    settings::resolve_with::<B>(|threads, is_explicit| idle.resize(threads, is_explicit));
    idle.epoch()
}

/// The process's thread count.
#[inline]
pub(crate) fn process_threads<B: Backend>() -> usize {
    match Registry::shared().idle.epoch().threads() {
        _ if B::LENDING == Lending::None => 1,
        0 => first_epoch::<B>().threads(),
        threads => threads,
    }
}

/// Tells the calling thread from others that are alive.
#[inline(always)]
pub(crate) fn thread_token() -> usize {
    with_local(|local| ptr::from_ref(local).addr())
}

/// Runs `f` as a loop body or task on the calling thread.
#[inline]
pub fn busy<R>(f: impl FnOnce() -> R) -> R {
    with_local(|local| local.doing(Activity::Busy, f))
}

/// Runs the main function of a stream's thread, with its loops in the stream's registry.
pub(crate) fn in_stream<R>(registry: Option<&Registry>, f: impl FnOnce() -> R) -> R {
    let Some(registry) = registry else { return f() };
    // The cap holds no thread back. It gives them the indexes that rayon's work asks for.
    let threads = registry.idle.epoch().threads();
    let capped = || if super::DROP_IN { super::with_threads(threads, f) } else { f() };
    with_local(|local| local.with_frame(&Frame::outermost(registry), capped))
}

/// Identifies the executor whose task, or whose task's loop, the caller is running; or is 0.
pub(crate) fn current_executor() -> usize {
    with_local(|local| local.frame().map_or(0, |frame| frame.registry.executor))
}

/// Whether waiting for our threads to end could mean waiting for this one, or for its loop.
pub(crate) fn is_inside() -> bool {
    crate::sys::worker::is_worker() || with_local(|local| local.activity() != Activity::Free)
}

/// The most threads that a loop started here may use, the caller included.
#[inline]
pub fn threads<B: Backend>() -> usize {
    if has_own_threads::<B>() {
        return threads::<OwnThreads>();
    }
    with_local(|local| local.place::<B>().threads)
}

/// The rule behind [`threads`].
pub(crate) fn thread_rule<B: Backend>() -> ThreadRule {
    let (process, rule) = settings::resolve::<B>();
    match threads::<B>() {
        here if B::threads() == Some(here) => ThreadRule::Runtime,
        here if here != process => ThreadRule::Enclosing,
        _ => rule,
    }
}
