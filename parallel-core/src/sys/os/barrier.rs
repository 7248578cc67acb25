//! A barrier that makes every running thread of the process execute a full fence.
//!
//! With it, one side of a race can pay for both: the other needs only a compiler fence.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Guards no data: a thread that relies on the barrier checks that it has worked.
static IS_AVAILABLE: AtomicBool = AtomicBool::new(cfg!(all(windows, not(miri))));

/// Whether [`barrier`] is expected to work.
#[inline]
pub(crate) fn has_barrier() -> bool {
    IS_AVAILABLE.load(Relaxed)
}

/// False if it was refused, as by a sandbox that has been set up since the code was loaded.
pub(crate) fn barrier() -> bool {
    let has_worked = interrupt_all();
    if !has_worked {
        IS_AVAILABLE.store(false, Relaxed);
    }
    has_worked
}

/// Asks for the barrier. That is instant in a process of one thread, and else takes milliseconds,
/// so it is done at load time. A forked child inherits it.
#[cfg(all(unix, not(target_family = "wasm"), not(parallel_model)))]
pub(crate) fn register_barrier() {
    #[cfg(all(target_os = "linux", not(miri)))]
    IS_AVAILABLE.store(membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED), Relaxed);
}

cfg_if::cfg_if! {
    if #[cfg(all(target_os = "linux", not(miri), not(parallel_model)))] {
        fn membarrier(command: libc::c_int) -> bool {
            // SAFETY: the call takes no pointer.
            unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
        }

        fn interrupt_all() -> bool {
            membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED)
        }
    } else if #[cfg(all(windows, not(miri)))] {
        fn interrupt_all() -> bool {
            #[link(name = "kernel32")]
            unsafe extern "system" {
                safe fn FlushProcessWriteBuffers();
            }
            FlushProcessWriteBuffers();
            true
        }
    } else {
        fn interrupt_all() -> bool {
            false
        }
    }
}
