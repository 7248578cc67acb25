//! The thread's floating-point control bits: rounding, flush-to-zero and exception masks.

/// A value of the control register. It is constant on other processors than x86-64 and AArch64.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct FloatMode(pub(crate) usize);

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
        /// MXCSR, and above it the x87 control word, from which C libraries read the rounding.
        #[inline]
        fn read() -> usize {
            const STATUS_FLAGS: u32 = 0x3f;
            let (mut csr, mut x87) = (0u32, 0u16);
            // SAFETY: stores the registers into locals.
            unsafe {
                std::arch::asm!(
                    "stmxcsr [{}]",
                    "fnstcw [{}]",
                    in(reg) &raw mut csr,
                    in(reg) &raw mut x87,
                    options(nostack, preserves_flags),
                );
            }
            (csr & !STATUS_FLAGS) as usize | usize::from(x87) << 16
        }

        fn write(bits: usize) {
            let (csr, x87) = (u32::from(bits as u16), (bits >> 16) as u16);
            // SAFETY: the bits were read from these registers, on the thread whose code runs next.
            // Pending x87 exceptions are cleared, so that unmasking one does not raise it.
            unsafe {
                std::arch::asm!(
                    "ldmxcsr [{}]",
                    "fnclex",
                    "fldcw [{}]",
                    in(reg) &raw const csr,
                    in(reg) &raw const x87,
                    options(nostack),
                );
            }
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
