//! Sharing threads with rayon code. Only `bundled` has a pool to share.

use crate::TooManyThreads;
use rayon_core::ThreadPool;
use std::sync::Arc;

cfg_if::cfg_if! {
    if #[cfg(all(any(feature = "bundled", feature = "default"), not(any(feature = "system", feature = "off"))))] {
        parallel_core::if_patched!({
            use crate::backend::Chosen;
            use parallel_core::arena;

            fn borrow(pool: Option<Arc<ThreadPool>>) -> Result<(), TooManyThreads> {
                pool.iter().try_for_each(|pool| crate::set_threads(pool.current_num_threads()))?;
                arena::borrow(pool.map(|pool| pool as _));
                parallel_core::replace_pool();
                Ok(())
            }

            fn current() -> Option<Arc<ThreadPool>> {
                Some(Arc::new(arena::OwnedArena::current::<Chosen>().into()))
            }
        } else {
            use parallel_rayon::{borrow, current};
        });
    } else {
        fn borrow(_: Option<Arc<ThreadPool>>) -> Result<(), TooManyThreads> {
            Ok(())
        }

        fn current() -> Option<Arc<ThreadPool>> {
            None
        }
    }
}

/// The rayon pool behind loops started here: in a task, that of its stream. Ordinary rayon code runs
/// on it through [`ThreadPool::install`].
///
/// `None` on `system` and `off`. Unless `rayon-core` is patched, it is also `None` when rayon's global
/// pool is borrowed or threads cannot be started, and holding it makes a blocking termination wait, so
/// ask for it each time.
///
/// ```
/// if let Some(pool) = parallel::rayon_pool() {
///     assert_eq!(pool.install(rayon::current_num_threads), parallel::threads());
/// }
/// ```
pub fn rayon_pool() -> Option<Arc<ThreadPool>> {
    current()
}

/// Has plain loops use the application's `pool` and no threads of their own, and
/// [sets their count](crate::set_threads) to its size. No effect on `system` and `off`.
///
/// Call it while the pool is idle. Terminations leave its threads alone. A forked child, which has none of them, makes its own.
///
/// # Errors
///
/// If the pool has more than [`MAX_THREADS`](crate::MAX_THREADS) threads.
pub fn borrow_rayon_pool(pool: Arc<ThreadPool>) -> Result<(), TooManyThreads> {
    borrow(Some(pool))
}

/// [`borrow_rayon_pool`], for rayon's global pool.
///
/// # Errors
///
/// If the pool has more than [`MAX_THREADS`](crate::MAX_THREADS) threads.
pub fn borrow_global_rayon_pool() -> Result<(), TooManyThreads> {
    borrow(None)
}
