//! An executor's queue, and the streams that take tasks from it.
//!
//! Whoever takes a task out of the queue, under its lock, runs or cancels it: a stream, a joiner
//! on the executor's own threads, or `cancel`.
//!
//! The executor is terminated when its group is retired. A spawner reads that under the queue's
//! lock before it adds a task, and a stream reads it under the same lock, with the queue empty,
//! before it exits. So an accepted task has a stream left to run it. A stream is only started
//! under the process lock while the group is not retired, so a terminator sees every one.

use super::error::Refusal;
use super::setup::Setup;
use super::task::Run;
use crate::backend::Lending;
use crate::sched::current_executor;
use crate::sched::spin_until;
use crate::sys::fork;
use crate::sys::os::{self, Cpu};
use crate::sys::sync::{self, AtomicBool, AtomicUsize, Condvar, Mutex, MutexGuard, per_thread};
use crate::sys::unwind::{Defer, contain, lock, lock_politely, wait};
use crate::threads::hold_library;
use crossbeam_utils::CachePadded;
use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::{Arc, OnceLock};

/// An empty queue keeps room for at most this many tasks, which is 64 KiB.
const KEPT_CAPACITY: usize = 4096;

per_thread! {
    static INLINE: Cell<bool> = Cell::new(false);
}

/// Whether the caller runs an executor's task, or a loop body of one.
pub fn in_executor() -> bool {
    current_executor() != 0 || INLINE.with(Cell::get)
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
    /// Reading 0 acquires what they did, for the tasks of the name's next executor.
    running: CachePadded<AtomicUsize>,
    work: Condvar,
    room: Condvar,
    /// Signalled, if there are watchers, when a task leaves the queue or finishes.
    progress: Condvar,
}

#[derive(Default)]
struct State {
    /// `None` where a task was taken out of turn; never at either end.
    tasks: VecDeque<Option<Arc<dyn Run>>>,
    /// The position of `tasks[0]` among all that were ever queued.
    front: usize,
    queued: usize,
    /// For each stream that has been started, the position of the task that it is running.
    streams: Vec<Option<usize>>,
    /// Streams that are not running a task. At most one of them spins.
    idle: usize,
    spinning: bool,
    /// Streams asleep that nobody has woken yet, and wake-ups that none has taken yet.
    asleep: usize,
    wakes: usize,
    /// Spawners waiting for room.
    blocked: usize,
    /// Threads in `wait_for_tasks_before`.
    watchers: usize,
    /// The processors, once a pinned stream has needed them.
    machine: Option<Arc<[Cpu]>>,
    /// See `if_idle`.
    when_idle: Option<fn(&Queue)>,
}

impl State {
    /// The position of the next task to be queued.
    fn end(&self) -> usize {
        self.front.wrapping_add(self.tasks.len())
    }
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
            progress: Condvar::new(),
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
        current_executor() == self.address()
    }

    /// Tells this queue from every other that exists.
    pub(super) fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.has_no_task(&lock(&self.state))
    }

    fn has_no_task(&self, state: &State) -> bool {
        state.queued == 0 && self.running.load(Acquire) == 0
    }

    /// If there is no task, calls `now` while none can be queued. Otherwise a stream will call
    /// `later`, with no lock held, once it has found that there is none.
    pub(super) fn if_idle<R>(&self, now: impl FnOnce() -> R, later: fn(&Self)) -> Option<R> {
        let mut state = lock(&self.state);
        if self.has_no_task(&state) {
            return Some(now());
        }
        state.when_idle = Some(later);
        None
    }

    /// The position of the next task to be queued.
    pub(super) fn end(&self) -> usize {
        lock(&self.state).end()
    }

    /// Waits until no task with a position before `end` is queued or running.
    pub(super) fn wait_for_tasks_before(&self, end: usize) {
        let is_awaited = |state: &State| {
            let queued = (state.queued > 0).then_some(state.front);
            let mut positions = state.streams.iter().copied().flatten().chain(queued);
            positions.any(|position| end.wrapping_sub(position).cast_signed() > 0)
        };
        let mut state = lock(&self.state);
        state.watchers += 1;
        while is_awaited(&state) {
            state = wait(&self.progress, state);
        }
        state.watchers -= 1;
    }

    /// Queues every task or none, and returns the position of the first. The bound admits them
    /// all once there is room for one.
    pub(super) fn push(
        self: &Arc<Self>,
        tasks: impl ExactSizeIterator<Item = Arc<dyn Run>>,
    ) -> Result<usize, Refusal> {
        let setup = &self.setup;
        if setup.lending == Lending::None && !setup.group.is_retired() {
            let outer = INLINE.with(|inline| inline.replace(true));
            let _restore = Defer(|| INLINE.with(|inline| inline.set(outer)));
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
            let started = state.streams.len();
            if bound.is_some_and(|bound| state.queued >= bound) {
                state.blocked += 1;
                state = wait(&self.room, state);
                state.blocked -= 1;
            } else if state.idle >= state.queued + tasks.len() || started == setup.streams {
                break;
            } else if let Some(hold) = &hold {
                let queue = Arc::clone(self);
                let serve = move || queue.serve(started);
                let machine = setup
                    .config
                    .pin
                    .then(|| &*state.machine.get_or_insert_with(|| os::topology().into()));
                match setup.start_stream(&Arc::downgrade(self), started, hold, machine, serve) {
                    Ok(()) => {
                        state.streams.push(None);
                        state.idle += 1;
                    }
                    Err(_) if setup.group.is_retired() => {}
                    Err(error) if started == 0 => return Err(Refusal::NoThread(error)),
                    Err(_) => break,
                }
            } else {
                drop(state);
                hold = Some(hold_library());
                state = lock(&self.state);
            }
        }

        let position = state.end();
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
        if state.tasks.is_empty() {
            state.tasks.shrink_to(KEPT_CAPACITY);
        }
        if state.blocked > 0 {
            self.room.notify_one();
        }
        self.note_progress(state);
        task
    }

    fn note_progress(&self, state: &State) {
        if state.watchers > 0 {
            self.progress.notify_all();
        }
    }

    /// Wakes every stream and spawner, once the group has been retired.
    pub(super) fn close(&self) {
        drop(lock(&self.state));
        self.stirred.store(true, Relaxed);
        self.work.notify_all();
        self.room.notify_all();
    }

    /// Runs tasks, as stream `index`, until the executor is terminated and has none left.
    fn serve(&self, index: usize) {
        let mut state = lock(&self.state);
        let mut may_spin = true;
        // Giving way to a spawner lets it queue a burst, where taking turns would slow both down.
        let relock = || lock_politely(&self.state, 4, || (0..128).for_each(|_| sync::spin_loop()));
        loop {
            let position = state.front;
            if let Some(task) = self.remove(&mut state, 0) {
                state.idle -= 1;
                state.streams[index] = Some(position);
                self.running.fetch_add(1, Relaxed);
                drop(state);
                contain(move || task.run(Some(&self.running)));
                if self.forks != fork::count() {
                    fork::abort_on_return();
                }
                state = relock();
                state.idle += 1;
                state.streams[index] = None;
                self.note_progress(&state);
                may_spin = true;
            } else if self.setup.group.is_retired() {
                return;
            } else if let Some(call) = state.when_idle.take_if(|_| self.running.load(Relaxed) == 0)
            {
                drop(state);
                call(self);
                state = lock(&self.state);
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
