//! The profile cache: how each loop went before, by its body, its length and its threads.
//!
//! Loops may collide, and threads may tear an entry. That is harmless, as any words make a profile
//! and a profile is only advice. So these atomics are no protocol, and models leave them alone.

use crate::policy::profile::{Profile, Run, size_class};
use crate::sys::sync::{TINY, global};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

const SETS: usize = if TINY { 4 } else { 2048 };

/// Two entries in one cache line, the more recent first: each a key and a profile.
#[repr(align(64))]
struct Set([(AtomicU32, [AtomicU32; 6]); 2]);

global! {
    static CACHE: [Set; SETS] = [const { Set([const { (AtomicU32::new(0), [const { AtomicU32::new(0) }; 6]) }; 2]) }; SETS];
}

/// The place of one loop's profile.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    set: &'static Set,
    key: u32,
}

impl Entry {
    /// Each worker has profiles of its own, so that loops nested in a large one share no cache line.
    #[inline]
    pub(super) fn find(code: usize, len: usize, threads: usize, worker: u16) -> Self {
        let rest = size_class(len) << 26 | (threads as u64) << 13 | u64::from(worker);
        let hash = (code as u64 ^ rest << 28).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        Self { set: &CACHE[(hash >> 53) as usize % SETS], key: (hash >> 24) as u32 | 1 }
    }

    #[inline]
    fn words(self) -> Option<&'static [AtomicU32; 6]> {
        self.set.0.iter().find(|(key, _)| key.load(Relaxed) == self.key).map(|(_, words)| words)
    }

    #[inline]
    pub(super) fn load(self) -> Profile {
        Profile::from_words(
            self.words().map_or([0; 6], |words| words.each_ref().map(|word| word.load(Relaxed))),
        )
    }

    #[inline(never)]
    pub(super) fn record(self, run: Run, is_sampled: bool, threads: usize) {
        let mut profile = self.load();
        profile.record(run, is_sampled, threads);
        let words = self.words().unwrap_or_else(|| {
            let [(key, words), (older_key, older_words)] = &self.set.0;
            older_key.store(key.swap(self.key, Relaxed), Relaxed);
            older_words
                .iter()
                .zip(words)
                .for_each(|(to, from)| to.store(from.load(Relaxed), Relaxed));
            words
        });
        words.iter().zip(profile.to_words()).for_each(|(word, value)| word.store(value, Relaxed));
    }
}
