//! An executor's queue, and the streams that take tasks from it.
//!
//! Whoever takes a task out of the queue, under its lock, runs or cancels it: a stream, a joiner
//! on the executor's own threads, or `cancel`.
//!
//! The executor is terminated when its group is retired. A spawner reads that under the queue's
//! lock before it adds a task, and a stream reads it under the same lock, with the queue empty,
//! before it exits. So an accepted task has a stream left to run it. A stream is only started
//! under the process lock while the group is not retired, so a terminator sees every one.

use super::config::ExecutorConfig;
use super::error::Refusal;
use super::task::Run;
use crate::backend::{Backend, Lending};
use crate::sched::{Team, current_executor, in_stream};
use crate::settings::spin_limit;
use crate::sys::sync::{self, AtomicBool, AtomicUsize, Condvar, Mutex, MutexGuard};
use crate::sys::unwind::{contain, lock, lock_politely, wait};
use crate::sys::{fork, os::LibraryHold};
use crate::threads::{Group, Main, Spawner, Stream, hold_library};
use crossbeam_utils::CachePadded;
use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, Weak};

/// How long a stream spins for the next task, and a joiner for a result, in nanoseconds.
const SPIN: u64 = 50_000;

/// Spins until `ready`, for a bounded time. False if that ran out.
pub(super) fn spin_until(ready: impl Fn() -> bool) -> bool {
    let mut start = None;
    loop {
        for _ in 0..if sync::TINY { 0 } else { 64 } {
            if ready() {
                return true;
            }
            sync::spin_loop();
        }
        let now = sync::now();
        if sync::TINY || now - *start.get_or_insert(now) >= spin_limit(SPIN) {
            return false;
        }
        sync::yield_now();
    }
}

/// What never changes about an executor.
#[derive(Clone)]
pub(super) struct Setup {
    pub(super) group: Arc<Group>,
    pub(super) config: ExecutorConfig,
    pub(super) streams: usize,
    pub(super) threads_per_stream: usize,
    /// Tasks run inside `spawn`.
    pub(super) inline: bool,
    pub(super) release: fn(),
    pub(super) settle: fn() -> usize,
}

impl Setup {
    pub(super) fn new<B: Backend>(
        group: Arc<Group>,
        config: &ExecutorConfig,
        layout: (usize, usize),
    ) -> Self {
        Self {
            group,
            config: config.clone(),
            streams: layout.0,
            threads_per_stream: layout.1,
            inline: B::LENDING == Lending::None,
            release: B::release,
            settle: B::settle,
        }
    }
}

/// The queue of one executor in one process.
pub(super) struct Queue {
    pub(super) setup: Setup,
    forks: u32,
    /// The queue that stands in for this one in a forked child.
    heir: OnceLock<Arc<Queue>>,
    state: CachePadded<Mutex<State>>,
    /// A hint to the spinning stream that the lock is worth taking.
    stirred: CachePadded<AtomicBool>,
    /// Tasks on streams. One stops counting before its result can be seen, unlike in `State::idle`.
    running: CachePadded<AtomicUsize>,
    work: Condvar,
    room: Condvar,
}

#[derive(Default)]
struct State {
    /// `None` where a task was taken out of turn; never at either end.
    tasks: VecDeque<Option<Arc<dyn Run>>>,
    /// The position of `tasks[0]` among all that were ever queued.
    front: usize,
    queued: usize,
    started: usize,
    /// Streams that are not running a task. At most one of them spins.
    idle: usize,
    spinning: bool,
    /// Streams asleep that nobody has woken yet, and wake-ups that none has taken yet.
    asleep: usize,
    wakes: usize,
    /// Spawners waiting for room.
    blocked: usize,
}

impl Queue {
    pub(super) fn new(setup: Setup) -> Arc<Self> {
        Arc::new(Self {
            setup,
            forks: fork::count(),
            heir: OnceLock::new(),
            state: CachePadded::new(Mutex::new(State::default())),
            stirred: CachePadded::new(AtomicBool::new(false)),
            running: CachePadded::new(AtomicUsize::new(0)),
            work: Condvar::new(),
            room: Condvar::new(),
        })
    }

    /// This executor's queue in this process: an empty one, after a fork.
    #[inline]
    pub(super) fn here(self: &Arc<Self>) -> &Arc<Self> {
        if self.forks == fork::count() {
            return self;
        }
        let make = || fork::excluded(|| self.heir.get_or_init(|| Self::new(self.setup.clone())));
        self.heir.get().unwrap_or_else(make).here()
    }

    /// Whether the caller runs one of this executor's tasks, or a loop body of one.
    pub(super) fn is_current(&self) -> bool {
        current_executor() == std::ptr::from_ref(self).addr()
    }

    pub(super) fn is_idle(&self) -> bool {
        let state = lock(&self.state);
        state.queued == 0 && self.running.load(Relaxed) == 0
    }

