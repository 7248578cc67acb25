//! Running a closure on every thread of a pool.

use parallel_core::arena;
use parallel_select::Chosen;
use std::marker::PhantomData;

/// [`ThreadPool::broadcast`](crate::ThreadPool::broadcast) in the current pool.
///
/// ```
/// let indexes = rayon_core::broadcast(|thread| thread.index());
/// assert!(indexes.into_iter().eq(0..rayon_core::current_num_threads()));
/// ```
pub fn broadcast<OP, R>(op: OP) -> Vec<R>
where
    OP: Fn(BroadcastContext<'_>) -> R + Sync,
    R: Send,
{
    arena::with_current::<Chosen, _>(|arena| arena.broadcast(with_context(&op)))
}

/// [`ThreadPool::spawn_broadcast`](crate::ThreadPool::spawn_broadcast) in the current pool.
pub fn spawn_broadcast<OP>(op: OP)
where
    OP: Fn(BroadcastContext<'_>) + Send + Sync + 'static,
{
    arena::with_current::<Chosen, _>(|arena| arena.spawn_broadcast(with_context(op)));
}

/// Turns `op` into a function of a thread's index and the number of threads.
pub(crate) fn with_context<R>(
    op: impl Fn(BroadcastContext<'_>) -> R,
) -> impl Fn(usize, usize) -> R {
    move |index, num_threads| op(BroadcastContext::new(index, num_threads))
}

/// What a broadcast tells its closure on each thread.
#[derive(Debug)]
pub struct BroadcastContext<'a> {
    index: usize,
    num_threads: usize,
    /// Neither `Send` nor `Sync`.
    local: PhantomData<&'a mut dyn Fn()>,
}

impl BroadcastContext<'_> {
    pub(crate) fn new(index: usize, num_threads: usize) -> Self {
        Self { index, num_threads, local: PhantomData }
    }

    /// This thread's index, which is below [`num_threads`](Self::num_threads).
    #[inline]
    pub fn index(&self) -> usize {
        self.index
    }

    /// How many threads the broadcast runs on.
    #[inline]
    pub fn num_threads(&self) -> usize {
        self.num_threads
    }
}
