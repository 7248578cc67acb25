//! rayon's `join`: both halves always run, and are told whether they have changed threads.

use super::current::with_current;
use crate::backend::{Backend, Lending};
use crate::sched::{self, Deferred, with_tenancy};
use crate::sys::unwind::{self, Payload};
use std::cell::Cell;

/// Runs `a` and `b` in the caller's arena. Each is told whether it has moved.
#[inline]
pub fn join<B: Backend, RA: Send, RB: Send>(
    a: impl FnOnce(bool) -> RA + Send,
    b: impl FnOnce(bool) -> RB + Send,
) -> (RA, RB) {
    let is_seated = with_tenancy(|tenancy| tenancy.is_some_and(|own| !own.is_stale()));
    sched::join_both(is_seated && B::LENDING != Lending::None, (a, b), |a, b| match is_seated {
        true => without_slot::<B, _, _>(false, a, b),
        false => from_outside::<B, _, _>(a, b),
    })
}

#[inline(never)]
fn from_outside<B: Backend, RA: Send, RB: Send>(
    a: impl FnOnce(bool) -> RA + Send,
    b: impl FnOnce(bool) -> RB + Send,
) -> (RA, RB) {
    with_current::<B, _>(|arena| {
        let is_new = !arena.is_current();
        arena.install(|| without_slot::<B, _, _>(is_new, a, b))
    })
}

/// The first join in a frame, or any on one thread. The caller `is_new` to the arena.
#[inline(never)]
fn without_slot<B: Backend, RA: Send, RB: Send>(
    is_new: bool,
    a: impl FnOnce(bool) -> RA + Send,
    b: impl FnOnce(bool) -> RB + Send,
) -> (RA, RB) {
    // rayon's iterators cut work that has moved into four times the pieces, which short work
    // cannot repay.
    let has_entered = move || is_new && !sched::is_unshared();
    let a = move || unwind::catch(move || a(has_entered()));
    let results = if sched::is_alone::<B>() {
        let closure = Cell::new(Some(move || b(is_new)));
        let second = Second { closure, result: Cell::new(None) };
        let first = sched::deferring(&second, || (a(), second.run()).0);
        (first, second.result.into_inner().expect("it has run"))
    } else {
        let owner = sched::thread_token();
        let b = move || unwind::catch(move || b(sched::thread_token() != owner || has_entered()));
        sched::outermost::<B, _, _>(a, b)
    };
    match results {
        (Ok(first), Ok(second)) => (first, second),
        (Err(payload), other) => sched::fail(payload, other),
        (other, Err(payload)) => sched::fail(payload, other),
    }
}

/// The second half of a join on one thread.
struct Second<F, R> {
    closure: Cell<Option<F>>,
    result: Cell<Option<Result<R, Payload>>>,
}

impl<F: FnOnce() -> R, R> Deferred for Second<F, R> {
    fn is_pending(&self) -> bool {
        let closure = self.closure.take();
        let is_pending = closure.is_some();
        self.closure.set(closure);
        is_pending
    }

    #[inline]
    fn run(&self) {
        if let Some(closure) = self.closure.take() {
            self.result.set(Some(unwind::catch(closure)));
        }
    }
}
