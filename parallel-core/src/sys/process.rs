//! The process lock, which guards the statics of every floor and is held across `fork`.
//!
//! It is the innermost lock of the crate. Users' code never runs or is dropped under it, and the
//! environment is neither read nor written: a thread may fork while it holds the standard
//! library's lock on that.

use crate::sys::sync::{Condvar, Mutex, MutexGuard, global};
use crate::sys::unwind;
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::PoisonError;
use std::time::Duration;

global! {
    static LOCK: Mutex<()> = Mutex::new(());
}

thread_local! {
    /// The lock, while this thread keeps it for a fork. The host's own fork handlers may run then.
    static KEPT: Cell<Option<ManuallyDrop<MutexGuard<'static, ()>>>> = const { Cell::new(None) };
}

/// Holds the process lock.
pub(crate) struct Locked {
    /// Only `None` while it is being waited with, or dropped.
    guard: Option<MutexGuard<'static, ()>>,
    /// The thread keeps the lock for a fork after this is dropped.
    keep: bool,
}

pub(crate) fn lock() -> Locked {
    let kept = KEPT.take().map(ManuallyDrop::into_inner);
    Locked { keep: kept.is_some(), guard: kept.or_else(|| Some(unwind::lock(&LOCK))) }
}

impl Locked {
    /// Releases the lock until `condvar` is signalled or `timeout` has passed.
    pub(crate) fn wait(&mut self, condvar: &Condvar, timeout: Option<Duration>) {
        self.guard = self.guard.take().map(|guard| unwind::wait_for(condvar, guard, timeout));
    }

    /// Sets whether this thread keeps the lock, as it does for a fork, from now on.
    #[cfg(all(unix, not(target_family = "wasm"), not(parallel_model)))]
    pub(super) fn keep(mut self, keep: bool) {
        self.keep = keep;
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        if self.keep {
            KEPT.set(self.guard.take().map(ManuallyDrop::new));
        }
    }
}

/// A value that is only reached under the process lock, so a forked child inherits it whole.
pub(crate) struct Guarded<T>(
    /// Never contended, and so not one that a model replaces.
    std::sync::Mutex<T>,
);

impl<T> Guarded<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(std::sync::Mutex::new(value))
    }

    /// Borrows the value, which must not be borrowed already.
    pub(crate) fn get<'a>(&'a self, _: &'a Locked) -> std::sync::MutexGuard<'a, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
