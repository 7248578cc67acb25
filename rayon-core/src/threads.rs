//! Starting a pool's threads.

use parallel_core::arena::Worker;
use std::{fmt, io};

/// One thread of a pool, for a [spawn handler](crate::ThreadPoolBuilder::spawn_handler) to start.
pub struct ThreadBuilder(pub(crate) Worker);

impl ThreadBuilder {
    /// The thread's index in its pool.
    pub fn index(&self) -> usize {
        self.0.index()
    }

    /// The name that [`thread_name`](crate::ThreadPoolBuilder::thread_name) gave it.
    pub fn name(&self) -> Option<&str> {
        self.0.name()
    }

    /// The [stack size](crate::ThreadPoolBuilder::stack_size) that the pool asks for.
    pub fn stack_size(&self) -> Option<usize> {
        self.0.stack_size()
    }

    /// Does the pool's work on the calling thread, until the pool is dropped and has none left.
    pub fn run(self) {
        self.0.run();
    }
}

impl fmt::Debug for ThreadBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadBuilder")
            .field("index", &self.index())
            .field("name", &self.name())
            .field("stack_size", &self.stack_size())
            .finish()
    }
}

/// Who starts a pool's threads. Other crates can name neither this trait nor its two types.
pub trait ThreadSpawn {
    /// Whether the threads are the program's, and so not ours to end.
    const CUSTOM: bool;

    /// Starts one.
    fn spawn(&mut self, thread: ThreadBuilder) -> io::Result<()>;
}

/// The engine starts them, so that a termination can join them.
#[derive(Debug, Default)]
pub struct DefaultSpawn;

impl ThreadSpawn for DefaultSpawn {
    const CUSTOM: bool = false;

    fn spawn(&mut self, thread: ThreadBuilder) -> io::Result<()> {
        thread.0.start()
    }
}

/// The program's spawn handler starts them.
#[derive(Debug)]
pub struct CustomSpawn<F>(pub(crate) F);

impl<F: FnMut(ThreadBuilder) -> io::Result<()>> ThreadSpawn for CustomSpawn<F> {
    const CUSTOM: bool = true;

    fn spawn(&mut self, thread: ThreadBuilder) -> io::Result<()> {
        (self.0)(thread)
    }
}
