//! A crew: one generation of an arena's threads, the work that waits for them, and who is called to
//! it. All of that is under one lock.
//!
//! Every change to the state ends in [`Crew::unlock`], which calls as many workers as there is
//! work that nobody is on the way to. Once a crew is closed and no job is left, it is finished: it
//! refuses work, and its threads exit. A job may still spawn others until then.

use super::pool::Pool;
use super::queue::{Job, Origin, Queue};
use super::worker::Worker;
use crate::backend::Helper;
use crate::sched::Unparker;
use crate::sys::fork;
use crate::sys::sync::{self, AtomicBool, Mutex, MutexGuard};
use crate::sys::unwind::lock_politely;
use crate::threads::Spawner;
use std::collections::VecDeque;
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Status {
    Unstarted,
    Asleep,
    Spinning,
    /// It is about to look at the state.
    Called,
    /// It waits for any seat, to run a job in.
    Seeking,
    /// It will look at the state in its own time.
    Busy,
}

pub(super) struct Member {
    pub(super) status: Status,
    /// Broadcast jobs, which no other worker may run.
    pub(super) mail: VecDeque<Job>,
}

#[derive(Default)]
pub(super) struct State {
    /// The workers, and after them the *spares*: threads that were added when all the others waited.
    pub(super) members: Vec<Member>,
    /// How many members are not spares.
    threads: usize,
    /// How many members have each status.
    counts: [usize; 6],
    pub(super) queue: Queue,
    pub(super) helpers: VecDeque<Helper>,
    /// Jobs that are running or in the mail.
    pub(super) unfinished: usize,
    /// Workers whose start handlers have not returned.
    pub(super) starting: usize,
    /// Each worker takes only the seat of its own index.
    pub(super) is_bound: bool,
    /// Workers that are parked in the middle of a job, and want to hear of jobs that nobody takes.
    pub(super) listeners: Vec<usize>,
    /// When a listener first saw such a job, unless a worker has come free since.
    pub(super) stuck_since: Option<u64>,
    pub(super) is_closed: bool,
    /// It had jobs when it was closed.
    pub(super) is_draining: bool,
    pub(super) is_finished: bool,
}

impl State {
    pub(super) fn count(&self, status: Status) -> usize {
        self.counts[status as usize]
    }

    fn add_member(&mut self, status: Status) {
        self.members.push(Member { status, mail: VecDeque::new() });
        self.counts[status as usize] += 1;
    }

    pub(super) fn set(&mut self, index: usize, status: Status) {
        let old = std::mem::replace(&mut self.members[index].status, status);
        self.counts[old as usize] -= 1;
        self.counts[status as usize] += 1;
    }

    /// A worker with this status. Worker 0 comes late, as a guest is usually in its seat.
    fn find(&self, status: Status) -> Option<usize> {
        let (threads, all) = (self.threads, self.members.len());
        let order = (1..threads).chain([0]).chain(threads..all);
        let mut order = order.take_while(|_| self.count(status) > 0);
        order.find(|&index| self.members[index].status == status)
    }

    /// The jobs for which no worker is seeking a seat.
    pub(super) fn unclaimed_jobs(&self) -> usize {
        self.queue.len().saturating_sub(self.count(Status::Seeking))
    }

    pub(super) fn has_threads(&self) -> bool {
        self.count(Status::Unstarted) < self.threads
    }
}

/// An unparker for each member. The list grows while threads refer to it.
struct Unparkers {
    first: Box<[Unparker]>,
    more: OnceLock<Box<Self>>,
}

impl Unparkers {
    fn new(count: usize) -> Self {
        Self { first: (0..count).map(|_| Unparker::new()).collect(), more: OnceLock::new() }
    }

    fn get(&self, index: usize) -> &Unparker {
        let count = self.first.len();
        let more = || self.more.get_or_init(|| Box::new(Self::new(2 * count)));
        self.first.get(index).unwrap_or_else(|| more().get(index - count))
    }
}

pub(super) struct Crew {
    /// `None` if its threads take no jobs.
    pub(super) pool: Option<Arc<Pool>>,
    /// `None` if it can have no threads.
    pub(super) spawner: Option<Spawner>,
    pub(super) forks: u32,
    /// Its arena had a config when it was made. The global one may lend threads before that.
    pub(super) is_configured: bool,
    unparkers: Unparkers,
    /// Helpers should come back: jobs wait, and no worker is free.
    pub(super) recalls: AtomicBool,
    /// Helpers wait, and no worker is free. It is only a hint, which idle helpers poll.
    pub(super) has_waiting_helpers: std::sync::atomic::AtomicBool,
    state: Mutex<State>,
}

pub(super) type Locked<'a> = MutexGuard<'a, State>;

impl Crew {
    pub(super) fn new(
        pool: Option<Arc<Pool>>,
        threads: usize,
        spawner: Option<Spawner>,
    ) -> Arc<Self> {
        let mut state = State { threads, ..State::default() };
        (0..threads).for_each(|_| state.add_member(Status::Unstarted));
        if pool.as_ref().is_some_and(|pool| pool.has_adopted_thread()) {
            state.set(0, Status::Busy);
        }
        Arc::new(Self {
            is_configured: pool.as_ref().is_some_and(|pool| pool.setup.config.get().is_some()),
            pool,
            spawner,
            forks: fork::count(),
            unparkers: Unparkers::new(threads),
            recalls: AtomicBool::new(false),
            has_waiting_helpers: false.into(),
            state: Mutex::new(state),
        })
    }

    pub(super) fn threads(&self) -> usize {
        self.unparkers.first.len()
    }

    pub(super) fn unparker(&self, index: usize) -> &Unparker {
        self.unparkers.get(index)
    }

