//! The runtime's threads that have run our loops, so that a termination can say how many stay.

use parallel_core::fork;
use parallel_core::os::ThreadId;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

struct Worker {
    id: ThreadId,
    /// The thread whose team it first served in. `None` once it has been told to exit.
    leader: Option<ThreadId>,
}

static WORKERS: Mutex<Vec<Worker>> = Mutex::new(Vec::new());

/// Frees the list when this code is unloaded, which the workers may outlive.
#[used]
#[cfg(target_os = "linux")]
#[unsafe(link_section = ".fini_array")]
static ON_UNLOAD: extern "C" fn() = {
    extern "C" fn free() {
        // At exit, other threads may still be in loops.
        if let Ok(mut workers) = WORKERS.try_lock() {
            *workers = Vec::new();
        }
    }
    free
};

fn with_workers<R>(f: impl FnOnce(&mut Vec<Worker>) -> R) -> R {
    fork::excluded(|| f(&mut WORKERS.lock().unwrap_or_else(PoisonError::into_inner)))
}

/// Notes the calling thread.
#[cold]
pub(crate) fn add(leader: ThreadId) {
    with_workers(|workers| {
        if workers.len() == workers.capacity() {
            workers.retain(|worker| worker.id.is_alive());
            workers.reserve(workers.len());
        }
        workers.push(Worker { id: ThreadId::current(), leader: Some(leader) });
    });
}

/// Notes that the runtime has told all of `leader`'s workers to exit.
pub(crate) fn dismissed(leader: ThreadId) {
    with_workers(|workers| {
        workers.iter_mut().for_each(|worker| _ = worker.leader.take_if(|id| *id == leader));
    });
}

/// Waits for the workers that are on their way out, and counts those that are still there.
///
/// libgomp detaches the workers that a smaller team leaves over, and those of a leader that has
/// exited, so they cannot be joined. One that takes more than a second counts as staying.
pub(crate) fn settle(end_with_leaders: bool) -> usize {
    let is_leaving =
        |worker: &Worker| worker.leader.is_none_or(|id| end_with_leaders && !id.is_alive());
    let count = || {
        with_workers(|workers| {
            workers.retain(|worker| worker.id.is_alive());
            (workers.len(), workers.iter().any(is_leaving))
        })
    };
    for _ in 0..10_000 {
        match count() {
            (staying, false) => return staying,
            _ => std::thread::sleep(Duration::from_micros(100)),
        }
    }
    count().0
}
