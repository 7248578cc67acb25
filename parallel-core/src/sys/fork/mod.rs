//! What happens around `fork`.
//!
//! The process-wide state is locked across the fork, so the child inherits it whole. The rest
//! may have been in any state: the shared team is reset in place, and executors and tasks notice
//! by [`count`] that they belong to an ancestor.

use crate::sys::process;
use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Only changes while the process has a single thread.
static COUNT: AtomicU32 = AtomicU32::new(0);

/// How many forks lie between the process that loaded this code and this one.
#[inline]
pub fn count() -> u32 {
    COUNT.load(Relaxed)
}

thread_local!(static FORKED: Cell<bool> = const { Cell::new(false) });

/// Whether the calling thread is the one that forked this process off.
pub fn is_forking_thread() -> bool {
    FORKED.get()
}

/// Runs `f`, which must be short and not call this crate, while no thread can fork.
pub fn excluded<R>(f: impl FnOnce() -> R) -> R {
    let _process = process::lock();
    f()
}

/// Threads inside [`postponed`]. Changed only while forks are excluded.
static POSTPONING: AtomicU32 = AtomicU32::new(0);

/// Runs `f`, which a child should not inherit half done, such as loading a library.
///
/// `f` may wait for the loader's lock, which a forking thread may hold. So it runs under no lock
/// of ours, and a fork waits for it only for some seconds. It must take no lock that another fork
/// handler takes.
pub fn postponed<R>(f: impl FnOnce() -> R) -> R {
    excluded(|| POSTPONING.fetch_add(1, Relaxed));
    let forks = count();
    let _done = crate::sys::unwind::Defer(|| {
        if count() == forks {
            excluded(|| POSTPONING.fetch_sub(1, Relaxed));
        }
    });
    f()
}

cfg_if::cfg_if! {
    if #[cfg(all(unix, not(target_family = "wasm"), not(parallel_model)))] {
        pub(crate) mod steps;
        pub use steps::{in_handler, suspended};
    } else {
        /// Never, where there is no `fork`.
        #[inline]
        pub fn in_handler() -> bool {
            false
        }

        /// Runs `f`.
        pub fn suspended<R>(f: impl FnOnce() -> R) -> R {
            f()
        }
    }
}

/// Ends a child that was forked inside a body or task, and has returned from it.
#[cold]
pub(crate) fn abort_on_return() -> ! {
    // The work around it belongs to threads that are gone, perhaps halfway through changing it.
    let message = "parallel: a process forked inside a loop body or task has returned from it; it \
                   may only exec or exit\n";
    let _ = std::io::Write::write_all(&mut std::io::stderr(), message.as_bytes());
    std::process::abort()
}
