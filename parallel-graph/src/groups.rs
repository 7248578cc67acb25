//! Finds the nodes that no cut may separate.
//!
//! Only tensors can cross a cut. So the nodes that write and read one sequence, map or optional
//! belong together, and with them every node on a path from one of them to another. These groups
//! are the strongly connected components of the graph in which such a value's edges go both ways.

use crate::Node;
use foldhash::HashMap;

/// Partitions nodes that are in dependency order. The groups, and the nodes in each, are too.
pub(crate) fn groups(nodes: Vec<(usize, Node)>) -> Vec<Vec<(usize, Node)>> {
    if !nodes.iter().flat_map(|(_, node)| node.writes()).any(|value| value.fact.container) {
        return nodes.into_iter().map(|node| vec![node]).collect();
    }
    let mut producer = HashMap::default();
    let mut edges = Vec::new();
    for (to, (_, node)) in nodes.iter().enumerate() {
        for value in node.reads() {
            let Some(&from) = producer.get(&value.id) else { continue };
            edges.push((from, to));
            edges.extend(value.fact.container.then_some((to, from)));
        }
        producer.extend(node.writes().map(|value| (value.id, to)));
    }
    let component = components(nodes.len(), &edges);
    let mut groups = vec![Vec::new(); component.iter().max().map_or(0, |last| last + 1)];
    nodes.into_iter().zip(component).for_each(|(node, group)| groups[group].push(node));
    groups
}

/// Kosaraju's algorithm. Returns each node's component, numbered in dependency order.
fn components(len: usize, edges: &[(usize, usize)]) -> Vec<usize> {
    let (mut forward, mut backward) = (vec![Vec::new(); len], vec![Vec::new(); len]);
    for &(from, to) in edges {
        forward[from].push(to);
        backward[to].push(from);
    }
    let mut seen = vec![false; len];
    let finished: Vec<_> = (0..len).rev().flat_map(|n| visit(n, &forward, &mut seen)).collect();
    seen.fill(false);
    let trees = finished.into_iter().rev().map(|root| visit(root, &backward, &mut seen));
    let mut component = vec![0; len];
    for (number, tree) in trees.filter(|tree| !tree.is_empty()).enumerate() {
        tree.into_iter().for_each(|node| component[node] = number);
    }
    component
}

/// The unseen nodes that a depth-first search reaches from `root`, in the order it finishes them.
fn visit(root: usize, edges: &[Vec<usize>], seen: &mut [bool]) -> Vec<usize> {
    let mut enter = |node: usize| {
        (!std::mem::replace(&mut seen[node], true)).then(|| (node, edges[node].iter()))
    };
    let (mut stack, mut finished) = (Vec::from_iter(enter(root)), Vec::new());
    while let Some((_, rest)) = stack.last_mut() {
        match rest.next() {
            Some(&next) => stack.extend(enter(next)),
            None => finished.extend(stack.pop().map(|(node, _)| node)),
        }
    }
    finished
}
