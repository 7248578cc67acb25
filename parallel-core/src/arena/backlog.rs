//! The tasks of a scope that were spawned from outside its own work.
//!
//! The scope's owner takes them, and so do *runners*: jobs that each run a series of tasks. While a
//! task waits, a runner is queued or is about to take one, so no task depends on another's ending.

use super::latch::Latch;
use super::pool::Pool;
use super::queue::{Job, Order, Origin};
use super::worker::take_turn;
use crate::sched::{Tenancy, with_tenancy};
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
        match pool {
            Some(pool) => self.unlock(state, |runner| pool.spawn(Order::Fifo, runner)),
            None => drop(state),
        }
        // An owner that takes tasks only sleeps while there are none.
        if is_only {
            self.latch.waiter.wake();
        }
    }

    /// Has `queue` take a runner, if tasks wait and none is on the way.
    fn unlock(self: &Arc<Self>, mut state: MutexGuard<'_, State>, queue: impl FnOnce(Job)) {
        if !state.has_runner && !state.tasks.is_empty() {
            state.has_runner = true;
            drop(state);
            let this = Arc::clone(self);
            let runner = Job { run: Box::new(move || this.run_some()), done: None };
            // If this failed, the scope could never end.
            unwind::or_abort(|| queue(runner));
        }
    }

    /// What a runner does.
    fn run_some(self: &Arc<Self>) {
        with_tenancy(|tenancy| {
            let (tenancy, mut is_first) = (tenancy.expect("a job has a seat"), true);
            take_turn(|| {
                let mut state = lock(&self.state);
                state.has_runner &= !std::mem::take(&mut is_first);
                let may_go_on = !state.tasks.is_empty() && !owes_broadcast(tenancy);
                let task = may_go_on.then(|| state.tasks.pop_front()).flatten();
                // Behind the jobs from outside, which an endless backlog would otherwise starve.
                self.unlock(state, |runner| tenancy.pool().submit(Origin::Outside, runner));
                task.map(Job::complete).is_some()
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

/// Whether the caller may have missed a broadcast, which a task spawned after it must not overtake.
fn owes_broadcast(tenancy: &Tenancy<'_>) -> bool {
    let has_mail = |seat: usize| {
        tenancy
            .pool()
            .with_crew(|_, state| state.members.get(seat).is_some_and(|own| !own.mail.is_empty()))
    };
    tenancy.is_stale() || tenancy.seating.until.is_none() && tenancy.seat().is_some_and(has_mail)
}
