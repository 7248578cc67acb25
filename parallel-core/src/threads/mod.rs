//! Starting threads and joining them.
//!
//! | file | job |
//! |---|---|
//! | `config` | a thread's stack and hooks |
//! | `placement` | choosing the processors of a pinned stream |
//! | `spawner` | starting the threads of one pool |
//! | `table` | every thread of ours that has not been joined |

mod config;
mod placement;
mod spawner;
mod table;

pub(crate) use config::{Hook, ThreadConfig};
pub(crate) use spawner::{Main, Pins, Stream};
pub use spawner::{Spawner, on_scratch_thread};
#[cfg(all(unix, not(target_family = "wasm"), not(parallel_model)))]
pub(crate) use table::forget_all;
pub(crate) use table::{Group, hold_library, join, live};
