//! Specialises a graph for one signature: gives each value its type and shape, and folds the shape
//! arithmetic away.
//!
//! The rules here need not be complete. A value they say nothing about takes its shape from the
//! run, and a subgraph that reads it from another is compiled then.

mod deciding;
mod fold;
mod rules;
mod runtime;
mod sequential;
mod slicing;
mod spatial;
mod types;

pub(crate) use deciding::deciding_values;
pub(crate) use runtime::{measured_values, refine};
#[cfg(any(feature = "tract", feature = "ort"))]
pub(crate) use slicing::slice;
#[cfg(feature = "tract")]
pub(crate) use {
    deciding::is_shape_operand,
    fold::fold,
    rules::{axis, must_have_shapes, permutation},
    slicing::Stride,
};

use crate::error::list;
use crate::graph::{Topology, ValueId, Vertex};
use crate::{Error, Fact, Node, Tensor, Value};

/// Shape arithmetic is done on tensors of at most this many elements. Larger ones are data.
pub(crate) const MAX_FOLDED: usize = 256;

pub(crate) struct Specialised {
    /// By [`ValueId`].
    pub values: Vec<Value>,
    /// The nodes that still have to run, each with its index in the graph.
    pub nodes: Vec<(usize, Node)>,
}

/// `inputs` are those that the request supplies. `infer`, given a node and its index, may add to
/// what the rules know of its outputs.
pub(crate) fn specialise(
    graph: &Topology,
    inputs: &[Value],
    outputs: &[ValueId],
    infer: impl Fn(usize, &Node) -> Result<Vec<Fact>, Error>,
) -> Result<Specialised, Error> {
    let mut values = declared_values(graph);
    for input in inputs {
        values[input.id] = input.clone();
    }
    let mut nodes = Vec::new();
    for index in needed(graph, outputs, |_| true) {
        let mut node = bind(graph, &graph.nodes[index], &values);
        if !apply_rules(&mut node) && rules::must_have_shapes(&node) {
            return Err(Error::Shapes {
                node: node.name().into(),
                op: node.op().into(),
                operands: node.operands(),
                inputs: list(inputs.iter().map(|v| format!("`{}` {}", v.name, v.fact))),
            });
        }
        if node.writes().any(|value| value.fact.known().is_none()) {
            let facts = infer(index, &node)?;
            node.outputs.iter_mut().zip(facts).for_each(|(value, fact)| learn(value, fact));
        }
        let folded = fold::fold(&node);
        for value in node.writes() {
            values[value.id] = Value { constant: folded.clone(), ..value.clone() };
        }
        if folded.is_none() {
            nodes.push((index, node));
        }
    }
    // Folding a `Shape` can leave what it measured unused.
    let live = needed(graph, outputs, |id| values[id].constant.is_none());
    nodes.retain(|(index, _)| live.binary_search(index).is_ok());
    Ok(Specialised { values, nodes })
}

/// Gives a node's results their types and shapes. Returns whether a shape rule applied.
pub(crate) fn apply_rules(node: &mut Node) -> bool {
    let shapes = rules::shapes(node);
    for position in 0..node.outputs.len() {
        let shape = shapes.as_ref().and_then(|shapes| shapes.get(position)).cloned();
        let fact = Fact { shape, ..types::output(node, position) };
        learn(&mut node.outputs[position], fact);
    }
    shapes.is_some()
}

pub(crate) fn declared_values(graph: &Topology) -> Vec<Value> {
    let exact = |tensor: &Tensor| Fact::exact(tensor.dtype(), tensor.shape());
    let values = graph.values.iter().enumerate().map(|(id, value)| {
        // A declared shape is not trusted: it is often left over from the export's sample input.
        let declared = Fact { dtype: value.dtype, shape: None, container: value.container };
        let fact = value.constant.as_ref().map_or(declared, exact);
        Value::new(id, value.name.clone(), fact, value.constant.clone())
    });
    values.collect()
}

fn learn(value: &mut Option<Value>, new: Fact) {
    if let Some(Value { fact, .. }) = value {
        let shape = new.shape.or(fact.shape.take());
        fact.shape = shape.filter(|shape| crate::DType::U8.size_of(shape).is_some());
        fact.dtype = new.dtype.or(fact.dtype);
        fact.container |= new.container;
    }
}

pub(crate) fn bind(graph: &Topology, vertex: &Vertex, values: &[Value]) -> Node {
    let value = |&id: &ValueId| values[id].clone();
    let optional = |ids: &[Option<ValueId>]| ids.iter().map(|id| id.as_ref().map(value)).collect();
    Node {
        proto: vertex.proto.clone(),
        header: graph.header.clone(),
        opset: vertex.opset,
        inputs: optional(&vertex.inputs),
        captures: vertex.captures.iter().map(value).collect(),
        outputs: optional(&vertex.outputs),
    }
}

/// The nodes that lead to `outputs` through values that are `computed`, in order.
fn needed(graph: &Topology, outputs: &[ValueId], computed: impl Fn(ValueId) -> bool) -> Vec<usize> {
    let mut wanted = vec![false; graph.values.len()];
    outputs.iter().for_each(|&id| wanted[id] = true);
    let mut nodes = Vec::new();
    for (index, node) in graph.nodes.iter().enumerate().rev() {
        if node.writes().any(|id| wanted[id] && computed(id)) {
            node.reads().for_each(|id| wanted[id] = true);
            nodes.push(index);
        }
    }
    nodes.reverse();
    nodes
}
