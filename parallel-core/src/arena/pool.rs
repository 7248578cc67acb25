//! One arena in one process: its settings, its seats and its current crew.

use super::config::Config;
use super::crew::{Crew, Locked};
use super::worker::with_member;
use super::{directory, lender};
use crate::backend::{Backend, Lending};
use crate::sched::{self, Registry, Seats, Tenancy};
use crate::sys::fork;
use crate::sys::process::{self, Guarded};
use crate::sys::sync::{AtomicBool, Mutex};
use crate::sys::unwind::lock;
use crate::threads::{Spawner, hold_library};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, OnceLock};

/// What an arena keeps across a fork.
pub(super) struct Setup {
    /// The global arena has none until it is configured, or rayon first uses it.
    pub(super) config: OnceLock<Config>,
    /// Unset while the count is the process's.
    pub(super) fixed_threads: OnceLock<usize>,
    pub(super) process_threads: fn() -> usize,
    pub(super) release: fn(),
    /// The forks that had happened when the arena was made.
    forks: u32,
    is_global: bool,
    pub(super) is_serial: bool,
    names: Guarded<BTreeMap<usize, String>>,
}

impl Setup {
    pub(super) fn new<B: Backend>(is_global: bool) -> Self {
        Self {
            config: OnceLock::new(),
            fixed_threads: OnceLock::new(),
            process_threads: sched::process_threads::<B>,
            release: B::release,
            forks: fork::count(),
            is_global,
            is_serial: B::LENDING == Lending::None,
            names: Guarded::new(BTreeMap::new()),
        }
    }

    pub(super) fn name(&self, index: usize) -> Option<String> {
        self.names.get(&process::lock()).get(&index).cloned()
    }

    pub(super) fn set_name(&self, index: usize, name: String) {
        self.names.get(&process::lock()).insert(index, name);
    }
}

pub(super) struct Pool {
    pub(super) setup: Arc<Setup>,
    pub(super) forks: u32,
    /// The pool that stands in for this one in a forked child.
    heir: OnceLock<Arc<Pool>>,
    /// The backend has no threads, so jobs run on those that come by.
    pub(super) is_serial: bool,
    pub(super) seats: Seats,
    /// Only the workers take part. The arena's own registry exists before this is raised.
    pub(super) is_bound: AtomicBool,
    /// Jobs have been queued when no thread could be started for them. It is only a hint.
    pub(super) is_unstaffed: std::sync::atomic::AtomicBool,
    has_adopted_thread: std::sync::atomic::AtomicBool,
    /// Locked before a crew's state.
    pub(super) crew: Mutex<Option<Arc<Crew>>>,
    /// Where there are no threads, those on which the start handler has run.
    pub(super) greeted: Mutex<BTreeSet<usize>>,
}

impl Tenancy<'_> {
    #[inline]
    pub(super) fn pool(&self) -> &Arc<Pool> {
        self.seating.arena.downcast_ref().expect("only a pool makes a seating")
    }
}

impl Pool {
    /// Takes no lock. `threads` is the likely count.
    pub(super) fn new(setup: Arc<Setup>, threads: usize) -> Arc<Self> {
        let pool = Arc::new(Self {
            forks: fork::count(),
            heir: OnceLock::new(),
            is_serial: setup.is_serial,
            seats: Seats::new(threads),
            is_bound: AtomicBool::new(false),
            is_unstaffed: setup.is_serial.into(),
            has_adopted_thread: false.into(),
            crew: Mutex::new(None),
            greeted: Mutex::default(),
            setup,
        });
        pool.apply_config(threads);
        pool
    }

    /// Makes the pool what its config says, and forgets that it has broadcast.
    pub(super) fn apply_config(self: &Arc<Self>, threads: usize) {
        let is_bound = self.config().is_particular() && !self.is_serial;
        self.seats.is_soft.store(self.setup.is_global && self.config().threads.is_none(), Relaxed);
        if is_bound || !(self.setup.is_global || self.is_serial) {
            self.make_registry(threads);
        }
        self.is_bound.store(is_bound, Release);
    }

    fn make_registry(self: &Arc<Self>, threads: usize) {
        self.seats.registry.get_or_init(|| Registry::of_arena(threads, lender::of_arena(self)));
    }

