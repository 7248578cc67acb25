//! Writing a model by hand.

use super::proto::{self, kind};
use super::{encode_tensor, is_standard};
use crate::{DType, Error, Graph, Tensor};
use prost::Message;

/// The value of a node's attribute, for [`GraphBuilder::attribute`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Attribute {
    /// An integer.
    Int(i64),
    /// A list of integers.
    Ints(Vec<i64>),
    /// A float.
    Float(f32),
    /// A list of floats.
    Floats(Vec<f32>),
    /// A string.
    String(String),
    /// A list of strings.
    Strings(Vec<String>),
    /// A tensor.
    Tensor(Tensor),
    /// The body of an `If`, `Loop` or `Scan`.
    Graph(GraphBuilder),
}

impl Attribute {
    pub(crate) fn encode(self, name: &str) -> proto::Attribute {
        let mut a = proto::Attribute { name: name.into(), ..Default::default() };
        match self {
            Self::Int(i) => (a.kind, a.i) = (kind::INT, Some(i)),
            Self::Ints(ints) => (a.kind, a.ints) = (kind::INTS, ints),
            Self::Float(f) => (a.kind, a.f) = (kind::FLOAT, Some(f)),
            Self::Floats(floats) => (a.kind, a.floats) = (kind::FLOATS, floats),
            Self::String(s) => (a.kind, a.s) = (kind::STRING, Some(s.into())),
            Self::Strings(all) => {
                (a.kind, a.strings) = (kind::STRINGS, all.into_iter().map(Into::into).collect())
            }
            Self::Tensor(t) => (a.kind, a.t) = (kind::TENSOR, Some(encode_tensor("", &t))),
            Self::Graph(body) => (a.kind, a.g) = (kind::GRAPH, Some(body.graph)),
        }
        a
    }
}

/// Writes a small ONNX model in code, say to test a device. See the [crate's example](crate).
#[derive(Clone, Debug)]
#[must_use]
pub struct GraphBuilder {
    opsets: Vec<proto::Opset>,
    graph: proto::Graph,
}

impl GraphBuilder {
    /// An empty model that uses this version of the standard operators.
    pub fn new(opset: i64) -> Self {
        Self {
            opsets: vec![proto::Opset { domain: String::new(), version: opset }],
            graph: proto::Graph { name: "main".into(), ..Default::default() },
        }
    }

    /// Adds an input. Each axis is a number or the name of a length that varies.
    pub fn input(mut self, name: &str, dtype: DType, shape: &[&str]) -> Self {
        let dims = shape.iter().map(|dim| {
            let value = dim.parse().ok();
            let param = value.is_none().then(|| dim.to_string());
            proto::Dim { value, param }
        });
        self.graph.input.push(proto::ValueInfo::tensor(name, dtype, Some(dims.collect())));
        self
    }

    /// Adds a constant, or a default for the input of that name.
    pub fn constant(mut self, name: &str, value: &Tensor) -> Self {
        self.graph.initializer.push(encode_tensor(name, value));
        self
    }

    /// Adds a node, named after its first output. `op` may have a domain: `com.example.Scale`.
    pub fn node(mut self, op: &str, inputs: &[&str], outputs: &[&str]) -> Self {
        let (domain, op) = op.rsplit_once('.').unwrap_or(("", op));
        if !is_standard(domain) && self.opsets.iter().all(|opset| opset.domain != domain) {
            self.opsets.push(proto::Opset { domain: domain.into(), version: 1 });
        }
        self.graph.node.push(proto::Node {
            name: outputs.first().copied().unwrap_or_default().into(),
            op_type: op.into(),
            domain: domain.into(),
            input: inputs.iter().map(|&name| name.into()).collect(),
            output: outputs.iter().map(|&name| name.into()).collect(),
            ..Default::default()
        });
        self
    }

    /// Sets an attribute of the last node.
    ///
    /// # Panics
    /// If there is no node yet.
    pub fn attribute(mut self, name: &str, value: Attribute) -> Self {
        let node = self.graph.node.last_mut().expect("an attribute follows its node");
        node.attribute.push(value.encode(name));
        self
    }

    /// Declares an output.
    pub fn output(mut self, name: &str, dtype: DType) -> Self {
        self.graph.output.push(proto::ValueInfo::tensor(name, dtype, None));
        self
    }

    /// The model as the bytes of an `.onnx` file.
    pub fn into_onnx(self) -> Vec<u8> {
        let model = proto::Model {
            ir_version: 8,
            graph: Some(self.graph),
            opset_import: self.opsets,
            functions: Vec::new(),
        };
        model.encode_to_vec()
    }

    /// Checks the model and makes it a [`Graph`].
    pub fn build(self) -> Result<Graph, Error> {
        Graph::from_bytes(&self.into_onnx())
    }
}
