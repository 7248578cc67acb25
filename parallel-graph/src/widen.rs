//! Presents f16 nodes as f32 ones, for a device that has only f32.

use crate::graph::Topology;
use crate::onnx::encode_tensor;
use crate::{DType, Error, Node, Value};
use std::sync::Arc;

/// Attributes that name an element type.
const TYPE_ATTRIBUTES: [&str; 5] = ["to", "dtype", "output_dtype", "output_datatype", "stash_type"];

pub(crate) fn has_f16(node: &Node) -> bool {
    node.values().any(|value| value.fact.dtype == Some(DType::F16))
}

/// Whether the node is there to round its operand, which it would not do if it were widened.
pub(crate) fn rounds_to_f16(node: &Node) -> bool {
    let is_f16 = |value: &Value| value.fact.dtype == Some(DType::F16);
    node.standard_op().starts_with("Cast")
        && node.writes().any(is_f16)
        && !node.input(0).is_some_and(is_f16)
}

/// The node with f32 in place of f16, or `None` if that would change its meaning.
pub(crate) fn widen(node: &Node, graph: &Topology) -> Result<Option<Node>, Error> {
    if node.op() == "BitCast" || node.proto.bodies().next().is_some() {
        return Ok(None);
    }
    let mut wide = node.clone();
    for value in wide.inputs.iter_mut().chain(&mut wide.outputs).flatten() {
        widen_value(value, graph)?;
    }
    for attribute in &mut Arc::make_mut(&mut wide.proto).attribute {
        if TYPE_ATTRIBUTES.contains(&&*attribute.name) && attribute.i == Some(DType::F16 as i64) {
            attribute.i = Some(DType::F32 as i64);
        }
        if let Some(tensor) = node.tensor(&attribute.name).filter(|t| t.dtype() == DType::F16) {
            attribute.t = Some(encode_tensor("", &tensor.view().widen()?));
        }
    }
    Ok(Some(wide))
}

fn widen_value(value: &mut Value, graph: &Topology) -> Result<(), Error> {
    if value.fact.dtype != Some(DType::F16) {
        return Ok(());
    }
    value.fact.dtype = Some(DType::F32);
    let Some(narrow) = &value.constant else {
        return Ok(());
    };
    // Only what is constant in every plan is kept: a weight, under its own name or an alias.
    let is_weight = |weight: &crate::Tensor| Arc::ptr_eq(weight.version(), narrow.version());
    let own = std::iter::once(&graph.values[value.id]);
    let weight = own.chain(&graph.values).find(|v| v.constant.as_ref().is_some_and(is_weight));
    let wide = match weight.and_then(|weight| weight.widened.get()) {
        Some(wide) => wide.clone(),
        None => narrow.loaded()?.view().widen()?,
    };
    value.constant = Some(match weight {
        Some(weight) => weight.widened.get_or_init(|| wide).clone(),
        None => wide,
    });
    Ok(())
}
