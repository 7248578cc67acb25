//! The API of `rayon-core` 1.13, on the engine of the `parallel` crate.
//!
//! Nothing depends on this package by name. An application patches it in, and every crate in its
//! build that uses rayon runs on it. `docs/drop-in.md` in the repository is the manual.
//!
//! ```
//! let (left, right) = rayon_core::join(|| 6 * 7, || "forty-two".len());
//! assert_eq!((left, right), (42, 9));
//! ```
//!
//! The *current pool* is the one whose work the caller is doing, or else the global pool.

// This crate has the signatures, and `parallel_core::arena` has the logic.
#![deny(unsafe_code)]

mod broadcast;
mod builder;
mod configuration;
mod current;
mod error;
mod join;
mod pool;
mod scope;
mod spawn;
mod threads;

pub use broadcast::{BroadcastContext, broadcast, spawn_broadcast};
pub use builder::ThreadPoolBuilder;
#[expect(deprecated)]
pub use configuration::{Configuration, initialize};
pub use current::{
    Yield, current_num_threads, current_thread_has_pending_tasks, current_thread_index,
    max_num_threads, yield_local, yield_now,
};
pub use error::ThreadPoolBuildError;
pub use join::{FnContext, join, join_context};
pub use pool::ThreadPool;
pub use scope::{Scope, ScopeFifo, in_place_scope, in_place_scope_fifo, scope, scope_fifo};
pub use spawn::{spawn, spawn_fifo};
pub use threads::ThreadBuilder;
