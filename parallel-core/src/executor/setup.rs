//! What never changes about an executor, and starting its streams.

use super::config::ExecutorConfig;
use crate::backend::{Backend, Lending};
use crate::sched::{Registry, in_stream};
use crate::sys::os::{Cpu, LibraryHold};
use crate::threads::{Group, Main, Pins, Spawner, Stream};
use std::io;
use std::sync::{Arc, Weak};

#[derive(Clone)]
pub(super) struct Setup {
    pub(super) group: Arc<Group>,
    pub(super) config: ExecutorConfig,
    pub(super) streams: usize,
    pub(super) threads_per_stream: usize,
    pub(super) lending: Lending,
    release: fn(),
    pub(super) settle: fn() -> usize,
}

impl Setup {
    pub(super) fn new<B: Backend>(
        group: Arc<Group>,
        config: &ExecutorConfig,
        (streams, threads_per_stream): (usize, usize),
    ) -> Self {
        Self {
            group,
            config: config.clone(),
            streams,
            threads_per_stream,
            lending: B::LENDING,
            release: B::release,
            settle: B::settle,
        }
    }

    /// Starts the first thread of stream `index`, which runs `serve` and then ends its helpers.
    /// The address of `executor` is what `current_executor` gives on the stream's threads. They are pinned
    /// if a `machine` is given.
    pub(super) fn start_stream(
        &self,
        executor: &Weak<impl Send + Sync + 'static>,
        index: usize,
        hold: &Arc<LibraryHold>,
        machine: Option<&Arc<[Cpu]>>,
        serve: impl FnOnce() + Send + 'static,
    ) -> io::Result<()> {
        let (threads, release) = (self.threads_per_stream, self.release);
        // A team's other threads are not ours to pin.
        let pinned = if self.lending == Lending::Pool { threads } else { 1 };
        let pins = machine.map(|machine| Pins::new(Arc::clone(machine), pinned));
        let spawner = |registry: Weak<Registry>| {
            let executor = executor.clone();
            let wrap = Arc::new(move |member, main: Main| -> Main {
                let executor = executor.clone();
                let registry = registry.upgrade();
                Box::new(move || {
                    // No other executor may get the address while this thread, or its hook, runs.
                    let _reserved = executor;
                    in_stream(registry.as_deref(), main);
                    if let Some(registry) = registry.filter(|_| member == 0) {
                        registry.idle.retire();
                        release();
                    }
                })
            });
            let stream = Stream { first: index * threads, threads, pins: pins.clone(), wrap };
            let (group, config) = (Arc::clone(&self.group), self.config.thread.clone());
            Spawner::of_stream(group, config, Arc::clone(hold), stream)
        };
        let registry = Registry::of_stream(executor.as_ptr().addr(), threads, spawner);
        spawner(Arc::downgrade(&registry)).start(0, serve)
    }
}