    /// This arena's pool in this process: after a fork, one with no jobs and no threads.
    #[inline]
    pub(super) fn here(self: &Arc<Self>) -> &Arc<Self> {
        if self.forks == fork::count() { self } else { self.heir() }
    }

    #[cold]
    fn heir(self: &Arc<Self>) -> &Arc<Self> {
        let make = || {
            let threads = self.threads();
            // Other threads may have been in the middle of changing it.
            std::mem::forget(Arc::clone(self));
            fork::excluded(|| self.heir.get_or_init(|| Self::new(Arc::clone(&self.setup), threads)))
        };
        self.heir.get().unwrap_or_else(make).here()
    }

    pub(super) fn config(&self) -> &Config {
        static DEFAULT: Config = Config::new();
        self.setup.config.get().unwrap_or(&DEFAULT)
    }

    #[inline]
    pub(super) fn threads(&self) -> usize {
        self.setup.fixed_threads.get().copied().unwrap_or_else(self.setup.process_threads)
    }

    #[inline]
    pub(super) fn is_global(&self) -> bool {
        self.setup.is_global
    }

    #[inline]
    pub(super) fn is_bound(&self) -> bool {
        self.is_bound.load(Acquire)
    }

    /// Closes the arena to guests.
    pub(super) fn bind(self: &Arc<Self>) {
        if !self.is_bound() {
            self.make_registry(self.threads());
            self.is_bound.store(true, Release);
        }
    }

    /// Whether the builder has workers to start or adopt.
    pub(super) fn has_fixed_workers(&self) -> bool {
        self.is_bound() || self.config().adopts_caller
    }

    pub(super) fn has_adopted_thread(&self) -> bool {
        self.has_adopted_thread.load(Relaxed)
    }

    pub(super) fn set_adopted_thread(&self) {
        self.has_adopted_thread.store(!self.is_serial, Relaxed);
    }

    /// The crew that takes new work.
    pub(super) fn crew(self: &Arc<Self>) -> Arc<Crew> {
        let current = |crew: &Option<Arc<Crew>>| crew.clone().filter(|crew| !crew.is_retired());
        let known = current(&lock(&self.crew));
        known.unwrap_or_else(|| {
            let spawner = self.spawner();
            let mut crew = lock(&self.crew);
            current(&crew)
                .unwrap_or_else(|| Arc::clone(crew.insert(self.new_crew(spawner.clone()))))
        })
    }

    /// For a new crew. Call it, and drop the result, with no lock held.
    pub(super) fn spawner(&self) -> Option<Spawner> {
        (!self.is_serial).then(|| Spawner::shared(hold_library()))
    }

    pub(super) fn new_crew(self: &Arc<Self>, spawner: Option<Spawner>) -> Arc<Crew> {
        if self.is_serial {
            return Crew::new(None, 1, None);
        }
        let crew = Crew::new(Some(Arc::clone(self)), self.threads(), spawner);
        if !self.config().has_custom_threads || self.forks != self.setup.forks {
            directory::add(&crew);
        }
        crew
    }

    /// The crew of which the caller is a thread, if that is one of this arena's.
    pub(super) fn callers_crew(self: &Arc<Self>) -> Option<Arc<Crew>> {
        with_member(|member| member.filter(|own| Arc::ptr_eq(&own.pool, self))?.crew.clone())
    }

    /// Calls `f` with the lock of the crew for work that comes from here. That is a worker's own,
    /// so that a termination waits for all that the jobs accepted before it give rise to.
    pub(super) fn with_crew<R>(self: &Arc<Self>, f: impl FnOnce(&Arc<Crew>, Locked<'_>) -> R) -> R {
        with_member(|member| {
            let own =
                member.filter(|own| Arc::ptr_eq(&own.pool, self)).and_then(|own| own.crew.as_ref());
            if let Some((crew, state)) = own.and_then(|crew| Some((crew, crew.lock_open()?))) {
                return f(crew, state);
            }
            loop {
                let crew = self.crew();
                if let Some(state) = crew.lock_open() {
                    return f(&crew, state);
                }
            }
        })
    }

    /// Has the scheduler let go of the threads that it has been lent.
    pub(super) fn retire_helpers(&self, also_shared: bool) {
        let shared = (also_shared && self.is_global()).then(Registry::shared);
        let own = self.seats.registry.get().map(|registry| &**registry);
        own.into_iter().chain(shared).for_each(|registry| registry.idle.retire());
    }
}
