//! The job that stands in for a thief, when every seat's holder waits or is blocked.
//!
//! Thieves take only free seats, but a job can get that of a waiter.

use super::queue::{Job, Origin};
use crate::sched::{STALL, Tenancy, with_tenancy};
use crate::sys::sync;

/// How long it stays after its last piece of work, in nanoseconds. A thread that was blocked on that
/// piece often offers another and blocks again.
const LINGER: u64 = STALL / 16;

/// Queues one in the arena of a waiter, unless earlier jobs are still waiting.
pub(super) fn send(waiter: &Tenancy<'_>) {
    let pool = waiter.pool();
    if pool.with_crew(|_, state| state.queue.len() == 0) {
        let run = || with_tenancy(|own| steal(own.expect("a job has a seat")));
        pool.submit(Origin::Outside, Job { run: Box::new(run), done: None });
    }
}

/// Runs whatever work there is. It stops after a stall, as the waiter may want its seat back.
fn steal(tenancy: &Tenancy<'_>) {
    let end = sync::now() + STALL;
    let mut until = 0;
    loop {
        match tenancy.run_any_work() {
            true => until = sync::now() + LINGER,
            false => sync::nap(),
        }
        if sync::now() >= until.min(end) {
            return;
        }
    }
}