    pub(super) fn lock(&self) -> Locked<'_> {
        // Backing off lets one thread get through a burst of jobs, where taking turns would slow both.
        lock_politely(&self.state, 6, || (0..16).for_each(|_| sync::spin_loop()))
    }

    /// The lock, unless the crew is finished.
    pub(super) fn lock_open(&self) -> Option<Locked<'_>> {
        let mut state = Some(self.lock()).filter(|state| !state.is_finished)?;
        state.is_bound |= self.pool.as_ref().is_some_and(|pool| pool.is_bound());
        Some(state)
    }

    /// Counts every worker as started, for a builder to see to.
    pub(super) fn enlist(self: &Arc<Self>, pool: &Arc<Pool>) -> Vec<Worker> {
        let mut state = self.lock();
        state.is_bound = pool.is_bound();
        if self.spawner.is_some() {
            (0..self.threads()).for_each(|index| state.set(index, Status::Busy));
        }
        state.starting = self.threads();
        let worker = |index| Worker::new(Arc::clone(pool), Arc::clone(self), index);
        (0..self.threads()).map(worker).collect()
    }

    /// Whether its threads have been told to exit.
    pub(super) fn is_retired(&self) -> bool {
        self.spawner.as_ref().is_some_and(Spawner::is_retired)
    }

    fn start(self: &Arc<Self>, state: &mut State, index: usize, status: Status) -> io::Result<()> {
        Worker::launch(self, index)?;
        state.set(index, status);
        state.starting += 1;
        Ok(())
    }

    /// Starts threads until there are `threads`, or all.
    pub(super) fn grow(self: &Arc<Self>, state: &mut State, threads: usize) -> io::Result<()> {
        while self.threads() - state.count(Status::Unstarted) < threads
            && let Some(index) = state.find(Status::Unstarted)
        {
            // A start handler may take long, so nobody counts on the thread yet.
            self.start(state, index, Status::Busy)?;
        }
        Ok(())
    }

    /// Starts a spare, for jobs that could have a waiter's seat but have no thread.
    pub(super) fn reinforce(self: &Arc<Self>, state: &mut State) {
        let index = state.members.len();
        // If it cannot be started, the next stall tries again.
        if state.count(Status::Seeking) == 0 && Worker::launch(self, index).is_ok() {
            state.add_member(Status::Called);
            state.starting += 1;
        }
    }

    /// Queues a job. False if the crew has no thread to run it.
    pub(super) fn push(self: &Arc<Self>, mut state: Locked<'_>, origin: Origin, job: Job) -> bool {
        state.queue.push(origin, job);
        self.unlock(state)
    }

    /// Gives each worker, all of which are started, its job.
    pub(super) fn post(self: &Arc<Self>, mut state: Locked<'_>, jobs: Vec<Job>) {
        debug_assert!(state.is_bound && state.count(Status::Unstarted) == 0);
        state.unfinished += jobs.len();
        state.members.iter_mut().zip(jobs).for_each(|(member, job)| member.mail.push_back(job));
        let has_seekers = state.count(Status::Seeking) > 0;
        self.unlock(state);
        self.unparkers.first.iter().for_each(Unparker::unpark);
        if let Some(pool) = self.pool.as_ref().filter(|_| has_seekers) {
            pool.seats.interrupt();
        }
    }

    /// Has the threads exit once the jobs are done.
    pub(super) fn close(self: &Arc<Self>) {
        let mut state = self.lock();
        state.is_closed = true;
        state.is_draining = state.unfinished + state.queue.len() > 0;
        if self.pool.as_ref().is_some_and(|pool| pool.has_adopted_thread()) {
            // That thread goes on to the next crew, and a new one stands in for it if need be.
            state.set(0, Status::Unstarted);
            state.listeners.retain(|index| *index != 0);
            if !state.members[0].mail.is_empty() {
                let _ = self.start(&mut state, 0, Status::Busy);
            }
            self.unparker(0).unpark();
        }
        self.unlock(state);
    }

    /// Calls workers to the work that waits, or tells them to exit. True if the crew has a thread.
    pub(super) fn unlock(self: &Arc<Self>, mut state: Locked<'_>) -> bool {
        let mut called = Vec::new();
        let ends = state.is_closed && state.starting + state.unfinished + state.queue.len() == 0;
        if ends && !std::mem::replace(&mut state.is_finished, true) {
            called.extend(0..state.members.len());
        }
        let is_short = !state.is_finished && !self.staff(&mut state, &mut called);
        let is_stuck = is_short && state.unclaimed_jobs() > state.count(Status::Called);
        if is_stuck {
            called.append(&mut state.listeners);
        }
        if self.recalls.load(Relaxed) != is_stuck {
            self.recalls.store(is_stuck, Relaxed);
        }
        self.has_waiting_helpers.store(is_short && !state.helpers.is_empty(), Relaxed);
        let has_threads = state.has_threads();
        drop(state);
        called.into_iter().for_each(|index| self.unparker(index).unpark());
        has_threads
    }

    /// Picks a worker for each job and helper that has none on the way. False if some are missing.
    fn staff(self: &Arc<Self>, state: &mut State, called: &mut Vec<usize>) -> bool {
        while state.unclaimed_jobs() + state.helpers.len() > state.count(Status::Called) {
            if let Some(index) = state.find(Status::Spinning).or_else(|| state.find(Status::Asleep))
            {
                state.set(index, Status::Called);
                called.push(index);
                continue;
            }
            // Without jobs, a helper has a thread: one is on its way back from the last.
            let may_start = state.queue.len() + state.unfinished > 0 && self.pool.is_some();
            let index = state.find(Status::Unstarted).filter(|_| may_start);
            if index.is_none_or(|index| self.start(state, index, Status::Called).is_err()) {
                return false;
            }
        }
        true
    }
}
