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
