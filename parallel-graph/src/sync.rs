//! The locks that the cache is built from. Its loom model swaps this file.

pub(crate) use std::sync::{Arc, Mutex, MutexGuard};

/// Locks, ignoring poison: a device's panic is reported as an error and breaks no invariant here.
pub(crate) fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(|poison| poison.into_inner())
}
