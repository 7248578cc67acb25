//! The thread's floating-point control bits: rounding, flush-to-zero and exception masks.

/// A value of the control register. It is constant on other processors than x86-64 and AArch64.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct FloatMode(usize);

impl FloatMode {
    #[inline]
    pub(crate) fn current() -> Self {
        Self(read())
    }

    /// Makes this the calling thread's mode.
    #[inline]
    pub(crate) fn install(self) {
        if Self::current() != self {
            write(self.0);
        }
    }
}

cfg_if::cfg_if! {
    if #[cfg(all(target_arch = "x86_64", not(miri)))] {
        #[inline]
        fn read() -> usize {
            const STATUS_FLAGS: u32 = 0x3f;
            let mut csr = 0u32;
            // SAFETY: stores the register into a local.
            unsafe { std::arch::asm!("stmxcsr [{}]", in(reg) &raw mut csr, options(nostack, preserves_flags)) };
            (csr & !STATUS_FLAGS) as usize
        }

        fn write(bits: usize) {
            let csr = bits as u32;
            // SAFETY: the bits were read from this register, on the thread whose code runs next.
            unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &raw const csr, options(nostack)) };
        }
    } else if #[cfg(all(target_arch = "aarch64", not(miri)))] {
        #[inline]
        fn read() -> usize {
            let bits;
            // SAFETY: reads a register that user code may read.
            unsafe { std::arch::asm!("mrs {}, fpcr", out(reg) bits, options(nomem, nostack, preserves_flags)) };
            bits
        }

        fn write(bits: usize) {
            // SAFETY: the bits were read from this register, on the thread whose code runs next.
            unsafe { std::arch::asm!("msr fpcr, {}", in(reg) bits, options(nostack)) };
        }
    } else {
        fn read() -> usize {
            0
        }

        fn write(_: usize) {}
    }
}
