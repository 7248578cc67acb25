//! `join`: push the second half, run the first, and pop the second unless it was stolen.
//!
//! An outermost join has no slot to push on. It runs as a loop of two items, which opens one.

use super::context::{Activity, with_local};
use super::job::{Job, StackJob, Stage};
use super::looping::{Kind, Shape, run};
use super::slot::Slot;
use super::steal::Thief;
use super::wait::wait;
use crate::backend::{Backend, Lending};
use crate::policy::waiting::eager_joins;
use crate::sys::sync::UnsafeCell;
use crate::sys::unwind::{self, Payload};
use std::ops::ControlFlow;
use std::panic::resume_unwind;
use std::ptr;

/// Runs `a` and `b`, in parallel if a thread is free.
#[inline]
pub fn join<B: Backend, RA: Send, RB: Send>(
    a: impl FnOnce() -> RA + Send,
    b: impl FnOnce() -> RB + Send,
) -> (RA, RB) {
    with_local(|local| match local.join_slot().filter(|_| B::LENDING != Lending::None) {
        Some(slot) => nested::<false, _, _>(slot, a, |_| b()),
        None if local.activity() == Activity::Alone => (a(), b()),
        None => outermost::<B, _, _>(a, b),
    })
}

/// A join in which `b` runs even if `a` panics, and is told whether it was stolen. Unless that
/// `is_allowed` and the caller has a slot to push on, it calls `otherwise`.
#[inline(always)]
pub(crate) fn join_both<A: FnOnce(bool) -> RA, B: FnOnce(bool) -> RB + Send, RA, RB: Send>(
    is_allowed: bool,
    (a, b): (A, B),
    otherwise: impl FnOnce(A, B) -> (RA, RB),
) -> (RA, RB) {
    with_local(|local| match local.join_slot().filter(|_| is_allowed) {
        Some(slot) => nested::<true, _, _>(slot, || a(false), b),
        None => otherwise(a, b),
    })
}

#[inline(always)]
fn nested<const RUNS_BOTH: bool, RA, RB: Send>(
    slot: &Slot,
    a: impl FnOnce() -> RA,
    b: impl FnOnce(bool) -> RB + Send,
) -> (RA, RB) {
    let older = slot.before_push();
    let second = StackJob::new(b, older);
    // SAFETY: the slot is this thread's. Nothing unwinds from here until the job has been popped
    // or is done (invariant 4).
    if !unsafe { slot.set_newest(ptr::from_ref(&second).cast()) } {
        publish(slot);
    }
    let first = unwind::catch(a);
    // SAFETY: as above.
    let is_private = unsafe { slot.set_newest(older) } && second.job.stage() == Stage::Private;
    if is_private || take_back(slot, &second.job) {
        // SAFETY: we have popped the job.
        let b = unsafe { second.take_closure() };
        match first {
            Ok(first) => (first, b(false)),
            Err(payload) if RUNS_BOTH => fail(payload, unwind::catch(|| b(false))),
            Err(payload) => fail(payload, b),
        }
    } else {
        // SAFETY: `take_back` has seen the job done, under the lock.
        match (first, unsafe { second.take_result() }) {
            (Ok(first), Ok(second)) => (first, second),
            (Ok(first), Err(payload)) => fail(payload, first),
            (Err(payload), second) => fail(payload, second),
        }
    }
}

#[cold]
pub(crate) fn fail<T>(payload: Payload, unused: T) -> ! {
    unwind::contain(|| drop(unused));
    resume_unwind(payload)
}

/// The rest of a push that needs the lock.
#[cold]
fn publish(slot: &Slot) {
    unwind::or_abort(|| {
        let mut locked = slot.lock();
        // SAFETY: the slot is this thread's.
        unsafe { locked.publish() };
        let (most, work) = (eager_joins(locked.region().frame.threads), locked.work());
        work.public_pushes = work.public_pushes.saturating_add(1);
        if work.public_pushes >= most {
            locked.state = locked.state.made_private(false);
        }
        locked.region().announce(locked);
    });
}

/// The rest of a pop that needs the lock. False if the job was stolen, and is done by now.
#[cold]
fn take_back(slot: &Slot, job: &Job) -> bool {
    unwind::or_abort(|| {
        let mut locked = slot.lock();
        let stage = job.stage();
        if stage == Stage::Public {
            // SAFETY: all newer jobs have been popped.
            unsafe { locked.withdraw(job) };
        }
        // SAFETY: the slot is this thread's.
        unsafe { locked.answer() };
        let frame = &locked.region().frame;
        drop(locked);
        if stage == Stage::Stolen {
            wait(Thief::waiter(frame, slot, job), || job.stage() == Stage::Done, || true);
            // The thief stored its result before it took the lock to say so.
            drop(slot.lock());
        }
        matches!(stage, Stage::Private | Stage::Public)
    })
}

/// A closure, and then its result.
struct Half<F, R>(UnsafeCell<(Option<F>, Option<R>)>);

// SAFETY: the one thread that runs the half is sent `F` and sends `R` back.
unsafe impl<F: Send, R: Send> Sync for Half<F, R> {}

impl<F: FnOnce() -> R, R> Half<F, R> {
    /// # Safety
    ///
    /// No other thread may use the half meanwhile.
    unsafe fn run(&self) {
        // SAFETY: passed on from the caller.
        self.0.with_mut(|half| unsafe { (*half).1 = (*half).0.take().map(|f| f()) });
    }

    fn into_result(self) -> R {
        // SAFETY: we own the half.
        let result = self.0.with_mut(|half| unsafe { (*half).1.take() });
        result.expect("a panic has been resumed before this")
    }
}

#[inline(never)]
pub(crate) fn outermost<B: Backend, RA: Send, RB: Send>(
    a: impl FnOnce() -> RA + Send,
    b: impl FnOnce() -> RB + Send,
) -> (RA, RB) {
    let (a, b) = (Half(UnsafeCell::new((Some(a), None))), Half(UnsafeCell::new((Some(b), None))));
    run::<B, _>(Shape { kind: Kind::Join, ..Shape::of(2) }, |halves| {
        // SAFETY: the loop gives each index to one thread, and ends before we look (invariant 6).
        halves.for_each(|half| unsafe { if half == 0 { a.run() } else { b.run() } });
        ControlFlow::Continue(())
    });
    (a.into_result(), b.into_result())
}
