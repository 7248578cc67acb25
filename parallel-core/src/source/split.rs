//! Sources of the user's own, which need no `unsafe`.
//!
//! Nothing here trusts them: a piece of the wrong length is a panic.

use super::{Parts, Seal, Source};
use crate::sys::sync::Mutex;
use crate::sys::unwind::lock;
use std::ops::Range;
use std::sync::Arc;

/// A sequence that can be cut in two. Every such type is a [`Source`], whose blocks are pieces of it.
///
/// A loop cuts off each block as a thread asks for it, so `split_at` should take constant time.
/// A loop panics if a piece has another length than it should.
///
/// A `VecDeque` is two slices:
///
/// ```
/// use std::collections::VecDeque;
///
/// struct Ring<'a, T>(&'a mut [T], &'a mut [T]);
///
/// impl<'a, T: Send> parallel::Split for Ring<'a, T> {
///     type Item = &'a mut T;
///
///     fn len(&self) -> usize {
///         self.0.len() + self.1.len()
///     }
///
///     fn split_at(self, index: usize) -> (Self, Self) {
///         let in_front = index.min(self.0.len());
///         let (front, back) = (self.0.split_at_mut(in_front), self.1.split_at_mut(index - in_front));
///         (Ring(front.0, back.0), Ring(front.1, back.1))
///     }
///
///     fn into_items(self) -> impl Iterator<Item = &'a mut T> {
///         self.0.iter_mut().chain(self.1)
///     }
/// }
///
/// let mut queue = VecDeque::from([2, 3]);
/// queue.push_front(1);
/// let (front, back) = queue.as_mut_slices();
/// parallel::for_each((Ring(front, back), &[10, 20, 30]), |(item, more)| *item += more);
/// assert_eq!(queue, [11, 22, 33]);
/// ```
#[allow(clippy::len_without_is_empty, reason = "loops have no use for it")]
pub trait Split: Send + Sized {
    /// One element.
    type Item;

    /// The number of items.
    fn len(&self) -> usize;

    /// The items before `index`, and the others. `index` is above 0 and below the length.
    ///
    /// If it panics, the loop resumes either that panic or one about the piece that was lost.
    fn split_at(self, index: usize) -> (Self, Self);

    /// The items, in order.
    fn into_items(self) -> impl Iterator<Item = Self::Item>;
}

#[diagnostic::do_not_recommend]
impl<S: Split> Source for S {
    type Item = S::Item;
    type Block = S;
    type Parts = Pieces<S>;

    fn into_parts(self, _: Seal) -> Pieces<S> {
        let len = self.len();
        Pieces::new(len, 0..len, self)
    }
}

/// The pieces of a source that have not been taken, in order.
#[doc(hidden)]
pub struct Pieces<S> {
    len: usize,
    left: Arc<Mutex<Vec<Piece<S>>>>,
}

/// Some items of a source, and their indices.
type Piece<S> = (Range<usize>, S);

impl<S> Clone for Pieces<S> {
    fn clone(&self) -> Self {
        Self { len: self.len, left: Arc::clone(&self.left) }
    }
}

impl<S: Split> Pieces<S> {
    fn new(len: usize, range: Range<usize>, piece: S) -> Self {
        Self { len, left: Arc::new(Mutex::new(vec![(range, piece)])) }
    }

    fn take(&self, range: Range<usize>) -> S {
        let mut left = lock(&self.left);
        let mut at = left.partition_point(|(piece, _)| piece.end < range.end);
        let found = left.get(at).is_some_and(|(piece, _)| piece.start <= range.start);
        assert!(found, "a piece of the source was lost to a panic in `Split::split_at`");
        let (whole, mut piece) = left.remove(at);
        if whole.start < range.start {
            let (before, rest) = cut(piece, whole.clone(), range.start);
            left.insert(at, (whole.start..range.start, before));
            (piece, at) = (rest, at + 1);
        }
        if range.end < whole.end {
            let (wanted, after) = cut(piece, range.start..whole.end, range.end);
            left.insert(at, (range.end..whole.end, after));
            piece = wanted;
        }
        piece
    }
}

/// Cuts `piece`, which holds the items `range` of its source, before the item `index` of the source.
fn cut<S: Split>(piece: S, range: Range<usize>, index: usize) -> (S, S) {
    let due = [index - range.start, range.end - index];
    let (before, after) = piece.split_at(due[0]);
    let found = [before.len(), after.len()];
    assert!(found == due, "`Split::split_at` gave pieces of {found:?} items instead of {due:?}");
    (before, after)
}

// SAFETY: pieces are owned values, and `Counted` yields exactly the items asked for.
unsafe impl<S: Split> Parts for Pieces<S> {
    type Item = S::Item;
    type Block = S;

    fn len(&self) -> usize {
        self.len
    }

    unsafe fn block(&self, range: Range<usize>) -> S {
        self.take(range)
    }

    #[inline]
    unsafe fn items(&self, range: Range<usize>) -> impl Iterator<Item = S::Item> {
        Counted { left: range.len(), items: self.take(range).into_items() }
    }

    unsafe fn narrow(&self, range: Range<usize>) -> Self {
        Self::new(self.len, range.clone(), self.take(range))
    }
}

/// Panics unless `items` has exactly `left` items.
struct Counted<I> {
    items: I,
    left: usize,
}

#[cold]
fn miscounted() -> ! {
    panic!("`Split::into_items` gave another number of items than `Split::len`")
}

impl<I: Iterator> Iterator for Counted<I> {
    type Item = I::Item;

    #[inline]
    fn next(&mut self) -> Option<I::Item> {
        self.left = self.left.checked_sub(1)?;
        let Some(item) = self.items.next() else { miscounted() };
        if self.left == 0 && self.items.next().is_some() {
            miscounted();
        }
        Some(item)
    }

    #[inline]
    fn fold<A, F: FnMut(A, I::Item) -> A>(self, first: A, mut f: F) -> A {
        let Self { items, mut left } = self;
        let result = items.fold(first, |result, item| {
            let rest = left.checked_sub(1).unwrap_or_else(|| miscounted());
            let result = f(result, item);
            // Only now, as the iterator could catch a panic of `f` and go on.
            left = rest;
            result
        });
        if left > 0 {
            miscounted();
        }
        result
    }
}
