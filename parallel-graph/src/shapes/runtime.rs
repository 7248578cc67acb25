//! Shapes that are decided only as the model runs, for devices that must know them to compile.
//!
//! Such a device is given the deciding value as a constant, in a program compiled for it. So where
//! data decides a shape, the subgraph is cut there. Arithmetic on the shapes of other values needs
//! no cut, since the device can do it once it knows its inputs' shapes.

use super::deciding::is_shape_operand;
use super::fold;
use crate::graph::ValueId;
use crate::{Node, Value};

impl Node {
    /// The operands whose contents bear on the shapes of its results.
    pub(crate) fn shape_operands(&self) -> impl Iterator<Item = &Value> {
        let positions = (0..self.inputs.len()).filter(|&i| is_shape_operand(self.standard_op(), i));
        positions.filter_map(|position| self.input(position))
    }
}

/// The values that follow from shapes and constants alone, yet could not be folded.
pub(crate) fn measured_values<'a>(
    nodes: impl Iterator<Item = &'a Node>,
) -> foldhash::HashSet<ValueId> {
    let mut measured = foldhash::HashSet::default();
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
