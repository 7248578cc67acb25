//! The handle to an executor: spawning, and the calls that borrow.

use super::error::{SpawnError, TerminateError, Terminated};
use super::queue::Queue;
use super::task::{Cell, Outcome, Run, Task};
use super::{directory, manager};
use crate::sys::{fork, unwind};
use std::any::Any;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::Duration;

/// A named queue of tasks, and the streams that run them. Clones are cheap and share it.
///
/// Each stream runs one task at a time, oldest first, and the loops in that task use the stream's
/// own threads. Threads start when tasks need them. On `off`, a task runs inside `spawn`.
///
/// ```
/// let executor = parallel::ExecutorManager::new().executor("squares")?;
/// let task = executor.spawn(|| parallel::map(0..4, |n| n * n))?;
/// assert_eq!(task.join()?, [0, 1, 4, 9]);
///
/// executor.blocking_terminate()?;
/// assert!(executor.spawn(|| ()).is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Executor(pub(super) Arc<Handle>);

/// What the handles of one executor, and of its tasks, share. Its threads do not hold one.
pub(super) struct Handle {
    pub(super) queue: Arc<Queue>,
    pub(super) _manager: Arc<dyn Any + Send + Sync>,
}

impl Drop for Handle {
    fn drop(&mut self) {
        directory::last_handle_dropped(&self.queue);
    }
}

impl Executor {
    pub(super) fn queue(&self) -> &Arc<Queue> {
        self.0.queue.here()
    }

    /// The name, which its threads carry.
    pub fn name(&self) -> &str {
        &self.0.queue.setup.group.name
    }

    /// How many tasks it runs at once.
    pub fn streams(&self) -> usize {
        self.0.queue.setup.streams
    }

    /// The threads for the loops of one task.
    pub fn threads_per_stream(&self) -> usize {
        self.0.queue.setup.threads_per_stream
    }

    /// Whether it refuses tasks. That is for good: ask the manager for a new executor.
    pub fn is_terminated(&self) -> bool {
        self.0.queue.setup.group.is_retired()
    }

    /// Queues `f`, which then runs exactly once unless it is cancelled.
    ///
    /// Waits while a bounded queue is full, except on the executor's own threads.
    ///
    /// # Errors
    ///
    /// Hands `f` back if the executor is terminated, or has no thread and cannot start one.
    pub fn spawn<F, T>(&self, f: F) -> Result<Task<T>, SpawnError<F>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let cell = Cell::new(f);
        let task = Arc::clone(&cell) as Arc<dyn Run>;
        match fork::suspended(|| self.queue().push([task].into_iter())) {
            Ok(position) => Ok(Task {
                cell,
                executor: self.clone(),
                position,
                forks: fork::count(),
                spent: false,
            }),
            Err(reason) => Err(SpawnError::new(cell.take_closure(), reason)),
        }
    }

    /// Runs `f`, which may borrow, as a task, and waits for it.
    ///
    /// ```
    /// fn length(word: &str) -> Result<usize, Box<dyn std::error::Error>> {
    ///     let executor = parallel::ExecutorManager::shared().executor("lengths")?;
    ///     Ok(executor.run(|| word.len())?)
    /// }
    /// assert_eq!(length("three").unwrap(), 5);
    /// ```
    ///
    /// # Errors
    ///
    /// When [`spawn`](Self::spawn) would fail. The error borrows nothing: `f` is dropped unrun.
    /// Pass `&f` or `&mut f` to keep it for another try.
    ///
    /// # Panics
    ///
    /// Resumes a panic of `f`.
    pub fn run<F: FnOnce() -> T + Send, T: Send>(&self, f: F) -> Result<T, SpawnError> {
        self.run_all([f]).map(|mut results| results.remove(0))
    }

    /// Runs closures that may borrow as one task each, and returns their results in order.
    ///
    /// A bounded queue admits the whole batch as soon as it has room for one.
    ///
    /// ```
    /// # let executor = parallel::ExecutorManager::new().executor("lengths")?;
    /// let words = ["one", "three"];
    /// assert_eq!(executor.run_all(words.iter().map(|word| || word.len()))?, [3, 5]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run). None of the closures has run then.
    ///
    /// # Panics
    ///
    /// Resumes the panic of the first closure that had one, once all have finished.
    pub fn run_all<'a, F, T>(
        &self,
        closures: impl IntoIterator<Item = F>,
    ) -> Result<Vec<T>, SpawnError>
    where
        F: FnOnce() -> T + Send + 'a,
        T: Send + 'a,
    {
        let cells: Vec<_> = closures.into_iter().map(Cell::new).collect();
        if cells.is_empty() && !self.is_terminated() {
            // Waiting for room would use up the wake-up of a spawner that needs it.
            return Ok(Vec::new());
        }
        let tasks = cells.iter().map(|cell| {
            // SAFETY: only the lifetime changes. Below, without unwinding, either no cell is
            // queued or we take every result, so a cell that outlives this call borrows nothing.
            unsafe { std::mem::transmute::<Arc<dyn Run + 'a>, Arc<dyn Run>>(Arc::clone(cell) as _) }
        });
        let run_and_wait = || {
            let first = self.queue().push(tasks)?;
            for (index, cell) in cells.iter().enumerate() {
                self.run_if_own(first.wrapping_add(index), Arc::as_ptr(cell).cast());
            }
            Ok(cells.iter().map(|cell| cell.state().wait()).collect::<Vec<_>>())
        };
        let results = unwind::or_abort(|| fork::suspended(run_and_wait))
            .map_err(|reason| SpawnError::new((), reason))?;
        let mut rest = results.into_iter();
        Ok(rest.by_ref().collect::<Result<_, _>>().unwrap_or_else(|error| {
            rest.for_each(|result| unwind::contain(|| drop(result)));
            std::panic::resume_unwind(error.into_panic().expect("nobody can cancel it"))
        }))
    }

    /// Runs a queued task here, if this thread is one that the task could be waiting for.
    pub(super) fn run_if_own(&self, position: usize, task: *const ()) {
        let queue = self.queue();
        if let Some(task) = queue.is_current().then(|| queue.take(position, task)).flatten() {
            task.run(None);
        }
    }

    /// Refuses new tasks from now on, without waiting. Accepted tasks still run, and then the
    /// threads exit.
    pub fn terminate(&self) {
        directory::terminate_one(&self.0.queue);
    }

    /// Terminates, and returns once every thread of this executor has been joined.
    ///
    /// # Errors
    ///
    /// From inside a task, loop body, hook or worker's destructor; nothing changes then.
    pub fn blocking_terminate(&self) -> Result<Terminated, TerminateError> {
        self.terminate_within(None)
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
        self.terminate_within(Some(timeout))
    }

    fn terminate_within(&self, timeout: Option<Duration>) -> Result<Terminated, TerminateError> {
        let setup = &self.0.queue.setup;
        manager::terminate_and_join(
            || self.terminate(),
            |group| std::ptr::eq(group, &*setup.group),
            false,
            timeout,
            setup.settle,
        )
    }
}

impl UnwindSafe for Executor {}
impl RefUnwindSafe for Executor {}

impl fmt::Debug for Executor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Executor")
            .field("name", &self.name())
            .field("streams", &self.streams())
            .field("threads_per_stream", &self.threads_per_stream())
            .field("terminated", &self.is_terminated())
            .finish()
    }
}
