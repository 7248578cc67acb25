//! Executors, their tasks and their manager.
//!
//! | file | job |
//! |---|---|
//! | `config`, `error` | what users pass in and get back |
//! | `queue` | the tasks that wait, and the streams that take them |
//! | `task` | one task's closure, result and waiter |
//! | `handle` | `Executor`: spawning and borrowing calls |
//! | `manager` | finding executors, and terminating them |
//!
//! Locks nest in one order: a queue's or a roster's, then the process's.

mod config;
mod error;
mod handle;
mod manager;
mod queue;
mod task;

pub use config::ExecutorConfig;
pub use error::{ExecutorError, JoinError, Refusal, SpawnError, TerminateError, Terminated};
pub use handle::Executor;
pub use manager::Manager;
pub(crate) use manager::names;
pub use task::Task;
