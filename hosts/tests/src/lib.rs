//! What the tests in `tests/process` share: fresh processes, and ways to watch their threads.

#![cfg(target_os = "linux")]

mod observe;
mod process;
mod system;

pub use observe::{check_loops, crowd, eventually, spread, thread_ids};
pub use process::{Finished, Process, RUNTIMES, on_each_runtime, runtimes};
pub use system::{affinity, confine, in_child, pin, thread_id};
