//! The steps of our fork handlers, and what the host's own handlers may do between them.
//!
//! A handler that was registered before ours runs after our [`begin`] and before our [`end`], on the
//! thread that keeps the process lock. That thread may take the lock again, but must not wait for
//! another thread, which may need it. So calls that wait are [`suspended`], and loops are serial.

use super::{COUNT, FORKED, POSTPONING};
use crate::sys::process;
use crate::sys::unwind::Defer;
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// A fork waits for [`postponed`](super::postponed) work for at most this many milliseconds.
const LONGEST_DELAY: u32 = 5000;

#[derive(Clone, Copy)]
struct Fork {
    parent: u32,
    reset_child: unsafe fn(),
}

thread_local!(static CURRENT: Cell<Option<Fork>> = const { Cell::new(None) });

/// Takes the process lock, and keeps it until [`end`].
///
/// # Safety
///
/// `reset_child` must be safe to call in a process that has a single thread.
pub(crate) unsafe fn begin(reset_child: unsafe fn()) {
    let mut process = process::lock();
    for _ in (0..LONGEST_DELAY).take_while(|_| POSTPONING.load(Relaxed) > 0) {
        drop(process);
        std::thread::sleep(Duration::from_millis(1));
        process = process::lock();
    }
    process.keep(true);
    CURRENT.set(Some(Fork { parent: std::process::id(), reset_child }));
}

/// Releases the process lock and, in the child, resets the crate. Does nothing the second time.
pub(crate) fn end(in_child: bool) {
    let Some(fork) = CURRENT.take() else { return };
    process::lock().keep(false);
    if in_child {
        COUNT.fetch_add(1, Relaxed);
        POSTPONING.store(0, Relaxed);
        FORKED.set(true);
        // SAFETY: a child has a single thread until `fork` has returned.
        unsafe { (fork.reset_child)() };
    }
}

/// Whether the caller is one of the host's fork handlers, between two of ours.
#[inline]
pub fn in_handler() -> bool {
    CURRENT.get().is_some()
}

/// Runs `f`, which may wait for other threads. [In a handler](in_handler), `f` runs as if the fork
/// had not begun or, in the child, as if it had ended.
#[inline]
pub fn suspended<R>(f: impl FnOnce() -> R) -> R {
    let interrupted = CURRENT.get().filter(|fork| {
        let in_child = std::process::id() != fork.parent;
        end(in_child);
        !in_child
    });
    // SAFETY: `reset_child` has been given to `begin` before.
    let _resume = Defer(|| interrupted.iter().for_each(|fork| unsafe { begin(fork.reset_child) }));
    f()
}
