//! Grains and static schedules, and how those of several sources combine.

/// What the caller has asked of a loop's blocks.
#[doc(hidden)]
#[derive(Clone, Copy, Default)]
pub struct Schedule {
    /// Blocks start at multiples of this, if it is not 0.
    pub(crate) grain: usize,
    /// One block for each thread.
    pub(crate) is_static: bool,
}

impl Schedule {
    /// The schedule that does what both ask. Past `usize::MAX`, a grain means one block.
    #[inline]
    pub(super) fn and(self, other: Self) -> Self {
        let grain = match (self.grain, other.grain) {
            (0, grain) | (grain, 0) => grain,
            (a, b) => (a / greatest_common_divisor(a, b)).saturating_mul(b),
        };
        Self { grain, is_static: self.is_static || other.is_static }
    }

    /// This schedule, for a loop over chunks of `size` items.
    #[inline]
    pub(super) fn in_chunks(self, size: usize) -> Self {
        match self.grain {
            0 => self,
            grain => Self { grain: grain / greatest_common_divisor(grain, size), ..self },
        }
    }
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}
