//! One task: its closure, then its result, and whoever waits for that.

use super::error::JoinError;
use super::handle::Executor;
use crate::sched;
use crate::sched::spin_until;
use crate::sys::ambient::Ambient;
use crate::sys::fork;
use crate::sys::sync::{AtomicBool, AtomicUsize, Condvar, Mutex, MutexGuard};
use crate::sys::unwind::{catch, contain, lock, wait_for};
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

/// A task as its queue sees it. Whoever takes it out calls one of these, once.
pub(super) trait Run: Send + Sync {
    /// Runs the closure, and counts down `running` before the result can be seen.
    fn run(&self, running: Option<&AtomicUsize>);

    fn cancel(&self);
}

/// A task as its handle sees it.
pub(super) trait Outcome<T>: Send + Sync {
    fn state(&self) -> &Completion<T>;
}

pub(super) struct Cell<F, T> {
    closure: Mutex<Option<F>>,
    ambient: Ambient,
    completion: Completion<T>,
}

pub(super) struct Completion<T> {
    /// Set after the result, for those who spin.
    done: AtomicBool,
    inner: Mutex<Inner<T>>,
    finished: Condvar,
}

struct Inner<T> {
    result: Option<Result<T, JoinError>>,
    waker: Option<Waker>,
    asleep: bool,
}

impl<F, T> Cell<F, T> {
    pub(super) fn new(closure: F) -> Arc<Self> {
        Arc::new(Self {
            closure: Mutex::new(Some(closure)),
            ambient: Ambient::capture(),
            completion: Completion {
                done: AtomicBool::new(false),
                inner: Mutex::new(Inner { result: None, waker: None, asleep: false }),
                finished: Condvar::new(),
            },
        })
    }

    pub(super) fn take_closure(&self) -> F {
        lock(&self.closure).take().expect("a task is taken once")
    }
}

impl<F: FnOnce() -> T + Send, T: Send> Run for Cell<F, T> {
    fn run(&self, running: Option<&AtomicUsize>) {
        let result = catch(|| sched::busy(|| self.ambient.enter(self.take_closure())));
        if let Some(running) = running {
            running.fetch_sub(1, Release);
        }
        self.completion.announce(self.completion.store(result.map_err(JoinError::panicked)));
    }

    fn cancel(&self) {
        let closure = self.take_closure();
        self.completion.announce(self.completion.store(Err(JoinError::CANCELLED)));
        drop(closure);
    }
}

impl<F: Send, T: Send> Outcome<T> for Cell<F, T> {
    fn state(&self) -> &Completion<T> {
        &self.completion
    }
}

impl<T> Completion<T> {
    /// Returns with the lock held: once that is released the waiter may free what the result
    /// borrows, which must not happen during a call that has the result as an argument.
    fn store(&self, result: Result<T, JoinError>) -> MutexGuard<'_, Inner<T>> {
        let mut inner = lock(&self.inner);
        inner.result = Some(result);
        inner
    }

    fn announce(&self, mut inner: MutexGuard<'_, Inner<T>>) {
        let (waker, asleep) = (inner.waker.take(), inner.asleep);
        drop(inner);
        self.done.store(true, Release);
        if asleep {
            self.finished.notify_one();
        }
        contain(|| waker.into_iter().for_each(Waker::wake));
    }

    pub(super) fn wait(&self) -> Result<T, JoinError> {
        self.wait_until(None).expect("only a deadline ends the wait early")
    }

    /// The result, or `None` once `deadline` has passed.
    fn wait_until(&self, deadline: Option<Instant>) -> Option<Result<T, JoinError>> {
        spin_until(|| self.done.load(Relaxed));
        let mut inner = lock(&self.inner);
        while inner.result.is_none() {
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            if left == Some(Duration::ZERO) {
                break;
            }
            inner.asleep = true;
            inner = wait_for(&self.finished, inner, left);
        }
        inner.result.take()
    }

    /// In a forked child, where the lock may be held for ever.
    fn inherited(&self) -> Result<T, JoinError> {
        let result = self.inner.try_lock().ok().and_then(|mut inner| inner.result.take());
        result.unwrap_or(Err(JoinError::FORKED))
    }
}

