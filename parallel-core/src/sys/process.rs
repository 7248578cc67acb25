//! The process lock, which guards the statics of every floor and is held across `fork`.
//!
//! It is the innermost lock of the crate, and users' code never runs or is dropped under it.

use crate::sys::sync::{Mutex, MutexGuard, global};
use crate::sys::unwind;
use std::sync::PoisonError;

/// What the process lock holds. A reference to it proves that the lock is held.
pub(crate) struct Locked(());

global! {
    static LOCK: Mutex<Locked> = Mutex::new(Locked(()));
}

pub(crate) fn lock() -> MutexGuard<'static, Locked> {
    unwind::lock(&LOCK)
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
