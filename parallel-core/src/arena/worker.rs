//! The life of a crew's thread: it runs its mail, then jobs, then helpers, and else sleeps.

use super::crew::{Crew, Locked, State, Status};
use super::latch::Latch;
use super::pool::Pool;
use super::queue::{Job, Queue};
use crate::backend::Helper;
use crate::sched::{self, Duties, Parking, Rank, STALL, Seat, Seats, Want, with_duties};
use crate::sys::{fork, sync, unwind};
use std::any::Any;
use std::cell::Cell;
use std::io;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// A worker that has no thread yet. If it is dropped, the arena starts one when it needs it.
pub struct Worker {
    pool: Arc<Pool>,
    /// `None` once it has a thread.
    crew: Option<Arc<Crew>>,
    index: usize,
    name: Option<String>,
}

impl Worker {
    pub(super) fn new(pool: Arc<Pool>, crew: Arc<Crew>, index: usize) -> Self {
        Self { pool, crew: Some(crew), index, name: None }
    }

    /// Its index in its arena.
    pub fn index(&self) -> usize {
        self.index
    }

    /// Its name, if it has been given one.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// Names its thread, and those that take that one's place after a termination or a fork.
    pub fn set_name(&mut self, name: String) {
        self.pool.setup.set_name(self.index, name.clone());
        self.name = Some(name);
    }

    /// The stack that its arena asks for.
    pub fn stack_size(&self) -> Option<usize> {
        self.pool.config().stack_size
    }

    /// Starts a thread for it, which a termination can join.
    pub fn start(mut self) -> io::Result<()> {
        self.crew.iter().try_for_each(|crew| Self::launch(crew, self.index))?;
        self.crew = None;
        Ok(())
    }

    /// Works on the calling thread until the arena has been dropped, and has no job left.
    pub fn run(mut self) {
        self.crew.take().into_iter().for_each(|crew| live(&crew, self.index));
    }

    /// Makes the calling thread this worker for good. It only works while it is in the arena's calls.
    pub fn adopt_current_thread(mut self) {
        let pool = Arc::clone(&self.pool);
        pool.set_adopted_thread();
        if let Some(crew) = self.crew.take() {
            let mut state = crew.lock();
            state.starting -= 1;
            crew.unlock(state);
        }
        let member = Member { pool, crew: None, index: self.index, is_exiting: Cell::new(false) };
        sched::take_on(Box::leak(Box::new(member)));
    }

    pub(super) fn launch(crew: &Arc<Crew>, index: usize) -> io::Result<()> {
        let (shared, spawner) = (Arc::clone(crew), crew.spawner.as_ref());
        let spawner = spawner.ok_or(io::ErrorKind::Unsupported)?;
        let Some(pool) = &crew.pool else {
            let order = (index + crew.threads() - 1) % crew.threads();
            return spawner.spawn(order, move || live(&shared, index));
        };
        let (name, release) = (pool.setup.name(index), pool.setup.release);
        if name.as_ref().is_some_and(|name| name.contains('\0')) {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "a thread's name has a NUL"));
        }
        spawner.customised(name, pool.config().stack_size).spawn(index, move || {
            live(&shared, index);
            release();
        })
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if let Some(crew) = self.crew.take() {
            let mut state = crew.lock();
            state.starting -= 1;
            state.set(self.index, Status::Unstarted);
            crew.unlock(state);
        }
    }
}

/// What a thread knows of being an arena's worker.
pub(super) struct Member {
    pub(super) pool: Arc<Pool>,
    /// `None` for an adopted thread, which belongs to whichever crew is current.
    pub(super) crew: Option<Arc<Crew>>,
    pub(super) index: usize,
    /// It is in its exit handler, where calls go to the global arena.
    pub(super) is_exiting: Cell<bool>,
}

/// Calls `f` with what the caller is a worker of.
#[inline]
pub(super) fn with_member<R>(f: impl FnOnce(Option<&Member>) -> R) -> R {
    with_duties(|duties| {
        let member = duties.and_then(|duties| (duties as &dyn Any).downcast_ref::<Member>());
        f(member.filter(|member| member.pool.forks == fork::count()))
    })
}

