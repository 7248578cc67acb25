//! The logic of the [`parallel`](https://docs.rs/parallel) crate, generic over a [`Backend`].
//!
//! Programs use that crate, which documents these functions. This one serves it and its backends,
//! and changes with them.

// A model leaves the platform's code unused, and makes constants so small that lints object.
#![cfg_attr(parallel_model, allow(dead_code, unused_imports, clippy::all))]

#[cfg(not(parallel_model))]
mod sync;
/// A package that models this source brings its own.
#[cfg(parallel_model)]
#[warn(clippy::all)]
pub mod sync {
    include!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/sync.rs"));
}

mod ambient;
mod backend;
mod cancel;
mod engine;
mod executor;
pub mod fork;
mod info;
mod ops;
pub mod os;
mod process;
mod scratch;
mod settings;
pub mod source;
mod threads;
mod unwind;

pub use backend::{Backend, BackendKind, InitError, Pool};
pub use cancel::{CancelToken, Cancelled};
pub use engine::{
    Helper, Scope, adopt_thread, busy, current_pool, hot, in_executor, join, replace_pool, scope,
    threads, with_threads,
};
pub use executor::{
    Executor, ExecutorConfig, ExecutorError, JoinError, Manager, Refusal, SpawnError, Task,
    TerminateError, Terminated,
};
pub use info::{Info, info, openmp_runtimes};
pub use ops::*;
pub use scratch::Scratch;
pub use settings::{
    MAX_THREADS, ThreadRule, TooManyThreads, WaitPolicy, parse_count, set_threads, set_wait_policy,
};
pub use threads::{Spawner, on_scratch_thread};
