//! The ways into an arena: as a guest, as its worker, or by a job.

use super::config::Handler;
use super::crew::Locked;
use super::latch::Latch;
use super::pool::Pool;
use super::queue::{Job, Origin};
use super::stand_in;
use super::worker::{Member, run_nested, take_job, with_member};
use crate::sched::{self, Rank, Registry, Seat, Seating, Want, with_tenancy};
use crate::sys::sync::{AtomicBool, per_thread};
use crate::sys::unwind::{self, Defer, lock};
use std::cell::Cell;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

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

impl Pool {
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
        Seating {
            arena: self,
            seats: Some(&self.seats),
            limit,
            until,
            send_stand_in: stand_in::send,
        }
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

    /// Runs a worker's start or exit handler in the seat of its index, which a worker from before or
    /// after a termination has too. If it should `give_up` waiting for that, it runs without.
    pub(super) fn call_handler(
        self: &Arc<Self>,
        handler: &Handler<usize>,
        index: usize,
        give_up: impl Fn() -> bool,
    ) {
        if handler.is_none() {
            return;
        }
        let call = || self.config().call(handler, index);
        // The handler is none of the arena's work, so its joins must enter like a stale guest's.
        let is_stale = AtomicBool::new(true);
        let seating = Seating { until: Some(&is_stale), ..self.seating(self.threads(), true) };
        match self.seats.take(Want::Exactly(index), Rank::Owner, give_up) {
            Some(seat) => seating.hold(seat, call),
            None => call(),
        }
    }

    #[inline]
    fn take_seat(&self, want: Want, rank: Rank) -> Option<Seat> {
        self.seats.try_take(want, false).or_else(|| self.seats.take(want, rank, || false))
    }

    /// Whether the caller may work here as a guest. A thread that another arena counts on may not:
    /// only while it waits can it attend to that arena.
    #[inline]
    pub(super) fn admits_caller(&self) -> bool {
        let is_tied = || {
            with_tenancy(|tenancy| tenancy.is_some())
                || with_member(|member| member.is_some_and(Member::is_bound))
        };
        self.is_serial || !(self.is_bound() || is_tied())
    }

    /// Runs `f` in this arena, which the caller is not [in](Self::has_caller): on this thread if it
    /// may, and else on a worker.
    pub(super) fn enter(self: &Arc<Self>, f: &mut (dyn FnMut() + Send)) {
        let is_visitor = with_tenancy(|tenancy| tenancy.is_some());
        sched::absent(true, || {
            if self.admits_caller() {
                return self.enter_as_guest(is_visitor, true, f);
            }
            // The global arena is narrowed by the caps around the caller. Other arenas have a size.
            let cap = sched::capped_threads().filter(|_| self.is_global() && !is_visitor);
            let mut capped = || match cap {
                Some(threads) => sched::with_threads(threads, &mut *f),
                None => f(),
            };
            // A guest from before the arena was bound may be blocked in a worker's seat.
            let own_seat = with_member(|member| {
                let own = member.filter(|own| own.is_bound() && Arc::ptr_eq(&own.pool, self))?;
                let threads =
                    own.crew.as_ref().map_or_else(|| self.threads(), |crew| crew.threads());
                Some((threads, self.seats.claim(own.index)?))
            });
            match own_seat {
                Some((threads, seat)) => self.work(threads, true, Some(seat), capped),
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
