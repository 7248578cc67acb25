//! Hints to the processor's cache.

/// Starts loading the cache line at `address`, which need not be valid.
#[inline]
pub fn prefetch(address: usize) {
    cfg_if::cfg_if! {
        if #[cfg(all(target_arch = "x86_64", not(miri)))] {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            // SAFETY: a prefetch never faults, and has no effect that a program can see.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(std::ptr::without_provenance(address)) };
        } else if #[cfg(all(target_arch = "aarch64", not(miri)))] {
            // SAFETY: as above.
            unsafe { std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nomem, nostack, preserves_flags)) };
        } else {
            let _ = address;
        }
    }
}
