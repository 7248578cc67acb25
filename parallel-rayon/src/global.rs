//! Reaching rayon's global pool from any thread.
//!
//! rayon has no handle to that pool. Its free functions mean the caller's own pool if the caller is
//! a worker, so on a worker of another pool they are called through a thread that is in none.

use parallel_core::{on_scratch_thread, os};
use std::cell::Cell;

thread_local!(static IS_MEMBER: Cell<bool> = const { Cell::new(false) });

/// Calls `f` where the current pool is the global one. `None` if that needs a thread, and none can
/// be started.
fn reach<T: Send + 'static>(f: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    if IS_MEMBER.get() || rayon_core::current_thread_index().is_none() {
        Some(f())
    } else {
        on_scratch_thread(f)
    }
}

/// Starts the pool if need be, and returns its size, or else 0.
pub(crate) fn start() -> usize {
    let start = || {
        rayon_core::spawn_broadcast(|_| IS_MEMBER.set(true));
        rayon_core::current_num_threads()
    };
    // rayon counts the processors of the thread that starts it, and its workers inherit them.
    os::with_all_cpus(|| reach(start)).unwrap_or(0)
}

/// Spawns `job` in the pool, or else drops it.
pub(crate) fn spawn(job: impl FnOnce() + Send + 'static) {
    reach(|| rayon_core::spawn(job));
}
