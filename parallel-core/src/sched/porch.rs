//! Entering a gate in groups.

use super::gate::Progress;
use crate::sys::sync::{AtomicU64, const_fn, yield_now};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

/// Lets a group of helpers into one slot as a single visitor, so that a gate sees one exchange
/// for each group and not one for each thread.
///
/// The word holds the slot's index, a count, and the progress of those who have left. While the
/// count is above 0, the group holds one entry of that slot's gate, made by its first member and
/// given up by its last.
pub(super) struct Porch(AtomicU64);

/// How a helper got in.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Way {
    Gate,
    Porch,
}

impl Porch {
    const COUNT: u64 = 0x7fff;
    /// The first member is at the gate.
    const PENDING: u64 = 0x8000;

    const_fn! {
        pub(super) fn new() -> Self {
            Self(AtomicU64::new(0))
        }
    }

    /// Enters slot `index`. It may be a later generation than `enter_gate` asks for.
    #[must_use]
    pub(super) fn enter(&self, index: u16, enter_gate: impl Fn() -> bool) -> Option<Way> {
        let empty = Self::with(u64::from(index) << 16, Progress::NONE);
        loop {
            let word = self.0.load(Relaxed);
            let claim = |new| self.0.compare_exchange(word, new, Acquire, Relaxed).is_ok();
            if word & (Self::COUNT | Self::PENDING) == 0 {
                if claim(empty | Self::PENDING) {
                    let entered = enter_gate();
                    self.0.store(empty | u64::from(entered), Release);
                    return entered.then_some(Way::Porch);
                }
            } else if (word >> 16) as u16 != index {
                return enter_gate().then_some(Way::Gate);
            } else if word & Self::PENDING != 0 {
                yield_now();
            } else if claim(word + 1) {
                return Some(Way::Porch);
            }
        }
    }

    /// The group's progress for the last member, who must then leave the gate with it.
    #[must_use]
    pub(super) fn leave(&self, own: Progress) -> Option<Progress> {
        let sum = |word: u64| Progress {
            parts: own.parts + (word >> 32) as u16,
            of: own.of.min((word >> 48) as u16),
        };
        let word =
            self.0.fetch_update(AcqRel, Relaxed, |word| Some(Self::with(word - 1, sum(word))));
        word.ok().filter(|word| word & Self::COUNT == 1).map(sum)
    }

    fn with(word: u64, progress: Progress) -> u64 {
        u64::from(word as u32) | u64::from(progress.parts) << 32 | u64::from(progress.of) << 48
    }
}
