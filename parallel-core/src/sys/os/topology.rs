//! Where a processor lies in the machine.

use crate::sys::fork;

/// A logical processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cpu {
    pub(crate) id: usize,
    /// Equal for the hardware threads of one physical core, and only for those.
    pub(crate) core: usize,
    /// Its NUMA node.
    pub(crate) node: usize,
}

/// Describes processors of which the platform tells only the counts: as one node, in which a core's
/// hardware threads have consecutive numbers.
pub(super) fn from_counts(ids: impl Iterator<Item = usize>) -> Vec<Cpu> {
    // A child would hang if it inherited the one-time set-up of `num_cpus` half done.
    let per_core = fork::excluded(|| num_cpus::get() / num_cpus::get_physical().max(1)).max(1);
    ids.map(|id| Cpu { id, core: id / per_core, node: 0 }).collect()
}
