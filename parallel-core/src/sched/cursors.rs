//! How far each slice of a loop has been claimed.
//!
//! The cursors belong to the slot, one to a cache line, so a helper finds its own where it left
//! it. Nobody resets them: each carries the generation that last wrote it, and counts as 0 in any
//! other. They are cleared when the generation wraps around.
//!
//! A claim hands out indices and nothing else, so it needs no ordering: the gate carries the data.

use crate::sys::sync::{AtomicU64, UnsafeCell, const_fn};
use crossbeam_utils::CachePadded;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

/// A 32-bit value that is 0 in every generation but the one that wrote it.
pub(super) struct Tagged(AtomicU64);

impl Tagged {
    const_fn! {
        fn new() -> Self {
            Self(AtomicU64::new(0))
        }
    }

    #[inline]
    fn word(generation: u32, value: u32) -> u64 {
        u64::from(generation) << 32 | u64::from(value)
    }

    #[inline]
    fn value(word: u64, generation: u32) -> u32 {
        if (word >> 32) as u32 == generation { word as u32 } else { 0 }
    }

    #[inline]
    pub(super) fn get(&self, generation: u32) -> u32 {
        Self::value(self.0.load(Relaxed), generation)
    }

    /// For the owner, before it opens the gate.
    #[inline]
    pub(super) fn set(&self, generation: u32, value: u32) {
        self.0.store(Self::word(generation, value), Relaxed);
    }

    /// Claims `units` if nobody else has claimed since their start.
    #[inline]
    pub(super) fn advance(&self, generation: u32, units: &Range<u32>) -> bool {
        let [from, to] = [units.start, units.end].map(|value| Self::word(generation, value));
        self.0.compare_exchange(from, to, Relaxed, Relaxed).is_ok()
    }

    /// Applies `change`, unless it gives `None`, and returns the values before and after.
    #[inline]
    pub(super) fn update(
        &self,
        generation: u32,
        change: impl Fn(u32) -> Option<u32>,
    ) -> Option<(u32, u32)> {
        let mut word = self.0.load(Relaxed);
        loop {
            let before = Self::value(word, generation);
            let after = change(before)?;
            match self.0.compare_exchange(word, Self::word(generation, after), Relaxed, Relaxed) {
                Ok(_) => return Some((before, after)),
                Err(actual) => word = actual,
            }
        }
    }
}

#[repr(C)]
pub(super) struct Cursors {
    /// The cursors of the slices beyond those in `near`.
    far: UnsafeCell<Option<Box<[CachePadded<Tagged>]>>>,
    /// One bit for each group of slices that has been drained.
    pub(super) drained: Tagged,
    near: [CachePadded<Tagged>; NEAR],
}

const NEAR: usize = 2;

// SAFETY: `far` is only changed by the thread that has reserved the slot, while nobody is inside.
unsafe impl Sync for Cursors {}

impl Cursors {
    const_fn! {
        pub(super) fn new() -> Self {
            Self {
                far: UnsafeCell::new(None),
                drained: Tagged::new(),
                near: [CachePadded::new(Tagged::new()), CachePadded::new(Tagged::new())],
            }
        }
    }

    /// Makes room for `slices` cursors, and for `most()` if it has to allocate.
    ///
    /// # Safety
    ///
    /// The caller has reserved the slot, and nobody is inside it.
    #[inline]
    pub(super) unsafe fn prepare(&self, slices: usize, most: fn() -> usize) {
        // SAFETY: the caller has the slot to itself.
        if slices > NEAR && unsafe { self.far() }.len() < slices - NEAR {
            let cursors = (NEAR..most().max(slices)).map(|_| CachePadded::new(Tagged::new()));
            // SAFETY: as above.
            self.far.with_mut(|far| unsafe { *far = Some(cursors.collect()) });
        }
    }

    /// Frees the memory and forgets every generation.
    ///
    /// # Safety
    ///
    /// As for [`prepare`](Self::prepare).
    pub(super) unsafe fn clear(&self) {
        // SAFETY: the caller has the slot to itself.
        self.far.with_mut(|far| unsafe { *far = None });
        self.near.iter().for_each(|cursor| cursor.set(0, 0));
        self.drained.set(0, 0);
    }

    /// The cursor of a slice.
    ///
    /// # Safety
    ///
    /// The caller is the slot's owner or inside it, for as long as it uses the result.
    #[inline]
    pub(super) unsafe fn get(&self, slice: usize) -> &Tagged {
        match self.near.get(slice) {
            Some(cursor) => cursor,
            // SAFETY: passed on from the caller.
            None => &(unsafe { self.far() })[slice - NEAR],
        }
    }

    /// # Safety
    ///
    /// As for [`get`](Self::get).
    unsafe fn far(&self) -> &[CachePadded<Tagged>] {
        // SAFETY: the box does not change until everybody has left.
        self.far.with(|far| unsafe { &*far }).as_deref().unwrap_or_default()
    }
}