    /// Queues every task or none, and returns the position of the first. The bound admits them
    /// all once there is room for one.
    pub(super) fn push(
        self: &Arc<Self>,
        tasks: impl ExactSizeIterator<Item = Arc<dyn Run>>,
    ) -> Result<usize, Refusal> {
        let setup = &self.setup;
        if setup.inline && !setup.group.is_retired() {
            tasks.for_each(|task| task.run(None));
            return Ok(0);
        }
        let bound = setup.config.queue_bound.filter(|_| !self.is_current());
        // Declared first, so that it is dropped after the lock is released.
        let mut hold = None;
        let mut state = lock(&self.state);
        loop {
            if setup.group.is_retired() {
                return Err(Refusal::Terminated);
            }
            if bound.is_some_and(|bound| state.queued >= bound) {
                state.blocked += 1;
                state = wait(&self.room, state);
                state.blocked -= 1;
            } else if state.idle >= state.queued + tasks.len() || state.started == setup.streams {
                break;
            } else if let Some(hold) = &hold {
                match self.start_stream(state.started, Arc::clone(hold)) {
                    Ok(()) => (state.started, state.idle) = (state.started + 1, state.idle + 1),
                    Err(_) if setup.group.is_retired() => {}
                    Err(error) if state.started == 0 => return Err(Refusal::NoThread(error)),
                    Err(_) => break,
                }
            } else {
                drop(state);
                hold = Some(hold_library());
                state = lock(&self.state);
            }
        }

        let position = state.front.wrapping_add(state.tasks.len());
        state.queued += tasks.len();
        state.tasks.extend(tasks.map(Some));
        let wakes = state.queued.saturating_sub(state.idle - state.asleep).min(state.asleep);
        (state.asleep, state.wakes) = (state.asleep - wakes, state.wakes + wakes);
        let stir = state.spinning;
        drop(state);
        if stir {
            self.stirred.store(true, Relaxed);
        }
        (0..wakes).for_each(|_| self.work.notify_one());
        Ok(position)
    }

    /// Takes `task` out of the queue, if it is still at `position`.
    pub(super) fn take(&self, position: usize, task: *const ()) -> Option<Arc<dyn Run>> {
        let mut state = lock(&self.state);
        let index = position.wrapping_sub(state.front);
        let queued = state.tasks.get(index)?.as_ref()?;
        std::ptr::addr_eq(Arc::as_ptr(queued), task).then(|| self.remove(&mut state, index))?
    }

    fn remove(&self, state: &mut State, index: usize) -> Option<Arc<dyn Run>> {
        let task = state.tasks.get_mut(index)?.take();
        state.queued -= 1;
        while let Some(None) = state.tasks.front() {
            state.tasks.pop_front();
            state.front = state.front.wrapping_add(1);
        }
        while let Some(None) = state.tasks.back() {
            state.tasks.pop_back();
        }
        if state.blocked > 0 {
            self.room.notify_one();
        }
        task
    }

    /// Wakes every stream and spawner, once the group has been retired.
    pub(super) fn close(&self) {
        drop(lock(&self.state));
        self.stirred.store(true, Relaxed);
        self.work.notify_all();
        self.room.notify_all();
    }

    fn start_stream(self: &Arc<Self>, index: usize, hold: Arc<LibraryHold>) -> std::io::Result<()> {
        let setup = &self.setup;
        let (threads, release) = (setup.threads_per_stream, setup.release);
        let spawner = |team: Weak<Team>| {
            let wrap = Arc::new(move |member, main: Main| -> Main {
                let team = team.upgrade();
                Box::new(move || {
                    in_stream(team.as_deref(), main);
                    if let Some(team) = team.filter(|_| member == 0) {
                        team.roster.dismiss();
                        release();
                    }
                })
            });
            let stream = Stream { first: index * threads, threads, wrap };
            let (group, config) = (Arc::clone(&setup.group), setup.config.thread.clone());
            Spawner::of_stream(group, config, Arc::clone(&hold), stream)
        };
        let team = Team::of_stream(Arc::as_ptr(self).addr(), threads, spawner);
        let queue = Arc::clone(self);
        spawner(Arc::downgrade(&team)).start(0, move || queue.serve())
    }

    /// Runs tasks until the executor is terminated and has none left.
    fn serve(&self) {
        let mut state = lock(&self.state);
        let mut may_spin = true;
        // Giving way to a spawner lets it queue a burst, where taking turns would slow both down.
        let relock = || lock_politely(&self.state, 4, || (0..128).for_each(|_| sync::spin_loop()));
        loop {
            if let Some(task) = self.remove(&mut state, 0) {
                state.idle -= 1;
                self.running.fetch_add(1, Relaxed);
                drop(state);
                contain(move || task.run(Some(&self.running)));
                state = relock();
                state.idle += 1;
                may_spin = true;
            } else if self.setup.group.is_retired() {
                return;
            } else if may_spin && !state.spinning {
                state.spinning = true;
                self.stirred.store(false, Relaxed);
                drop(state);
                may_spin = spin_until(|| self.stirred.load(Relaxed));
                state = relock();
                state.spinning = false;
            } else {
                state = self.sleep(state);
            }
        }
    }

    fn sleep<'a>(&'a self, mut state: MutexGuard<'a, State>) -> MutexGuard<'a, State> {
        state.asleep += 1;
        while state.wakes == 0 && !self.setup.group.is_retired() {
            state = wait(&self.work, state);
        }
        match state.wakes.checked_sub(1) {
            Some(wakes) => state.wakes = wakes,
            None => state.asleep -= 1,
        }
        state
    }
}
