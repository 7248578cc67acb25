//! Shapes that are decided only as the model runs, for devices that must know them to compile.
//!
//! Such a device is given the deciding value as a constant, in a program compiled for it. So where
//! data decides a shape, the subgraph is cut there. Arithmetic on the shapes of other values needs
//! no cut, since the device can do it once it knows its inputs' shapes.

use super::deciding::is_shape_operand;
use super::{apply_rules, fold};
use crate::graph::ValueId;
use crate::{Node, Subgraph, Value};
use foldhash::{HashMap, HashSet};

impl Node {
    /// Whether the shape of its result depends on the contents of its data.
    pub(crate) fn selects(&self) -> bool {
        matches!(self.standard_op(), "NonZero" | "Compress" | "NonMaxSuppression" | "Unique")
    }

    /// The operands whose contents bear on the shapes of its results.
    pub(crate) fn shape_operands(&self) -> impl Iterator<Item = &Value> {
        let positions = (0..self.inputs.len()).filter(|&i| is_shape_operand(self.standard_op(), i));
        positions.filter_map(|position| self.input(position))
    }
}

/// The values that follow from shapes and constants alone, yet could not be folded.
pub(crate) fn measured_values<'a>(nodes: impl Iterator<Item = &'a Node>) -> HashSet<ValueId> {
    let mut measured = HashSet::default();
    for node in nodes {
        let is_measured = match node.standard_op() {
            "Shape" | "Size" => true,
            // These turn a shape into a tensor of that size, which is data.
            "Expand" | "ConstantOfShape" | "Range" => false,
            op => {
                let mut unknown = node.reads().filter(|value| value.constant.is_none()).peekable();
                unknown.peek().is_some()
                    && unknown.all(|v| measured.contains(&v.id))
                    && fold::folds(op)
            }
        };
        measured.extend(node.writes().filter(|_| is_measured).map(|value| value.id));
    }
    measured
}

/// Specialises a subgraph further, now that its inputs are all known.
pub(crate) fn refine(subgraph: &mut Subgraph) {
    let mut values: HashMap<_, _> = subgraph.inputs.iter().map(|v| (v.id, v.clone())).collect();
    let outputs: HashSet<_> = subgraph.outputs.iter().map(|value| value.id).collect();
    subgraph.nodes.retain_mut(|node| {
        for value in node.inputs.iter_mut().flatten().chain(&mut node.captures) {
            values.get(&value.id).inspect(|known| value.clone_from(known));
        }
        apply_rules(node);
        let folded = fold::fold(node);
        let known = |value: &Value| (value.id, Value { constant: folded.clone(), ..value.clone() });
        values.extend(node.writes().map(known));
        folded.is_none() || node.writes().any(|value| outputs.contains(&value.id))
    });
    for output in &mut subgraph.outputs {
        output.fact = values[&output.id].fact.clone();
    }
    let inputs: HashSet<_> = subgraph.inputs.iter().map(|value| value.id).collect();
    let gathered =
        Subgraph::new(std::mem::take(&mut subgraph.nodes), |v| !inputs.contains(&v.id), |_| false);
    (subgraph.nodes, subgraph.constants) = (gathered.nodes, gathered.constants);
}
