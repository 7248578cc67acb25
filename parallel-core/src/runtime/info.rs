//! A snapshot of the threading in this process, for bug reports.

use crate::backend::{Backend, InitError};
use crate::settings::{self, ThreadRule};
use crate::sys::fork;
use crate::sys::os::{self, Cpu};
use crate::{executor, sched, threads};
use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

/// The three backends. `Display` gives the name of the cargo feature.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BackendKind {
    /// A thread pool of this crate's own.
    Bundled,
    /// The platform's OpenMP runtime.
    System,
    /// No threads.
    Off,
}

impl fmt::Display for BackendKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Bundled => "bundled",
            Self::System => "system",
            Self::Off => "off",
        })
    }
}

/// How this process is set up. `Display` gives a few lines for a bug report.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Info {
    /// The backend.
    pub backend: BackendKind,
    /// Why the backend cannot run loops, if it cannot.
    pub error: Option<InitError>,
    /// The most threads that a loop started by the caller may use.
    pub threads: usize,
    /// The rule that set that count.
    pub thread_rule: ThreadRule,
    /// Threads that this crate has started and that have not ended. OpenMP's are not among them.
    pub live_threads: usize,
    /// The names of the executors, of every manager, that are not terminated.
    pub executors: Vec<String>,
    /// The logical processors that the process may use.
    pub processors: usize,
    /// The physical cores on which those lie.
    pub cores: usize,
    /// The NUMA nodes on which those lie. 1 where the platform does not tell.
    pub numa_nodes: usize,
    /// Whether `rayon-core` is patched, so that rayon's work runs on this crate's threads.
    pub rayon_patched: bool,
    /// Every OpenMP runtime in the process. Several compete for the processors.
    pub openmp_runtimes: Vec<PathBuf>,
}

/// Takes the snapshot. It leaves no new thread.
pub fn info<B: Backend>(backend: BackendKind) -> Info {
    fork::suspended(|| {
        let error = B::init().err();
        let (threads, thread_rule) = match error {
            None => (sched::threads::<B>(), sched::thread_rule::<B>()),
            Some(_) => settings::resolve::<B>(),
        };
        let cpus = os::topology();
        let distinct = |key: fn(&Cpu) -> usize| cpus.iter().map(key).collect::<BTreeSet<_>>().len();
        Info {
            backend,
            error,
            threads,
            thread_rule,
            live_threads: threads::live(),
            executors: executor::names(),
            processors: cpus.len(),
            cores: distinct(|cpu| cpu.core),
            numa_nodes: distinct(|cpu| cpu.node),
            rayon_patched: sched::DROP_IN,
            openmp_runtimes: os::openmp_runtimes(),
        }
    })
}

impl fmt::Display for Info {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "backend: {}", self.backend)?;
        if let Some(error) = &self.error {
            writeln!(f, "error: {error}")?;
        }
        writeln!(f, "threads: {}, set by {}", self.threads, self.thread_rule)?;
        writeln!(f, "live threads: {}", self.live_threads)?;
        writeln!(f, "executors: {:?}", self.executors)?;
        let Self { processors, cores, numa_nodes, .. } = self;
        writeln!(f, "processors: {processors}, cores: {cores}, NUMA nodes: {numa_nodes}")?;
        writeln!(f, "rayon-core: {}", if self.rayon_patched { "patched" } else { "not patched" })?;
        write!(f, "OpenMP runtimes: {:?}", self.openmp_runtimes)?;
        if self.openmp_runtimes.len() > 1 {
            write!(
                f,
                "\nwarning: more than one OpenMP runtime is loaded, and each has its own threads"
            )?;
        }
        Ok(())
    }
}
