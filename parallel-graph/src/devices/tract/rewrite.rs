//! Respells nodes that tract would otherwise misread.

use crate::devices::respell::respell;
use crate::onnx::{encode_tensor, proto};
use crate::{DType, Error, Node, Subgraph, Tensor};

/// `graph` is `subgraph` as ONNX.
pub(super) fn adapt(graph: &mut proto::Graph, subgraph: &Subgraph) -> Result<(), Error> {
    for (proto, node) in graph.node.iter_mut().zip(&subgraph.nodes) {
        // tract keeps nodes and values in one namespace, and names a node after its output.
        proto.name.clear();
        match node.standard_op() {
            // Its default is an f64 zero, the standard's an f32 one.
            "ConstantOfShape" if proto.attribute.is_empty() => {
                proto.attribute.push(proto::Attribute {
                    name: "value".into(),
                    kind: proto::kind::TENSOR,
                    t: Some(encode_tensor("", &Tensor::zeros(DType::F32, &[1])?)),
                    ..Default::default()
                })
            }
            // It casts to symbolic dimensions in place of i64. Those are slow, and many ops
            // fail on them.
            "Cast" if node.writes().all(|v| v.fact.dtype == Some(DType::I64)) => {
                let like = format!("{}/like", proto.output.concat());
                graph.initializer.push(encode_tensor(&like, &Tensor::zeros(DType::I64, &[])?));
                proto.op_type = "CastLike".into();
                proto.input.push(like);
                proto.attribute.clear();
            }
            // It tells these from the ops without `Like` by the node's name.
            "RandomNormalLike" | "RandomUniformLike" => {
                proto.name = format!("{}/Like", proto.output.concat())
            }
            "Slice" if node.opset() >= 10 => clamp_slice(proto, node, &mut graph.initializer)?,
            _ => {}
        }
    }
    respell(graph, subgraph)
}

/// tract mishandles bounds that lie outside the axis, so it is given them clamped.
fn clamp_slice(
    proto: &mut proto::Node,
    node: &Node,
    constants: &mut Vec<proto::Tensor>,
) -> Result<(), Error> {
    let x = node.input(0).and_then(|x| x.fact.shape());
    let Some(strides) = x.and_then(|x| crate::shapes::slice(node, x)) else {
        return Ok(());
    };
    let bounds = strides.iter().zip(0..).map(|(stride, axis)| {
        let Some(steps) = stride.len.checked_sub(1) else {
            return [0, 0, axis, 1];
        };
        let end = stride.start + steps as i64 * stride.step + stride.step.signum();
        [stride.start, if end < 0 { i64::MIN } else { end }, axis, stride.step]
    });
    proto.input.truncate(1);
    for (operand, role) in ["starts", "ends", "axes", "steps"].iter().enumerate() {
        let name = format!("{}/{role}", proto.output.concat());
        let values = Vec::from_iter(bounds.clone().map(|bounds| bounds[operand]));
        constants.push(encode_tensor(&name, &Tensor::new(&[values.len()], &values)?));
        proto.input.push(name);
    }
    Ok(())
}
