//! Platform code: threads that can be joined, processor masks, loaded libraries, fork, the
//! clock and the floating-point mode.

mod barrier;
mod cache;
mod float;

cfg_if::cfg_if! {
    if #[cfg(all(target_os = "linux", not(parallel_model)))] {
        mod linux;
        use linux as platform;
    } else {
        mod portable;
        use portable as platform;
    }
}

cfg_if::cfg_if! {
    if #[cfg(all(unix, not(target_family = "wasm"), not(parallel_model)))] {
        mod unix;
        pub(crate) use unix::{LibraryHold, now};
    } else {
        pub(crate) use portable::no_loader::{LibraryHold, now};
    }
}

#[cfg(all(unix, not(target_family = "wasm"), not(parallel_model)))]
pub(crate) use barrier::register_barrier;
pub(crate) use barrier::{barrier, has_barrier};
pub use cache::prefetch;
pub(crate) use float::FloatMode;
pub(crate) use platform::Thread;
pub use platform::{Mask, ThreadId, in_shared_library, stack_depth};

use std::sync::OnceLock;

/// The processors of this process.
pub(crate) struct Cpus {
    mask: Mask,
    /// How many the affinity mask allows.
    pub(crate) allowed: usize,
    /// How many of those the CPU quota can keep busy.
    pub(crate) usable: usize,
}

/// The processors as they were when this code was loaded, so that a thread that pins itself
/// later does not shrink them.
pub(crate) fn cpus() -> &'static Cpus {
    static CPUS: OnceLock<Cpus> = OnceLock::new();
    CPUS.get_or_init(|| {
        let mask = Mask::of_process();
        let allowed = mask.ids().count().max(1);
        // The quota can only be read together with the calling thread's mask.
        let usable = keeping_affinity(|| {
            mask.install();
            std::thread::available_parallelism().map_or(1, usize::from).min(allowed)
        });
        Cpus { mask, allowed, usable }
    })
}

/// How many processors the process's affinity mask allows.
pub fn allowed_cpus() -> usize {
    cpus().allowed
}

/// Pins the calling thread to the `index`th allowed processor, wrapping around, if it can.
pub(crate) fn pin(index: usize) {
    let cpus = cpus();
    if let Some(id) = cpus.mask.ids().nth(index % cpus.allowed) {
        core_affinity::set_for_current(core_affinity::CoreId { id });
    }
}

/// Lets a new worker use all of the process's processors, whichever thread started it.
pub fn use_all_cpus() {
    cpus().mask.install();
}

/// Runs `f` and undoes whatever it does to the calling thread's affinity.
pub fn keeping_affinity<R>(f: impl FnOnce() -> R) -> R {
    let mask = Mask::of_thread();
    let result = f();
    mask.install();
    result
}

/// The paths of the shared libraries in this process, in the order they were loaded.
pub(crate) fn loaded_libraries() -> Vec<std::path::PathBuf> {
    // A child would inherit glibc's lock on the list, and hang when it loads a library.
    crate::sys::fork::excluded(platform::loaded_libraries)
}

/// The register itself: the address of a local says nothing under a sanitizer.
#[inline(always)]
#[cfg(any(target_os = "linux", target_vendor = "apple"))]
fn stack_pointer() -> Option<usize> {
    cfg_if::cfg_if! {
        if #[cfg(all(any(target_arch = "x86_64", target_arch = "aarch64"), not(miri)))] {
            let pointer;
            // SAFETY: only reads the register.
            unsafe {
                #[cfg(target_arch = "x86_64")]
                std::arch::asm!("mov {}, rsp", out(reg) pointer, options(nomem, nostack, preserves_flags));
                #[cfg(target_arch = "aarch64")]
                std::arch::asm!("mov {}, sp", out(reg) pointer, options(nomem, nostack, preserves_flags));
            }
            Some(pointer)
        } else {
            None
        }
    }
}
