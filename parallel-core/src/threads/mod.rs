//! Starting threads and joining them.
//!
//! | file | job |
//! |---|---|
//! | `config` | a thread's stack, pinning and hooks |
//! | `spawner` | starting the threads of one pool |
//! | `table` | every thread of ours that has not been joined |

mod config;
mod spawner;
mod table;

pub(crate) use config::{Hook, ThreadConfig};
pub(crate) use spawner::{Main, Stream};
pub use spawner::{Spawner, on_scratch_thread};
#[cfg(all(unix, not(target_family = "wasm"), not(parallel_model)))]
pub(crate) use table::forget_all;
pub(crate) use table::{Group, hold_library, join, live};
