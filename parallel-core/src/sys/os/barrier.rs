//! A barrier that makes every running thread of the process execute a full fence.
//!
//! With it, one side of a race can pay for both: the other needs only a compiler fence.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

const MISSING: u8 = 0;
const UNTRIED: u8 = 1;
const WORKING: u8 = 2;

/// Guards no data: a thread that relies on the barrier checks that it has worked.
static STATUS: AtomicU8 = AtomicU8::new(if cfg!(windows) { UNTRIED } else { MISSING });

/// Whether [`barrier`] is expected to work. The first call tries it, since a program sets its
/// sandbox up after the code is loaded.
#[inline]
pub(crate) fn has_barrier() -> bool {
    let status = STATUS.load(Relaxed);
    status == WORKING || status == UNTRIED && barrier()
}

/// False if it was refused.
#[cold]
pub(crate) fn barrier() -> bool {
    let has_worked = interrupt_all();
    let status = if has_worked { WORKING } else { MISSING };
    // Every loop reads the status, so it is only written when it changes.
    if STATUS.load(Relaxed) != status {
        STATUS.store(status, Relaxed);
    }
    has_worked
}

/// Asks for the barrier. That is instant in a process of one thread, and else takes milliseconds,
/// so it is done at load time. A forked child inherits it.
#[cfg(all(unix, not(target_family = "wasm"), not(parallel_model)))]
pub(crate) fn register_barrier() {
    #[cfg(all(target_os = "linux", not(miri)))]
    if membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) {
        STATUS.store(UNTRIED, Relaxed);
    }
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
