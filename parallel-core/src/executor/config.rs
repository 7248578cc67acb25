//! How an executor is set up.

use super::error::ExecutorError;
use crate::sched::busy;
use crate::settings::MAX_THREADS;
use crate::threads::{Hook, ThreadConfig};
use std::sync::Arc;

const SMALLEST_STACK: usize = 128 << 10;

/// Makes a hook run as a task does.
fn as_task(hook: impl Fn(usize) + Send + Sync + 'static) -> Hook {
    Hook(Arc::new(move |index| busy(|| hook(index))))
}

/// The threads and the queue of an executor. The default is [`latency`](Self::latency).
///
/// Configs are equal when their settings are, and their hooks are clones of one another. On
/// `system`, pinning, stack size and hooks apply to the stream threads and not to OpenMP's. On `off`
/// a config is checked, and has no other effect.
///
/// ```
/// use parallel::{ExecutorConfig, ExecutorManager};
///
/// // Two requests at a time, and `spawn` waits while 64 more are queued.
/// let config = ExecutorConfig::latency().streams(2).queue_bound(64);
/// let executor = ExecutorManager::new().executor_with("requests", config)?;
/// assert_eq!(executor.run(|| 1)?, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct ExecutorConfig {
    streams: Option<usize>,
    threads_per_stream: Option<usize>,
    pub(super) pin: bool,
    pub(super) thread: ThreadConfig,
    pub(super) queue_bound: Option<usize>,
}

impl Default for ExecutorConfig {
    fn default() -> Self {
        Self::latency()
    }
}

impl ExecutorConfig {
    /// One stream with all the threads: each task finishes as early as it can.
    pub fn latency() -> Self {
        Self { streams: Some(1), ..Self::throughput() }
    }

    /// One stream for each thread: the most tasks in a given time.
    pub fn throughput() -> Self {
        Self {
            streams: None,
            threads_per_stream: None,
            pin: false,
            thread: ThreadConfig::default(),
            queue_bound: None,
        }
    }

    /// How many tasks run at once. Unless told otherwise, they share the process's threads evenly.
    pub fn streams(mut self, streams: usize) -> Self {
        self.streams = Some(streams);
        self
    }

    /// The threads for the loops of one task, the stream's own included.
    pub fn threads_per_stream(mut self, threads: usize) -> Self {
        self.threads_per_stream = Some(threads);
        self
    }

    /// Pins each thread to one of the allowed processors, where that works. Off by default.
    ///
    /// A stream gets those that the fewest threads of executors are pinned to: on one NUMA node if
    /// it fits, and on whole physical cores before their second hardware threads.
    pub fn pin(mut self, pin: bool) -> Self {
        self.pin = pin;
        self
    }

    /// The stack of each thread, at least 128 KiB. By default it is the largest of 8 MiB,
    /// `RUST_MIN_STACK` and a finite `ulimit -s`.
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.thread.stack_size = Some(bytes);
        self
    }

    /// Makes `spawn` wait while this many tasks are queued. There is no bound by default.
    pub fn queue_bound(mut self, tasks: usize) -> Self {
        self.queue_bound = Some(tasks);
        self
    }

    /// Runs first on each thread, given its index in the executor. A panic in it is caught, and the
    /// thread goes on.
    pub fn on_thread_start(mut self, hook: impl Fn(usize) + Send + Sync + 'static) -> Self {
        self.thread.on_start = Some(as_task(hook));
        self
    }

    /// Runs last on each thread, given its index in the executor. A panic in it is caught, and the
    /// thread goes on.
    pub fn on_thread_exit(mut self, hook: impl Fn(usize) + Send + Sync + 'static) -> Self {
        self.thread.on_exit = Some(as_task(hook));
        self
    }

    /// Checks the config, and gives the streams and the threads of each in a process of `threads`.
    pub(super) fn layout(&self, threads: usize) -> Result<(usize, usize), ExecutorError> {
        let counts = [
            ("streams", self.streams),
            ("threads_per_stream", self.threads_per_stream),
            ("queue_bound", self.queue_bound),
        ];
        if let Some((setting, _)) = counts.into_iter().find(|(_, count)| *count == Some(0)) {
            return Err(ExecutorError::TooSmall { setting, least: 1 });
        }
        if self.thread.stack_size.is_some_and(|bytes| bytes < SMALLEST_STACK) {
            let (setting, least) = ("stack_size", SMALLEST_STACK);
            return Err(ExecutorError::TooSmall { setting, least });
        }
        let share = |among: usize| (threads / among).max(1);
        let streams = self.streams.unwrap_or_else(|| share(self.threads_per_stream.unwrap_or(1)));
        let threads_per_stream = self.threads_per_stream.unwrap_or_else(|| share(streams));
        if streams.saturating_mul(threads_per_stream) > MAX_THREADS {
            return Err(ExecutorError::TooManyThreads { streams, threads_per_stream });
        }
        Ok((streams, threads_per_stream))
    }
}
