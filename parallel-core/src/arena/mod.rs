//! rayon's thread pools, on the scheduler. The replacement for `rayon-core` is a thin layer over this.
//!
//! An *arena* is such a pool: a number of seats, a queue of jobs, and the threads that run those.
//! Its joins and scopes are the scheduler's. A thread that calls into it takes a seat and works as a
//! *guest*, unless the arena is *bound*: then only its own workers take part, each in the seat of its
//! index, and a caller hands its closure over as a job. `README.md` in this folder has the details.
//!
//! | file | job |
//! |---|---|
//! | `config` | what a pool is built with |
//! | `handle` | `Arena`: making one, and what can be asked of it |
//! | `pool` | one arena in one process |
//! | `entry` | the ways into it |
//! | `current` | which arena the caller is in |
//! | `join`, `scope`, `broadcast` | rayon's forms of these |
//! | `backlog` | the tasks of a scope that come from outside its work |
//! | `latch` | waiting for jobs that borrow |
//! | `queue` | the order in which jobs are taken |
//! | `crew` | one generation of threads, and which of them is called for what |
//! | `worker` | the life of one such thread |
//! | `stand_in` | the job that steals when no thief can get a seat |
//! | `lender` | lending those threads to the scheduler |
//! | `directory` | every crew, for a termination |

mod backlog;
mod broadcast;
mod config;
mod crew;
mod current;
mod directory;
mod entry;
mod handle;
mod join;
mod latch;
mod lender;
mod pool;
mod queue;
mod scope;
mod stand_in;
mod worker;

pub use config::Config;
pub use current::{
    Reach, has_pending_work, is_member, run_pending, thread_index, threads, with_current,
};
pub(crate) use directory::resize;
pub use directory::{join_late_crews, terminate};
pub use handle::{Arena, OwnedArena};
pub use join::join;
pub use lender::{borrow, lender};
pub use queue::Order;
pub use scope::{Scope, scope};
pub use worker::Worker;

/// Expands to its first block of items if `rayon-core` is patched in this build, and else to its second.
#[cfg(feature = "drop-in")]
#[macro_export]
macro_rules! if_patched {
    ({ $($patched:tt)* } else { $($unpatched:tt)* }) => { $($patched)* };
}

/// Expands to its first block of items if `rayon-core` is patched in this build, and else to its second.
#[cfg(not(feature = "drop-in"))]
#[macro_export]
macro_rules! if_patched {
    ({ $($patched:tt)* } else { $($unpatched:tt)* }) => { $($unpatched)* };
}
