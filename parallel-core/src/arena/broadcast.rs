//! Running a closure on every worker of an arena.

use super::current::{Reach, run_job};
use super::handle::Arena;
use super::latch::Latch;
use super::pool::Pool;
use super::queue::{Job, Order};
use crate::sched::{self, with_tenancy};
use crate::sys::sync::Mutex;
use crate::sys::unwind::{self, lock};
use std::panic::resume_unwind;
use std::sync::Arc;

impl Pool {
    /// Binds the arena, and gives each worker the job that `job` makes of its index and their number.
    ///
    /// # Panics
    ///
    /// Before it makes any job, if a thread cannot be started.
    pub(super) fn post(self: &Arc<Self>, job: impl Fn(usize, usize) -> Job) {
        if self.is_serial {
            return self.spawn(Order::Fifo, job(0, 1));
        }
        self.bind();
        let posted = self.with_crew(|crew, mut state| {
            let threads = crew.threads();
            crew.grow(&mut state, threads)?;
            state.is_bound = true;
            crew.post(state, (0..threads).map(|index| job(index, threads)).collect());
            std::io::Result::Ok(())
        });
        posted.unwrap_or_else(|error| panic!("a thread pool cannot start a thread: {error}"));
    }
}

#[expect(missing_docs)]
impl Arena {
    pub fn broadcast<R: Send>(&self, f: impl Fn(usize, usize) -> R + Sync) -> Vec<R> {
        let pool = self.pool();
        if pool.is_serial {
            return self.install(|| {
                with_tenancy(|own| while own.is_some_and(|own| run_job(own, Reach::Arena)) {});
                vec![f(0, 1)]
            });
        }
        let (latch, results) = (Latch::new(), Mutex::new(Vec::new()));
        let run = |index, threads| {
            let result = unwind::catch(|| f(index, threads));
            lock(&results).push((index, result));
        };
        let (run, is_elsewhere) = (&run, !self.is_current());
        // SAFETY: once a job is made, nothing unwinds until the latch is open.
        pool.post(|index, threads| unsafe { latch.job(Box::new(move || run(index, threads))) });
        unwind::or_abort(|| sched::absent(is_elsewhere, || latch.wait()));
        let mut results = std::mem::take(&mut *lock(&results));
        results.sort_unstable_by_key(|(index, _)| *index);
        let results: Result<_, _> = results.into_iter().map(|(_, result)| result).collect();
        results.unwrap_or_else(|payload| resume_unwind(payload))
    }

    pub fn spawn_broadcast(&self, f: impl Fn(usize, usize) + Send + Sync + 'static) {
        let f = Arc::new(f);
        self.pool().post(|index, threads| {
            let f = Arc::clone(&f);
            Job::detached(move || f(index, threads))
        });
    }
}
