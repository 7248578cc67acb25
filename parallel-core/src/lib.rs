//! The logic of the [`parallel`](https://docs.rs/parallel) crate, generic over a [`Backend`].
//!
//! Programs use that crate, which documents these functions. This one serves it and its backends,
//! and changes with them.
//!
//! Its modules are floors. Each imports only from those below it, which `tests/floors.rs` checks.
//!
//! | floor | job |
//! |---|---|
//! | `runtime` | what spans the process: fork handlers, `set_threads`, `info` |
//! | `executor`, `ops` | queues of tasks; loops, reductions and sorts |
//! | `arena` | rayon's thread pools, for the replacement of `rayon-core` |
//! | `sched` | the protocol by which threads share work |
//! | `policy` | pure functions that advise `sched` |
//! | `threads`, `source`, `backend`, `settings` | starting and joining threads; what loops run over; who lends threads; how many |
//! | `sys` | synchronisation, the platform, unwinding |

// A model leaves the platform's code unused, and makes constants so small that lints object.
#![cfg_attr(parallel_model, allow(dead_code, unused_imports, clippy::all))]

pub mod arena;
mod backend;
mod executor;
mod ops;
mod policy;
mod runtime;
mod sched;
mod settings;
pub mod source;
mod sys;
mod threads;

pub use backend::{Backend, Helper, InitError, Lending, Pool};
pub use executor::{
    Executor, ExecutorConfig, ExecutorError, JoinError, Manager, Refusal, SpawnError, Task,
    TerminateError, Terminated, in_executor,
};
pub use ops::*;
pub use runtime::{BackendKind, Info, info, set_threads};
pub use sched::{Scope, busy, current_pool, hot, join, replace_pool, scope, threads, with_threads};
pub use settings::{
    MAX_THREADS, ThreadRule, TooManyThreads, WaitPolicy, parse_count, set_wait_policy, variable,
};
#[cfg(parallel_model)]
pub use sys::sync;
pub use sys::worker::{adopt_thread, is_pinned_thread};
pub use sys::{fork, os};
pub use threads::{Spawner, on_scratch_thread};
