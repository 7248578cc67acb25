//! Gives the parts of a request to executors, whose queues may be bounded.
//!
//! A part that starts another may have to wait for room, and holds up its own executor meanwhile.
//! The feared case is a ring of executors that each wait for room in the next. So a part first
//! records its wait, unless that would close a ring. Then it leaves the new part with the thread
//! that it would have waited for, which queues it afterwards: no bound holds back an executor's own
//! threads. Looking and recording happen under one lock, so the recorded waits never form a ring.
//! Models may share executors, so there is one record for the process.

use crate::sync::lock;
use parallel::{BackendKind, Executor, Task};
use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::{Mutex, mpsc};
use std::thread::{self, ThreadId};

/// The address of an executor's name. If two had the same, a part would only take a detour.
type Id = usize;

/// Where to send a part's task, for a blocked caller to join.
pub(crate) type Joiner = mpsc::Sender<Task<()>>;

struct Part {
    executor: Executor,
    joiner: Option<Joiner>,
    work: Box<dyn FnOnce() + Send>,
}

/// A thread of one executor that may be waiting for room in another.
struct Wait {
    thread: ThreadId,
    from: Id,
    to: Id,
    left: Vec<Part>,
}

static WAITS: Mutex<Vec<Wait>> = Mutex::new(Vec::new());

thread_local!(static CURRENT: Cell<Option<Id>> = const { Cell::new(None) });

/// Whether this thread is in a stage or a callback, and so must not wait for an executor.
pub(crate) fn is_in_task() -> bool {
    CURRENT.get().is_some()
}

/// Runs part of a request as a task. If the executor has been terminated since the request began,
/// the part runs on the thread that finds this out: a request that was accepted is finished.
pub(crate) fn spawn(
    executor: &Executor,
    joiner: Option<Joiner>,
    work: impl FnOnce() + Send + 'static,
) {
    let part = Part { executor: executor.clone(), joiner, work: Box::new(work) };
    let Some(from) = CURRENT.get().filter(|_| parallel::BACKEND != BackendKind::Off) else {
        return part.queue().unwrap_or_else(|refused| refused());
    };
    let (thread, mut parts) = (thread::current().id(), VecDeque::from([part]));
    while let Some(part) = parts.pop_front() {
        let (to, mut waits) = (id(&part.executor), lock(&WAITS));
        if let Some(blocker) = waits.iter().position(|w| w.from == to && reaches(&waits, w, from)) {
            waits[blocker].left.push(part);
            continue;
        }
        waits.push(Wait { thread, from, to, left: Vec::new() });
        drop(waits);

        let queued = part.queue();
        let mut waits = lock(&WAITS);
        let own = waits.iter().position(|wait| wait.thread == thread).expect("it was recorded");
        parts.extend(waits.swap_remove(own).left);
        drop(waits);
        queued.unwrap_or_else(|refused| refused());
    }
}

fn id(executor: &Executor) -> Id {
    executor.name().as_ptr().addr()
}

/// Whether a wait is for `goal`, directly or through others.
fn reaches(waits: &[Wait], wait: &Wait, goal: Id) -> bool {
    let mut next = waits.iter().filter(|next| next.from == wait.to && next.from != next.to);
    wait.to == goal || next.any(|next| reaches(waits, next, goal))
}

impl Part {
    /// Waits for room. Hands the task back if the executor refuses it.
    fn queue(self) -> Result<(), impl FnOnce()> {
        struct Restore(Option<Id>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0);
            }
        }
        let Self { executor, joiner, work } = self;
        let own = id(&executor);
        let task = executor.spawn(move || {
            // A refused task runs inside another, whose executor is the one that it holds up.
            let _restore = Restore(CURRENT.replace(CURRENT.get().or(Some(own))));
            work();
        });
        task.map(|task| drop(joiner.map(|joiner| joiner.send(task)))).map_err(|e| e.into_inner())
    }
}
