//! What happens around `fork`.
//!
//! The process-wide state is locked across the fork, so the child inherits it whole. The rest
//! may have been in any state: the shared team is reset in place, and executors and tasks notice
//! by [`count`] that they belong to an ancestor.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Only changes while the process has a single thread.
static COUNT: AtomicU32 = AtomicU32::new(0);

/// How many forks lie between the process that loaded this code and this one.
#[inline]
pub fn count() -> u32 {
    COUNT.load(Relaxed)
}

/// Whether the calling thread is the one that forked this process off.
pub fn is_forking_thread() -> bool {
    crate::engine::with_local(|local| local.forked.get())
}

/// Runs `f`, which must be short and not call this crate, while no thread can fork.
pub fn excluded<R>(f: impl FnOnce() -> R) -> R {
    let _state = crate::process::state();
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
    let _done = crate::unwind::Defer(|| {
        if count() == forks {
            excluded(|| POSTPONING.fetch_sub(1, Relaxed));
        }
    });
    f()
}

#[cfg(all(unix, not(target_family = "wasm"), not(parallel_model)))]
pub(crate) use handlers::{after_in_child, after_in_parent, before};

#[cfg(all(unix, not(target_family = "wasm"), not(parallel_model)))]
mod handlers {
    use crate::process::{self, State};
    use crate::sync::{MutexGuard, per_thread};
    use std::cell::Cell;
    use std::mem::ManuallyDrop;

    per_thread! {
        static HELD: Cell<Option<ManuallyDrop<MutexGuard<'static, State>>>> = Cell::new(None);
    }

    pub(crate) extern "C" fn before() {
        let mut state = process::state();
        for _ in (0..5000).take_while(|_| super::POSTPONING.load(super::Relaxed) > 0) {
            drop(state);
            std::thread::sleep(std::time::Duration::from_millis(1));
            state = process::state();
        }
        HELD.set(Some(ManuallyDrop::new(state)));
    }

    pub(crate) extern "C" fn after_in_parent() {
        drop(HELD.take().map(ManuallyDrop::into_inner));
    }

    /// # Safety
    ///
    /// The process must have no other thread.
    pub(crate) unsafe extern "C" fn after_in_child() {
        super::COUNT.fetch_add(1, super::Relaxed);
        super::POSTPONING.store(0, super::Relaxed);
        if let Some(mut state) = HELD.take().map(ManuallyDrop::into_inner) {
            state.threads.forget_all();
        }
        // SAFETY: there is no other thread.
        unsafe { crate::engine::reset_after_fork() };
    }
}
