//! Making an arena, and asking things of it.

use super::config::Config;
use super::directory;
use super::pool::{Pool, Setup};
use super::queue::{Job, Order, Origin};
use super::worker::Worker;
use crate::backend::Backend;
use crate::sched::{current_executor, with_tenancy};
use crate::sys::fork;
use crate::sys::unwind::lock;
use std::ops::Deref;
use std::sync::Arc;

/// One of rayon's thread pools. `rayon_core::ThreadPool` documents its methods.
#[repr(transparent)]
pub struct Arena(Arc<Pool>);

/// A handle to an arena.
pub struct OwnedArena {
    arena: Arena,
    /// The arena's threads exit once this has been dropped, and the jobs are done.
    is_last: bool,
}

impl OwnedArena {
    /// A new arena, and the workers that the caller must start.
    pub fn new<B: Backend>(config: Config) -> (Self, Vec<Worker>) {
        let setup = Setup::new::<B>(false);
        let threads =
            config.threads.filter(|_| !setup.is_serial).unwrap_or_else(setup.process_threads);
        let _ = (setup.fixed_threads.set(threads.max(1)), setup.config.set(config));
        let pool = Pool::new(Arc::new(setup), threads.max(1));
        let workers = if pool.has_fixed_workers() { pool.crew().enlist(&pool) } else { Vec::new() };
        (Self { arena: Arena(pool), is_last: true }, workers)
    }

    /// The arena whose threads plain loops use, if they start here. Dropping this has no effect.
    pub fn current<B: Backend>() -> Self {
        let borrowed =
            super::lender::borrowed().filter(|_| current_executor() == 0 && !super::is_member());
        let pool =
            borrowed.unwrap_or_else(|| super::with_current::<B, _>(|own| Arc::clone(own.pool())));
        Self { arena: Arena(pool), is_last: false }
    }

    /// Like [`new`](Self::new), for the global arena. `None` if that has been configured or used.
    /// `set_threads` is given a count that the config has.
    pub fn configure_global<B: Backend>(
        config: Config,
        set_threads: impl FnOnce(usize),
    ) -> Option<(Self, Vec<Worker>)> {
        let pool = directory::global::<B>();
        let threads = config.threads.filter(|_| !pool.is_serial).unwrap_or_else(|| pool.threads());
        let (is_explicit, spawner) = (config.threads.is_some(), pool.spawner());
        // Declared before the lock, so that a config that has come too late is dropped after it.
        let mut config = Some(config);
        let mut current = lock(&pool.crew);
        fork::excluded(|| {
            let config = config.take_if(|_| pool.setup.config.get().is_none())?;
            if config.is_particular() {
                let _ = pool.setup.fixed_threads.set(threads.max(1));
            }
            pool.setup.config.set(config).ok().map(|()| pool.apply_config(threads.max(1)))
        })?;
        // Plain loops may have had threads already, which lack what the config asks for.
        let crew = pool.has_fixed_workers().then(|| pool.new_crew(spawner.clone()));
        let workers = crew.as_ref().map(|crew| crew.enlist(pool)).unwrap_or_default();
        let earlier = crew.and_then(|crew| current.replace(crew));
        drop(current);
        directory::dismiss(earlier);
        if is_explicit {
            set_threads(threads);
        }
        Some((Self { arena: Arena(Arc::clone(pool)), is_last: false }, workers))
    }
}

impl Deref for OwnedArena {
    type Target = Arena;

    #[inline]
    fn deref(&self) -> &Arena {
        &self.arena
    }
}

impl Drop for OwnedArena {
    fn drop(&mut self) {
        let pool = self.pool();
        if self.is_last {
            pool.see_off();
            let crew = lock(&pool.crew).clone();
            directory::dismiss(crew);
        }
    }
}

#[expect(missing_docs)]
impl Arena {
    #[inline]
    pub(super) fn of(pool: &Arc<Pool>) -> &Self {
        // SAFETY: the type is a transparent wrapper.
        unsafe { &*std::ptr::from_ref(pool).cast() }
    }

    #[inline]
    pub(super) fn pool(&self) -> &Arc<Pool> {
        self.0.here()
    }

    #[inline]
    pub fn threads(&self) -> usize {
        self.pool().threads()
    }

    /// Whether the caller has an index in this arena.
    pub fn is_current(&self) -> bool {
        super::current::with_own(|own| own.is_some_and(|own| Arc::ptr_eq(own, self.pool())))
    }

    #[inline]
    pub fn install<R: Send>(&self, f: impl FnOnce() -> R + Send) -> R {
        let (pool, mut f, mut result) = (self.pool(), Some(f), None);
        let run: &mut (dyn FnMut() + Send) = &mut || result = f.take().map(|f| f());
        if pool.has_caller() {
            run()
        } else {
            pool.enter(run)
        }
        result.expect("it has run, or its panic has been resumed")
    }

    pub fn spawn(&self, order: Order, f: impl FnOnce() + Send + 'static) {
        self.pool().spawn(order, Job::detached(f));
    }
}

impl Job {
    /// A job that nobody waits for, whose panic goes to the handler of the arena that runs it.
    pub(super) fn detached(f: impl FnOnce() + Send + 'static) -> Self {
        let run =
            || with_tenancy(|own| own.expect("a job has a seat").pool().config().supervise(f));
        Self { run: Box::new(run), done: None }
    }
}

impl Pool {
    /// Queues a job with those of the caller's seat, if it has one here.
    pub(super) fn spawn(self: &Arc<Self>, order: Order, job: Job) {
        let order = if self.config().breadth_first { Order::Fifo } else { order };
        let seat =
            with_tenancy(|tenancy| tenancy.filter(|own| Arc::ptr_eq(own.pool(), self))?.seat());
        self.submit(seat.map_or(Origin::Outside, |seat| Origin::Seat(seat, order)), job);
    }
}