/// The main function of a worker.
fn live(crew: &Arc<Crew>, index: usize) {
    let Some(pool) = &crew.pool else { return serve(crew, index) };
    let (config, is_exiting) = (crew.is_configured.then(|| pool.config()), Cell::new(false));
    let member = Member { pool: Arc::clone(pool), crew: Some(Arc::clone(crew)), index, is_exiting };
    sched::on_duty(&member, || {
        config.inspect(|config| pool.call_handler(&config.on_start, index, || false));
        unwind::or_abort(|| serve(crew, index));
        member.is_exiting.set(true);
        // Work that has begun since a termination must not hold that up for ever.
        let end = sync::now() + 8 * STALL;
        config.inspect(|config| pool.call_handler(&config.on_exit, index, || sync::now() >= end));
    });
}

/// What a worker does next.
enum Step {
    Job(Job, Seat, bool),
    Help(Helper),
    Seek(Want, Rank),
    Spin,
    Sleep,
    Exit,
}

fn serve(crew: &Arc<Crew>, index: usize) {
    let seats = crew.pool.as_ref().map(|pool| &pool.seats);
    let (mut seat, mut done, mut may_spin): (_, Option<Arc<Latch>>, _) = (None, None, true);
    let mut state = crew.lock();
    let unparker = crew.unparker(index);
    state.starting -= 1;
    loop {
        unparker.reset();
        state.stuck_since = None;
        state.set(index, Status::Busy);
        let step = next_step(crew, &mut state, index, &mut seat, may_spin);
        let is_over = matches!(step, Step::Exit) && state.unfinished + state.queue.len() == 0;
        let was_draining = is_over && std::mem::take(&mut state.is_draining);
        crew.unlock(state);
        // Only now, so that a caller with another job finds this thread ready for it.
        done.take().inspect(|latch| latch.count_down());
        drop(seats.zip(seat.take()).and_then(|(seats, seat)| seats.release(seat)));

        let is_job = matches!(step, Step::Job(..));
        may_spin = is_job;
        match (step, &crew.pool) {
            (Step::Job(job, seat, is_bound), Some(pool)) => {
                let (mut first, is_awaited) = (Some(job.run), job.done.is_some());
                let run_one = || match first.take() {
                    Some(run) => (run(), !is_awaited).1,
                    None => run_next(crew, index, is_bound),
                };
                pool.work(crew.threads(), is_bound, Some(seat), || take_turn(run_one));
                done = job.done;
            }
            (Step::Seek(want, rank), Some(pool)) => {
                seat = pool.seats.take(want, rank, || unparker.is_set())
            }
            (Step::Help(helper), _) => helper.run(),
            (Step::Spin, _) => may_spin = sched::yield_until(|| unparker.is_set()),
            (Step::Sleep, _) => unparker.park(),
            // The last jobs may have had the scheduler ask for threads anew.
            (_, Some(pool)) if was_draining => return pool.retire_helpers(true),
            _ => return,
        }
        state = crew.lock();
        state.unfinished -= usize::from(is_job);
    }
}

/// Calls `run_one` until that finds nothing to run, or the thread has had its turn in the seat.
/// Passing a seat on costs more than a short job, so others wait for up to `TURN` and one job.
pub(super) fn take_turn(mut run_one: impl FnMut() -> bool) {
    /// In nanoseconds.
    const TURN: u64 = 1_000_000;
    sched::with_tenancy(|tenancy| {
        let (tenancy, start) = (tenancy.expect("a job has a seat"), sync::now());
        // A model's clock is so fast that it would never have two jobs in a turn.
        let has_time = || sync::TINY || sync::now() - start <= TURN;
        while tenancy.keeping_pin(&mut run_one) && has_time() {}
    });
}

