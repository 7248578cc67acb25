//! Starting the threads of one pool.

use super::config::ThreadConfig;
use super::placement;
use super::table::{self, Group};
use crate::sys::os::{self, Cpu, LibraryHold};
use crate::sys::process::{self, Locked};
use crate::sys::sync::{Mutex, Thread};
use crate::sys::{unwind, worker};
use std::io;
use std::sync::{Arc, OnceLock};

/// What a thread runs.
pub(crate) type Main = Box<dyn FnOnce() + Send>;

/// Starts the threads of a pool so that they can be joined later.
#[derive(Clone)]
pub struct Spawner {
    group: Arc<Group>,
    config: ThreadConfig,
    hold: Arc<LibraryHold>,
    stream: Option<Stream>,
    /// The threads' name, if it is not that of the group.
    name: Option<String>,
}

/// The place of one stream's threads in their executor.
#[derive(Clone)]
pub(crate) struct Stream {
    /// The index of its first thread, which takes its tasks.
    pub(crate) first: usize,
    pub(crate) threads: usize,
    pub(crate) pins: Option<Arc<Pins>>,
    /// Wraps all that a member of the stream runs, its hooks included. Called before it starts.
    pub(crate) wrap: Arc<dyn Fn(usize, Main) -> Main + Send + Sync>,
}

/// The processors of a pinned stream, which are chosen when its first thread starts.
pub(crate) struct Pins {
    machine: Arc<[Cpu]>,
    count: usize,
    chosen: OnceLock<Vec<usize>>,
}

impl Pins {
    /// For `count` threads on the processors of `machine`.
    pub(crate) fn new(machine: Arc<[Cpu]>, count: usize) -> Arc<Self> {
        Arc::new(Self { machine, count, chosen: OnceLock::new() })
    }

    /// The processor of member `member`.
    fn of(&self, member: usize, process: &Locked) -> usize {
        let choose =
            || placement::choose(&self.machine, table::pins(process).into_iter(), self.count);
        self.chosen.get_or_init(choose)[member % self.count]
    }
}

impl Spawner {
    /// For the threads behind plain loops, as a new group.
    pub(crate) fn shared(hold: Arc<LibraryHold>) -> Self {
        let group = Group::new("parallel".into(), 0);
        Self { group, config: ThreadConfig::default(), hold, stream: None, name: None }
    }

    pub(crate) fn of_stream(
        group: Arc<Group>,
        config: ThreadConfig,
        hold: Arc<LibraryHold>,
        stream: Stream,
    ) -> Self {
        Self { group, config, hold, stream: Some(stream), name: None }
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

    /// Like [`retire`](Self::retire), in one step with what the caller does under the lock.
    pub(crate) fn retire_under(&self, process: &process::Locked) {
        self.group.retire(process);
    }

    pub(crate) fn is_retired(&self) -> bool {
        self.group.is_retired()
    }

    /// For threads of the same group that may have a name and a stack size of their own.
    pub(crate) fn customised(&self, name: Option<String>, stack_size: Option<usize>) -> Self {
        let stack_size = stack_size.map(|bytes| bytes.max(128 << 10));
        Self { name, config: ThreadConfig { stack_size, ..self.config.clone() }, ..self.clone() }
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
        let stack = self.config.stack();

        let process = process::lock();
        if member == 0 && self.group.is_retired() {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        let pins = stream.and_then(|stream| stream.pins.as_deref());
        let pin = pins.map(|pins| pins.of(member, &process));
        let main = Box::new(move || {
            worker::adopt_thread();
            // If the pin fails, the thread must still not keep that of its starter.
            os::use_all_cpus();
            pin.into_iter().for_each(worker::pin);
            unwind::contain(main);
        });
        // The first thread reserves the processors of those that start later.
        let reserved = pins.filter(|_| member == 0).and_then(|pins| pins.chosen.get().cloned());
        table::add(&process, &self.group, &self.hold, reserved.unwrap_or_default(), || {
            Thread::spawn(self.name.as_ref().unwrap_or(&self.group.name), stack, main)
        })
    }
}

/// Runs `f` on a short-lived thread and joins it. `None` if no thread can be started, or `f` panics.
pub fn on_scratch_thread<T: Send + 'static>(f: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    let result = Arc::new(Mutex::new(None));
    let slot = Arc::clone(&result);
    let main = Box::new(move || *unwind::lock(&slot) = unwind::catch(f).ok());
    Thread::spawn("parallel", 1 << 20, main).ok()?.join(None).ok()?;
    unwind::lock(&result).take()
}
