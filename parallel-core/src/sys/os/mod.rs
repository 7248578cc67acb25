//! Platform code: threads that can be joined, processor masks, loaded libraries, fork, the
//! clock and the floating-point mode.

mod barrier;
mod cache;
mod counts;
mod float;
mod moment;
mod topology;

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
        use unix as family;
    } else if #[cfg(all(windows, not(parallel_model)))] {
        mod clock;
        mod windows;
        use windows as family;
    } else {
        mod bare;
        mod clock;
        use bare as family;
    }
}

#[cfg(all(unix, not(target_family = "wasm"), not(parallel_model)))]
pub(crate) use barrier::register_barrier;
pub(crate) use barrier::{barrier, has_barrier};
pub use cache::prefetch;
pub(crate) use family::{LibraryHold, cpu_time, now};
pub use family::{in_shared_library, stack_depth};
pub(crate) use float::FloatMode;
pub(crate) use moment::Moment;
#[cfg(all(unix, not(target_family = "wasm"), not(parallel_model)))]
pub(crate) use platform::forget_cpus;
pub use platform::{Mask, ThreadId, use_all_cpus, with_all_cpus};
pub(crate) use platform::{Thread, cpus, pin, topology};
pub(crate) use topology::Cpu;

/// Runs `f` and undoes whatever it does to the calling thread's affinity.
pub fn keeping_affinity<R>(f: impl FnOnce() -> R) -> R {
    let mask = Mask::of_thread();
    let result = f();
    mask.install();
    result
}

/// The OpenMP runtimes in this process, renamed copies included, in the order they were loaded.
pub fn openmp_runtimes() -> Vec<std::path::PathBuf> {
    // A child would inherit glibc's lock on the list, and hang when it loads a library.
    let mut libraries = crate::sys::fork::excluded(platform::loaded_libraries);
    libraries.retain(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        matches!(
            name.split(['.', '-']).next(),
            Some("libgomp" | "libomp" | "libomp5" | "libiomp" | "libiomp5")
        )
    });
    libraries
}

/// The stack that the environment asks for, in bytes: the larger of `RUST_MIN_STACK` and a finite
/// `ulimit -s` up to 1 GiB, or 0. A loop's caller may have that much, so a body may need it.
pub fn requested_stack() -> usize {
    let variable = std::env::var("RUST_MIN_STACK").ok().and_then(|text| text.trim().parse().ok());
    // A limit is only a ceiling, and may be more than the kernel would map for a thread.
    variable.max(family::stack_limit().map(|bytes| bytes.min(1 << 30))).unwrap_or(0)
}

/// The register itself: the address of a local says nothing under a sanitizer.
#[inline(always)]
#[cfg(any(target_os = "linux", target_vendor = "apple", windows))]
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
