//! Lending a crew's threads to the scheduler, as its helpers.

use super::crew::{Crew, Locked};
use super::directory;
use super::handle::Arena;
use super::pool::Pool;
use crate::backend::{self, Backend, Helper};
use crate::sched::MakeLender;
use crate::sys::process::{self, Guarded};
use crate::sys::sync::{Mutex, global};
use crate::sys::unwind::lock;
use crate::threads::Spawner;
use std::sync::Arc;

/// Something that keeps an arena alive.
type Loan = Arc<dyn AsRef<Arena> + Send + Sync>;

global! {
    /// The arena that lends its threads to plain loops, in place of the global one.
    static BORROWED: Guarded<Option<Loan>> = Guarded::new(None);
}

/// Lends threads for one epoch of a registry.
struct Lender<F> {
    /// Gives the arena whose threads should do, if there is one.
    arena: F,
    threads: usize,
    /// It is retired when the epoch ends.
    spawner: Spawner,
    /// Threads for this lender alone.
    private: Mutex<Option<Arc<Crew>>>,
}

impl<F: Fn() -> Option<Arc<Pool>> + Send + Sync + 'static> Lender<F> {
    fn make(arena: F, threads: usize, spawner: Spawner) -> Arc<dyn backend::Pool> {
        Arc::new(Self { arena, threads, spawner, private: Mutex::new(None) })
    }

    /// Calls `f` with the crew to lend from, and its lock. Work from before a termination never
    /// gives an arena a new crew, which nobody would end.
    fn with_crew<R>(&self, f: impl FnOnce(&Arc<Crew>, Locked<'_>) -> R) -> R {
        if let Some(pool) = (self.arena)() {
            let current = || (!self.spawner.is_retired()).then(|| pool.crew());
            let crew = pool.callers_crew().or_else(current);
            if let Some(crew) = crew.filter(|crew| crew.threads() >= self.threads)
                && let Some(state) = crew.lock_open()
            {
                return f(&crew, state);
            }
        }
        let new = || Crew::new(None, self.threads, Some(self.spawner.clone()));
        let crew = Arc::clone(lock(&self.private).get_or_insert_with(new));
        f(&crew, crew.lock())
    }
}

impl<F: Fn() -> Option<Arc<Pool>> + Send + Sync + 'static> backend::Pool for Lender<F> {
    fn grow(&self, threads: usize) -> bool {
        self.with_crew(|crew, mut state| {
            // A thread that runs a job is no helper meanwhile.
            let wanted = threads + state.unfinished;
            crew.grow(&mut state, wanted).is_ok()
        })
    }

    fn lend(&self, helper: Helper) {
        // One that is not taken is dropped after the lock, since that takes the scheduler's.
        let mut helper = Some(helper);
        self.with_crew(|crew, mut state| {
            let has_thread = crew.grow(&mut state, 1).is_ok();
            state.helpers.extend(helper.take_if(|_| has_thread));
            crew.unlock(state);
        });
    }
}

impl<F> Drop for Lender<F> {
    fn drop(&mut self) {
        lock(&self.private).take().inspect(|crew| crew.close());
    }
}

/// For the registry of `pool` itself.
pub(super) fn of_arena(pool: &Arc<Pool>) -> MakeLender {
    let pool = Arc::downgrade(pool);
    Box::new(move |threads, spawner| {
        let pool = pool.clone();
        Lender::make(move || pool.upgrade(), threads, spawner)
    })
}

/// [`Backend::pool`] for a backend whose plain loops share their threads with the global arena.
pub fn lender<B: Backend>(threads: usize, spawner: Spawner) -> Arc<dyn backend::Pool> {
    let is_shared = spawner.is_shared();
    let arena = || borrowed().unwrap_or_else(|| Arc::clone(directory::global::<B>()));
    Lender::make(move || is_shared.then(arena), threads, spawner)
}

pub(super) fn borrowed() -> Option<Arc<Pool>> {
    let loan = BORROWED.get(&process::lock()).clone()?;
    Some(Arc::clone((*loan).as_ref().pool()))
}

/// Has [`lender`] lend the threads of this arena from now on, or again those of the global one.
pub fn borrow(arena: Option<Loan>) {
    let earlier = std::mem::replace(&mut *BORROWED.get(&process::lock()), arena);
    drop(earlier);
}
