//! The `system` backend of the [`parallel`](https://docs.rs/parallel) crate: threads of the
//! platform's OpenMP runtime, libgomp or LLVM's libomp.
//!
//! The runtime is not linked. At first use it is found among the loaded libraries, or else loaded,
//! and it is never unloaded. An outermost loop that can repay it opens one `GOMP_parallel` region,
//! whose threads help with that loop and everything nested in it.

#[cfg(target_feature = "crt-static")]
compile_error!(
    "the `system` backend of `parallel` loads an OpenMP runtime when the program runs, which a \
     statically linked program cannot do: build with `-C target-feature=-crt-static`, or choose \
     `bundled` or `off`"
);

mod environment;
mod library;
mod quirks;
mod runtime;
mod size;
mod workers;

use parallel_core::os::{self, Mask, ThreadId};
use parallel_core::{Backend, InitError, Lending, fork};
use runtime::Runtime;
use size::{Plan, TeamSize};
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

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
    size: TeamSize<ThreadId>,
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
        let caller =
            Self { id, forks: fork::count(), stranded, has_led: false, size: TeamSize::NEW };
        CALLER.set(Some(caller));
        caller
    }

    #[inline]
    fn plan(&mut self, runtime: &Runtime, threads: usize) -> Plan<ThreadId> {
        if runtime.has_pool_per_leader() && runtime.in_region() {
            // A nested team has threads of its own.
            return Plan { size: threads, existing: None };
        }
        let plan = self.size.plan(threads, ThreadId::all);
        Plan { size: if runtime.has_pool_per_leader() { plan.size } else { threads }, ..plan }
    }
}

/// Takes on a worker that runs our code for the first time. `is_older` says whether it existed before
/// this region, if that is known and decides the matter.
///
/// One that was started for our region gets the process's processors, and not those of a leader that
/// may be pinned. Any other keeps its affinity, which somebody may have set on purpose.
#[cold]
fn adopt(runtime: &Runtime, leader: ThreadId, is_older: Option<bool>) {
    let is_ours = is_older.map_or_else(|| Mask::of_thread() == Mask::of(leader), |older| !older);
    if is_ours && !runtime.binds_threads() {
        os::use_all_cpus();
    }
    workers::add(leader);
}

#[inline]
fn runtime() -> &'static Runtime {
    Runtime::get().unwrap_or_else(|error| panic!("{error}"))
}

impl Backend for OpenMp {
    const NAME: &str = "system";
    const LENDING: Lending = Lending::Team;

    fn variable() -> Option<(&'static str, String)> {
        environment::first_count()
    }

    fn init() -> Result<(), InitError> {
        Runtime::get().map(|_| ())
    }

    #[inline]
    fn threads() -> Option<usize> {
        if fork::in_handler() {
            return Some(1);
        }
        let runtime = runtime();
        if Caller::get(runtime).stranded { Some(1) } else { runtime.threads() }
    }

    fn team(threads: usize, lead: &mut dyn FnMut(), help: &(dyn Fn(usize) + Sync)) {
        let runtime = runtime();
        let mut caller = Caller::get(runtime);
        // With `OMP_PROC_BIND`, a runtime pins a thread in the first region that it leads.
        let mask = (!caller.has_led).then(Mask::of_thread);
        let Plan { size, existing } = caller.plan(runtime, threads);
        CALLER.set(Some(Caller { has_led: true, ..caller }));

        let mut lead = || {
            mask.iter().for_each(Mask::install);
            lead();
        };
        // Workers that other code started on a stream that we pinned have inherited our pin.
        let is_pinned = existing.is_some() && parallel_core::is_pinned_thread();
        // The members that are older than this region, the caller included.
        let older = AtomicUsize::new(1);
        let (leader, existing, count) = (caller.id, existing.as_deref(), &older);
        runtime.region(size, &mut lead, &move |member| {
            let is_older = existing.map(|existing| existing.contains(&ThreadId::current()));
            if is_older == Some(true) {
                count.fetch_add(1, Relaxed);
            }
            if parallel_core::adopt_thread() {
                adopt(runtime, leader, is_older.filter(|older| !(*older && is_pinned)));
            }
            if member < threads {
                help(member);
            }
        });
        if existing.is_some() {
            CALLER.set(Caller::known().map(|mut caller| {
                caller.size.keep(older.into_inner());
                caller
            }));
        }
    }

    fn release() {
        if let Some(caller) = Caller::known().filter(|caller| caller.has_led)
            && runtime().end_workers()
        {
            CALLER.set(Some(Caller { has_led: false, size: TeamSize::NEW, ..caller }));
            workers::dismissed(caller.id);
        }
    }

    fn settle() -> usize {
        Runtime::existing().map_or(0, |runtime| workers::settle(runtime.has_pool_per_leader()))
    }
}
