//! Which threads are workers: our own, and those of a backend that have run our loops.

use crate::sys::sync::per_thread;
use std::cell::Cell;

per_thread! {
    static IS_WORKER: Cell<bool> = Cell::new(false);
}

/// Marks the calling thread as a worker for good, its hooks and destructors included. True the
/// first time.
pub fn adopt_thread() -> bool {
    IS_WORKER.with(|is_worker| !is_worker.replace(true))
}

pub(crate) fn is_worker() -> bool {
    IS_WORKER.with(Cell::get)
}

thread_local!(static IS_PINNED: Cell<bool> = const { Cell::new(false) });

/// Pins the calling thread, which is one of ours, to a processor if it can.
pub(crate) fn pin(id: usize) {
    crate::sys::os::pin(id);
    IS_PINNED.set(true);
}

/// Whether an executor has pinned the calling thread.
pub fn is_pinned_thread() -> bool {
    IS_PINNED.get()
}
