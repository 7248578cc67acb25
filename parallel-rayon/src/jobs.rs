//! Running helpers as rayon jobs, but never on top of another job.
//!
//! A worker that waits in `rayon::join` takes other jobs meanwhile. Were it to take a helper, it
//! could enter a loop whose body wants a mutex, whose holder waits for that very `join`.
//!
//! rayon does not say whether a job is nested in another, but the stack does: every job that a
//! worker's main loop starts begins at one depth, and a nested one begins deeper.

use parallel_core::{Helper, os};
use rayon_core::ThreadPool;
use std::sync::{Arc, OnceLock};

/// Fewer bytes of stack than the frames of any job that waits.
const SLACK: usize = 64;

/// Spawns the jobs of one pool, which is rayon's global one where `None` is given.
#[derive(Default)]
pub(crate) struct Jobs {
    /// The depth of a job that is not nested. If it is too great, or unknown, every helper runs.
    top_level: Arc<OnceLock<usize>>,
}

impl Jobs {
    /// Measures the depth, with a job that should be the only one in the pool.
    pub(crate) fn calibrate(&self, pool: Option<&ThreadPool>) {
        self.spawn(pool, None);
    }

    pub(crate) fn lend(&self, pool: Option<&ThreadPool>, helper: Helper) {
        self.spawn(pool, Some(helper));
    }

    /// One closure serves both purposes, so that its frames are the same for both.
    #[inline(never)]
    fn spawn(&self, pool: Option<&ThreadPool>, helper: Option<Helper>) {
        let top_level = Arc::clone(&self.top_level);
        let job = move || match (helper, os::stack_depth()) {
            (None, depth) => depth.into_iter().for_each(|depth| _ = top_level.set(depth)),
            (Some(_), Some(depth)) if top_level.get().is_some_and(|top| depth > top + SLACK) => {}
            (Some(helper), _) => helper.run(),
        };
        match pool {
            Some(pool) => pool.spawn(job),
            None => crate::global::spawn(job),
        }
    }
}
