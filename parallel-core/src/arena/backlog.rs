//! The tasks of a scope that were spawned from outside its own work.
//!
//! The scope's owner takes them, and so do *runners*: jobs that each run a series of tasks. While a
//! task waits, a runner is queued or is about to take one, so no task depends on another's ending.

use super::latch::Latch;
use super::pool::Pool;
use super::queue::{Job, Order};
use super::worker::take_turn;
use crate::sched::with_tenancy;
use crate::sys::sync::{Mutex, MutexGuard};
use crate::sys::unwind::{self, lock};
use std::collections::VecDeque;
use std::sync::Arc;

pub(super) struct Backlog {
    state: Mutex<State>,
    /// Counts the tasks, and the scope's broadcasts.
    pub(super) latch: Arc<Latch>,
}

#[derive(Default)]
struct State {
    tasks: VecDeque<Job>,
    /// A runner has been sent for, and has not yet taken its first task.
    has_runner: bool,
}

impl Backlog {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self { state: Mutex::default(), latch: Latch::new() })
    }

    pub(super) fn has_tasks(&self) -> bool {
        !lock(&self.state).tasks.is_empty()
    }

    /// Adds a task that the latch counts. With no `pool`, it is left to the scope's owner.
    pub(super) fn push(self: &Arc<Self>, task: Job, pool: Option<&Arc<Pool>>) {
        let mut state = lock(&self.state);
        state.tasks.push_back(task);
        let is_only = state.tasks.len() == 1;
        self.unlock(state, pool);
        // An owner that takes tasks only sleeps while there are none.
        if is_only {
            self.latch.waiter.wake();
        }
    }

    /// Queues a runner in `pool`, if tasks wait and none is on the way.
    fn unlock(self: &Arc<Self>, mut state: MutexGuard<'_, State>, pool: Option<&Arc<Pool>>) {
        if let Some(pool) = pool.filter(|_| !state.has_runner && !state.tasks.is_empty()) {
            state.has_runner = true;
            drop(state);
            let this = Arc::clone(self);
            let runner = Job { run: Box::new(move || this.run_some()), done: None };
            // If this failed, the scope could never end.
            unwind::or_abort(|| pool.spawn(Order::Fifo, runner));
        }
    }

    /// What a runner does.
    fn run_some(self: &Arc<Self>) {
        with_tenancy(|tenancy| {
            let (tenancy, mut is_first) = (tenancy.expect("a job has a seat"), true);
            take_turn(|| {
                let mut state = lock(&self.state);
                state.has_runner &= !std::mem::take(&mut is_first);
                let task = state.tasks.pop_front();
                self.unlock(state, Some(tenancy.pool()));
                task.map(Job::complete).is_some() && !tenancy.is_stale()
            });
        });
    }

    /// Runs a task on the scope's owner. False if there is none.
    pub(super) fn run_one(&self, order: Order) -> bool {
        let pop = if order == Order::Lifo { VecDeque::pop_back } else { VecDeque::pop_front };
        let task = pop(&mut lock(&self.state).tasks);
        task.map(Job::complete).is_some()
    }
}
