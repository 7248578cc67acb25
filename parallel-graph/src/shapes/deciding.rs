//! Finds the values whose contents decide shapes.

use super::fold;
use crate::graph::Topology;
use crate::node::standard_op;

/// Whether the contents of this operand of a standard op bear on the shape of its result.
pub(crate) fn is_shape_operand(op: &str, position: usize) -> bool {
    let positions: &[usize] = match op {
        "ConstantOfShape" | "If" | "BlackmanWindow" | "HammingWindow" | "HannWindow" => &[0],
        "Reshape" | "Expand" | "Squeeze" | "Unsqueeze" | "Tile" | "Split" | "TopK" | "OneHot"
        | "Upsample" | "CenterCropPad" | "AffineGrid" => &[1],
        _ if op.starts_with("Reduce") => &[1],
        "MaxUnpool" => &[2],
        "MelWeightMatrix" => &[0, 1],
        "Col2Im" | "DFT" => &[1, 2],
        "Pad" | "STFT" => &[1, 3],
        "Range" => &[0, 1, 2],
        "Resize" => &[1, 2, 3],
        "Slice" => &[1, 2, 3, 4],
        _ => &[],
    };
    positions.contains(&position)
}

/// Marks, by value, what reaches a shape operand through shape arithmetic alone. What reaches one
/// through any other op, `NonZero` say, is data: a plan for each of its values would be useless.
pub(crate) fn deciding_values(graph: &Topology) -> Vec<bool> {
    let measures = |op: &str| matches!(op, "Shape" | "Size");
    let mut arithmetic = vec![true; graph.values.len()];
    for node in &graph.nodes {
        let op = standard_op(&node.proto);
        let folds = measures(op) || fold::folds(op) && node.reads().all(|id| arithmetic[id]);
        node.writes().for_each(|id| arithmetic[id] = folds);
    }
    let mut deciding = vec![false; graph.values.len()];
    for node in graph.nodes.iter().rev() {
        let op = standard_op(&node.proto);
        let passes_on = !measures(op) && node.writes().any(|id| deciding[id]);
        for (position, id) in node.inputs.iter().enumerate() {
            if let &Some(id) = id {
                deciding[id] |= arithmetic[id] && (passes_on || is_shape_operand(op, position));
            }
        }
    }
    deciding
}