/// After a job, runs the next in the same seat. False if there is none, or mail comes first.
fn run_next(crew: &Arc<Crew>, index: usize, is_bound: bool) -> bool {
    let Some(seat) = sched::with_tenancy(|tenancy| tenancy?.seat()) else { return false };
    let mut state = crew.lock();
    let job = match state.members[index].mail.is_empty() {
        _ if state.is_bound != is_bound => None,
        true => state.queue.pop(seat),
        false => state.queue.pop_local(seat),
    };
    let Some(job) = job else { return false };
    // It takes the place of the last among the unfinished.
    state.stuck_since = None;
    crew.unlock(state);
    job.complete();
    true
}

/// Takes the worker's next piece of work. A job uses up the seat that it has `got`, if that will do.
fn next_step(
    crew: &Crew,
    state: &mut State,
    index: usize,
    got: &mut Option<Seat>,
    may_spin: bool,
) -> Step {
    if state.is_bound && index >= crew.threads() {
        return Step::Exit;
    }
    let has_mail = !state.members[index].mail.is_empty();
    if let Some(pool) = crew.pool.as_ref().filter(|_| has_mail || state.unclaimed_jobs() > 0) {
        let any = Want::Any { below: crew.threads(), usual: index };
        let want = if state.is_bound { Want::Exactly(index) } else { any };
        let seat = got.take_if(|seat| !state.is_bound || seat.index == index);
        let Some(seat) = seat.or_else(|| pool.seats.try_take(want, false)) else {
            // In a bound crew only one seat is lacking, so the job is left to others meanwhile.
            state.set(index, if state.is_bound { Status::Busy } else { Status::Seeking });
            return Step::Seek(
                want,
                if state.queue.has_visit() { Rank::Visitor } else { Rank::Newcomer },
            );
        };
        let job = if has_mail {
            take_mail(state, index)
        } else {
            take_job(state, |queue| queue.pop(seat.index))
        };
        return Step::Job(job.expect("one is waiting"), seat, state.is_bound);
    }
    if let Some(helper) = state.helpers.pop_front() {
        return Step::Help(helper);
    }
    let spins = may_spin && (state.count(Status::Spinning) == 0 || state.is_bound);
    state.set(index, if spins { Status::Spinning } else { Status::Asleep });
    let is_last = state.is_closed && state.starting + state.unfinished + state.queue.len() == 0;
    match (state.is_finished || is_last, spins) {
        (true, _) => Step::Exit,
        (false, true) => Step::Spin,
        (false, false) => Step::Sleep,
    }
}

/// Takes a job from the queue, and counts it as running.
pub(super) fn take_job(
    state: &mut State,
    pop: impl FnOnce(&mut Queue) -> Option<Job>,
) -> Option<Job> {
    pop(&mut state.queue).inspect(|_| state.unfinished += 1)
}

/// If the worker has mail: a job that it has spawned, since those come first, or else the mail.
pub(super) fn take_mail(state: &mut State, index: usize) -> Option<Job> {
    state.members[index].mail.front()?;
    take_job(state, |queue| queue.pop_local(index))
        .or_else(|| state.members[index].mail.pop_front())
}

/// Runs a job that has been taken under `state`, in the middle of other work.
pub(super) fn run_nested(
    crew: &Arc<Crew>,
    state: Locked<'_>,
    job: Job,
    run: impl FnOnce(Box<dyn FnOnce() + Send>),
) {
    crew.unlock(state);
    unwind::or_abort(|| run(job.run));
    let mut state = crew.lock();
    state.unfinished -= 1;
    crew.unlock(state);
    job.done.inspect(|latch| latch.count_down());
}

impl Member {
    pub(super) fn crew(&self) -> Arc<Crew> {
        self.crew.clone().unwrap_or_else(|| self.pool.crew())
    }

