//! A pool that a program has built.

use crate::broadcast::with_context;
use crate::{BroadcastContext, Scope, ScopeFifo, Yield};
use parallel_core::arena::{Arena, Order, OwnedArena};
use std::fmt;

/// A set of threads, from [`ThreadPoolBuilder::build`](crate::ThreadPoolBuilder::build).
///
/// Dropping it does not wait: its threads finish the spawned jobs, and then exit. A termination by
/// `parallel`'s shared manager ends them too, and the next call starts new ones.
pub struct ThreadPool(pub(crate) OwnedArena);

impl ThreadPool {
    /// Runs `op` with this as the current pool. It may run on another thread than the caller's.
    ///
    /// # Panics
    ///
    /// If `op` does.
    #[inline]
    pub fn install<OP, R>(&self, op: OP) -> R
    where
        OP: FnOnce() -> R + Send,
        R: Send,
    {
        self.0.install(op)
    }

    /// Runs `op` once on each of the pool's threads, after the jobs that the thread has spawned,
    /// and returns the results in the order of their indexes.
    ///
    /// From then on only those threads do the pool's work, so it meets the thread-locals that `op`
    /// has set.
    ///
    /// # Panics
    ///
    /// Resumes one of the panics of `op`, once it has ended on every thread.
    pub fn broadcast<OP, R>(&self, op: OP) -> Vec<R>
    where
        OP: Fn(BroadcastContext<'_>) -> R + Sync,
        R: Send,
    {
        self.0.broadcast(with_context(&op))
    }

    /// Like [`broadcast`](Self::broadcast), without waiting. Panics go to the pool's handler.
    pub fn spawn_broadcast<OP>(&self, op: OP)
    where
        OP: Fn(BroadcastContext<'_>) + Send + Sync + 'static,
    {
        self.0.spawn_broadcast(with_context(op));
    }

    /// The most closures that the pool runs at once.
    #[inline]
    pub fn current_num_threads(&self) -> usize {
        self.0.threads()
    }

    /// [`current_thread_index`](crate::current_thread_index), if this is the caller's pool.
    #[inline]
    pub fn current_thread_index(&self) -> Option<usize> {
        self.0.is_current().then(crate::current_thread_index)?
    }

    /// [`current_thread_has_pending_tasks`](crate::current_thread_has_pending_tasks), if this is
    /// the caller's pool.
    pub fn current_thread_has_pending_tasks(&self) -> Option<bool> {
        self.0.is_current().then(crate::current_thread_has_pending_tasks)?
    }

    /// [`yield_now`](crate::yield_now), if this is the caller's pool.
    pub fn yield_now(&self) -> Option<Yield> {
        self.0.is_current().then(crate::yield_now)?
    }

    /// [`yield_local`](crate::yield_local), if this is the caller's pool.
    pub fn yield_local(&self) -> Option<Yield> {
        self.0.is_current().then(crate::yield_local)?
    }

    /// [`join`](crate::join()) in this pool.
    pub fn join<A, B, RA, RB>(&self, oper_a: A, oper_b: B) -> (RA, RB)
    where
        A: FnOnce() -> RA + Send,
        B: FnOnce() -> RB + Send,
        RA: Send,
        RB: Send,
    {
        self.install(move || crate::join(oper_a, oper_b))
    }

    /// [`scope`](crate::scope()) in this pool.
    pub fn scope<'scope, OP, R>(&self, op: OP) -> R
    where
        OP: FnOnce(&Scope<'scope>) -> R + Send,
        R: Send,
    {
        self.install(move || crate::scope(op))
    }

    /// [`scope_fifo`](crate::scope_fifo) in this pool.
    pub fn scope_fifo<'scope, OP, R>(&self, op: OP) -> R
    where
        OP: FnOnce(&ScopeFifo<'scope>) -> R + Send,
        R: Send,
    {
        self.install(move || crate::scope_fifo(op))
    }

    /// [`in_place_scope`](crate::in_place_scope), with its tasks in this pool.
    pub fn in_place_scope<'scope, OP, R>(&self, op: OP) -> R
    where
        OP: FnOnce(&Scope<'scope>) -> R,
    {
        Scope::open(&self.0, op)
    }

    /// [`in_place_scope_fifo`](crate::in_place_scope_fifo), with its tasks in this pool.
    pub fn in_place_scope_fifo<'scope, OP, R>(&self, op: OP) -> R
    where
        OP: FnOnce(&ScopeFifo<'scope>) -> R,
    {
        ScopeFifo::open(&self.0, op)
    }

    /// [`spawn`](crate::spawn()) in this pool.
    pub fn spawn<OP>(&self, op: OP)
    where
        OP: FnOnce() + Send + 'static,
    {
        self.0.spawn(Order::Lifo, op);
    }

    /// [`spawn_fifo`](crate::spawn_fifo) in this pool.
    pub fn spawn_fifo<OP>(&self, op: OP)
    where
        OP: FnOnce() + Send + 'static,
    {
        self.0.spawn(Order::Fifo, op);
    }
}

impl fmt::Debug for ThreadPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadPool").field("num_threads", &self.current_num_threads()).finish()
    }
}

/// For `parallel::rayon_pool`. Not part of rayon's API.
#[doc(hidden)]
impl From<OwnedArena> for ThreadPool {
    fn from(arena: OwnedArena) -> Self {
        Self(arena)
    }
}

/// For `parallel::borrow_rayon_pool`. Not part of rayon's API.
#[doc(hidden)]
impl AsRef<Arena> for ThreadPool {
    fn as_ref(&self) -> &Arena {
        &self.0
    }
}
