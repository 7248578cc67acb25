//! Executors, their tasks and their manager.
//!
//! | file | job |
//! |---|---|
//! | `config`, `error` | what users pass in and get back |
//! | `setup` | what never changes about an executor, and starting its streams |
//! | `queue` | the tasks that wait, and the streams that take them |
//! | `task` | one task's closure, result and waiter |
//! | `handle` | `Executor`: spawning and borrowing calls |
//! | `directory` | the executors of every manager, and how long each stays |
//! | `manager` | finding executors, and terminating them |
//!
//! Locks nest in one order: a queue's or a roster's, then the process's.

mod config;
mod directory;
mod error;
mod handle;
mod manager;
mod queue;
mod setup;
mod task;

pub use config::ExecutorConfig;
pub(crate) use directory::names;
pub use error::{ExecutorError, JoinError, Refusal, SpawnError, TerminateError, Terminated};
pub use handle::Executor;
pub use manager::Manager;
pub use queue::in_executor;
pub use task::Task;
