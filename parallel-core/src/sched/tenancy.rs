//! A thread's stay in an arena: the seat that it holds, and the frame that its thieves inherit.

use super::cap::Cap;
use super::context::{Activity, Frame, scoped, with_local};
use super::parking::with_duties;
use super::pending::Pending;
use super::registry::Registry;
use super::seats::{Absence, Rank, Seat, Seats, Wake, Want};
use crate::backend::{Backend, Lending};
use crate::sys::sync::{AtomicBool, per_thread};
use crate::sys::unwind::Defer;
use std::any::Any;
use std::cell::Cell;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

/// The terms of one entry into an arena, for the thread that entered and for its thieves.
pub(crate) struct Seating<'a> {
    pub(crate) arena: &'a (dyn Any + Send + Sync),
    /// `None` in an executor's stream, whose own cap does their job.
    pub(crate) seats: Option<&'a Seats>,
    /// Only seats below this are used.
    pub(crate) limit: usize,
    /// If any thread may take any seat, a flag that is raised once that is no longer so. `None` if
    /// only the arena's workers take part, each in its own seat.
    pub(crate) until: Option<&'a AtomicBool>,
    /// Queues a job that steals, given a waiter whose seat it may need.
    pub(crate) send_stand_in: fn(&Tenancy<'_>),
}

/// One thread's part in a [`Seating`].
pub(crate) struct Tenancy<'a> {
    pub(crate) seating: &'a Seating<'a>,
    /// A copy of the seating's, as every join reads it.
    until: Option<&'a AtomicBool>,
    seat: Cell<Option<Seat>>,
    /// The thread's code may rely on its index.
    is_pinned: Cell<bool>,
    /// The seat that it has left for a while.
    absence: Cell<Option<(Seat, Absence)>>,
    /// The newest work that the thread has put off, where it has no slot to keep that in.
    pub(super) pending: Cell<*const Pending<'static>>,
    outer: *const Tenancy<'static>,
}

per_thread! {
    static TENANCY: Cell<*const Tenancy<'static>> = Cell::new(ptr::null());
}

per_thread! {
    static USUAL_SEAT: Cell<usize> = Cell::new(0);
}

/// Calls `f` with the caller's innermost tenancy.
#[inline(always)]
pub(crate) fn with_tenancy<R>(f: impl for<'a> FnOnce(Option<&'a Tenancy<'a>>) -> R) -> R {
    // SAFETY: the pointer is null, or outlives the call that put it there (invariant 7).
    f(unsafe { TENANCY.with(Cell::get).as_ref() })
}

/// In a forked child, which has left the work that it was in.
#[cfg(all(unix, not(target_family = "wasm"), not(parallel_model)))]
pub(super) fn forget() {
    TENANCY.set(ptr::null());
}

impl<'a> Seating<'a> {
    /// The seats that the caller may take, if any.
    #[inline]
    pub(crate) fn want(&self) -> Option<(&'a Seats, Want)> {
        let seats = self.seats?;
        let own = with_duties(|duties| duties?.own_seat(seats));
        let want = match self.until {
            None => Want::Exactly(own.filter(|seat| *seat < self.limit)?),
            Some(_) => Want::Any {
                below: self.limit,
                usual: own.unwrap_or_else(|| USUAL_SEAT.with(Cell::get)),
            },
        };
        Some((seats, want))
    }

    /// Whether the caller is in a seat already that would do for this seating.
    #[inline]
    pub(super) fn has_caller(&self) -> bool {
        with_tenancy(|tenancy| tenancy.is_some_and(|tenancy| tenancy.seating.is_like(self)))
    }

