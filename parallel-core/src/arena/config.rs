//! What a pool is built with.

use crate::sys::unwind::{self, Payload};

pub(super) type Handler<T> = Option<Box<dyn Fn(T) + Send + Sync>>;

/// The settings of an arena. `rayon_core::ThreadPoolBuilder` documents them.
#[expect(missing_docs)]
pub struct Config {
    /// From 1 to `MAX_THREADS`, or `None` for the process's count.
    pub threads: Option<usize>,
    pub stack_size: Option<usize>,
    pub breadth_first: bool,
    pub on_start: Handler<usize>,
    pub on_exit: Handler<usize>,
    pub on_panic: Handler<Payload>,
    /// The workers will be given names.
    pub has_names: bool,
    /// The program starts the threads.
    pub has_custom_threads: bool,
    /// Worker 0 is the thread that builds the arena.
    pub adopts_caller: bool,
}

impl Config {
    /// With nothing set.
    #[expect(clippy::new_without_default)]
    pub const fn new() -> Self {
        Self {
            threads: None,
            stack_size: None,
            breadth_first: false,
            on_start: None,
            on_exit: None,
            on_panic: None,
            has_names: false,
            has_custom_threads: false,
            adopts_caller: false,
        }
    }

    /// Whether work could tell the arena's own threads from others.
    pub(super) fn is_particular(&self) -> bool {
        let has_handlers = self.on_start.is_some() || self.on_exit.is_some();
        let has_own_threads = self.has_names || self.has_custom_threads || self.adopts_caller;
        has_handlers || has_own_threads || self.stack_size.is_some()
    }

    /// Runs code whose panic has no caller to go to.
    pub(super) fn supervise(&self, f: impl FnOnce()) {
        if let Err(payload) = unwind::catch(f) {
            let Some(on_panic) = &self.on_panic else { std::process::abort() };
            unwind::or_abort(|| on_panic(payload));
        }
    }

    /// Runs the start or exit handler, if there is one.
    pub(super) fn call(&self, handler: &Handler<usize>, index: usize) {
        handler.iter().for_each(|handler| self.supervise(|| handler(index)));
    }
}
