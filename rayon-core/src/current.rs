//! The calling thread's place in its pool.

use parallel_core::arena::{self, Reach};
use parallel_select::Chosen;

/// The most threads that a pool can have. A larger request is cut to this.
pub fn max_num_threads() -> usize {
    parallel_core::MAX_THREADS
}

/// The number of threads of the current pool, as `parallel::with_threads` or an executor has
/// narrowed it.
#[inline]
pub fn current_num_threads() -> usize {
    arena::threads::<Chosen>()
}

/// The caller's index in its pool, or `None` outside any pool's work.
///
/// It is below [`current_num_threads`], and no other thread of that pool runs with it meanwhile.
///
/// ```
/// assert_eq!(rayon_core::current_thread_index(), None);
/// let index = rayon_core::scope(|_| rayon_core::current_thread_index());
/// assert!(index.unwrap() < rayon_core::current_num_threads());
/// ```
#[inline]
pub fn current_thread_index() -> Option<usize> {
    arena::thread_index()
}

/// Whether work that this thread has offered is still unstarted, or `None` outside any pool's work.
/// Other threads may take it at any moment.
pub fn current_thread_has_pending_tasks() -> Option<bool> {
    arena::has_pending_work()
}

/// Runs one piece of the current pool's pending work. `None` outside any pool's work.
pub fn yield_now() -> Option<Yield> {
    arena::run_pending(Reach::Arena).map(Yield::new)
}

/// Like [`yield_now`], but only runs work that this thread has offered.
pub fn yield_local() -> Option<Yield> {
    arena::run_pending(Reach::Thread).map(Yield::new)
}

/// What [`yield_now`] or [`yield_local`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Yield {
    /// It ran a piece of work.
    Executed,
    /// It found none.
    Idle,
}

impl Yield {
    fn new(executed: bool) -> Self {
        if executed { Self::Executed } else { Self::Idle }
    }
}