    fn is_like(&self, other: &Seating<'_>) -> bool {
        let terms = |seating: &Seating<'_>| {
            (seating.seats.map(ptr::from_ref), seating.limit, seating.until.is_some())
        };
        terms(self) == terms(other)
    }

    #[inline]
    pub(super) fn has_room(&self) -> bool {
        self.seats.is_none() || self.want().is_some_and(|(seats, want)| seats.has_room(want))
    }

    #[inline]
    pub(super) fn admit_thief(&self) -> Option<usize> {
        if self.seats.is_none() {
            return Some(0);
        }
        let (seats, want) = self.want()?;
        seats.try_take(want, true).map(|seat| seat.index)
    }

    /// Runs `f`, which does not unwind, in a seat from [`admit_thief`](Self::admit_thief).
    #[inline]
    pub(super) fn as_thief<R>(&'a self, seat: usize, f: impl FnOnce() -> R) -> (Option<Wake>, R) {
        let tenancy = Tenancy::new(self, self.seats.map(|_| Seat::new(seat)));
        let result = tenancy.run(f);
        (tenancy.end(), result)
    }

    /// Runs `f`, which does not unwind, in `seat` and no other, and frees that. It opens no frame.
    pub(crate) fn hold(&'a self, seat: Seat, f: impl FnOnce()) {
        let tenancy = Tenancy::new(self, Some(seat));
        tenancy.is_pinned.set(true);
        tenancy.run(f);
        drop(tenancy.end());
    }

    /// Runs `f` in `seat`, and frees that. With a `registry`, the work is unrelated to any that the
    /// caller is in the middle of. Without, it goes on in the caller's frame.
    #[inline]
    pub(crate) fn occupy<R>(
        &'a self,
        seat: Option<Seat>,
        registry: Option<&'a Registry>,
        f: impl FnOnce() -> R,
    ) -> R {
        let tenancy = Tenancy::new(self, seat);
        let _end = Defer(|| drop(tenancy.end()));
        with_local(|local| {
            let outer = local.frame().copied().filter(|_| registry.is_none());
            let outermost = || Frame::outermost(registry.unwrap_or_else(|| Registry::shared()));
            let outer = outer.unwrap_or_else(outermost);
            let cap = Cap::seated(self, outer.cap);
            let frame = Frame { threads: outer.threads.min(self.limit), cap: Some(&cap), ..outer };
            tenancy.run(|| match registry {
                Some(_) => local.afresh(&frame, f),
                None => local.with_frame(&frame, || local.doing(Activity::Busy, f)),
            })
        })
    }
}

impl<'a> Tenancy<'a> {
    #[inline]
    fn new(seating: &'a Seating<'a>, seat: Option<Seat>) -> Self {
        Self {
            seating,
            until: seating.until,
            seat: Cell::new(seat),
            is_pinned: Cell::new(seating.until.is_none()),
            absence: Cell::new(None),
            pending: Cell::new(ptr::null()),
            outer: TENANCY.with(Cell::get),
        }
    }

    #[inline]
    fn run<R>(&self, f: impl FnOnce() -> R) -> R {
        let current = TENANCY.with(ptr::from_ref);
        // SAFETY: the local has no destructor, so it lives as long as this thread.
        scoped(unsafe { &*current }, ptr::from_ref(self).cast(), f)
    }

    #[inline]
    fn end(&self) -> Option<Wake> {
        let (seats, seat) = (self.seating.seats?, self.seat.take()?);
        USUAL_SEAT.with(|usual| usual.set(seat.index));
        seats.release(seat)
    }

    /// Runs `f` in this seat, as work that is unrelated to any that the thread is in the middle of.
    pub(crate) fn afresh<R>(&self, f: impl FnOnce() -> R) -> R {
        with_local(|local| {
            let registry = local.frame().map_or(Registry::shared(), |frame| frame.registry);
            let cap = Cap::seated(self.seating, None);
            let frame =
                Frame { threads: cap.threads, cap: Some(&cap), ..Frame::outermost(registry) };
            scoped(&self.pending, ptr::null(), || local.afresh(&frame, f))
        })
    }

    /// Whether the arena has been closed to guests since this began.
    #[inline(always)]
    pub(crate) fn is_stale(&self) -> bool {
        self.until.is_some_and(|flag| flag.load(Relaxed))
    }

