//! Configuring and starting a pool.

use crate::error::Cause;
use crate::threads::{CustomSpawn, DefaultSpawn, ThreadSpawn};
use crate::{ThreadBuilder, ThreadPool, ThreadPoolBuildError};
use parallel_core::arena::{self, Config, OwnedArena, Worker};
use parallel_core::{Backend, Lending};
use parallel_select::Chosen;
use std::any::Any;
use std::{fmt, io, thread};

/// Configures a new [`ThreadPool`], or the global one.
///
/// A thread that calls into a pool takes part in the work. But if the pool has thread names, a
/// stack size, or a start, exit or spawn handler, only its own threads do. The same holds after
/// `use_current_thread`, and once the pool has broadcast.
///
/// ```
/// let pool = rayon_core::ThreadPoolBuilder::new().num_threads(3).build()?;
/// assert!(pool.install(rayon_core::current_num_threads) <= 3);
/// # Ok::<(), rayon_core::ThreadPoolBuildError>(())
/// ```
pub struct ThreadPoolBuilder<S = DefaultSpawn> {
    config: Config,
    thread_name: Option<Box<dyn FnMut(usize) -> String>>,
    spawner: S,
}

impl Default for ThreadPoolBuilder {
    fn default() -> Self {
        Self { config: Config::new(), thread_name: None, spawner: DefaultSpawn }
    }
}

impl ThreadPoolBuilder {
    /// A builder with nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Calls `with_pool` on a pool whose threads each run `wrapper`, which may borrow from the
    /// caller and must call [`ThreadBuilder::run`]. Returns once those threads have finished.
    ///
    /// # Errors
    ///
    /// As for [`build`](Self::build).
    pub fn build_scoped<W, F, R>(self, wrapper: W, with_pool: F) -> Result<R, ThreadPoolBuildError>
    where
        W: Fn(ThreadBuilder) + Sync,
        F: FnOnce(&ThreadPool) -> R,
    {
        thread::scope(|threads| {
            let start = |worker: ThreadBuilder| {
                let named = worker.name().map(String::from).into_iter();
                let named = named.fold(thread::Builder::new(), thread::Builder::name);
                let sized =
                    worker.stack_size().into_iter().fold(named, thread::Builder::stack_size);
                sized.spawn_scoped(threads, || wrapper(worker)).map(drop)
            };
            self.spawn_handler(start).build().map(|pool| with_pool(&pool))
        })
    }
}

impl<S: ThreadSpawn> ThreadPoolBuilder<S> {
    /// Makes a new pool.
    ///
    /// # Errors
    ///
    /// If a thread cannot be started, as those of a spawn handler cannot on the `off` backend, or
    /// if [`use_current_thread`](Self::use_current_thread) was called on a thread of a pool.
    pub fn build(self) -> Result<ThreadPool, ThreadPoolBuildError> {
        self.start(|config| Some(OwnedArena::new::<Chosen>(config))).map(ThreadPool)
    }

    /// Configures the global pool. A thread count given here also becomes that of `parallel`.
    ///
    /// # Errors
    ///
    /// As for [`build`](Self::build), and if the global pool has been configured or used before.
    pub fn build_global(self) -> Result<(), ThreadPoolBuildError> {
        // `num_threads` has cut the count to the most that this accepts.
        let set_threads = |threads| _ = parallel_core::set_threads::<Chosen>(threads);
        self.start(|config| OwnedArena::configure_global::<Chosen>(config, set_threads)).map(drop)
    }

