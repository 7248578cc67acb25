//! A way to tell that the clock need not be read yet.

/// A few microseconds at most, by the processor's cycle counter where that is quicker to read than
/// the clock: 11 ns against 28. Elsewhere it is no time at all.
pub(crate) struct Moment(u64);

impl Moment {
    #[inline]
    pub(crate) fn begin() -> Self {
        Self(cycles().unwrap_or(0))
    }

    /// Once this is true, a new moment begins.
    #[inline]
    pub(crate) fn has_passed(&mut self) -> bool {
        let Some(now) = cycles() else { return true };
        let has_passed = now.wrapping_sub(self.0) > 8192;
        if has_passed {
            self.0 = now;
        }
        has_passed
    }
}

#[inline]
fn cycles() -> Option<u64> {
    cfg_if::cfg_if! {
        if #[cfg(all(target_arch = "x86_64", not(miri), not(parallel_model)))] {
            // SAFETY: only reads the counter.
            Some(unsafe { std::arch::x86_64::_rdtsc() })
        } else {
            None
        }
    }
}
