//! The global arena, and every crew whose threads are ours to end.
//!
//! A crew leaves the directory and has its group retired in one step, under the process lock. So a
//! terminator that finds the directory empty still joins that crew's threads.

use super::crew::Crew;
use super::pool::{Pool, Setup};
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
    static CREWS: Guarded<Vec<Arc<Crew>>> = Guarded::new(Vec::new());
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
    CREWS.get(&process::lock()).push(Arc::clone(crew));
}

/// Retires and closes `extra` and the crews that are `chosen`. No lock may be held.
fn close(extra: Option<Arc<Crew>>, chosen: impl Fn(&Arc<Crew>) -> bool) -> Vec<Arc<Crew>> {
    let process = process::lock();
    let mut all = CREWS.get(&process);
    // A forked child has none of their threads, and their locks may be held.
    all.extract_if(.., |crew| crew.forks != fork::count()).for_each(std::mem::forget);
    let mut crews: Vec<_> = all.extract_if(.., |crew| chosen(crew)).collect();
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
        close(Some(Arc::clone(&crew)), |listed| Arc::ptr_eq(listed, &crew));
    }
}

/// Has the threads of every arena exit once they have run its jobs. The next call starts afresh.
pub fn terminate() {
    for crew in close(None, |_| true) {
        crew.pool.iter().for_each(|pool| pool.apply_config(crew.threads()));
    }
}

/// Gives the global arena new threads, if the process's count has changed and is its own.
pub(crate) fn resize() {
    if let Some(pool) = GLOBAL.get().map(Pool::here) {
        let outgrown = lock(&pool.crew).clone().filter(|crew| crew.threads() != pool.threads());
        dismiss(outgrown);
    }
}
