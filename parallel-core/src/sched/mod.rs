//! The engine that every loop, `join` and `scope` runs on.
//!
//! A caller describes its work as a *region* on its own stack, publishes it in a *slot* of its
//! *team*, and starts on it at once. *Helpers*, threads lent by the backend, may enter through
//! the slot's *gate*. At the end the caller closes the gate and waits only for those that did.
//!
//! | file | job |
//! |---|---|
//! | `gate`, `porch` | who may enter a slot, and who is inside |
//! | `team` | the slots, and the bell that announces a region |
//! | `region`, `visit`, `wait` | publishing a region, helping with it, and awaiting it |
//! | `search` | how an idle thread finds a region |
//! | `roster`, `helper` | which helpers are awake, and the life of one |
//! | `context`, `cap` | what a thread is in the middle of, and limits on its threads |
//! | `looping`, `sites`, `record`, `stalls` | whether to share a loop |
//! | `slices`, `cursors`, `pace` | how a loop is shared |
//! | `join`, `scope` | the two other kinds of region |
//!
//! # Invariants
//!
//! 1. A slot's fields are written only by the thread that reserved it, before it opens the gate.
//! 2. A region is touched only by its owner and by threads that have entered its gate and not left.
//! 3. The owner does not return, by unwinding either, until the gate is closed and empty.
//! 4. A region's ancestors and caps outlive it, since its owner is inside them.
//! 5. The frame in a thread's locals outlives the call that put it there.

mod cap;
mod context;
mod cursors;
mod gate;
mod helper;
mod join;
mod looping;
mod pace;
mod porch;
mod record;
mod region;
mod roster;
mod scope;
mod search;
mod sites;
mod slices;
mod stalls;
mod team;
mod visit;
mod wait;

pub use cap::with_threads;
pub use context::{busy, threads};
pub(crate) use context::{current_executor, in_stream, is_inside, thread_rule, with_local};
pub use join::join;
pub(crate) use join::join_sized;
pub(crate) use looping::{Kind, Shape, run};
pub use roster::{current_pool, hot, replace_pool};
pub use scope::{Scope, scope};
pub(crate) use team::Team;

/// Forgets the threads and regions of the parent process.
///
/// # Safety
///
/// The process must have no other thread.
#[cfg(all(unix, not(target_family = "wasm"), not(parallel_model)))]
pub(crate) unsafe fn reset_after_fork() {
    with_local(context::Local::reset_after_fork);
    // SAFETY: passed on from the caller.
    unsafe { Team::reset_shared() };
}
