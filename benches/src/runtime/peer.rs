//! Block loops for other runtimes, made as their users make them: a loop over equal pieces.

use std::ops::Range;

use examples::Sums;

use super::Runtime;

/// Pieces for each thread under a schedule that balances the load. A static one takes one.
pub const BALANCED: usize = 8;

/// Another library's loop over indices.
///
/// # Safety
///
/// Both loops pass on each index below `count` at most once, and return after the last body has.
pub unsafe trait Peer: Sync {
    /// The number of pieces to cut a range into.
    fn pieces(&self) -> usize;

    /// Calls `body` on each index.
    fn each(&self, count: usize, body: impl Fn(usize) + Sync);

    /// Adds up `body` over the indices, by the library's own reduction.
    fn reduce(&self, count: usize, body: impl Fn(usize) -> Sums + Sync) -> Sums;

    /// See [`Runtime::enter`].
    fn install<T: Send>(&self, caller: impl FnOnce() -> T + Send) -> T {
        caller()
    }
}

// SAFETY: the pieces are disjoint, and a `Peer` asks for each once.
unsafe impl<P: Peer> Runtime for P {
    fn items(&self, len: usize, body: impl Fn(usize) + Sync) {
        self.each(len, body);
    }

    fn blocks(&self, len: usize, body: impl Fn(Range<usize>) + Sync) {
        let (count, piece) = cut(len, self.pieces());
        self.each(count, move |index| body(piece(index)));
    }

    fn sum(&self, len: usize, body: impl Fn(Range<usize>) -> Sums + Sync) -> Sums {
        let (count, piece) = cut(len, self.pieces());
        self.reduce(count, move |index| body(piece(index)))
    }

    fn enter<T: Send>(&self, caller: impl FnOnce() -> T + Send) -> T {
        self.install(caller)
    }
}

/// Cuts `0..len` into at most `pieces`: how many there are, and the range of each.
fn cut(len: usize, pieces: usize) -> (usize, impl Fn(usize) -> Range<usize>) {
    let size = len.div_ceil(pieces).max(1);
    (len.div_ceil(size), move |index| index * size..len.min((index + 1) * size))
}
