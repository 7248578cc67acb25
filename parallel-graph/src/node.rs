//! Nodes as devices see them: specialised for one signature.

use crate::graph::ValueId;
use crate::onnx::{is_standard, proto};
use crate::tensor::Shape;
use crate::{DType, Dim, Tensor};
use std::fmt;
use std::sync::Arc;

/// What is known of a value before the model runs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fact {
    pub(crate) dtype: Option<DType>,
    pub(crate) shape: Option<Shape>,
    /// A sequence, map or optional, which only ONNX Runtime can hold.
    pub(crate) container: bool,
}

impl Fact {
    /// A tensor with as much of its type and shape as is known.
    pub fn new(dtype: Option<DType>, shape: Option<&[usize]>) -> Self {
        Self { dtype, shape: shape.map(Into::into), container: false }
    }

    pub(crate) fn exact(dtype: DType, shape: &[usize]) -> Self {
        Self::new(Some(dtype), Some(shape))
    }

    /// The element type, if known.
    pub fn dtype(&self) -> Option<DType> {
        self.dtype
    }

    /// The shape, unless it depends on data or on an operator without a shape rule, or the plan is
    /// for all shapes.
    pub fn shape(&self) -> Option<&[usize]> {
        self.shape.as_deref()
    }

    pub(crate) fn known(&self) -> Option<(DType, &[usize])> {
        self.dtype.zip(self.shape())
    }

    pub(crate) fn allows(&self, dtype: DType, shape: &[usize]) -> bool {
        self.dtype.is_none_or(|own| own == dtype) && self.shape().is_none_or(|own| own == shape)
    }
}

impl fmt::Display for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.dtype {
            Some(dtype) => write!(f, "{dtype}")?,
            None => f.write_str("?")?,
        }
        match self.shape() {
            Some(shape) => write!(f, "{shape:?}"),
            None => f.write_str("[..]"),
        }
    }
}

/// A named value that nodes read or write.
#[derive(Clone, Debug)]
pub struct Value {
    pub(crate) id: ValueId,
    pub(crate) name: Arc<str>,
    pub(crate) fact: Fact,
    pub(crate) constant: Option<Tensor>,
    /// The declared axes of a model's input, in a plan for all shapes.
    pub(crate) axes: Option<Arc<[Dim]>>,
}

impl Value {
    pub(crate) fn new(id: ValueId, name: Arc<str>, fact: Fact, constant: Option<Tensor>) -> Self {
        Self { id, name, fact, constant, axes: None }
    }

    /// Its name in the model.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its type and shape, as far as they are known.
    pub fn fact(&self) -> &Fact {
        &self.fact
    }

    /// Its contents, if it is a weight or was folded.
    pub fn constant(&self) -> Option<&Tensor> {
        self.constant.as_ref()
    }
}

/// One operation of the model, with what is known of its operands for one set of input types
/// and shapes.
#[derive(Clone)]
pub struct Node {
    pub(crate) proto: Arc<proto::Node>,
    pub(crate) header: Arc<proto::Model>,
    pub(crate) opset: i64,
    pub(crate) inputs: Vec<Option<Value>>,
    pub(crate) captures: Vec<Value>,
    pub(crate) outputs: Vec<Option<Value>>,
}

impl Node {
    #[cfg(feature = "tract")]
    pub(crate) fn without_values(proto: Arc<proto::Node>, header: Arc<proto::Model>) -> Self {
        let (opset, (inputs, captures, outputs)) =
            (header.opset(&proto.domain), Default::default());
        Self { proto, header, opset, inputs, captures, outputs }
    }

    /// A node in one of this node's bodies. Its values have names only.
    #[cfg(feature = "tract")]
    pub(crate) fn inner(&self, proto: &proto::Node) -> Self {
        let value = |name: &str| Value::new(0, name.into(), Fact::default(), None);
        let optional = |names: &[String]| {
            names.iter().map(|name| (!name.is_empty()).then(|| value(name))).collect()
        };
        Self {
            inputs: optional(&proto.input),
            outputs: optional(&proto.output),
            captures: crate::load::captures(proto).into_iter().map(value).collect(),
            ..Self::without_values(Arc::new(proto.clone()), self.header.clone())
        }
    }

    /// Its name. A node that the file leaves unnamed is called after its op and index: `Relu_7`.
    pub fn name(&self) -> &str {
        &self.proto.name
    }

