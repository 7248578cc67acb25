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

/// The steps of the fork handlers, which `runtime` registers.
#[cfg(all(unix, not(target_family = "wasm"), not(parallel_model)))]
pub(crate) mod steps {
    use super::{COUNT, FORKED, POSTPONING, Relaxed};
    use crate::sys::process::{self, Locked};
    use crate::sys::sync::{MutexGuard, per_thread};
    use std::cell::Cell;
    use std::mem::ManuallyDrop;

    per_thread! {
        static HELD: Cell<Option<ManuallyDrop<MutexGuard<'static, Locked>>>> = Cell::new(None);
    }

    /// Takes the process lock, and keeps it until [`release`].
    pub(crate) fn hold() {
        let mut process = process::lock();
        for _ in (0..5000).take_while(|_| POSTPONING.load(Relaxed) > 0) {
            drop(process);
            std::thread::sleep(std::time::Duration::from_millis(1));
            process = process::lock();
        }
        HELD.set(Some(ManuallyDrop::new(process)));
    }

    pub(crate) fn release() {
        drop(HELD.take().map(ManuallyDrop::into_inner));
    }

    /// Counts the fork, in the child.
    pub(crate) fn note_child() {
        COUNT.fetch_add(1, Relaxed);
        POSTPONING.store(0, Relaxed);
        FORKED.set(true);
    }
}
