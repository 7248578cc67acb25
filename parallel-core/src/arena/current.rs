//! Which arena the caller is in, and its place there.

use super::config::Config;
use super::directory;
use super::handle::Arena;
use super::pool::Pool;
use super::worker::{Member, run_nested, take_job, take_mail, with_member};
use crate::backend::Backend;
use crate::sched::{self, Tenancy, with_tenancy};
use crate::sys::fork;
use std::sync::Arc;

/// The global arena, which can no longer be configured from now on.
#[inline]
fn global<B: Backend>() -> &'static Arc<Pool> {
    let pool = directory::global::<B>();
    if pool.setup.config.get().is_none() {
        fork::excluded(|| pool.setup.config.get_or_init(Config::new));
    }
    pool
}

impl Member {
    /// Whether the thread counts as in its arena even between jobs. A mere helper does not.
    fn is_resident(&self) -> bool {
        self.crew.is_none() || self.pool.is_bound() && !self.is_spare()
    }
}

/// Calls `f` with the arena in which the caller has an index.
#[inline]
pub(super) fn with_own<R>(f: impl FnOnce(Option<&Arc<Pool>>) -> R) -> R {
    with_tenancy(|tenancy| {
        with_member(|member| {
            // An exit handler has its worker's seat, but its calls go to the global arena.
            let is_exiting = || member.is_some_and(|own| own.is_exiting.get());
            let tenancy = tenancy.filter(|tenancy| !(tenancy.is_stale() && is_exiting()));
            let resident = || member.filter(|own| own.is_resident() && !is_exiting());
            f(tenancy.map(Tenancy::pool).or_else(|| Some(&resident()?.pool)))
        })
    })
}

/// Calls `f` with the caller's arena, or else the global one.
#[inline]
pub fn with_current<B: Backend, R>(f: impl FnOnce(&Arena) -> R) -> R {
    with_own(|own| f(Arena::of(own.unwrap_or_else(|| global::<B>()))))
}

/// Whether the caller has an index in some arena.
pub fn is_member() -> bool {
    with_own(|own| own.is_some())
}

/// How many indexes there are for work that starts here.
#[inline]
pub fn threads<B: Backend>() -> usize {
    match sched::capped_threads() {
        Some(threads) if with_tenancy(|tenancy| tenancy.is_some()) => threads,
        cap => threads_outside::<B>(cap.unwrap_or(usize::MAX)),
    }
}

#[inline(never)]
fn threads_outside<B: Backend>(cap: usize) -> usize {
    with_current::<B, _>(|arena| match arena.pool() {
        pool if !pool.is_global() => pool.threads(),
        // A stream has threads of its own.
        pool if sched::current_executor() != 0 && !pool.is_bound() => cap,
        pool => pool.threads().min(cap),
    })
}

/// The caller's index, which is below [`threads`].
#[inline]
pub fn thread_index() -> Option<usize> {
    // A worker that helps with a capped plain loop may be numbered beyond the cap.
    let counts = |own: &&Member| {
        own.is_resident() && (own.crew.is_none() || sched::capped_threads().is_none())
    };
    let resident = || with_member(|member| Some(member.filter(counts)?.index));
    with_tenancy(|tenancy| tenancy.map(Tenancy::index)).or_else(resident)
}

/// Calls `f` in the caller's arena, if it has one.
fn in_own<R: Send>(f: impl FnOnce(&Tenancy<'_>) -> R + Send) -> Option<R> {
    let seated = || with_tenancy(|tenancy| tenancy.map(f));
    if with_tenancy(|tenancy| tenancy.is_some()) {
        return seated();
    }
    with_own(|own| Arena::of(own?).install(seated))
}

/// Whether work that the caller has offered is unstarted. `None` outside any arena.
pub fn has_pending_work() -> Option<bool> {
    in_own(|tenancy| {
        let has_job = |seat| tenancy.pool().with_crew(|_, state| state.queue.has_local(seat));
        tenancy.has_pending_work() || tenancy.seat().is_some_and(has_job)
    })
}

/// Whose work [`run_pending`] may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// The caller's own.
    Thread,
    /// That of any thread in the caller's arena.
    Arena,
}

/// Runs one piece of pending work, and says whether there was one. `None` outside any arena.
pub fn run_pending(reach: Reach) -> Option<bool> {
    in_own(|tenancy| {
        tenancy.run_own_work()
            || run_job(tenancy, Reach::Thread)
            || reach == Reach::Arena && (tenancy.run_any_work() || run_job(tenancy, reach))
    })
}

/// Runs a job in the caller's seat.
pub(super) fn run_job(tenancy: &Tenancy<'_>, reach: Reach) -> bool {
    let pool = tenancy.pool();
    // A job that a guest has spawned must meet what a broadcast since has set.
    let Some(seat) = tenancy.seat().filter(|_| !tenancy.is_stale()) else { return false };
    pool.with_crew(|crew, mut state| {
        let is_worker = tenancy.seating.until.is_none() && seat < crew.threads();
        let job = is_worker.then(|| take_mail(&mut state, seat)).flatten().or_else(|| {
            take_job(&mut state, |queue| match reach {
                Reach::Thread => queue.pop_local(seat),
                Reach::Arena => queue.pop(seat),
            })
        });
        job.map(|job| run_nested(crew, state, job, |run| tenancy.afresh(run))).is_some()
    })
}
