//! `join`: a region of two.
//!
//! An outermost join is a loop of two items. A nested one runs inline, at the cost of a few loads,
//! unless its thread has nothing on offer or has an offer to spend. Threads start with a few
//! offers, which go to the outermost and largest joins, and earn more as time passes. So every join
//! of a coarse tree is offered, and offers cost a fine tree a few percent.

use super::context::{Activity, Local, with_local};
use super::gate::Progress;
use super::looping::{Kind, Shape, run};
use super::region::{Job, Request, Reserved};
use super::team::Slot;
use crate::backend::{Backend, Lending};
use crate::sys::sync::{self, AtomicBool, UnsafeCell};
use std::ops::ControlFlow;
use std::sync::atomic::Ordering::Relaxed;

/// Nanoseconds that earn a thread one offer, and the most that it can save up.
const TIME_PER_OFFER: u64 = 1_000;
const MOST_OFFERS: u64 = 32;
/// Nanoseconds for which an offer must stand before it is taken.
const GRACE: u16 = 1_000;

/// A closure, and then its result.
struct Half<F, R>(UnsafeCell<(Option<F>, Option<R>)>);

// SAFETY: the one thread that runs the half is sent `F` and sends `R` back.
unsafe impl<F: Send, R: Send> Sync for Half<F, R> {}

impl<F: FnOnce() -> R, R> Half<F, R> {
    fn new(f: F) -> Self {
        Self(UnsafeCell::new((Some(f), None)))
    }

    /// # Safety
    ///
    /// No other thread may use the half meanwhile.
    unsafe fn run(&self) {
        // SAFETY: passed on from the caller.
        self.0.with_mut(|half| unsafe { (*half).1 = (*half).0.take().map(|f| f()) });
    }

    /// The result, which is computed now if nobody has run the half.
    fn finish(self) -> R {
        // SAFETY: we own the half.
        match self.0.with_mut(|half| unsafe { ((*half).0.take(), (*half).1.take()) }) {
            (Some(f), _) => f(),
            (None, result) => result.expect("a panic has been resumed before this"),
        }
    }
}

/// The second half of a nested join, on offer.
struct Offer<'a, F, R> {
    half: &'a Half<F, R>,
    taken: AtomicBool,
}

impl<F: FnOnce() -> R + Send, R: Send> Job for Offer<'_, F, R> {
    fn demand(&self, _: &Slot) -> usize {
        usize::from(!self.taken.load(Relaxed))
    }

    fn help(&self, slot: &Slot, _: u16, _: &dyn Fn() -> bool) -> Progress {
        if !self.taken.swap(true, Relaxed) {
            slot.gate.close();
            // SAFETY: we alone have taken the half, and the owner waits for us before it looks.
            unsafe { self.half.run() };
        }
        Progress::ALL
    }
}

/// Runs `a` and `b`, in parallel if a thread is free.
#[inline]
pub fn join<B: Backend, RA: Send, RB: Send>(
    a: impl FnOnce() -> RA + Send,
    b: impl FnOnce() -> RB + Send,
) -> (RA, RB) {
    join_sized::<B, _, _>(2, a, b)
}

/// Like [`join`], for halves that together cover `items` items.
#[inline]
pub(crate) fn join_sized<B: Backend, RA: Send, RB: Send>(
    items: usize,
    a: impl FnOnce() -> RA + Send,
    b: impl FnOnce() -> RB + Send,
) -> (RA, RB) {
    if with_local(Local::joins_inline) { (a(), b()) } else { offer::<B, _, _>(items, a, b) }
}

impl Local {
    #[inline]
    fn joins_inline(&self) -> bool {
        let on_offer = || {
            self.frame()
                .and_then(|frame| frame.region)
                .is_some_and(|(gate, _)| gate.state().is_open())
        };
        self.activity.get() == Activity::Alone || (self.offers.get() == 0 && on_offer())
    }

    fn earn_offers(&self) {
        let now = sync::now();
        let earned = (now - self.offers_at.get()) / TIME_PER_OFFER;
        if earned > 0 {
            self.offers_at.set(now);
            self.offers.set((u64::from(self.offers.get()) + earned).min(MOST_OFFERS) as u32);
        }
    }
}

#[inline(never)]
fn offer<B: Backend, RA: Send, RB: Send>(
    items: usize,
    a: impl FnOnce() -> RA + Send,
    b: impl FnOnce() -> RB + Send,
) -> (RA, RB) {
    with_local(|local| {
        let frame = (B::LENDING != Lending::None).then(|| local.place::<B>());
        let Some(frame) = frame.filter(|frame| frame.threads > 1) else {
            return local.doing(Activity::Alone, || (a(), b()));
        };
        let (a, b) = (Half::new(a), Half::new(b));
        if frame.region.is_none() {
            let shape = Shape { len: 2, items, kind: Kind::Join };
            run::<B, _>(shape, |halves| {
                // SAFETY: the loop gives each index to one thread, and ends before we look.
                halves.for_each(|half| unsafe { if half == 0 { a.run() } else { b.run() } });
                ControlFlow::Continue(())
            });
            return (a.finish(), b.finish());
        }

        let Some(reserved) = Reserved::new(local, &frame) else {
            return local.doing(Activity::Alone, || (a.finish(), b.finish()));
        };
        local.offers.set(local.offers.get().saturating_sub(1));
        let request = Request { seats: 1, grace: GRACE, patience: 0, linger: true };
        let offer = Offer { half: &b, taken: AtomicBool::new(false) };
        // SAFETY: no other thread is given `a`.
        reserved.publish::<B>(local, request, &offer, || unsafe { a.run() });
        if local.offers.get() < MOST_OFFERS as u32 / 2 {
            local.earn_offers();
        }
        (a.finish(), b.finish())
    })
}
