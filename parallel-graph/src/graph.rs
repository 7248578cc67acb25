//! A model's graph: checked, in dependency order, with its values numbered.

use crate::onnx::proto;
use crate::{DType, Error, Node, Tensor, shapes};
use foldhash::{HashMap, HashSet};
use std::fmt;
use std::sync::{Arc, OnceLock};

/// An index into [`Topology::values`].
pub(crate) type ValueId = usize;

/// An ONNX model that has been read and checked. Clones share the weights.
#[derive(Clone)]
pub struct Graph(pub(crate) Arc<Topology>);

pub(crate) struct Topology {
    /// The model's message without its graph: versions and functions.
    pub header: Arc<proto::Model>,
    /// Each node comes after those it reads from.
    pub nodes: Vec<Vertex>,
    /// The names of the `Constant` nodes, which have become plain values.
    pub constant_nodes: HashSet<String>,
    pub values: Vec<Declared>,
    pub ids: HashMap<Arc<str>, ValueId>,
    pub inputs: Vec<Input>,
    pub outputs: Vec<Output>,
}

pub(crate) struct Vertex {
    pub proto: Arc<proto::Node>,
    pub opset: i64,
    /// `None` is an optional operand left out.
    pub inputs: Vec<Option<ValueId>>,
    /// Values that the node's bodies read from around them.
    pub captures: Vec<ValueId>,
    pub outputs: Vec<Option<ValueId>>,
}

impl Vertex {
    pub fn reads(&self) -> impl Iterator<Item = ValueId> {
        self.inputs.iter().flatten().chain(&self.captures).copied()
    }

    pub fn writes(&self) -> impl Iterator<Item = ValueId> {
        self.outputs.iter().flatten().copied()
    }
}

/// What the file says about a value.
pub(crate) struct Declared {
    pub name: Arc<str>,
    pub dtype: Option<DType>,
    pub container: bool,
    pub constant: Option<Tensor>,
    /// An f16 constant as f32, made once for all plans.
    pub widened: OnceLock<Tensor>,
}

/// An input as the model declares it.
#[derive(Clone, Debug)]
pub struct Input {
    pub(crate) id: ValueId,
    pub(crate) name: Arc<str>,
    pub(crate) dtype: DType,
    pub(crate) shape: Option<Vec<Dim>>,
    pub(crate) has_default: bool,
    pub(crate) decides_shapes: bool,
}

/// An output as the model declares it. Exporters often leave the shape out, and it is not checked.
#[derive(Clone, Debug)]
pub struct Output {
    pub(crate) id: ValueId,
    pub(crate) name: Arc<str>,
    pub(crate) dtype: Option<DType>,
    pub(crate) shape: Option<Vec<Dim>>,
}

impl Output {
    /// The name it comes under.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The element type, if the model declares a tensor.
    pub fn dtype(&self) -> Option<DType> {
        self.dtype
    }

    /// The axes, if the model declares them.
    pub fn shape(&self) -> Option<&[Dim]> {
        self.shape.as_deref()
    }
}

/// One axis of an [`Input`] or [`Output`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Dim {
    /// Always this long.
    Fixed(usize),
    /// Any length, which is usually that of the other axes of this name.
    Named(String),
    /// Any length.
    Any,
}

impl Input {
    /// The name to supply it under.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The axes, if the model declares them.
    pub fn shape(&self) -> Option<&[Dim]> {
        self.shape.as_deref()
    }

    /// Whether the model has a value to use when a request supplies none.
    pub fn has_default(&self) -> bool {
        self.has_default
    }

    /// Whether its values decide shapes in the model, so that a specialised plan is for one value.
    pub fn decides_shapes(&self) -> bool {
        self.decides_shapes
    }
}

impl fmt::Display for Input {
    /// Writes the type and shape, as in `i64[batch, 128]`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(shape) = &self.shape else {
            return write!(f, "{} of any shape", self.dtype);
        };
        let dims = shape.iter().map(|dim| match dim {
            Dim::Fixed(len) => len.to_string(),
            Dim::Named(name) => name.clone(),
            Dim::Any => "?".into(),
        });
        write!(f, "{}[{}]", self.dtype, dims.collect::<Vec<_>>().join(", "))
    }
}

impl Graph {
    /// The model's inputs.
    pub fn inputs(&self) -> &[Input] {
        &self.0.inputs
    }

    /// The names of the model's outputs.
    pub fn outputs(&self) -> impl Iterator<Item = &str> {
        self.0.outputs.iter().map(Output::name)
    }

    /// The model's outputs, with their types and shapes.
    pub fn declared_outputs(&self) -> &[Output] {
        &self.0.outputs
    }

    /// The nodes in dependency order, with their weights and the types that the model declares.
    /// `Constant` nodes have become weights. [`Model::placement`](crate::Model::placement) has the
    /// nodes with their shapes.
    ///
    /// ```
    /// # use parallel_graph::{DType, GraphBuilder};
    /// let graph = GraphBuilder::new(17).input("x", DType::F32, &["n"]);
    /// let graph = graph.node("Neg", &["x"], &["y"]).output("y", DType::F32).build()?;
    /// assert!(graph.nodes().any(|node| node.op() == "Neg"));
    /// assert_eq!(graph.declared_outputs()[0].dtype(), Some(DType::F32));
    /// # Ok::<(), parallel_graph::Error>(())
    /// ```
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = Node> {
        let values = shapes::declared_values(&self.0);
        self.0.nodes.iter().map(move |vertex| shapes::bind(&self.0, vertex, &values))
    }
}

impl Topology {
    pub fn id(&self, name: &str) -> Result<ValueId, Error> {
        let unknown = || Error::Name(format!("the model has no value `{name}`"));
        self.ids.get(name).copied().ok_or_else(unknown)
    }

    pub fn weight_bytes(&self) -> usize {
        let constants = self.values.iter().filter_map(|value| value.constant.as_ref());
        constants.map(Tensor::size).sum()
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph")
            .field("inputs", &self.inputs())
            .field("nodes", &self.0.nodes.len())
            .finish_non_exhaustive()
    }
}
