//! A generated model with its inputs, and tensors as plain numbers.

use parallel_graph::{Attribute, DType, Element, GraphBuilder, Request, Tensor, f16};
use std::collections::HashMap;

pub type Values = HashMap<String, Tensor>;

#[derive(Clone, Debug)]
pub struct Node {
    pub op: &'static str,
    /// An empty name is an operand left out.
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub attributes: Vec<(&'static str, Attribute)>,
    /// The values that its bodies read.
    pub captures: Vec<String>,
}

impl Node {
    pub fn reads(&self) -> impl Iterator<Item = &String> {
        self.inputs.iter().chain(&self.captures).filter(|name| !name.is_empty())
    }

    pub fn writes(&self) -> impl Iterator<Item = &String> {
        self.outputs.iter().filter(|name| !name.is_empty())
    }

    pub fn add_to(&self, graph: GraphBuilder) -> GraphBuilder {
        let [inputs, outputs] =
            [&self.inputs, &self.outputs].map(|all| Vec::from_iter(all.iter().map(String::as_str)));
        let graph = graph.node(self.op, &inputs, &outputs);
        self.attributes
            .iter()
            .fold(graph, |graph, (name, value)| graph.attribute(name, value.clone()))
    }
}

#[derive(Clone, Default)]
pub struct Case {
    pub opset: i64,
    pub nodes: Vec<Node>,
    pub inputs: Vec<String>,
    pub constants: Vec<String>,
    /// Every value, as ONNX Runtime computes it one node at a time.
    pub values: Values,
}

impl Case {
    /// The results that no node reads.
    pub fn outputs(&self) -> Vec<&String> {
        let is_read = |name: &String| self.nodes.iter().flat_map(Node::reads).any(|r| r == name);
        self.results().filter(|name| !is_read(name)).collect()
    }

    pub fn results(&self) -> impl Iterator<Item = &String> {
        self.nodes.iter().flat_map(Node::writes)
    }

    /// With `any_shape`, the inputs' lengths are left open.
    pub fn model(&self, any_shape: bool) -> GraphBuilder {
        let mut graph = GraphBuilder::new(self.opset);
        for name in &self.inputs {
            graph = declare(graph, name, &self.values[name], any_shape);
        }
        for name in &self.constants {
            graph = graph.constant(name, &self.values[name]);
        }
        graph = self.nodes.iter().fold(graph, |graph, node| node.add_to(graph));
        self.outputs().iter().fold(graph, |graph, y| graph.output(y, self.values[*y].dtype()))
    }

    pub fn request(&self) -> Request<'static> {
        self.inputs.iter().fold(Request::new(), |request, x| request.input(x, &self.values[x]))
    }
}

pub fn declare(graph: GraphBuilder, name: &str, like: &Tensor, any_shape: bool) -> GraphBuilder {
    let dim = |len: &usize| if any_shape { "?".into() } else { len.to_string() };
    let dims: Vec<String> = like.shape().iter().map(dim).collect();
    graph.input(name, like.dtype(), &Vec::from_iter(dims.iter().map(String::as_str)))
}

pub fn is_float(dtype: DType) -> bool {
    matches!(dtype, DType::F16 | DType::F32 | DType::F64)
}

/// Evaluates `$body` with `$T` as the Rust type of a number, or else `$other`.
#[macro_export]
macro_rules! with_number {
    ($dtype:expr, $T:ident => $body:expr, _ => $other:expr) => {
        $crate::with_number!(@ $dtype, $T, $body, $other,
            F32 f32, F64 f64, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64)
    };
    (@ $dtype:expr, $T:ident, $body:expr, $other:expr, $($variant:ident $type:ty),*) => {
        match $dtype {
            $(parallel_graph::DType::$variant => {
                type $T = $type;
                $body
            })*
            _ => $other,
        }
    };
}

#[allow(clippy::unnecessary_cast, reason = "one of the types is f64")]
pub fn tensor(dtype: DType, shape: &[usize], numbers: &[f64]) -> Tensor {
    fn make<T: Element>(shape: &[usize], numbers: &[f64], convert: fn(f64) -> T) -> Tensor {
        Tensor::new(shape, &Vec::from_iter(numbers.iter().copied().map(convert))).unwrap()
    }
    with_number!(dtype, T => make(shape, numbers, |x| x as T), _ => match dtype {
        DType::F16 => make(shape, numbers, f16::from_f64),
        _ => make(shape, numbers, |x| x != 0.0),
    })
}

#[allow(clippy::unnecessary_cast, reason = "one of the types is f64")]
pub fn numbers(tensor: &Tensor) -> Vec<f64> {
    fn read<T: Element>(tensor: &Tensor, convert: fn(T) -> f64) -> Vec<f64> {
        tensor.as_slice().unwrap().iter().copied().map(convert).collect()
    }
    with_number!(tensor.dtype(), T => read(tensor, |x: T| x as f64), _ => match tensor.dtype() {
        DType::F16 => read(tensor, f16::to_f64),
        _ => read::<bool>(tensor, f64::from),
    })
}
