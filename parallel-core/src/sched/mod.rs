//! The protocol by which threads share loops, joins and scopes. `README.md` in this folder explains
//! it, and numbers the invariants that `unsafe` blocks cite.

mod cap;
mod context;
mod helper;
mod idle;
mod job;
mod join;
mod looping;
mod part;
mod profiles;
mod region;
mod registry;
mod scope;
mod search;
mod sleepers;
mod slot;
mod spin;
mod state;
mod steal;
mod wait;

pub use cap::with_threads;
pub use context::{busy, threads};
pub(crate) use context::{current_executor, in_stream, is_inside, thread_rule};
pub use helper::{current_pool, hot, replace_pool};
pub use join::join;
pub(crate) use looping::{Kind, Shape, run};
pub(crate) use registry::Registry;
#[cfg(all(unix, not(target_family = "wasm"), not(parallel_model)))]
pub(crate) use registry::reset_after_fork;
pub use scope::{Scope, scope};
pub(crate) use spin::spin_until;
