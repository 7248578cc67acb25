//! What executors, tasks and terminations report.

use crate::settings::MAX_THREADS;
use crate::sys::unwind::Payload;
use std::any::Any;
use std::error::Error;
use std::sync::{Mutex, PoisonError};
use std::{fmt, io};

/// Why a manager gives no executor.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ExecutorError {
    /// A setting is below its least value.
    TooSmall {
        /// The method of `ExecutorConfig` that set it.
        setting: &'static str,
        /// Its least value.
        least: usize,
    },
    /// The streams would have more than `MAX_THREADS` threads in all.
    TooManyThreads {
        /// The streams.
        streams: usize,
        /// The threads of each.
        threads_per_stream: usize,
    },
    /// The name has a NUL character, which a thread's name cannot.
    BadName(String),
    /// An executor of this name exists with another config.
    ConfigMismatch(String),
}

impl fmt::Display for ExecutorError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooSmall { setting, least } => write!(f, "`{setting}` must be at least {least}"),
            Self::TooManyThreads { streams, threads_per_stream } => write!(
                f,
                "{streams} streams of {threads_per_stream} threads are past the limit of {MAX_THREADS} threads"
            ),
            Self::BadName(name) => write!(f, "the executor name {name:?} has a NUL character"),
            Self::ConfigMismatch(name) => {
                write!(f, "the executor {name:?} exists with another config")
            }
        }
    }
}

impl Error for ExecutorError {}

/// Why an executor did not take a task.
#[derive(Debug)]
#[non_exhaustive]
pub enum Refusal {
    /// It has been terminated.
    Terminated,
    /// It has no thread and could not start one. A later try may succeed.
    NoThread(io::Error),
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Terminated => f.write_str("the executor has been terminated"),
            Self::NoThread(error) => write!(f, "the executor could not start a thread: {error}"),
        }
    }
}

impl Error for Refusal {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match self {
            Self::Terminated => None,
            Self::NoThread(error) => Some(error),
        }
    }
}

/// A refused task. `Executor::spawn` hands its closure back in it.
///
/// ```
/// let executor = parallel::ExecutorManager::new().executor("ended")?;
/// executor.terminate();
///
/// let refused = executor.spawn(|| 6 * 7).unwrap_err();
/// assert!(matches!(refused.reason(), parallel::Refusal::Terminated));
/// assert_eq!(refused.into_inner()(), 42);
///
/// let reason = executor.spawn(|| ()).unwrap_err().into_reason();
/// assert!(matches!(reason, parallel::Refusal::Terminated));
/// # Ok::<(), parallel::ExecutorError>(())
/// ```
pub struct SpawnError<F = ()> {
    /// The lock only makes the error `Sync`.
    closure: Mutex<F>,
    reason: Refusal,
}

impl<F> SpawnError<F> {
    pub(super) fn new(closure: F, reason: Refusal) -> Self {
        Self { closure: Mutex::new(closure), reason }
    }

    /// Why it was refused.
    pub fn reason(&self) -> &Refusal {
        &self.reason
    }

    /// Why it was refused, as an error that outlives whatever the closure borrows.
    pub fn into_reason(self) -> Refusal {
        self.reason
    }

    /// The closure, which has not run.
    pub fn into_inner(self) -> F {
        self.closure.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<F> fmt::Debug for SpawnError<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SpawnError").field("reason", &self.reason).finish_non_exhaustive()
    }
}

impl<F> fmt::Display for SpawnError<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.reason.fmt(f)
    }
}

impl<F> Error for SpawnError<F> {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.reason.source()
    }
}

/// Why a task has no result.
///
/// ```
/// let executor = parallel::ExecutorManager::new().executor("fragile")?;
/// let error = executor.spawn(|| assert!(false, "bad input"))?.join().unwrap_err();
/// assert!(error.is_panic());
/// assert_eq!(error.to_string(), "the task panicked: bad input");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct JoinError(Cause);

enum Cause {
    /// The lock only makes the error `Sync`.
    Panicked(Mutex<Payload>),
    Cancelled,
    Forked,
}

impl JoinError {
    pub(super) const CANCELLED: Self = Self(Cause::Cancelled);
    pub(super) const FORKED: Self = Self(Cause::Forked);

    pub(super) fn panicked(payload: Payload) -> Self {
        Self(Cause::Panicked(Mutex::new(payload)))
    }

    /// The task panicked.
    pub fn is_panic(&self) -> bool {
        matches!(self.0, Cause::Panicked(_))
    }

    /// The task was cancelled before it started.
    pub fn is_cancelled(&self) -> bool {
        matches!(self.0, Cause::Cancelled)
    }

    /// This process was forked off before the task finished, and the task stayed in the parent.
    pub fn is_forked(&self) -> bool {
        matches!(self.0, Cause::Forked)
    }

    /// The payload of the task's panic, for [`std::panic::resume_unwind`].
    pub fn into_panic(self) -> Option<Box<dyn Any + Send>> {
        match self.0 {
            Cause::Panicked(payload) => {
                Some(payload.into_inner().unwrap_or_else(PoisonError::into_inner))
            }
            _ => None,
        }
    }
}

impl fmt::Display for JoinError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Cause::Cancelled => f.write_str("the task was cancelled"),
            Cause::Forked => {
                f.write_str("the task was unfinished when this process was forked off")
            }
            Cause::Panicked(payload) => {
                let payload = payload.lock().unwrap_or_else(PoisonError::into_inner);
                let owned = || payload.downcast_ref::<String>().map(String::as_str);
                match payload.downcast_ref::<&str>().copied().or_else(owned) {
                    Some(message) => write!(f, "the task panicked: {message}"),
                    None => f.write_str("the task panicked"),
                }
            }
        }
    }
}

impl fmt::Debug for JoinError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "JoinError({self})")
    }
}

impl Error for JoinError {}

/// What a blocking termination did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Terminated {
    /// The threads that this call joined.
    pub joined: usize,
    /// Threads that have run our loops and stay alive because they are not ours to end: those that
    /// an OpenMP runtime keeps, or those of a borrowed rayon pool.
    pub kept: usize,
}

/// Why a blocking termination did not finish.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TerminateError {
    /// It was called from a task, a loop body, a hook or a worker's destructor. Nothing changed.
    Inside,
    /// The threads have been told to exit, and some have not yet. The call may be repeated.
    TimedOut {
        /// The name of each: its executor's, or `parallel` for those behind plain loops.
        running: Vec<String>,
    },
}

impl fmt::Display for TerminateError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Inside => f.write_str(
                "a blocking termination cannot be called from a task, a loop body or a worker thread",
            ),
            Self::TimedOut { running } => write!(f, "timed out with threads still running: {running:?}"),
        }
    }
}

impl Error for TerminateError {}
