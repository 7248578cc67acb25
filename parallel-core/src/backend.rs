//! The contract with a backend: it lends threads and takes them back.
//!
//! A backend knows nothing of blocks, panics or reductions, and progress never depends on it:
//! it may lend fewer threads than asked, late, or none.

use crate::threads::Spawner;
use std::any::Any;
use std::fmt;
use std::sync::Arc;

/// How a backend lends its threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lending {
    /// One at a time, through [`Backend::pool`], for as long as each finds work.
    Pool,
    /// All at once, through [`Backend::team`], for one outermost loop.
    Team,
    /// Not at all.
    None,
}

/// A source of threads.
pub trait Backend: 'static {
    /// The name by which users choose it.
    const NAME: &str;

    /// How it lends threads.
    const LENDING: Lending;

    /// The name of the environment variable with which this backend's users usually set a thread
    /// count, and the text of that count. `None` if it asks for none.
    fn variable() -> Option<(&'static str, String)> {
        None
    }

    /// Makes the backend ready, and leaves no new thread.
    fn init() -> Result<(), InitError> {
        Ok(())
    }

    /// A thread count that the backend's own interface has set for the calling thread.
    fn threads() -> Option<usize> {
        None
    }

    /// Makes a pool of at most `threads` threads, to be started through `spawner` on demand.
    /// It is called as if through [`fork::excluded`](crate::fork::excluded).
    fn pool(_threads: usize, _spawner: Spawner) -> Option<Arc<dyn Pool>> {
        None
    }

    /// Runs `lead` on the caller and `help(1)`, `help(2)`, … on up to `threads - 1` other
    /// threads, and returns once all have. Neither closure unwinds.
    fn team(_threads: usize, lead: &mut dyn FnMut(), _help: &(dyn Fn(usize) + Sync)) {
        lead();
    }

    /// Ends the threads that the backend keeps for the calling thread's teams, if it can.
    fn release() {}

    /// Tidies up after threads have been joined. Returns how many threads that ran our loops stay
    /// alive because they are not ours to end.
    fn settle() -> usize {
        0
    }
}

/// Threads that run [`Helper`]s. They exit once the pool is dropped and every helper has run.
pub trait Pool: Any + Send + Sync {
    /// Starts threads until there are `threads`. False if that cannot be done now.
    fn grow(&self, threads: usize) -> bool;

    /// Has one of the threads call [`Helper::run`], without waiting for it.
    fn lend(&self, helper: Helper);
}

/// A turn at helping, which a [`Pool`] runs on one of its threads. Dropping it unrun is harmless.
pub struct Helper(Box<dyn FnOnce() + Send>);

impl Helper {
    /// `turn` must not unwind.
    pub(crate) fn new(turn: impl FnOnce() + Send + 'static) -> Self {
        Self(Box::new(turn))
    }

    /// Helps until there has been no work for a while. Never unwinds.
    pub fn run(self) {
        (self.0)();
    }
}

/// Why the backend cannot run loops. Only `system` fails in this way.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum InitError {
    /// No OpenMP runtime is loaded or installed.
    NoRuntime {
        /// What the loader said of each library that was tried.
        tried: Vec<String>,
    },
    /// `PARALLEL_OPENMP_LIB` does not name a usable OpenMP runtime.
    BadRuntime {
        /// The variable's value.
        library: String,
        /// What is wrong with it.
        reason: String,
    },
    /// A runtime is installed, but libraries loaded earlier have used up the static thread-local
    /// storage that it needs.
    NoStaticTls {
        /// What the loader said.
        reason: String,
    },
}

impl fmt::Display for InitError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoRuntime { tried } => write!(
                f,
                "no OpenMP runtime was found: install libgomp or LLVM's libomp, or set \
                 PARALLEL_OPENMP_LIB to the path of one ({})",
                tried.join("; ")
            ),
            Self::BadRuntime { library, reason } => write!(
                f,
                "PARALLEL_OPENMP_LIB names `{library}`, which is not a usable OpenMP runtime: {reason}"
            ),
            Self::NoStaticTls { reason } => write!(
                f,
                "the OpenMP runtime cannot be loaded, because earlier libraries have used up the \
                 static thread-local storage: load it first, with LD_PRELOAD, or set \
                 GLIBC_TUNABLES=glibc.rtld.optional_static_tls=65536 ({reason})"
            ),
        }
    }
}

impl std::error::Error for InitError {}
