//! The global arena, and every crew whose threads are ours to end.
//!
//! A crew leaves the directory and has its group retired in one step, under the process lock. So a
//! terminator that finds the directory empty still joins that crew's threads.

use super::crew::Crew;
use super::pool::{Pool, Setup};
use super::worker::with_member;
use crate::backend::Backend;
use crate::sched;
use crate::sys::fork;
use crate::sys::process::{self, Guarded};
use crate::sys::sync::global;
use crate::sys::unwind::lock;
use std::sync::{Arc, OnceLock};

global! {
    static GLOBAL: OnceLock<Arc<Pool>> = OnceLock::new();
}

global! {
    static CREWS: Guarded<Vec<(Arc<Crew>, Maker)>> = Guarded::new(Vec::new());
}

/// For whom a crew was made. Work that a termination waits for may call into arenas whose crews
/// that termination has closed, and the crews which this makes are *late*.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Maker {
    /// The program, by a call that no termination waits for.
    Program,
    /// An executor's task or a loop's body, which a termination may be waiting for.
    Task,
    /// A job of a closed crew.
    LastJobs,
}

/// The global arena. That does not count as using it.
#[inline]
pub(super) fn global<B: Backend>() -> &'static Arc<Pool> {
    GLOBAL.get().unwrap_or_else(make_global::<B>).here()
}

#[cold]
fn make_global<B: Backend>() -> &'static Arc<Pool> {
    let threads = sched::process_threads::<B>();
    fork::excluded(|| GLOBAL.get_or_init(|| Pool::new(Arc::new(Setup::new::<B>(true)), threads)))
}

pub(super) fn add(crew: &Arc<Crew>) {
    let process = process::lock();
    let mut all = CREWS.get(&process);
    let maker = with_member(|member| match member.and_then(|own| own.crew.as_ref()) {
        Some(own) if own.is_retired() => Maker::LastJobs,
        Some(own) => {
            let listed = all.iter().find(|(listed, _)| Arc::ptr_eq(listed, own));
            listed.map_or(Maker::Program, |(_, maker)| *maker)
        }
        None if sched::is_inside() => Maker::Task,
        None => Maker::Program,
    });
    all.push((Arc::clone(crew), maker));
}

/// Retires and closes `extra` and the crews that are `chosen`. No lock may be held.
fn close(extra: Option<Arc<Crew>>, chosen: impl Fn(&Arc<Crew>, Maker) -> bool) -> Vec<Arc<Crew>> {
    let process = process::lock();
    let mut all = CREWS.get(&process);
    // A forked child has none of their threads, and their locks may be held.
    all.extract_if(.., |(crew, _)| crew.forks != fork::count()).for_each(std::mem::forget);
    let mut crews: Vec<_> =
        all.extract_if(.., |(crew, maker)| chosen(crew, *maker)).map(|(crew, _)| crew).collect();
    // Leave nothing on the heap, for a library about to be unloaded.
    all.shrink_to_fit();
    drop(all);
    crews.extend(extra.clone().filter(|extra| crews.is_empty() && !extra.is_retired()));
    crews.iter().flat_map(|crew| &crew.spawner).for_each(|spawner| spawner.retire_under(&process));
    drop(process);
    for (crew, pool) in crews.iter().filter_map(|crew| Some((crew, crew.pool.as_ref()?))) {
        drop(lock(&pool.crew).take_if(|current| Arc::ptr_eq(current, crew)));
        crew.close();
        pool.retire_helpers(false);
    }
    crews
}

/// Has the threads of `crew` exit once they have run its jobs.
pub(super) fn dismiss(crew: Option<Arc<Crew>>) {
    if let Some(crew) = crew {
        close(Some(Arc::clone(&crew)), |listed, _| Arc::ptr_eq(listed, &crew));
    }
}

/// Has the threads of every arena exit once they have run its jobs. The next call starts afresh.
pub fn terminate() {
    terminate_from(Maker::Program);
}

/// Ends the crews of this `maker` and of those after it. False if there were none.
fn terminate_from(first: Maker) -> bool {
    let crews = close(None, |_, maker| maker >= first);
    for (crew, pool) in crews.iter().filter_map(|crew| Some((crew, crew.pool.as_ref()?))) {
        pool.apply_config(crew.threads());
        if first != Maker::Program {
            pool.retire_helpers(true);
        }
    }
    !crews.is_empty()
}

/// Follows a termination whose threads have been joined: ends the late crews, until those have made
/// no more. `join` joins the retired threads, and counts them.
///
/// Tasks are only taken into account once, so that those which start later cannot keep this going.
pub fn join_late_crews<E>(mut join: impl FnMut() -> Result<usize, E>) -> Result<usize, E> {
    let (mut first, mut joined) = (Maker::Task, 0);
    loop {
        let has_ended_any = terminate_from(std::mem::replace(&mut first, Maker::LastJobs));
        // Even if not, the last jobs may have had the scheduler start helpers.
        joined += join()?;
        if !has_ended_any {
            return Ok(joined);
        }
    }
}

/// Gives the global arena new threads, if the process's count has changed and is its own.
pub(crate) fn resize() {
    if let Some(pool) = GLOBAL.get().map(Pool::here) {
        let outgrown = lock(&pool.crew).clone().filter(|crew| crew.threads() != pool.threads());
        dismiss(outgrown);
    }
}
