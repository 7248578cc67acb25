//! `scope`: a region whose work is a queue that its own tasks add to.
//!
//! The gate is open exactly while the queue holds a task: both change under the queue's lock.
//! Only the scope's body and its tasks can spawn, so once the body has returned and the gate is
//! closed and empty, that is final.

use super::context::{Activity, Frame, with_local};
use super::gate::Progress;
use super::region::{Job, Request, Reserved, announce};
use super::roster::MakePool;
use super::team::{Slot, Ticket, Whereabouts};
use crate::backend::{Backend, Lending};
use crate::sys::sync::{self, Mutex};
use crate::sys::unwind::lock;
use std::fmt;
use std::marker::PhantomData;

type Task<'env> = Box<dyn FnOnce(&Scope<'_, 'env>) + Send + 'env>;

/// Spawns tasks that may borrow anything that outlives `'env`. See `scope`.
pub struct Scope<'s, 'env> {
    queue: Mutex<Queue<'env>>,
    /// Where the scope is published, if it is.
    place: Option<(Frame<'s>, Ticket, Option<MakePool>)>,
    /// `'env` must not shrink, or a task could borrow from the body that spawns it.
    _invariant: PhantomData<fn(&'env ()) -> &'env ()>,
}

struct Queue<'env> {
    /// The newest runs first, so a tree of tasks needs memory only for its depth.
    tasks: Vec<Task<'env>>,
    stopped: bool,
}

impl<'env> Scope<'_, 'env> {
    /// Adds a task, which runs before the scope ends unless something in it panics.
    pub fn spawn(&self, task: impl FnOnce(&Scope<'_, 'env>) + Send + 'env) {
        let task = Box::new(task);
        let mut queue = lock(&self.queue);
        queue.tasks.push(task);
        let first = queue.tasks.len() == 1 && !queue.stopped;
        if let Some((frame, ticket, pool)) = self.place.as_ref().filter(|_| first) {
            frame.team.slot(ticket.index).gate.reopen();
            drop(queue);
            announce(frame, *ticket, request(frame), *pool, || {
                Whereabouts([std::ptr::from_ref(self).addr(); 3])
            });
        }
    }

    fn pop(&self) -> Option<Task<'env>> {
        let mut queue = lock(&self.queue);
        let task = if queue.stopped { None } else { queue.tasks.pop() };
        if task.is_some() && queue.tasks.is_empty() {
            self.close();
        }
        task
    }

    fn close(&self) {
        if let Some((frame, ticket, _)) = &self.place {
            frame.team.slot(ticket.index).gate.close();
        }
    }

    fn work(&self, stay: &dyn Fn() -> bool) {
        while let Some(task) = stay().then(|| self.pop()).flatten() {
            task(self);
        }
    }
}

impl Job for Scope<'_, '_> {
    fn keeps_gate(&self) -> bool {
        true
    }

    fn demand(&self, _: &Slot) -> usize {
        lock(&self.queue).tasks.len()
    }

    fn help(&self, _: &Slot, _: u16, stay: &dyn Fn() -> bool) -> Progress {
        self.work(stay);
        Progress::NONE
    }

    fn stop(&self) {
        let mut queue = lock(&self.queue);
        queue.stopped = true;
        self.close();
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}

fn request(frame: &Frame<'_>) -> Request {
    Request {
        seats: frame.threads.min(sync::cpus()).clamp(2, 4) as u16,
        grace: 1_000,
        patience: 0,
        linger: true,
    }
}

/// Runs `body`, and every task spawned in the scope.
pub fn scope<'env, B: Backend, R>(body: impl FnOnce(&Scope<'_, 'env>) -> R) -> R {
    with_local(|local| {
        let frame = (B::LENDING != Lending::None).then(|| local.place::<B>());
        let frame = frame.as_ref().filter(|frame| frame.threads > 1);
        let reserved = frame.and_then(|frame| Reserved::new(local, frame));
        let pool = (B::LENDING == Lending::Pool).then_some(B::pool as MakePool);
        let scope = Scope {
            queue: Mutex::new(Queue { tasks: Vec::new(), stopped: false }),
            place: reserved
                .as_ref()
                .map(|reserved| (reserved.inner_frame(), reserved.ticket, pool)),
            _invariant: PhantomData,
        };
        let mut result = None;
        let own = || {
            result = Some(body(&scope));
            scope.work(&|| true);
        };
        match reserved {
            Some(reserved) => {
                let request = request(&reserved.inner_frame());
                reserved.publish::<B>(local, request, &scope, own);
            }
            None => local.doing(Activity::Alone, own),
        }
        result.expect("a panic has been resumed before this")
    })
}
