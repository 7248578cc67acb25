//! One arena in one process, and the ways into it.

use super::config::Config;
use super::crew::{Crew, Locked};
use super::directory;
use super::latch::Latch;
use super::lender;
use super::queue::{Job, Origin};
use super::worker::{run_nested, take_job, with_member};
use crate::backend::{Backend, Lending};
use crate::sched::{self, Rank, Registry, Seat, Seating, Seats, Tenancy, Want, with_tenancy};
use crate::sys::fork;
use crate::sys::process::{self, Guarded};
use crate::sys::sync::{AtomicBool, Mutex, per_thread};
use crate::sys::unwind::{self, Defer, lock};
use crate::threads::{Spawner, hold_library};
use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::panic::resume_unwind;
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
    is_bound: AtomicBool,
    /// Jobs have been queued when no thread could be started for them. It is only a hint.
    is_unstaffed: std::sync::atomic::AtomicBool,
    has_adopted_thread: std::sync::atomic::AtomicBool,
    /// Locked before a crew's state.
    pub(super) crew: Mutex<Option<Arc<Crew>>>,
    /// Where there are no threads, those on which the start handler has run.
    greeted: Mutex<BTreeSet<usize>>,
}

/// A number that no other thread has had.
fn thread_number() -> usize {
    static THREADS: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(1);
    per_thread! {
        static NUMBER: Cell<Option<usize>> = Cell::new(None);
    }
    NUMBER.with(|cell| {
        let number = cell.get().unwrap_or_else(|| THREADS.fetch_add(1, Relaxed));
        cell.set(Some(number));
        number
    })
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

    /// Whether the caller is in this arena's work, and may go on with it.
    #[inline]
    pub(super) fn has_caller(self: &Arc<Self>) -> bool {
        with_tenancy(|tenancy| {
            tenancy.is_some_and(|tenancy| !tenancy.is_stale() && Arc::ptr_eq(tenancy.pool(), self))
        })
    }

    #[inline]
    fn seating<'a>(self: &'a Arc<Self>, limit: usize, is_bound: bool) -> Seating<'a> {
        let until = (!is_bound).then_some(&self.is_bound);
        Seating { arena: self, seats: Some(&self.seats), limit, until }
    }

    /// Runs `f` from the beginning, in a seat that the caller has taken, of so many `threads`.
    pub(super) fn work<R>(
        self: &Arc<Self>,
        threads: usize,
        is_bound: bool,
        seat: Option<Seat>,
        f: impl FnOnce() -> R,
    ) -> R {
        let own = self.seats.registry.get().filter(|_| is_bound || !self.is_global());
        if let Some(own) = own.filter(|_| self.is_global()) {
            own.idle.resize(threads, true);
        }
        let registry = own.map_or(Registry::shared(), |own| &**own);
        self.seating(threads, is_bound).occupy(seat, Some(registry), f)
    }

    /// [`work`](Self::work), for the worker of this `index` in a bound arena.
    pub(super) fn work_as<R>(
        self: &Arc<Self>,
        threads: usize,
        index: usize,
        f: impl FnOnce() -> R,
    ) -> R {
        self.work(threads, true, self.take_seat(Want::Exactly(index), Rank::Owner), f)
    }

    #[inline]
    fn take_seat(&self, want: Want, rank: Rank) -> Option<Seat> {
        self.seats.try_take(want, false).or_else(|| self.seats.take(want, rank, || false))
    }

    /// Runs `f` in this arena, which the caller is not [in](Self::has_caller): on this thread if it
    /// may, and else on a worker.
    pub(super) fn enter(self: &Arc<Self>, f: &mut (dyn FnMut() + Send)) {
        let is_visitor = with_tenancy(|tenancy| tenancy.is_some());
        // The global arena is narrowed by the caps around the caller. Other arenas have a size.
        let cap = sched::capped_threads().filter(|_| self.is_global() && !is_visitor);
        let (own_seat, is_tied) = with_member(|member| match member {
            Some(member)
                if member.pool.is_bound() && !member.is_exiting.get() && !member.is_spare() =>
            {
                let threads =
                    || member.crew.as_ref().map_or_else(|| self.threads(), |crew| crew.threads());
                (Arc::ptr_eq(&member.pool, self).then(|| (threads(), member.index)), true)
            }
            _ => (None, false),
        });
        sched::absent(true, || {
            if !(is_tied || self.is_bound()) {
                return self.enter_as_guest(is_visitor, true, f);
            }
            let mut capped = || match cap {
                Some(threads) => sched::with_threads(threads, &mut *f),
                None => f(),
            };
            match own_seat {
                Some((threads, index)) => self.work_as(threads, index, capped),
                None => self.hand_over(is_visitor, &mut capped),
            }
        });
    }

    /// Runs `f` on this thread in an arena that is not bound, unless there is no free seat and it
    /// `may_wait` for none.
    #[inline]
    pub(super) fn enter_as_guest(
        self: &Arc<Self>,
        is_visitor: bool,
        may_wait: bool,
        f: &mut dyn FnMut(),
    ) {
        let continues = self.is_global() && !is_visitor;
        if continues && sched::current_executor() != 0 {
            let seating = Seating { seats: None, ..self.seating(usize::MAX, false) };
            return seating.occupy(None, None, f);
        }
        let _drain = Defer(|| {
            if self.is_unstaffed.load(Relaxed) {
                self.drain();
            }
        });
        self.visit(if is_visitor { Rank::Visitor } else { Rank::Newcomer }, may_wait, continues, f);
    }

    /// False if it has not run `f`, for lack of a free seat.
    #[inline]
    fn visit(
        self: &Arc<Self>,
        rank: Rank,
        may_wait: bool,
        continues: bool,
        f: &mut dyn FnMut(),
    ) -> bool {
        let seating = self.seating(self.threads(), false);
        let (seats, want) = seating.want().expect("a guest may take any seat");
        let seat = if may_wait { self.take_seat(want, rank) } else { seats.try_take(want, false) };
        let mut greeted = || {
            if self.is_serial {
                self.greet();
            }
            f();
        };
        match (seat, continues) {
            (None, _) => return false,
            (_, true) => seating.occupy(seat, None, &mut greeted),
            (_, false) => self.work(seating.limit, false, seat, &mut greeted),
        }
        true
    }

    /// With no threads of its own, the arena runs its start handler on each that comes.
    fn greet(&self) {
        let config = self.config();
        if config.on_start.is_some() && lock(&self.greeted).insert(thread_number()) {
            config.call(&config.on_start, 0);
        }
    }

    /// Runs the exit handler, if the start handler has run on this thread as a guest.
    pub(super) fn see_off(&self) {
        if lock(&self.greeted).remove(&thread_number()) {
            self.config().call(&self.config().on_exit, 0);
        }
    }

    /// Has a worker run `f`, and waits for that.
    fn hand_over(self: &Arc<Self>, is_visitor: bool, f: &mut (dyn FnMut() + Send)) {
        let (latch, mut result) = (Latch::new(), Ok(()));
        // SAFETY: if the job is queued, nothing unwinds until the latch is open.
        let job = unsafe { latch.job(Box::new(|| result = unwind::catch(f))) };
        self.submit_to_worker(if is_visitor { Origin::Visitor } else { Origin::Outside }, job);
        unwind::or_abort(|| latch.wait());
        result.unwrap_or_else(|payload| resume_unwind(payload));
    }

    /// Queues a job that no guest will run.
    ///
    /// # Panics
    ///
    /// With the job dropped, if there is no thread and none can be started.
    fn submit_to_worker(self: &Arc<Self>, origin: Origin, job: Job) {
        let failure = self.with_crew(|crew, mut state| {
            // Start handlers may wait for one another.
            let wanted = if state.is_bound { crew.threads() } else { 1 };
            match crew.grow(&mut state, wanted) {
                Err(error) if !state.has_threads() => Some((error, job)),
                _ => (unwind::or_abort(|| crew.push(state, origin, job)), None).1,
            }
        });
        if let Some((error, _)) = failure {
            panic!("a thread pool cannot start a thread: {error}");
        }
    }

    /// Queues a job, which does not unwind.
    pub(super) fn submit(self: &Arc<Self>, origin: Origin, job: Job) {
        if self.is_bound() {
            self.submit_to_worker(origin, job);
        } else if !self.with_crew(|crew, state| crew.push(state, origin, job)) {
            self.is_unstaffed.store(true, Relaxed);
            if !self.has_caller() {
                self.drain();
            }
        }
    }

    /// Runs the jobs of an arena that has no threads. With no seat free, that is left to a thread
    /// that holds one, which comes here after it has freed that.
    #[cold]
    pub(super) fn drain(self: &Arc<Self>) {
        let Some(crew) = lock(&self.crew).clone() else { return };
        let is_ours = |state: &Locked<'_>| !state.has_threads() && state.queue.len() > 0;
        let run_one = || {
            let (mut state, seat) = (crew.lock(), with_tenancy(|tenancy| tenancy?.seat()));
            let job =
                is_ours(&state).then(|| take_job(&mut state, |queue| queue.pop(seat.unwrap_or(0))));
            job.flatten().map(|job| run_nested(&crew, state, job, |run| run())).is_some()
        };
        let run_all = || self.visit(Rank::Newcomer, false, false, &mut || while run_one() {});
        while is_ours(&crew.lock()) && sched::absent(true, run_all) {}
    }
}