/// A task that an executor has accepted. Join it, await it, cancel it, or drop it to let it run.
///
/// It keeps its executor's manager alive.
///
/// ```
/// let executor = parallel::ExecutorManager::new().executor("sums")?;
/// let (wanted, unwanted) = (executor.spawn(|| 1 + 2)?, executor.spawn(|| 3 + 4)?);
/// if unwanted.cancel() {
///     assert!(unwanted.join().unwrap_err().is_cancelled());
/// }
/// assert_eq!(wanted.join()?, 3);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Task<T> {
    pub(super) cell: Arc<dyn Outcome<T>>,
    pub(super) executor: Executor,
    pub(super) position: usize,
    pub(super) forks: u32,
    /// The future has given its result.
    pub(super) spent: bool,
}

impl<T> Task<T> {
    /// Waits for the result.
    ///
    /// On one of the executor's own threads, a task that has not started runs here and now.
    ///
    /// # Errors
    ///
    /// If the task panicked, was cancelled, or was unfinished when this process was forked off.
    ///
    /// # Panics
    ///
    /// If the task has been awaited to completion already.
    pub fn join(self) -> Result<T, JoinError> {
        fork::suspended(|| self.before_waiting().unwrap_or_else(|| self.cell.state().wait()))
    }

    /// Like [`join`](Self::join), but gives up waiting after `timeout`. A task that runs here and
    /// now is not interrupted.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # let executor = parallel::ExecutorManager::new().executor("slow")?;
    /// let mut task = executor.spawn(|| 6 * 7)?;
    /// let answer = loop {
    ///     match task.join_timeout(Duration::from_millis(100)) {
    ///         Ok(result) => break result?,
    ///         Err(unfinished) => task = unfinished,
    ///     }
    /// };
    /// assert_eq!(answer, 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Hands the task back if it has not finished by then.
    pub fn join_timeout(self, timeout: Duration) -> Result<Result<T, JoinError>, Self> {
        // A finished task needs no clock, of which wasm32 has none.
        let deadline = || (!self.is_finished()).then(|| Instant::now().checked_add(timeout))?;
        let wait = || self.cell.state().wait_until(deadline());
        fork::suspended(|| self.before_waiting().or_else(wait)).ok_or(self)
    }

    /// Drops the closure if it has not started, and says whether it did.
    pub fn cancel(&self) -> bool {
        let take = || self.executor.queue().take(self.position, Arc::as_ptr(&self.cell).cast());
        fork::suspended(take).map(|task| task.cancel()).is_some()
    }

    /// Whether [`join`](Self::join) would return at once.
    pub fn is_finished(&self) -> bool {
        self.cell.state().done.load(Acquire) || self.forks != fork::count()
    }

    /// Removes the reasons for which waiting would never end. The result, if that settles it.
    fn before_waiting(&self) -> Option<Result<T, JoinError>> {
        assert!(!self.spent, "the task's result has been taken already");
        if self.forks != fork::count() {
            return Some(self.cell.state().inherited());
        }
        self.executor.run_if_own(self.position, Arc::as_ptr(&self.cell).cast());
        None
    }
}

impl<T> Future for Task<T> {
    type Output = Result<T, JoinError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let result = self.before_waiting().or_else(|| {
            let mut waker = Some(context.waker().clone());
            let mut inner = lock(&self.cell.state().inner);
            if inner.result.is_none() {
                std::mem::swap(&mut inner.waker, &mut waker);
            }
            inner.result.take()
        });
        self.spent = result.is_some();
        result.map_or(Poll::Pending, Poll::Ready)
    }
}

impl<T> UnwindSafe for Task<T> {}
impl<T> RefUnwindSafe for Task<T> {}

impl<T> fmt::Debug for Task<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut task = f.debug_struct("Task");
        task.field("executor", &self.executor.name())
            .field("finished", &self.is_finished())
            .finish()
    }
}