    /// A job that must not wait until this worker is free, with the worker's seat. Or else how long
    /// until there may be one.
    fn urgent_job(
        &self,
        state: &mut State,
        has_left: bool,
    ) -> Result<(Job, Seat), Option<Duration>> {
        /// How often to try for the seat while a guest is in it. Sleeping until it is free would
        /// miss the end of what the worker waits for, which the guest may be blocked on. No other
        /// timeout than zero passes in a model.
        const RETRY: Duration = Duration::from_millis(if sync::TINY { 0 } else { 1 });
        let has_visit = has_left && state.queue.has_visit();
        if state.members[self.index].mail.is_empty() && !has_visit {
            let left = until_stalls(state, 1);
            if left != Some(Duration::ZERO) {
                return Err(left);
            }
        }
        let seat = self.pool.seats.claim(self.index).ok_or(Some(RETRY))?;
        let pop =
            |queue: &mut Queue| if has_visit { queue.pop_visit() } else { queue.pop(self.index) };
        let job = take_mail(state, self.index).or_else(|| take_job(state, pop));
        Ok((job.expect("one is waiting"), seat))
    }

    /// Whether its arena is bound, and so needs this very thread.
    pub(super) fn is_bound(&self) -> bool {
        self.pool.is_bound() && !self.is_exiting.get() && !self.is_spare()
    }

    /// A spare has no seat of its own, and so no part in a bound arena.
    pub(super) fn is_spare(&self) -> bool {
        self.crew.as_ref().is_some_and(|crew| self.index >= crew.threads())
    }
}

/// If jobs wait and no worker is free, how long until that has lasted for so many `stalls`.
fn until_stalls(state: &mut State, stalls: usize) -> Option<Duration> {
    (state.unclaimed_jobs() > state.count(Status::Called)).then(|| {
        let now = sync::now();
        let waited = now.saturating_sub(*state.stuck_since.get_or_insert(now));
        let due = if sync::TINY { 0 } else { stalls as u64 * STALL };
        Duration::from_nanos(due.saturating_sub(waited))
    })
}

/// For a waiter in a crew that is not bound: starts a spare if jobs are stuck, so that nothing runs
/// on top of the waiter's locks. Returns when to look again.
fn reinforce_if_stuck(crew: &Arc<Crew>, state: &mut State, has_left: bool) -> Option<Duration> {
    // A call from another arena may be the very thing that this thread waits for. For other jobs, each
    // spare beyond the crew's size takes longer, or a queue of slow jobs would get a thread each.
    let surplus = state.members.len().saturating_sub(2 * crew.threads() - 1);
    let stalls = if has_left && state.queue.has_visit() { 0 } else { 1 + surplus };
    until_stalls(state, stalls).map(|left| match left {
        Duration::ZERO => (crew.reinforce(state), Duration::from_nanos(STALL)).1,
        left => left,
    })
}

impl Duties for Member {
    fn own_seat(&self, seats: &Seats) -> Option<usize> {
        (ptr::eq(seats, &self.pool.seats) && !self.is_spare()).then_some(self.index)
    }

    fn is_called(&self) -> bool {
        let is_called =
            |crew: &Crew| crew.recalls.load(Relaxed) || crew.unparker(self.index).is_set();
        self.crew.as_deref().is_none_or(is_called)
    }

    fn is_awaited(&self) -> bool {
        self.crew.as_ref().is_some_and(|crew| crew.has_waiting_helpers.load(Relaxed))
    }

    fn wait(&self, parking: Parking<'_>) {
        if self.pool.forks != fork::count() {
            return parking.park(&sched::Unparker::new(), None, ());
        }
        let (crew, has_left) = (self.crew(), parking.has_left(&self.pool.seats));
        let (unparker, mut state) = (crew.unparker(self.index), crew.lock());
        // An adopted thread must not sleep through the change to the next crew.
        if self.crew.is_none() && state.is_closed {
            return parking.cancel();
        }
        unparker.reset();
        let urgent = match state.is_bound {
            true if self.is_spare() => Err(None),
            true => self.urgent_job(&mut state, has_left),
            false => Err(reinforce_if_stuck(&crew, &mut state, has_left)),
        };
        match urgent {
            Ok((job, seat)) => {
                parking.cancel();
                run_nested(&crew, state, job, |run| {
                    self.pool.work(crew.threads(), true, Some(seat), run)
                });
            }
            Err(timeout) => {
                if timeout.is_none() || has_left {
                    state.listeners.push(self.index);
                }
                parking.park(unparker, timeout, state);
                crew.lock().listeners.retain(|index| *index != self.index);
            }
        }
    }
}
