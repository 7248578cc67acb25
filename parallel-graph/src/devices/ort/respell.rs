//! Nodes that ONNX Runtime runs while shapes are unknown, but refuses once specialising has
//! revealed them.

use crate::onnx::{encode_tensor, proto};
use crate::{Error, Node, Subgraph, Tensor};
use foldhash::HashMap;

/// `graph` is `subgraph` as ONNX, with the same nodes in the same order.
pub(super) fn respell(graph: &mut proto::Graph, subgraph: &Subgraph) -> Result<(), Error> {
    for (mut proto, node) in std::mem::take(&mut graph.node).into_iter().zip(&subgraph.nodes) {
        for operand in 0..node.inputs.len() {
            if let Some(shape) = proper_shape(node, operand) {
                reshape_operand(graph, &mut proto, operand, shape)?;
            }
        }
        match live_branch(node, subgraph) {
            Some(branch) => inline(graph, branch.clone(), &proto.output),
            None => graph.node.push(proto),
        }
    }
    Ok(())
}

/// Exporters often give `Range` lists of one element, and `STFT` a signal without its last axis.
fn proper_shape(node: &Node, operand: usize) -> Option<&'static [i64]> {
    let rank = node.input(operand)?.fact.shape().map(<[_]>::len);
    match node.standard_op() {
        "Range" if rank != Some(0) => Some(&[]),
        "STFT" if operand == 0 && rank == Some(2) => Some(&[0, 0, 1]),
        _ => None,
    }
}

fn reshape_operand(
    graph: &mut proto::Graph,
    proto: &mut proto::Node,
    operand: usize,
    shape: &[i64],
) -> Result<(), Error> {
    let reshaped = format!("{}/operand {operand}", proto.output.concat());
    let target = format!("{reshaped}/shape");
    graph.initializer.push(encode_tensor(&target, &Tensor::new(&[shape.len()], shape)?));
    let original = std::mem::replace(&mut proto.input[operand], reshaped.clone());
    graph.node.push(plain_node("Reshape", vec![original, target], &reshaped));
    Ok(())
}

fn live_branch<'a>(node: &'a Node, subgraph: &Subgraph) -> Option<&'a proto::Graph> {
    let condition = node.input(0).filter(|_| node.standard_op() == "If")?;
    let as_input = || subgraph.inputs.iter().find(|input| input.id == condition.id)?.constant();
    let &[taken] = condition.constant().or_else(as_input)?.as_slice::<bool>().ok()? else {
        return None;
    };
    node.proto.attribute(if taken { "then_branch" } else { "else_branch" })?.g.as_ref()
}

/// Replaces an `If` by the branch it takes. The other is often invalid for these shapes, which is
/// why the `If` is there.
fn inline(graph: &mut proto::Graph, mut branch: proto::Graph, outputs: &[String]) {
    // Sibling branches may use the same names.
    let tensors = branch.initializer.iter().map(|tensor| &tensor.name);
    let own = tensors
        .chain(branch.node.iter().flat_map(|node| &node.output))
        .filter(|name| !name.is_empty());
    let renamed = own.map(|name| (name.clone(), format!("{}/{name}", outputs.concat()))).collect();
    rename(&mut branch, &renamed);
    graph.initializer.append(&mut branch.initializer);
    graph.node.append(&mut branch.node);
    for (result, output) in branch.output.into_iter().zip(outputs).filter(|(_, o)| !o.is_empty()) {
        graph.node.push(plain_node("Identity", vec![result.name], output));
    }
}

fn rename(graph: &mut proto::Graph, renamed: &HashMap<String, String>) {
    let apply = |name: &mut String| *name = renamed.get(name).unwrap_or(name).clone();
    graph.initializer.iter_mut().for_each(|tensor| apply(&mut tensor.name));
    graph.input.iter_mut().chain(&mut graph.output).for_each(|value| apply(&mut value.name));
    for node in &mut graph.node {
        node.name.clear();
        node.input.iter_mut().chain(&mut node.output).for_each(apply);
        let bodies = node.attribute.iter_mut().flat_map(|a| a.g.iter_mut().chain(&mut a.graphs));
        bodies.for_each(|body| rename(body, renamed));
    }
}

fn plain_node(op: &str, input: Vec<String>, output: &str) -> proto::Node {
    proto::Node { op_type: op.into(), input, output: vec![output.into()], ..Default::default() }
}
