//! The threads that are parked until the work beneath one slot is done, or offers them some.

use super::job::Job;
use crate::sys::sync::{self, AtomicPtr, AtomicU32, Condvar, Mutex, const_fn};
use crate::sys::unwind::{lock, wait};
use std::ptr;
use std::sync::PoisonError;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// A slot's owner, or the threads of a team, who all wait for the same thing.
pub(super) struct Sleepers {
    /// The stolen job that they wait for, or null for all of the slot's children.
    awaited: AtomicPtr<Job>,
    /// Registered threads that nobody has woken. Written under the lock.
    count: AtomicU32,
    /// Wake-ups that no thread has taken yet.
    wake_ups: Mutex<u32>,
    condvar: Condvar,
}

impl Sleepers {
    const_fn! {
        pub(super) fn new() -> Self {
            Self {
                awaited: AtomicPtr::new(ptr::null_mut()),
                count: AtomicU32::new(0),
                wake_ups: Mutex::new(0),
                condvar: Condvar::new(),
            }
        }
    }

    /// Counts the caller in. It must then [`leave`](Self::leave).
    pub(super) fn register(&self, awaited: *const Job) {
        let _lock = lock(&self.wake_ups);
        self.awaited.store(awaited.cast_mut(), Relaxed);
        self.count.store(self.count.load(Relaxed) + 1, Relaxed);
    }

    /// Counts the caller out: at once, or if it is to `park`, when it has been woken.
    pub(super) fn leave(&self, park: bool) {
        let mut wake_ups = lock(&self.wake_ups);
        // A thread that does not park leaves the wake-ups to those that have, if it can.
        if let Some(others) = self.count.load(Relaxed).checked_sub(1).filter(|_| !park) {
            return self.count.store(others, Relaxed);
        }
        while *wake_ups == 0 {
            wake_ups = wait(&self.condvar, wake_ups);
        }
        *wake_ups -= 1;
    }

    /// Parks until there is a wake-up for the caller to [`leave`](Self::leave) with. False if
    /// `timeout` passes first.
    pub(super) fn is_woken_within(&self, timeout: Duration) -> bool {
        let (end, mut wake_ups) = (sync::now() + timeout.as_nanos() as u64, lock(&self.wake_ups));
        let mut left = Some(timeout);
        while let Some(timeout) = left.filter(|_| *wake_ups == 0) {
            let woken = self.condvar.wait_timeout(wake_ups, timeout);
            wake_ups = woken.unwrap_or_else(PoisonError::into_inner).0;
            left = end.checked_sub(sync::now()).map(Duration::from_nanos);
        }
        *wake_ups > 0
    }

    #[cfg(all(unix, not(target_family = "wasm"), not(parallel_model)))]
    pub(super) fn is_locked(&self) -> bool {
        self.wake_ups.try_lock().is_err()
    }

    /// Whether a thread here would help with the work of a child that has this `origin`.
    #[inline]
    pub(super) fn want(&self, origin: *const Job) -> bool {
        self.count.load(Relaxed) > 0 && {
            let awaited = self.awaited.load(Relaxed);
            awaited.is_null() || ptr::eq(awaited, origin)
        }
    }

    /// Wakes up to `most` threads. False if there was none.
    #[cold]
    pub(super) fn wake(&self, most: u32) -> bool {
        let mut wake_ups = lock(&self.wake_ups);
        let count = self.count.load(Relaxed);
        let woken = count.min(most);
        self.count.store(count - woken, Relaxed);
        *wake_ups += woken;
        drop(wake_ups);
        match woken {
            0 => return false,
            1 => self.condvar.notify_one(),
            _ => self.condvar.notify_all(),
        }
        true
    }
}