    fn start(
        mut self,
        make: impl FnOnce(Config) -> Option<(OwnedArena, Vec<Worker>)>,
    ) -> Result<OwnedArena, ThreadPoolBuildError> {
        let fail = |cause| Err(ThreadPoolBuildError(cause));
        if S::CUSTOM && Chosen::LENDING == Lending::None {
            return fail(Cause::NoThread(io::ErrorKind::Unsupported.into()));
        }
        let adopts_caller = self.config.adopts_caller;
        if adopts_caller && arena::is_member() {
            return fail(Cause::CurrentThreadAlreadyInPool);
        }
        self.config.has_custom_threads = S::CUSTOM;
        self.config.has_names = self.thread_name.is_some();
        let Some((arena, workers)) = make(self.config) else {
            return fail(Cause::GlobalPoolAlreadyInitialized);
        };
        for mut worker in workers {
            if let Some(thread_name) = &mut self.thread_name {
                worker.set_name(thread_name(worker.index()));
            }
            if worker.index() == 0 && adopts_caller {
                worker.adopt_current_thread();
            } else if let Err(error) = self.spawner.spawn(ThreadBuilder(worker)) {
                return fail(Cause::NoThread(error));
            }
        }
        Ok(arena)
    }
}

impl<S> ThreadPoolBuilder<S> {
    /// Has `spawn` start each thread, which must then call [`ThreadBuilder::run`].
    ///
    /// Such threads are the program's. They run until the pool is dropped, and `parallel`'s
    /// terminations leave them alone.
    pub fn spawn_handler<F>(self, spawn: F) -> ThreadPoolBuilder<CustomSpawn<F>>
    where
        F: FnMut(ThreadBuilder) -> io::Result<()>,
    {
        let Self { config, thread_name, spawner: _ } = self;
        ThreadPoolBuilder { config, thread_name, spawner: CustomSpawn(spawn) }
    }

    /// Names each thread, given its index.
    pub fn thread_name<F>(mut self, closure: F) -> Self
    where
        F: FnMut(usize) -> String + 'static,
    {
        self.thread_name = Some(Box::new(closure));
        self
    }

    /// Sets how many threads the pool has. The default, and 0, is `parallel`'s count for the process.
    pub fn num_threads(mut self, num_threads: usize) -> Self {
        self.config.threads = (num_threads > 0).then(|| num_threads.min(crate::max_num_threads()));
        self
    }

    /// Makes the thread that builds the pool its thread 0, for good. It runs no handler, and does
    /// the pool's work only while it is in a call such as [`scope`](crate::scope()) or
    /// [`yield_now`](crate::yield_now). As in rayon, the pool's memory is then never freed.
    pub fn use_current_thread(mut self) -> Self {
        self.config.adopts_caller = true;
        self
    }

    /// Takes the panics that have no caller to go to: those of spawned jobs and of the other
    /// handlers. Without one, or if it panics itself, the process aborts.
    pub fn panic_handler<H>(mut self, panic_handler: H) -> Self
    where
        H: Fn(Box<dyn Any + Send>) + Send + Sync + 'static,
    {
        self.config.on_panic = Some(Box::new(panic_handler));
        self
    }

    /// Sets the size of each thread's stack, in bytes.
    pub fn stack_size(mut self, stack_size: usize) -> Self {
        self.config.stack_size = Some(stack_size);
        self
    }

    /// A hint that a thread should take its own spawned jobs and scope tasks oldest first.
    #[deprecated(note = "use `scope_fifo` and `spawn_fifo`")]
    pub fn breadth_first(mut self) -> Self {
        self.config.breadth_first = true;
        self
    }

    /// Runs on each thread as it starts, given its index.
    pub fn start_handler<H>(mut self, start_handler: H) -> Self
    where
        H: Fn(usize) + Send + Sync + 'static,
    {
        self.config.on_start = Some(Box::new(start_handler));
        self
    }

    /// Runs on each thread as it exits, given its index.
    pub fn exit_handler<H>(mut self, exit_handler: H) -> Self
    where
        H: Fn(usize) + Send + Sync + 'static,
    {
        self.config.on_exit = Some(Box::new(exit_handler));
        self
    }
}

impl<S> fmt::Debug for ThreadPoolBuilder<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadPoolBuilder")
            .field("num_threads", &self.config.threads)
            .field("stack_size", &self.config.stack_size)
            .field("use_current_thread", &self.config.adopts_caller)
            .finish_non_exhaustive()
    }
}