    /// The op type, such as `MatMul`.
    pub fn op(&self) -> &str {
        &self.proto.op_type
    }

    /// The op's domain, empty for standard ops.
    pub fn domain(&self) -> &str {
        if is_standard(&self.proto.domain) { "" } else { &self.proto.domain }
    }

    /// The version of that domain which the model uses.
    pub fn opset(&self) -> i64 {
        self.opset
    }

    /// The operands in order; `None` is an optional one left out.
    pub fn inputs(&self) -> &[Option<Value>] {
        &self.inputs
    }

    /// The results in order; `None` is an optional one left out.
    pub fn outputs(&self) -> &[Option<Value>] {
        &self.outputs
    }

    /// The operand at this position, if it is given.
    pub fn input(&self, index: usize) -> Option<&Value> {
        self.inputs.get(index)?.as_ref()
    }

    /// Everything the node reads and writes.
    pub fn values(&self) -> impl Iterator<Item = &Value> {
        self.reads().chain(self.writes())
    }

    /// An integer attribute.
    pub fn int(&self, name: &str) -> Option<i64> {
        Some(self.proto.attribute(name)?.i.unwrap_or(0))
    }

    /// An attribute that lists integers.
    pub fn ints(&self, name: &str) -> Option<&[i64]> {
        Some(&self.proto.attribute(name)?.ints)
    }

    /// A float attribute.
    pub fn float(&self, name: &str) -> Option<f32> {
        Some(self.proto.attribute(name)?.f.unwrap_or(0.0))
    }

    /// An attribute that lists floats.
    pub fn floats(&self, name: &str) -> Option<&[f32]> {
        Some(&self.proto.attribute(name)?.floats)
    }

    /// A string attribute.
    pub fn string(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.proto.attribute(name)?.s.as_deref()?).ok()
    }

    /// A tensor attribute.
    pub fn tensor(&self, name: &str) -> Option<Tensor> {
        crate::onnx::decode_tensor(self.proto.attribute(name)?.t.as_ref()?, None).ok()
    }

    /// Whether ONNX promises equal outputs for equal inputs. It promises nothing of custom ops.
    pub fn is_deterministic(&self) -> bool {
        is_deterministic(&self.proto, &["", "ai.onnx", "ai.onnx.ml"])
    }

    /// The op type of a standard op, and "" for any other, which may reuse a standard name.
    pub(crate) fn standard_op(&self) -> &str {
        standard_op(&self.proto)
    }

    pub(crate) fn input_shape(&self, index: usize) -> Option<&[usize]> {
        self.input(index)?.fact.shape()
    }

    pub(crate) fn reads(&self) -> impl Iterator<Item = &Value> {
        self.inputs.iter().flatten().chain(&self.captures)
    }

    pub(crate) fn writes(&self) -> impl Iterator<Item = &Value> {
        self.outputs.iter().flatten()
    }

    pub(crate) fn operands(&self) -> String {
        crate::error::list(self.reads().map(Value::fact))
    }
}

pub(crate) fn standard_op(node: &proto::Node) -> &str {
    if is_standard(&node.domain) { &node.op_type } else { "" }
}

/// Whether a node, or one in its bodies, draws random numbers.
pub(crate) fn is_random(node: &proto::Node) -> bool {
    let op = &*node.op_type;
    let training = || node.input.get(2).is_some_and(|mode| !mode.is_empty());
    op.starts_with("Random")
        || matches!(op, "Bernoulli" | "Multinomial" | "Sampling")
        || op.ends_with("Dropout") && training()
        || node.bodies().flat_map(|body| &body.node).any(is_random)
}

/// Whether a node, and all in its bodies, are from these domains and draw no random numbers.
pub(crate) fn is_deterministic(node: &proto::Node, domains: &[&str]) -> bool {
    let mut inner = node.bodies().flat_map(|body| &body.node);
    !is_random(node)
        && domains.contains(&&*node.domain)
        && inner.all(|node| is_deterministic(node, domains))
}

/// Whether `name` is a node's op type, with or without its domain.
pub(crate) fn has_op(node: &proto::Node, name: &str) -> bool {
    name == node.op_type || name.rsplit_once('.') == Some((&node.domain, &node.op_type))
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} = {}({})", self.name(), self.op(), self.operands())
    }
}
