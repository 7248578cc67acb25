//! A part of a model that runs on one device, and its form as an ONNX model.

use crate::onnx::{encode_tensor, proto};
use crate::{Dim, Error, Node, Value};
use foldhash::HashSet;
use prost::Message;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

/// Nodes that run together on one device.
#[derive(Clone)]
pub struct Subgraph {
    pub(crate) index: usize,
    pub(crate) device: Arc<str>,
    /// Whether it is for one shape among many, each of which may be compiled.
    pub(crate) is_variant: bool,
    /// Never empty.
    pub(crate) nodes: Vec<Node>,
    pub(crate) inputs: Vec<Value>,
    pub(crate) constants: Vec<Value>,
    pub(crate) outputs: Vec<Value>,
}

impl Subgraph {
    /// Gathers what `nodes` read from outside. `built_in` picks the constants that are not inputs,
    /// and `wanted` the outputs.
    pub(crate) fn new(
        nodes: Vec<Node>,
        built_in: impl Fn(&Value) -> bool,
        wanted: impl Fn(&Value) -> bool,
    ) -> Self {
        let written = || nodes.iter().flat_map(Node::writes);
        let mut seen: HashSet<_> = written().map(|value| value.id).collect();
        let read = nodes.iter().flat_map(Node::reads).filter(|value| seen.insert(value.id));
        let (constants, inputs) = read.cloned().partition(|v| v.constant.is_some() && built_in(v));
        let outputs = written().filter(|value| wanted(value)).cloned().collect();
        Self { index: 0, device: "".into(), is_variant: false, nodes, inputs, constants, outputs }
    }

    /// Its place in the plan. A subgraph reads only from those before it.
    pub fn index(&self) -> usize {
        self.index
    }

    /// The name of its device.
    pub fn device(&self) -> &str {
        &self.device
    }

    /// Its nodes, in dependency order.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// What each run is given. In a subgraph passed to [`Device::compile`](crate::Device::compile)
    /// their types are known, and their shapes unless the device runs any shape. On a device with its own memory the weights are among
    /// them, so that all plans share one upload.
    pub fn inputs(&self) -> &[Value] {
        &self.inputs
    }

    /// The constants that the compiled program is to hold itself.
    pub fn constants(&self) -> &[Value] {
        &self.constants
    }

    /// What each run must produce.
    pub fn outputs(&self) -> &[Value] {
        &self.outputs
    }

    /// A self-contained ONNX model with these inputs and outputs. An input that is a weight has
    /// that weight as its default.
    pub fn to_onnx(&self) -> Vec<u8> {
        self.to_proto(self.inputs.iter().chain(&self.constants)).encode_to_vec()
    }

    /// Writes [`to_onnx`](Self::to_onnx) to a file.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let mut weights = self.inputs.iter().chain(&self.constants).filter_map(Value::constant);
        weights.try_for_each(|weight| weight.kept().map(drop))?;
        std::fs::write(&path, self.to_onnx()).map_err(Error::io(path.as_ref()))
    }

    /// The model, with the constants among `embedded` as its initializers.
    pub(crate) fn to_proto<'a>(&self, embedded: impl Iterator<Item = &'a Value>) -> proto::Model {
        let mut names = HashSet::default();
        let nodes = self.nodes.iter().map(|node| {
            let name = if names.insert(node.name()) { node.name() } else { "" };
            proto::Node { name: name.into(), ..(*node.proto).clone() }
        });
        let initializer = |value: &Value| Some(encode_tensor(&value.name, value.constant()?));
        let graph = proto::Graph {
            name: format!("subgraph_{}", self.index),
            node: nodes.collect(),
            initializer: embedded.filter_map(initializer).collect(),
            input: self.inputs.iter().map(value_info).collect(),
            output: self.outputs.iter().map(value_info).collect(),
            ..Default::default()
        };
        proto::Model { graph: Some(graph), ..(*self.nodes[0].header).clone() }
    }
}

pub(crate) fn value_info(value: &Value) -> proto::ValueInfo {
    let dim = |&len: &usize| proto::Dim { value: Some(len as i64), param: None };
    let declared = |axis: &Dim| match axis {
        Dim::Fixed(len) => dim(len),
        Dim::Named(name) => proto::Dim { value: None, param: Some(name.clone()) },
        Dim::Any => proto::Dim::default(),
    };
    let dims = value.fact.shape().map(|shape| shape.iter().map(dim).collect());
    let dims = dims.or_else(|| Some(value.axes.as_ref()?.iter().map(declared).collect()));
    match value.fact.dtype {
        Some(dtype) => proto::ValueInfo::tensor(&value.name, dtype, dims),
        None => proto::ValueInfo { name: value.name.to_string(), ty: None },
    }
}

impl fmt::Debug for Subgraph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subgraph")
            .field("index", &self.index)
            .field("device", &self.device)
            .field("nodes", &self.nodes.len())
            .finish_non_exhaustive()
    }
}
