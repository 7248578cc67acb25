//! Waiting for jobs that borrow from the waiter.

use super::queue::Job;
use crate::sched::Waiter;
use crate::sys::sync::AtomicUsize;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// Counts unfinished jobs, for one thread to wait for.
pub(super) struct Latch {
    count: AtomicUsize,
    pub(super) waiter: Waiter,
}

impl Latch {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self { count: AtomicUsize::new(0), waiter: Waiter::new() })
    }

    /// Makes a job of `run`, which does not unwind, and counts it.
    ///
    /// # Safety
    ///
    /// What `run` borrows must live until the job is dropped unrun, or the latch [is
    /// open](Self::is_open).
    pub(super) unsafe fn job<'a>(self: &Arc<Self>, run: Box<dyn FnOnce() + Send + 'a>) -> Job {
        self.count.fetch_add(1, Relaxed);
        // SAFETY: only the lifetime changes, and the caller answers for that.
        let run = unsafe {
            std::mem::transmute::<Box<dyn FnOnce() + Send + 'a>, Box<dyn FnOnce() + Send>>(run)
        };
        Job { run, done: Some(Arc::clone(self)) }
    }

    pub(super) fn count_down(&self) {
        if self.count.fetch_sub(1, Release) == 1 {
            self.waiter.wake();
        }
    }

    /// Whether every job has ended. Their writes can then be seen.
    pub(super) fn is_open(&self) -> bool {
        self.count.load(Acquire) == 0
    }

    pub(super) fn wait(&self) {
        self.waiter.wait(|| self.is_open());
    }
}

impl Job {
    /// Runs it, and says so.
    pub(super) fn complete(self) {
        (self.run)();
        self.done.inspect(|latch| latch.count_down());
    }
}
