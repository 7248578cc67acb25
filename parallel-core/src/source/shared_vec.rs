//! A vector whose items several threads move in or out, range by range.

use std::mem::needs_drop;
use std::ops::Range;
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const BITS: usize = usize::BITS as usize;

/// Room for `len` items, which drops those that it holds at the end.
pub struct SharedVec<T> {
    /// Owns the allocation. Its own length is 0.
    buffer: Vec<T>,
    start: *mut T,
    len: usize,
    /// A bit for each index up to and including `len`, set where a range of held items starts or
    /// ends. So filling or emptying a range flips two bits, in any order with other ranges. They
    /// are only read through `&mut self`. Empty if items need no drop.
    edges: Box<[AtomicUsize]>,
}

// SAFETY: each item is moved to or from one thread, and never shared.
unsafe impl<T: Send> Send for SharedVec<T> {}
// SAFETY: as above; a shared handle gives no access without the contracts of its methods.
unsafe impl<T: Send> Sync for SharedVec<T> {}

impl<T> SharedVec<T> {
    #[inline]
    pub(crate) fn empty(len: usize) -> Self {
        Self::new(Vec::with_capacity(len), len)
    }

    #[inline]
    pub(super) fn full(mut items: Vec<T>) -> Self {
        let len = items.len();
        // SAFETY: a shorter length exposes nothing, and the flip below takes over the items.
        unsafe { items.set_len(0) };
        let this = Self::new(items, len);
        this.flip(0..len);
        this
    }

    #[inline]
    fn new(mut buffer: Vec<T>, len: usize) -> Self {
        let words = if needs_drop::<T>() { len / BITS + 1 } else { 0 };
        let edges = (0..words).map(|_| AtomicUsize::new(0)).collect();
        Self { start: buffer.as_mut_ptr(), buffer, len, edges }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    fn flip(&self, range: Range<usize>) {
        if needs_drop::<T>() {
            for edge in [range.start, range.end] {
                self.edges[edge / BITS].fetch_xor(1 << (edge % BITS), Relaxed);
            }
        }
    }

    /// Gives up the items of `range`, which the caller must move out or drop.
    ///
    /// # Safety
    ///
    /// The vector holds these items, and no other call is given any of them.
    #[inline]
    pub(super) unsafe fn take(&self, range: Range<usize>) -> *mut [T] {
        self.flip(range.clone());
        // SAFETY: the range is within the allocation.
        ptr::slice_from_raw_parts_mut(unsafe { self.start.add(range.start) }, range.len())
    }

    /// Starts to fill the places from `start` on.
    #[inline]
    pub(crate) fn writer(&self, start: usize) -> Writer<'_, T> {
        Writer { vec: self, places: self.start, written: start..start }
    }

    /// # Safety
    ///
    /// Every place has been filled.
    #[inline]
    pub(crate) unsafe fn into_vec(mut self) -> Vec<T> {
        self.edges = Box::default();
        let mut items = std::mem::take(&mut self.buffer);
        // SAFETY: passed on from the caller. With no edges, our drop leaves the items alone.
        unsafe { items.set_len(self.len) };
        items
    }
}

impl<T> Drop for SharedVec<T> {
    /// Gathers the items at the front for the `Vec` to drop, which goes on if one of them panics.
    fn drop(&mut self) {
        let mut opened = None;
        for (index, word) in self.edges.iter_mut().enumerate() {
            let mut bits = *word.get_mut();
            while bits != 0 {
                let edge = index * BITS + bits.trailing_zeros() as usize;
                bits &= bits - 1;
                let Some(first) = opened.take() else {
                    opened = Some(edge);
                    continue;
                };
                let (gathered, count) = (self.buffer.len(), edge - first);
                // SAFETY: we hold the items `first..edge`, and none of `gathered..first`.
                unsafe {
                    ptr::copy(self.start.add(first), self.start.add(gathered), count);
                    self.buffer.set_len(gathered + count);
                }
            }
        }
    }
}

/// Fills consecutive places, and hands them to the vector when dropped.
pub(crate) struct Writer<'a, T> {
    vec: &'a SharedVec<T>,
    /// A copy that the compiler knows the writes not to change.
    places: *mut T,
    written: Range<usize>,
}

impl<T> Writer<'_, T> {
    /// # Safety
    ///
    /// The next place is within the vector and empty, and no other writer reaches it.
    #[inline]
    pub(crate) unsafe fn push(&mut self, item: T) {
        // SAFETY: passed on from the caller.
        unsafe { self.places.add(self.written.end).write(item) };
        self.written.end += 1;
    }
}

impl<T> Drop for Writer<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.vec.flip(self.written.clone());
    }
}
