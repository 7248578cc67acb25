//! Borrowing tasks: a pair, or a set that grows.

use crate::Scope;
use crate::backend::Chosen;

/// Runs `a` and `b`, in parallel if a thread is free, and returns both results.
///
/// A nested `join` costs a few nanoseconds, so recursion needs no cut-off. An idle thread can take `b`
/// at any depth, even while `a` is blocked. With no thread free, `b` runs after `a`.
///
/// ```
/// fn fibonacci(n: u32) -> u64 {
///     if n < 2 {
///         return n.into();
///     }
///     let (a, b) = parallel::join(|| fibonacci(n - 1), || fibonacci(n - 2));
///     a + b
/// }
/// assert_eq!(fibonacci(20), 6765);
/// ```
///
/// # Panics
///
/// Resumes a panic of either, once the other has finished. One that has not started is dropped.
#[inline]
pub fn join<A: Send, B: Send>(
    a: impl FnOnce() -> A + Send,
    b: impl FnOnce() -> B + Send,
) -> (A, B) {
    parallel_core::join::<Chosen, A, B>(a, b)
}

/// Runs `body` on the caller, and returns its result once every task spawned in the scope has run.
///
/// Tasks may borrow from outside the scope, and spawn more. They run in no particular order, and
/// with no thread free only after `body` returns, so they must not count on one another.
///
/// ```
/// let (mut left, mut right) = (0, 0);
/// parallel::scope(|scope| {
///     scope.spawn(|scope| {
///         left = 1;
///         scope.spawn(|_| right = 2);
///     });
/// });
/// assert_eq!((left, right), (1, 2));
/// ```
///
/// # Panics
///
/// Resumes the first panic, once running tasks have finished. The others are dropped.
pub fn scope<'env, R>(body: impl FnOnce(&Scope<'_, 'env>) -> R) -> R {
    parallel_core::scope::<Chosen, R>(body)
}
