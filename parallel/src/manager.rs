//! The executor manager.

use crate::backend::Chosen;
use crate::{Executor, ExecutorConfig, ExecutorError, TerminateError, Terminated};
use parallel_core::Manager;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// Finds executors, and ends their threads. Clones are cheap and share one manager.
///
/// A manager lives while there is a handle to it, to one of its executors or to one of their tasks.
/// Its last drop terminates its executors without waiting, on whichever thread that happens. A
/// named executor of the [shared](Self::shared) manager stays until it has no unfinished task.
///
/// ```
/// let manager = parallel::ExecutorManager::shared();
/// let executor = manager.executor("requests")?;
/// let task = executor.spawn(|| parallel::reduce(1..=100, |block| block.sum::<u32>(), |a, b| a + b))?;
/// assert_eq!(task.join()?, Some(5050));
///
/// manager.blocking_terminate()?;
/// assert_eq!(parallel::info().live_threads, 0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct ExecutorManager(Arc<Manager<Chosen>>);

impl ExecutorManager {
    /// The process's manager, which is made anew if the last one has been dropped.
    ///
    /// It also answers for the threads behind plain loops. A new one takes over the named executors
    /// that still have tasks, so a name is one queue even if no handle is kept:
    ///
    /// ```
    /// # use parallel::ExecutorManager;
    /// let (sender, lines) = std::sync::mpsc::channel();
    /// for line in 0..100 {
    ///     let sender = sender.clone();
    ///     ExecutorManager::shared().executor("log")?.spawn(move || sender.send(line))?;
    /// }
    /// assert!(lines.iter().take(100).eq(0..100));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn shared() -> Self {
        Self(Manager::shared())
    }

    /// A manager with executors of its own.
    pub fn new() -> Self {
        Self(Manager::independent())
    }

    /// The executor called `name`, which is created with the default config if there is none.
    ///
    /// # Errors
    ///
    /// If the name has a NUL character.
    pub fn executor(&self, name: &str) -> Result<Executor, ExecutorError> {
        self.0.executor(name, None)
    }

    /// The executor called `name`, which is created with `config` if there is none.
    ///
    /// # Errors
    ///
    /// If the name or the config is bad, or the executor exists with another config.
    pub fn executor_with(
        &self,
        name: &str,
        config: ExecutorConfig,
    ) -> Result<Executor, ExecutorError> {
        self.0.executor(name, Some(&config))
    }

    /// An executor with this config that nobody holds and that has no task: one that this method
    /// handed out before, or else a new one.
    ///
    /// # Errors
    ///
    /// If the config is bad.
    pub fn idle_executor(&self, config: ExecutorConfig) -> Result<Executor, ExecutorError> {
        self.0.idle_executor(&config)
    }

    /// How many executors it can hand out.
    pub fn executor_count(&self) -> usize {
        self.0.count()
    }

    /// Forgets the executor called `name`, and says whether there was one.
    ///
    /// It keeps working for those who hold it, and is terminated when the last lets go.
    pub fn clear(&self, name: &str) -> bool {
        self.0.clear(Some(name)) > 0
    }

    /// [Clears](Self::clear) every executor.
    pub fn clear_all(&self) {
        self.0.clear(None);
    }

    /// Tells every thread to exit, without waiting for any work. It may be called anywhere.
    ///
    /// Executors refuse new tasks from now on, accepted tasks still run, and loops that are running
    /// finish. The next loop, or request for an executor, starts afresh.
    pub fn terminate(&self) {
        self.0.terminate();
    }

    /// [Terminates](Self::terminate), and returns once every thread has been joined, with its
    /// thread-local destructors finished. Work that starts meanwhile does not hold it up.
    ///
    /// On the shared manager that includes the threads behind plain loops, and all that an earlier
    /// termination or drop has left.
    ///
    /// # Errors
    ///
    /// From inside a task, loop body, hook or worker's destructor; nothing changes then.
    pub fn blocking_terminate(&self) -> Result<Terminated, TerminateError> {
        self.0.blocking_terminate(None)
    }

    /// Like [`blocking_terminate`](Self::blocking_terminate), but gives up waiting after `timeout`.
    ///
    /// # Errors
    ///
    /// Also when threads are still running by then. The call may be repeated.
    pub fn blocking_terminate_timeout(
        &self,
        timeout: Duration,
    ) -> Result<Terminated, TerminateError> {
        self.0.blocking_terminate(Some(timeout))
    }

    /// Makes the shared manager's last drop act as [`blocking_terminate`](Self::blocking_terminate),
    /// or as [`terminate`](Self::terminate) where that would be an error.
    ///
    /// The setting is the process's, and false at first.
    pub fn set_force_terminate(&self, force: bool) {
        self.0.set_force_terminate(force);
    }

    /// See [`set_force_terminate`](Self::set_force_terminate).
    pub fn force_terminate(&self) -> bool {
        self.0.force_terminate()
    }
}

impl Default for ExecutorManager {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for ExecutorManager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ExecutorManager").field("executors", &self.executor_count()).finish()
    }
}
