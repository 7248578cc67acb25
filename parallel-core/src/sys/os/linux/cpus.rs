//! The processors of this process.
//!
//! Linux has a mask for each thread and none for the process. The process's processors are taken to
//! be those that any of its threads may use, at first use and again in a forked child. So a process
//! that confines itself beforehand is obeyed, and one pinned thread among others confines nobody.

use super::{Mask, ThreadId, places};
use crate::sys::fork;
use crate::sys::os::counts::{Cpus, SharedCpus};
use crate::sys::os::topology::{self, Cpu};
use crate::sys::process::{self, Guarded};
use std::fs;

static MASK: Guarded<Option<Mask>> = Guarded::new(None);
/// Set with [`MASK`], and read without the lock.
static CPUS: SharedCpus = SharedCpus::new();

/// What the process's threads may use now, or could before an OpenMP runtime bound them.
fn read_mask() -> Mask {
    let threads = ThreadId::all().unwrap_or_else(|| vec![ThreadId::main()]);
    let mask = threads.into_iter().fold(Mask::of_thread(), |all, id| all.union(&Mask::of(id)));
    places::with_bound_places(mask)
}

/// The first call may take the loader's lock, so no lock of ours may be held then.
#[inline]
pub(crate) fn cpus() -> Cpus {
    CPUS.get().unwrap_or_else(|| settle().1)
}

/// Reads the processors, unless that has been done.
#[cold]
fn settle() -> (Mask, Cpus) {
    let known = MASK.get(&process::lock()).clone();
    known.zip(CPUS.get()).unwrap_or_else(|| {
        let mask = read_mask();
        let cpus = mask.during(|| match mask.ids().count() {
            0 => Cpus::new(fork::excluded(num_cpus::get)),
            allowed => Cpus::new(allowed),
        });
        let process = process::lock();
        let mask = MASK.get(&process).get_or_insert(mask).clone();
        (mask, CPUS.get().unwrap_or_else(|| CPUS.set(cpus)))
    })
}

/// Has a forked child read its own processors.
pub(crate) fn forget_cpus() {
    *MASK.get(&process::lock()) = None;
    CPUS.clear();
}

/// Lets a new worker use all of the process's processors, whichever thread started it.
pub fn use_all_cpus() {
    settle().0.install();
}

/// Runs `f` as if the calling thread were not pinned, and undoes what `f` does to its affinity.
/// This is not a first use.
pub fn with_all_cpus<R>(f: impl FnOnce() -> R) -> R {
    let known = MASK.get(&process::lock()).clone();
    known.unwrap_or_else(read_mask).during(f)
}

/// Pins the calling thread to a processor, if it can.
pub(crate) fn pin(id: usize) {
    Mask::from_ids([id]).install();
}

/// The processors that this process may use, by ascending number.
pub(crate) fn topology() -> Vec<Cpu> {
    let (mask, cpus) = settle();
    let mut ids: Vec<usize> = mask.ids().collect();
    if ids.is_empty() {
        ids.extend(0..cpus.allowed);
    }
    let described = ids.iter().map(|&id| describe(id)).collect::<Option<_>>();
    described.unwrap_or_else(|| topology::from_counts(ids.into_iter()))
}

/// What sysfs says of a processor. A kernel without NUMA lists no node.
fn describe(id: usize) -> Option<Cpu> {
    let folder = format!("/sys/devices/system/cpu/cpu{id}");
    let siblings = fs::read_to_string(format!("{folder}/topology/thread_siblings_list")).ok()?;
    let core = siblings.split([',', '-', '\n']).next()?.parse().ok()?;
    let mut names = fs::read_dir(folder).ok()?.flatten().map(|entry| entry.file_name());
    let node = names.find_map(|name| name.to_str()?.strip_prefix("node")?.parse().ok());
    Some(Cpu { id, core, node: node.unwrap_or(0) })
}
