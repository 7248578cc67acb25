//! The panic policy: catch, wait for every borrower, resume on the caller.

use crate::sys::sync::{Condvar, Mutex, MutexGuard, TINY};
use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::PoisonError;
use std::time::Duration;

pub(crate) type Payload = Box<dyn Any + Send>;

#[inline]
pub(crate) fn catch<R>(f: impl FnOnce() -> R) -> Result<R, Payload> {
    catch_unwind(AssertUnwindSafe(f))
}

/// Runs users' code whose panic has nobody to go to. The panic hook has reported it already.
pub(crate) fn contain(f: impl FnOnce()) {
    if let Err(payload) = catch(f) {
        // A payload may itself panic when dropped, and so may the payload of that panic.
        catch(|| drop(payload)).unwrap_or_else(std::mem::forget);
    }
}

/// Runs `f`, which other threads rely on not to unwind, and aborts the process if it does.
#[inline(always)]
pub(crate) fn or_abort<R>(f: impl FnOnce() -> R) -> R {
    struct Abort;
    impl Drop for Abort {
        fn drop(&mut self) {
            std::process::abort();
        }
    }
    let guard = Abort;
    let result = f();
    std::mem::forget(guard);
    result
}

/// Runs a closure when dropped.
pub(crate) struct Defer<F: FnMut()>(pub(crate) F);

impl<F: FnMut()> Drop for Defer<F> {
    #[inline]
    fn drop(&mut self) {
        (self.0)();
    }
}

/// Locks a mutex of ours. None guards an invariant that a panic could leave broken.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Like [`lock`], but first tries for so many `rounds`, with twice the `pause`s each time, up to 64.
/// That spares the holder the cost of a sleeping waiter.
pub(crate) fn lock_politely<T>(mutex: &Mutex<T>, rounds: u32, pause: fn()) -> MutexGuard<'_, T> {
    for round in 0..if TINY { 0 } else { rounds } {
        if let Ok(guard) = mutex.try_lock() {
            return guard;
        }
        (0..1 << round.min(6)).for_each(|_| pause());
    }
    lock(mutex)
}

/// Waits on a condition variable, ignoring poison as [`lock`] does.
pub(crate) fn wait<'a, T>(condvar: &Condvar, guard: MutexGuard<'a, T>) -> MutexGuard<'a, T> {
    condvar.wait(guard).unwrap_or_else(PoisonError::into_inner)
}

/// Like [`wait`], for at most `timeout` if there is one.
pub(crate) fn wait_for<'a, T>(
    condvar: &Condvar,
    guard: MutexGuard<'a, T>,
    timeout: Option<Duration>,
) -> MutexGuard<'a, T> {
    match timeout {
        Some(time) => condvar.wait_timeout(guard, time).unwrap_or_else(PoisonError::into_inner).0,
        None => wait(condvar, guard),
    }
}
