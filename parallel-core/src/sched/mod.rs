//! The protocol by which threads share loops, joins and scopes. `README.md` in this folder explains
//! it, and numbers the invariants that `unsafe` blocks cite.

mod cap;
mod context;
mod helper;
mod idle;
mod job;
mod join;
mod looping;
mod parking;
mod part;
mod pending;
mod profiles;
mod region;
mod registry;
mod scope;
mod search;
mod seats;
mod sleepers;
mod slot;
mod spin;
mod stall;
mod state;
mod steal;
mod tenancy;
mod wait;

pub(crate) use cap::capped_threads;
pub use cap::with_threads;
pub use context::{busy, threads};
pub(crate) use context::{
    current_executor, in_stream, is_inside, process_threads, thread_rule, thread_token,
};
pub use helper::{current_pool, hot, replace_pool};
pub(crate) use idle::MakeLender;
pub use join::join;
pub(crate) use join::{fail, join_both, outermost};
pub(crate) use looping::{Kind, Shape, run};
pub(crate) use parking::{Duties, Parking, Unparker, Waiter, on_duty, take_on, with_duties};
pub(crate) use pending::{Deferred, deferring, is_alone, is_unshared};
pub(crate) use registry::Registry;
#[cfg(all(unix, not(target_family = "wasm"), not(parallel_model)))]
pub(crate) use registry::reset_after_fork;
pub use scope::{Scope, scope};
pub(crate) use seats::{Rank, Seat, Seats, Want};
pub(crate) use spin::{spin_until, yield_until};
pub(crate) use stall::STALL;
pub(crate) use tenancy::{Seating, Tenancy, absent, with_tenancy};

/// Whether `rayon-core` is patched in this build.
pub(crate) const DROP_IN: bool = cfg!(feature = "drop-in");
