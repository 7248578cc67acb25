//! Choosing the processors of a pinned stream.

use crate::sys::os::Cpu;
use std::collections::{BTreeMap, BTreeSet};

/// How many threads are pinned to each processor, core and node.
#[derive(Clone, Default)]
struct Load {
    cpus: BTreeMap<usize, usize>,
    cores: BTreeMap<usize, usize>,
    nodes: BTreeMap<usize, usize>,
}

impl Load {
    fn add(&mut self, cpu: &Cpu) {
        *self.cpus.entry(cpu.id).or_default() += 1;
        *self.cores.entry(cpu.core).or_default() += 1;
        *self.nodes.entry(cpu.node).or_default() += 1;
    }

    /// The threads on this processor, on its core and on its node.
    fn at(&self, cpu: &Cpu) -> [usize; 3] {
        [self.cpus.get(&cpu.id), self.cores.get(&cpu.core), self.nodes.get(&cpu.node)]
            .map(|threads| threads.copied().unwrap_or(0))
    }
}

/// Gives the processors for a stream's `threads` threads, where each of `taken` has a thread already.
///
/// In this order, it prefers the least used processors, a single NUMA node, the least used physical
/// cores, and the least used node.
pub(super) fn choose(
    machine: &[Cpu],
    taken: impl Iterator<Item = usize>,
    threads: usize,
) -> Vec<usize> {
    let by_id: BTreeMap<usize, &Cpu> = machine.iter().map(|cpu| (cpu.id, cpu)).collect();
    let mut load = Load::default();
    taken.filter_map(|id| by_id.get(&id)).for_each(|cpu| load.add(cpu));

    let nodes: BTreeSet<usize> = machine.iter().map(|cpu| cpu.node).collect();
    let choices = nodes.into_iter().map(Some).chain([None]).map(|node| {
        let (ids, [cpus, cores, nodes]) = choose_within(machine, node, load.clone(), threads);
        ((cpus, node.is_none(), cores, nodes), ids)
    });
    choices.min().map(|(_, ids)| ids).unwrap_or_default()
}

/// Places threads one by one, on `node` or anywhere. Also gives the sum of the loads that they met.
fn choose_within(
    machine: &[Cpu],
    node: Option<usize>,
    mut load: Load,
    threads: usize,
) -> (Vec<usize>, [usize; 3]) {
    let mut met = [0; 3];
    let place = |_| {
        let cpus = machine.iter().filter(|cpu| node.is_none_or(|node| cpu.node == node));
        let cpu = cpus.min_by_key(|cpu| {
            let [on_cpu, on_core, _] = load.at(cpu);
            (on_cpu, on_core, cpu.node)
        })?;
        met.iter_mut().zip(load.at(cpu)).for_each(|(sum, threads)| *sum += threads);
        load.add(cpu);
        Some(cpu.id)
    };
    ((0..threads).filter_map(place).collect(), met)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Numbered as Linux numbers x86: the first hardware thread of every core comes first.
    fn machine(nodes: usize, cores_per_node: usize, per_core: usize) -> Vec<Cpu> {
        let cores = nodes * cores_per_node;
        let cpu = |id| Cpu { id, core: id % cores, node: id % cores / cores_per_node };
        (0..cores * per_core).map(cpu).collect()
    }

    /// Places streams of these sizes, one after another.
    fn place(machine: &[Cpu], streams: &[usize]) -> Vec<Vec<usize>> {
        let mut placed: Vec<Vec<usize>> = Vec::new();
        for &threads in streams {
            placed.push(choose(machine, placed.iter().flatten().copied(), threads));
        }
        placed
    }

    #[test]
    fn every_processor_is_used_before_any_is_used_twice() {
        assert_eq!(place(&machine(1, 2, 1), &[1; 5]), [[0], [1], [0], [1], [0]]);
        assert_eq!(place(&machine(1, 2, 1), &[5]), [[0, 1, 0, 1, 0]]);
    }

    #[test]
    fn whole_cores_come_before_siblings_however_they_are_numbered() {
        assert_eq!(place(&machine(1, 4, 2), &[3, 3]), [[0, 1, 2], [3, 4, 5]]);
        let adjacent: Vec<_> = (0..8).map(|id| Cpu { id, core: id / 2, node: 0 }).collect();
        assert_eq!(place(&adjacent, &[3, 3]), [[0, 2, 4], [6, 1, 3]]);
    }

    #[test]
    fn a_stream_stays_on_one_node_where_it_fits() {
        let machine = machine(2, 4, 2);
        assert_eq!(place(&machine, &[3, 3, 2]), [vec![0, 1, 2], vec![4, 5, 6], vec![3, 8]]);
        assert_eq!(place(&machine, &[6]), [[0, 1, 2, 3, 8, 9]]);
        assert_eq!(place(&machine, &[1, 1]), [[0], [4]]);
    }

    #[test]
    fn a_stream_spans_nodes_rather_than_share_a_processor() {
        assert_eq!(place(&machine(2, 2, 2), &[5]), [[0, 1, 2, 3, 4]]);
        assert_eq!(place(&machine(2, 4, 1), &[3, 3, 2])[2], [3, 7]);
    }

    #[test]
    fn only_allowed_processors_are_used_whatever_their_numbers() {
        let sparse = [7, 1024, 4000].map(|id| Cpu { id, core: id, node: id / 2048 });
        assert_eq!(choose(&sparse, [0, 7].into_iter(), 2), [1024, 4000]);
    }

    #[test]
    fn the_load_stays_even_for_any_mix_of_streams() {
        let machine = machine(3, 3, 2);
        for sizes in 0..7_usize.pow(4) {
            let sizes = [1, 7, 49, 343].map(|unit| 1 + sizes / unit % 7 * 2);
            let placed = place(&machine, &sizes);
            assert!(placed.iter().map(Vec::len).eq(sizes));
            let threads = |cpu: &Cpu| placed.iter().flatten().filter(|id| **id == cpu.id).count();
            let loads: BTreeSet<usize> = machine.iter().map(threads).collect();
            assert!(loads.last().unwrap() - loads.first().unwrap() <= 1, "{placed:?}");
        }
    }
}
