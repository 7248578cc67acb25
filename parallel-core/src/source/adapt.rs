//! Sources made from other sources: chunks, and schedules.

use super::{Cursor, Items, Parts, Schedule, Seal, Source, span};
use std::ops::Range;

/// The source that [`chunks`] makes.
#[derive(Clone, Debug)]
pub struct Chunks<S> {
    inner: S,
    size: usize,
}

/// Makes each `size` items of `source` one item. The last may be shorter.
///
/// A chunk of a slice is a slice, so this gives the rows of a dense matrix.
///
/// ```
/// let matrix = [1, 2, 3, 4, 5, 6];
/// let sums = parallel::map(parallel::chunks(&matrix, 3), |row| row.iter().sum::<i32>());
/// assert_eq!(sums, [6, 15]);
/// ```
///
/// # Panics
///
/// If `size` is 0.
#[track_caller]
pub fn chunks<S: Source>(source: S, size: usize) -> Chunks<S> {
    assert!(size > 0, "the chunk size must not be 0");
    Chunks { inner: source, size }
}

impl<S: Source> Source for Chunks<S> {
    type Item = S::Block;
    type Block = Items<Chunks<S::Parts>>;
    type Parts = Chunks<S::Parts>;

    #[inline]
    #[track_caller]
    fn into_parts(self, _: Seal) -> Self::Parts {
        Chunks { inner: self.inner.into_parts(Seal), size: self.size }
    }
}

// SAFETY: disjoint chunks are disjoint ranges of the inner source.
unsafe impl<P: Parts> Parts for Chunks<P> {
    type Item = P::Block;
    type Block = Items<Self>;

    #[inline]
    fn len(&self) -> usize {
        self.inner.len().div_ceil(self.size)
    }

    #[inline]
    fn schedule(&self) -> Schedule {
        self.inner.schedule().in_chunks(self.size)
    }

    #[inline]
    unsafe fn block(&self, range: Range<usize>) -> Items<Self> {
        // SAFETY: passed on from the caller.
        unsafe { Items::new(self, range) }
    }

    #[inline]
    unsafe fn items(&self, range: Range<usize>) -> impl Iterator<Item = P::Block> {
        // SAFETY: passed on from the caller.
        let Self { inner, size } = unsafe { self.narrow(range.clone()) };
        let Range { mut start, end } = span(range.clone(), size, inner.len());
        range.map(move |_| {
            let chunk = start..start + size.min(end - start);
            start = chunk.end;
            // SAFETY: the chunk is within the caller's range, and `start` has just passed it.
            unsafe { inner.block(chunk) }
        })
    }

    #[inline]
    unsafe fn narrow(&self, range: Range<usize>) -> Self {
        // SAFETY: these are the inner items of the caller's range.
        let inner = unsafe { self.inner.narrow(span(range, self.size, self.inner.len())) };
        Self { inner, size: self.size }
    }
}

/// The source that [`grain`] and [`static_schedule`] make.
#[derive(Clone, Debug)]
pub struct Scheduled<S> {
    inner: S,
    grain: Option<usize>,
}

/// Makes every block of a loop over `source` start at a multiple of `items`.
///
/// No grain is needed for speed. Use one to align blocks, or to choose the leaves of a reduction:
/// a grain of 1 gives a few hundred expensive items a leaf each. If the parts of a source have
/// several grains, all of them hold.
///
/// ```
/// let mut bytes = vec![0_u8; 1 << 16];
/// parallel::for_each_block(parallel::grain(&mut bytes, 4096), |pages| {
///     assert_eq!(pages.len() % 4096, 0);
///     pages.fill(1);
/// });
/// ```
///
/// # Panics
///
/// If `items` is 0.
#[track_caller]
pub fn grain<S: Source>(source: S, items: usize) -> Scheduled<S> {
    assert!(items > 0, "the grain must not be 0");
    Scheduled { inner: source, grain: Some(items) }
}

/// Cuts a loop over `source` into one block for each thread, as even as the grain allows.
///
/// A block whose thread is late is still run by another. Reductions and scans ignore this, since
/// their leaves do not depend on the threads.
///
/// ```
/// let share = 1000_usize.div_ceil(parallel::threads());
/// parallel::for_each_block(parallel::static_schedule(0..1000), |block| {
///     assert!(block.len() == share || block.len() == share - 1);
/// });
/// ```
pub fn static_schedule<S: Source>(source: S) -> Scheduled<S> {
    Scheduled { inner: source, grain: None }
}

impl<S: Source> Source for Scheduled<S> {
    type Item = S::Item;
    type Block = S::Block;
    type Parts = Scheduled<S::Parts>;

    #[inline]
    #[track_caller]
    fn into_parts(self, _: Seal) -> Self::Parts {
        Scheduled { inner: self.inner.into_parts(Seal), grain: self.grain }
    }
}

// SAFETY: the ranges are those of the inner source.
unsafe impl<P: Parts> Parts for Scheduled<P> {
    type Item = P::Item;
    type Block = P::Block;

    const STRIDED: bool = P::STRIDED;

    #[inline]
    fn len(&self) -> usize {
        self.inner.len()
    }

    #[inline]
    fn schedule(&self) -> Schedule {
        let own = Schedule { grain: self.grain.unwrap_or(0), is_static: self.grain.is_none() };
        self.inner.schedule().and(own)
    }

    #[inline]
    unsafe fn block(&self, range: Range<usize>) -> P::Block {
        // SAFETY: passed on from the caller.
        unsafe { self.inner.block(range) }
    }

    #[inline]
    unsafe fn items(&self, range: Range<usize>) -> impl Iterator<Item = P::Item> {
        // SAFETY: passed on from the caller.
        unsafe { self.inner.items(range) }
    }

    #[inline]
    unsafe fn narrow(&self, range: Range<usize>) -> Self {
        // SAFETY: passed on from the caller.
        Self { inner: unsafe { self.inner.narrow(range) }, grain: self.grain }
    }

    #[inline]
    unsafe fn cursor(&self, range: Range<usize>) -> impl Cursor<Item = P::Item> {
        // SAFETY: passed on from the caller.
        unsafe { self.inner.cursor(range) }
    }

    fn shape(&self) -> Option<&[usize]> {
        self.inner.shape()
    }

    fn column_major(&self) -> Option<isize> {
        self.inner.column_major()
    }

    fn transpose(&mut self) {
        self.inner.transpose();
    }
}
