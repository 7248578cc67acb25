//! The `system` backend of the [`parallel`](https://docs.rs/parallel) crate: threads of the
//! platform's OpenMP runtime, libgomp or LLVM's libomp.
//!
//! The runtime is not linked. At first use it is found among the loaded libraries, or else loaded,
//! and it is never unloaded. An outermost loop that can repay it opens one `GOMP_parallel` region,
//! whose threads help with that loop and everything nested in it.

mod library;
mod quirks;
mod runtime;
mod workers;

use parallel_core::os::{self, Mask, ThreadId};
use parallel_core::{Backend, InitError, Lending, fork};
use runtime::Runtime;
use std::cell::Cell;

/// The backend that lends the threads of an OpenMP team.
#[derive(Debug)]
pub struct OpenMp;

/// What is known of a thread that starts loops, until the next fork.
#[derive(Clone, Copy)]
struct Caller {
    id: ThreadId,
    forks: u32,
    /// See [`Runtime::strands`].
    stranded: bool,
    /// The runtime may keep workers for this thread's loops.
    has_led: bool,
}

thread_local!(static CALLER: Cell<Option<Caller>> = const { Cell::new(None) });

impl Caller {
    #[inline]
    fn known() -> Option<Self> {
        CALLER.get().filter(|caller| caller.forks == fork::count())
    }

    #[inline]
    fn get(runtime: &Runtime) -> Self {
        Self::known().unwrap_or_else(|| Self::introduce(runtime))
    }

    #[cold]
    fn introduce(runtime: &Runtime) -> Self {
        let id = ThreadId::current();
        let stranded = runtime.strands(id);
        if !stranded {
            runtime.introduce_thread();
        }
        let caller = Self { id, forks: fork::count(), stranded, has_led: false };
        CALLER.set(Some(caller));
        caller
    }
}

#[inline]
fn runtime() -> &'static Runtime {
    Runtime::get().unwrap_or_else(|error| panic!("{error}"))
}

impl Backend for OpenMp {
    const NAME: &str = "system";
    const LENDING: Lending = Lending::Team;
    const VARIABLE: Option<&'static str> = Some(quirks::THREADS);

    fn init() -> Result<(), InitError> {
        Runtime::get().map(|_| ())
    }

    #[inline]
    fn threads() -> Option<usize> {
        let runtime = runtime();
        if Caller::get(runtime).stranded { Some(1) } else { runtime.threads() }
    }

    fn team(threads: usize, lead: &mut dyn FnMut(), help: &(dyn Fn(usize) + Sync)) {
        let runtime = runtime();
        let caller = Caller::get(runtime);
        let help = move |seat| {
            if parallel_core::adopt_thread() {
                // It has inherited the affinity of a leader that may be pinned.
                if !runtime.binds_threads() {
                    os::use_all_cpus();
                }
                workers::add(caller.id);
            }
            help(seat);
        };
        if caller.has_led {
            return runtime.region(threads, lead, &help);
        }
        CALLER.set(Some(Caller { has_led: true, ..caller }));
        // With `OMP_PROC_BIND`, a runtime pins a thread in the first region that it leads.
        let mask = Mask::of_thread();
        let mut lead = || {
            mask.install();
            lead();
        };
        runtime.region(threads, &mut lead, &help);
    }

    fn release() {
        if let Some(caller) = Caller::known().filter(|caller| caller.has_led)
            && runtime().pause()
        {
            CALLER.set(Some(Caller { has_led: false, ..caller }));
            workers::dismissed(caller.id);
        }
    }

    fn settle() -> usize {
        Runtime::existing().map_or(0, |runtime| workers::settle(runtime.pools_end_with_leaders()))
    }
}
