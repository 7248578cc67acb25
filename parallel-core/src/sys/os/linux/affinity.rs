//! Affinity masks.

use super::ThreadId;
use std::ffi::c_ulong;

const WORD: usize = c_ulong::BITS as usize;
/// The kernel's largest configuration has 8,192 processors.
const WORDS: usize = 8192 / WORD;

/// The processors that a thread may use. It is empty if the kernel would not tell.
#[derive(Clone, PartialEq)]
pub struct Mask([c_ulong; WORDS]);

impl Mask {
    /// Another thread's.
    pub fn of(thread: ThreadId) -> Self {
        let mut mask = Self([0; WORDS]);
        // SAFETY: the size is that of the buffer. A failure leaves the mask empty.
        unsafe { libc::sched_getaffinity(thread.0, size_of::<Self>(), mask.0.as_mut_ptr().cast()) };
        mask
    }

    /// The calling thread's.
    pub fn of_thread() -> Self {
        Self::of(ThreadId(0))
    }

    pub(super) fn from_ids(ids: impl IntoIterator<Item = usize>) -> Self {
        let mut mask = Self([0; WORDS]);
        for id in ids.into_iter().filter(|&id| id < WORDS * WORD) {
            mask.0[id / WORD] |= 1 << (id % WORD);
        }
        mask
    }

    pub(super) fn union(self, other: &Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = usize> {
        let words = self.0.iter().enumerate().filter(|(_, word)| **word != 0);
        words.flat_map(|(index, word)| {
            (0..WORD).filter_map(move |bit| (word >> bit & 1 == 1).then_some(index * WORD + bit))
        })
    }

    /// Makes this the calling thread's mask, unless it is already.
    pub fn install(&self) {
        if Self::of_thread() != *self {
            // SAFETY: the size is that of the buffer. A failure leaves the affinity as it was.
            unsafe { libc::sched_setaffinity(0, size_of::<Self>(), self.0.as_ptr().cast()) };
        }
    }

    /// Runs `f` under this mask, and then gives the calling thread its own back.
    pub(super) fn during<R>(&self, f: impl FnOnce() -> R) -> R {
        crate::sys::os::keeping_affinity(|| {
            self.install();
            f()
        })
    }
}
