//! The `system` backend of the [`parallel`](https://docs.rs/parallel) crate: threads of the
//! platform's OpenMP runtime, libgomp or LLVM's libomp.
//!
//! The runtime is not linked. At first use it is found among the loaded libraries, or else loaded,
//! and it is never unloaded. An outermost loop that can repay it opens one `GOMP_parallel` region,
//! whose threads help with that loop and everything nested in it.

mod library;
mod runtime;

use parallel_core::os::{self, ThreadId};
use parallel_core::{Backend, BackendKind, InitError, fork};
use runtime::Runtime;
use std::cell::Cell;
use std::sync::{Mutex, PoisonError};

/// The backend that lends the threads of an OpenMP team.
#[derive(Debug)]
pub struct OpenMp;

/// A thread of the runtime that has run our loops, and the thread whose team it first did so in.
struct Worker {
    id: ThreadId,
    leader: ThreadId,
}

fn with_workers<R>(f: impl FnOnce(&mut Vec<Worker>) -> R) -> R {
    static WORKERS: Mutex<Vec<Worker>> = Mutex::new(Vec::new());
    fork::excluded(|| f(&mut WORKERS.lock().unwrap_or_else(PoisonError::into_inner)))
}

thread_local! {
    /// Set while the runtime may keep workers for this thread's loops.
    static LEADER: Cell<Option<ThreadId>> = const { Cell::new(None) };
}

#[inline]
fn runtime() -> &'static Runtime {
    Runtime::get().unwrap_or_else(|error| panic!("{error}"))
}

/// Notes a worker at its first loop. It has inherited the affinity of a leader that may be pinned.
#[cold]
fn adopt(runtime: &Runtime, leader: ThreadId) {
    if !runtime.binds_threads() {
        os::use_all_cpus();
    }
    with_workers(|workers| {
        if workers.len() == workers.capacity() {
            workers.retain(|worker| worker.id.is_alive());
        }
        let id = ThreadId::current();
        workers.push(Worker { id, leader });
    });
}

impl Backend for OpenMp {
    const KIND: BackendKind = BackendKind::System;
    const VARIABLE: Option<&'static str> = Some("OMP_NUM_THREADS");

    fn init() -> Result<(), InitError> {
        Runtime::get().map(|_| ())
    }

    #[inline]
    fn threads() -> Option<usize> {
        runtime().threads()
    }

    fn team(threads: usize, lead: &mut dyn FnMut(), help: &(dyn Fn(usize) + Sync)) {
        let runtime = runtime();
        let leader = LEADER.get().unwrap_or_else(ThreadId::current);
        LEADER.set(Some(leader));
        runtime.region(threads, lead, &move |seat| {
            if parallel_core::adopt_thread() {
                adopt(runtime, leader);
            }
            help(seat);
        });
    }

    fn release() {
        if let Some((leader, runtime)) = LEADER.get().zip(Runtime::existing())
            && runtime.pause()
        {
            LEADER.set(None);
            with_workers(|workers| workers.retain(|worker| worker.leader != leader));
        }
    }

    fn settle() -> usize {
        with_workers(|workers| {
            workers.retain(|worker| worker.id.is_alive());
            workers.shrink_to_fit();
            workers.len()
        })
    }
}
