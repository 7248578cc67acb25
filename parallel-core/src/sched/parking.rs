//! Parking, for a thread that may hold a seat or be an arena's worker.

use super::context::scoped;
use super::seats::Seats;
use super::sleepers::Sleepers;
use super::spin::yield_until;
use super::stall::wait_unless_blocked;
use super::tenancy::{Tenancy, absent, with_tenancy};
use crate::sys::sync::{AtomicBool, Mutex, TINY, nap, per_thread};
use crate::sys::unwind::lock;
use crossbeam_utils::CachePadded;
use std::any::Any;
use std::cell::Cell;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// What an arena's worker must attend to, whatever it waits for.
pub(crate) trait Duties: Any {
    /// Its seat, if `seats` are those of its arena.
    fn own_seat(&self, seats: &Seats) -> Option<usize>;

    /// Whether it is needed for something else than to search for work, or to spin.
    fn is_called(&self) -> bool;

    /// Whether another helper is waiting for a thread of its crew.
    fn is_awaited(&self) -> bool;

    /// Uses `parking` up, and runs what no other thread can.
    fn wait(&self, parking: Parking<'_>);
}

per_thread! {
    static DUTIES: Cell<Option<NonNull<dyn Duties>>> = Cell::new(None);
}

#[inline(always)]
pub(crate) fn with_duties<R>(f: impl FnOnce(Option<&dyn Duties>) -> R) -> R {
    // SAFETY: they are static, or outlive the call that put them there (invariant 7).
    f(DUTIES.with(Cell::get).map(|duties| unsafe { duties.as_ref() }))
}

/// Runs `f` with these duties.
pub(crate) fn on_duty<R>(duties: &dyn Duties, f: impl FnOnce() -> R) -> R {
    DUTIES.with(|current| scoped(current, Some(NonNull::from(duties)), f))
}

/// Gives the caller these duties from now on.
pub(crate) fn take_on(duties: &'static dyn Duties) {
    DUTIES.with(|current| current.set(Some(NonNull::from(duties))));
}

/// Whether the caller is a worker that [is called](Duties::is_called).
#[inline]
pub(super) fn is_called() -> bool {
    with_duties(|duties| duties.is_some_and(Duties::is_called))
}

/// Whether the caller is a worker that [is awaited](Duties::is_awaited).
pub(super) fn is_awaited() -> bool {
    with_duties(|duties| duties.is_some_and(Duties::is_awaited))
}

/// [`Sleepers::leave`], with the caller absent from its seat and attending to its duties.
pub(super) fn leave(sleepers: &Sleepers, park: bool) {
    if !park {
        return sleepers.leave(false);
    }
    absent(false, || {
        with_duties(|duties| match duties {
            Some(duties) => duties.wait(Parking(sleepers)),
            None => relieve_if(Parking(sleepers).sleep(None)),
        });
    });
}

/// Lets other work have the caller's seat, if its arena `is_blocked`.
fn relieve_if(is_blocked: bool) {
    with_tenancy(|tenancy| tenancy.filter(|_| is_blocked).map(Tenancy::relieve));
}

/// A thread's registration among sleepers.
#[must_use]
pub(crate) struct Parking<'a>(&'a Sleepers);

impl Parking<'_> {
    /// Whether the thread has left one of `seats` for another arena.
    pub(crate) fn has_left(&self, seats: &Seats) -> bool {
        with_tenancy(|tenancy| tenancy.is_some_and(|tenancy| tenancy.has_left(seats)))
    }

    pub(crate) fn cancel(self) {
        self.0.leave(false);
    }

    /// Parks until it is woken, `unparker` is used, or `timeout` has passed. `guard` is dropped once
    /// `unparker` can wake the thread, even if another thread resets it.
    pub(crate) fn park<G>(self, unparker: &Unparker, timeout: Option<Duration>, guard: G) {
        let sleepers = self.0;
        *lock(&unparker.parked) = Some(ParkedOn(sleepers));
        drop(guard);
        let is_blocked =
            if unparker.is_set() { (self.cancel(), false).1 } else { self.sleep(timeout) };
        // An adopted thread shares its unparker with the worker that replaces it at a termination.
        lock(&unparker.parked).take_if(|parked| ptr::eq(parked.0, sleepers));
        relieve_if(is_blocked);
    }

    /// Parks until it is woken or `timeout` has passed. With no timeout, a thread in an arena also
    /// stops if the process is blocked, and then this is true.
    fn sleep(self, timeout: Option<Duration>) -> bool {
        let is_woken_within = |timeout| self.0.is_woken_within(timeout);
        // No timeout ever passes in a model.
        let watches = super::DROP_IN && !TINY && with_tenancy(|tenancy| tenancy.is_some());
        let is_blocked = match timeout {
            // Only a model asks for this, to poll where the real code would time out.
            Some(Duration::ZERO) => (nap(), false).1,
            Some(timeout) => (is_woken_within(timeout), false).1,
            None if watches => !wait_unless_blocked(is_woken_within),
            None => return (self.0.leave(true), false).1,
        };
        self.cancel();
        is_blocked
    }
}

/// The sleepers that a thread is among. It clears this before it stops borrowing them.
struct ParkedOn(*const Sleepers);

// SAFETY: it stands for a `&Sleepers`, and they are `Sync`.
unsafe impl Send for ParkedOn {}

/// Gets the attention of one thread, wherever it spins or is parked. It guards no data.
pub(crate) struct Unparker {
    is_set: CachePadded<AtomicBool>,
    /// Where the thread parks when it has no work. Unlike `parked`, this wakes it with no lock held,
    /// on which it would block at once if it took its waker's processor.
    idle: Sleepers,
    /// Where it is parked in the middle of work.
    parked: Mutex<Option<ParkedOn>>,
}

impl Unparker {
    pub(crate) fn new() -> Self {
        let is_set = CachePadded::new(AtomicBool::new(false));
        Self { is_set, idle: Sleepers::new(), parked: Mutex::new(None) }
    }

    #[inline]
    pub(crate) fn is_set(&self) -> bool {
        self.is_set.load(Relaxed)
    }

    /// The thread calls this under the lock that guards what it would be unparked for.
    pub(crate) fn reset(&self) {
        self.is_set.store(false, Relaxed);
    }

    pub(crate) fn unpark(&self) {
        self.is_set.store(true, Relaxed);
        if self.idle.wake(1) {
            return;
        }
        // SAFETY: the parked thread must take the lock before its sleepers can go.
        lock(&self.parked).as_ref().map(|parked| unsafe { &*parked.0 }.wake(u32::MAX));
    }

    /// Parks until it is set.
    pub(crate) fn park(&self) {
        self.idle.register(ptr::null());
        self.idle.leave(!self.is_set());
    }
}

/// Where one thread waits for something that is no slot's work.
pub(crate) struct Waiter(Sleepers);

impl Waiter {
    pub(crate) fn new() -> Self {
        Self(Sleepers::new())
    }

    /// Whoever makes `is_over` true must then call [`wake`](Self::wake).
    pub(crate) fn wait(&self, is_over: impl Fn() -> bool) {
        absent(false, || {
            while !is_over() {
                yield_until(|| is_over() || is_called());
                self.0.register(ptr::null());
                leave(&self.0, !is_over());
            }
        });
    }

    pub(crate) fn wake(&self) {
        self.0.wake(1);
    }
}
