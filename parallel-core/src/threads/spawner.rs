//! Starting the threads of one pool.

use super::config::ThreadConfig;
use super::table::{self, Group};
use crate::sys::os::{self, LibraryHold};
use crate::sys::sync::Thread;
use crate::sys::{process, unwind, worker};
use std::io;
use std::sync::Arc;

/// What a thread runs.
pub(crate) type Main = Box<dyn FnOnce() + Send>;

/// Starts the threads of a pool so that they can be joined later.
#[derive(Clone)]
pub struct Spawner {
    group: Arc<Group>,
    config: ThreadConfig,
    hold: Arc<LibraryHold>,
    stream: Option<Stream>,
}

/// The place of one stream's threads in their executor.
#[derive(Clone)]
pub(crate) struct Stream {
    /// The index of its first thread, which takes its tasks.
    pub(crate) first: usize,
    pub(crate) threads: usize,
    /// Wraps all that a member of the stream runs, its hooks included. Called before it starts.
    pub(crate) wrap: Arc<dyn Fn(usize, Main) -> Main + Send + Sync>,
}

impl Spawner {
    /// For the threads behind plain loops, as a new group.
    pub(crate) fn shared(hold: Arc<LibraryHold>) -> Self {
        let group = Group::new("parallel".into(), 0);
        Self { group, config: ThreadConfig::default(), hold, stream: None }
    }

    pub(crate) fn of_stream(
        group: Arc<Group>,
        config: ThreadConfig,
        hold: Arc<LibraryHold>,
        stream: Stream,
    ) -> Self {
        Self { group, config, hold, stream: Some(stream) }
    }

    /// Starts the pool's `index`th thread, counting from 0.
    pub fn spawn(&self, index: usize, main: impl FnOnce() + Send + 'static) -> io::Result<()> {
        self.start(index + 1, main)
    }

    /// Whether these are the threads behind plain loops, and not those of an executor.
    pub fn is_shared(&self) -> bool {
        self.stream.is_none()
    }

    /// Notes that its threads have been told to exit. Takes the process lock.
    pub(crate) fn retire(&self) {
        self.group.retire(&process::lock());
    }

    /// Starts member `member` of a team, of which a stream's first thread is member 0.
    ///
    /// That one cannot be started once its group is retired. The others can, while it works off
    /// its queue.
    pub(crate) fn start(
        &self,
        member: usize,
        main: impl FnOnce() + Send + 'static,
    ) -> io::Result<()> {
        let config = self.config.clone();
        let stream = self.stream.as_ref();
        let index = stream.map_or(member, |stream| stream.first + member % stream.threads);
        let mut main: Main = Box::new(move || config.between_hooks(index, main));
        if let Some(stream) = stream {
            main = (stream.wrap)(member, main);
        }
        let pin = self.config.pin;
        let main = Box::new(move || {
            worker::adopt_thread();
            os::use_all_cpus();
            if pin {
                os::pin(index);
            }
            unwind::contain(main);
        });

        let process = process::lock();
        if member == 0 && self.group.is_retired() {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        table::add(&process, &self.group, &self.hold, || {
            Thread::spawn(&self.group.name, self.config.stack_size, main)
        })
    }
}

/// Runs `f` on a short-lived thread and joins it, if a thread can be started.
pub fn on_scratch_thread(f: fn()) {
    if let Ok(thread) = Thread::spawn("parallel", 1 << 20, Box::new(f)) {
        let _ = thread.join(None);
    }
}
