//! What the calling thread is in the middle of.

use super::cap::Cap;
use super::gate::Gate;
use super::sites::Sites;
use super::stalls::Stalls;
use super::team::Team;
use crate::backend::{Backend, Lending};
use crate::settings::{self, ThreadRule};
use crate::sys::sync::per_thread;
use crate::sys::unwind::Defer;
use std::cell::Cell;
use std::ptr;

/// Where a loop started here would run. Bodies see their region's frame, on any thread.
#[derive(Clone, Copy)]
pub(super) struct Frame<'a> {
    pub(super) team: &'a Team,
    /// The gate of the innermost region, and its slot.
    pub(super) region: Option<(&'a Gate, u16)>,
    /// How many regions enclose this place.
    pub(super) depth: u16,
    /// The roster's era when the outermost region began: older work starts no new threads.
    pub(super) era: u32,
    /// The most threads that a loop may use, the caller included.
    pub(super) threads: usize,
    pub(super) cap: Option<&'a Cap<'a>>,
}

impl<'a> Frame<'a> {
    /// The frame of code that nothing encloses.
    #[inline]
    pub(super) fn outermost(team: &'a Team) -> Self {
        Self { team, region: None, depth: 0, era: 0, threads: usize::MAX, cap: None }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Activity {
    Free,
    /// In a loop body or a task.
    Busy,
    /// In one that does not share its nested work.
    Alone,
}

/// The state of one thread.
pub(crate) struct Local {
    /// Null, or valid by invariant 5.
    frame: Cell<*const Frame<'static>>,
    pub(super) activity: Cell<Activity>,
    /// The seat of a helper; 0 for a caller.
    pub(super) seat: Cell<u16>,
    /// How many more nested joins may be offered, and when that was last topped up.
    pub(super) offers: Cell<u32>,
    pub(super) offers_at: Cell<u64>,
    /// When this thread last finished a loop that found no helper awake.
    pub(super) cold_at: Cell<u64>,
    /// The record's key for the last loop that this thread shared.
    pub(super) last_shared: Cell<u32>,
    /// When the work of the last OpenMP team that this thread led was done.
    pub(super) led_until: Cell<u64>,
    pub(super) stalls: Cell<Stalls>,
    /// Counts the nested regions that this thread has published, wrapping around.
    pub(super) nested_loops: Cell<u32>,
    /// The slot last used at each depth.
    pub(super) usual_slots: [Cell<u16>; 16],
    /// Which value of a `Scratch` this thread had last.
    pub(crate) usual_scratch: Cell<usize>,
    pub(super) sites: Sites,
}

per_thread! {
    static LOCAL: Local = Local {
        frame: Cell::new(ptr::null()),
        activity: Cell::new(Activity::Free),
        seat: Cell::new(0),
        offers: Cell::new(0),
        offers_at: Cell::new(0),
        cold_at: Cell::new(0),
        last_shared: Cell::new(0),
        led_until: Cell::new(0),
        stalls: Cell::new(Stalls::NONE),
        nested_loops: Cell::new(0),
        usual_slots: [const { Cell::new(0) }; 16],
        usual_scratch: Cell::new(0),
        sites: Sites::new(),
    };
}

#[inline(always)]
pub(crate) fn with_local<R>(f: impl FnOnce(&Local) -> R) -> R {
    // Taking the address first keeps `f` out of `LocalKey::with`, which is then always inlined.
    let local = LOCAL.with(ptr::from_ref);
    // SAFETY: the local has no destructor, so it lives as long as this thread.
    f(unsafe { &*local })
}

/// Sets `cell` to `value` for the length of `f`.
#[inline]
pub(super) fn scoped<T: Copy, R>(cell: &Cell<T>, value: T, f: impl FnOnce() -> R) -> R {
    let outer = cell.replace(value);
    let _restore = Defer(|| cell.set(outer));
    f()
}

impl Local {
    #[inline]
    pub(super) fn frame(&self) -> Option<&Frame<'_>> {
        // SAFETY: invariant 5. Frames nest, and a `&Local` is lent for one call, so the frame that
        // is current when it is read outlives any use of the result that follows the nesting.
        unsafe { self.frame.get().as_ref() }
    }

    #[inline]
    pub(super) fn with_frame<R>(&self, frame: &Frame<'_>, f: impl FnOnce() -> R) -> R {
        scoped(&self.frame, ptr::from_ref(frame).cast(), f)
    }

    /// Runs `f` as users' code of at least this `activity`.
    #[inline]
    pub(super) fn doing<R>(&self, activity: Activity, f: impl FnOnce() -> R) -> R {
        scoped(&self.activity, self.activity.get().max(activity), f)
    }

    /// The frame for a region that starts here, with its thread count settled.
    #[inline(always)]
    pub(super) fn place<B: Backend>(&self) -> Frame<'_> {
        let mut frame = self.frame().copied().unwrap_or_else(|| Frame::outermost(Team::shared()));
        if self.activity.get() == Activity::Alone {
            frame.threads = 1;
        } else if frame.region.is_none() {
            let roster = &frame.team.roster;
            let size = match roster.size() {
                0 => settings::resolve_with::<B>(|size, explicit| roster.resize(size, explicit)),
                size => size,
            };
            let size = match B::threads() {
                Some(threads) if roster.is_explicit() => threads.min(size),
                other => other.unwrap_or(size),
            };
            frame.threads = frame.threads.min(size);
            frame.era = roster.era();
        }
        frame
    }

    #[cfg(all(unix, not(target_family = "wasm"), not(parallel_model)))]
    pub(super) fn reset_after_fork(&self) {
        // Outside a body or task, the frame only holds a cap, with all of its permits.
        if self.activity.get() != Activity::Free {
            self.frame.set(ptr::null());
        }
        self.activity.set(Activity::Free);
        self.seat.set(0);
    }
}

/// Runs `f` as a loop body or task on the calling thread.
#[inline]
pub fn busy<R>(f: impl FnOnce() -> R) -> R {
    with_local(|local| local.doing(Activity::Busy, f))
}

/// Runs `f` with its loops on the team of a stream, if there is one.
pub(crate) fn in_stream<R>(team: Option<&Team>, f: impl FnOnce() -> R) -> R {
    match team {
        Some(team) => with_local(|local| local.with_frame(&Frame::outermost(team), f)),
        None => f(),
    }
}

/// Identifies the executor whose task, or whose task's loop, the caller is running; or is 0.
pub(crate) fn current_executor() -> usize {
    with_local(|local| local.frame().map_or(0, |frame| frame.team.executor))
}

/// Whether waiting for our threads to end could mean waiting for this one, or for its loop.
pub(crate) fn is_inside() -> bool {
    crate::sys::worker::is_worker() || with_local(|local| local.activity.get() != Activity::Free)
}

/// The most threads that a loop started here may use, the caller included.
#[inline]
pub fn threads<B: Backend>() -> usize {
    match B::LENDING {
        Lending::None => 1,
        _ => with_local(|local| local.place::<B>().threads),
    }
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