    /// The seat that the thread has at this moment.
    #[inline]
    pub(crate) fn seat(&self) -> Option<usize> {
        self.seat.get().map(|seat| seat.index)
    }

    /// The thread's index, below [`capped_threads`](super::capped_threads). It keeps it from now on.
    #[inline]
    pub(crate) fn index(&self) -> usize {
        let limit = self.seating.limit;
        let narrowed = with_local(|local| {
            let cap = local.frame()?.cap.filter(|cap| cap.threads < limit)?;
            Some(cap.index())
        });
        narrowed.unwrap_or_else(|| {
            self.is_pinned.set(true);
            self.seat().unwrap_or_else(|| self.sit_down())
        })
    }

    /// Runs `f`. If only `f` asks for the index, later code may have another.
    pub(crate) fn keeping_pin<R>(&self, f: impl FnOnce() -> R) -> R {
        scoped(&self.is_pinned, self.is_pinned.get(), f)
    }

    /// Finds a seat for a thread that has had to go on without one.
    #[cold]
    fn sit_down(&self) -> usize {
        let (seats, want) = self.seating.want().expect("only a guest goes without a seat");
        self.seat.set(seats.take(want, Rank::Owner, || false));
        self.seat().expect("it does not give up")
    }

    /// Leaves the thread's seat for a while. False if it is in none.
    fn step_away(&self, is_elsewhere: bool) -> bool {
        let Some((seats, seat)) = self.seating.seats.zip(self.seat.take()) else { return false };
        let absence = Absence::new(ptr::from_ref(self).addr(), is_elsewhere, self.is_pinned.get());
        self.absence.set(Some((seat, absence)));
        seats.step_away(seat, absence);
        true
    }

    /// Ends the thread's absence, if there is one, and returns that.
    fn come_back(&self) -> Option<Absence> {
        let (seats, (seat, absence)) = self.seating.seats.zip(self.absence.take())?;
        self.seat.set(seats.come_back(seat, absence, self.seating.limit));
        Some(absence)
    }

    /// Interrupts the thread's absence to run `f`, which does not unwind.
    pub(super) fn present(&self, f: impl FnOnce()) {
        let absence = self.come_back();
        f();
        absence.map(|absence| self.step_away(absence.is_elsewhere()));
    }

    /// Whether the thread has left one of `seats` for another arena.
    pub(super) fn has_left(&self, seats: &Seats) -> bool {
        // SAFETY: an outer tenancy outlives an inner one.
        let outer = unsafe { self.outer.as_ref() };
        self.seating.seats.is_some_and(|own| ptr::eq(own, seats))
            && self.absence.get().is_some_and(|(_, absence)| absence.is_elsewhere())
            || outer.is_some_and(|outer| outer.has_left(seats))
    }
}

/// Runs `f` with the caller absent from its seat, if it is in one. `f` may only run the arena's
/// code in a tenancy of its own.
#[inline]
pub(crate) fn absent<R>(is_elsewhere: bool, f: impl FnOnce() -> R) -> R {
    with_tenancy(|tenancy| {
        let away = tenancy.filter(|tenancy| tenancy.step_away(is_elsewhere));
        let _back = Defer(|| _ = away.map(Tenancy::come_back));
        f()
    })
}

/// Takes the place of `B` in the registry of an arena, whose own threads are its helpers.
pub(super) struct OwnThreads;

impl Backend for OwnThreads {
    const NAME: &str = "arena";
    const LENDING: Lending = Lending::Pool;
}

/// Whether work that starts here must use [`OwnThreads`].
#[inline(always)]
pub(super) fn has_own_threads<B: Backend>() -> bool {
    let is_arenas = |frame: &Frame<'_>| frame.registry.is_of_arena();
    super::DROP_IN
        && B::LENDING == Lending::Team
        && with_local(|local| local.frame().is_some_and(is_arenas))
}
