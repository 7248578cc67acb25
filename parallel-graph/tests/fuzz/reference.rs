//! ONNX Runtime through the `ort` crate, on one node at a time and with its optimiser off.

use crate::case::{Case, Node, Values, declare, is_float, numbers};
use crate::with_number;
use ort::environment::Environment;
use ort::session::Session;
use ort::session::builder::GraphOptimizationLevel;
use ort::value::{DynValue, PrimitiveTensorElementType, TensorElementType};
use parallel_graph::{Attribute, DType, Element, GraphBuilder, Tensor, f16};
use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};

pub struct Reference {
    environment: Environment,
    /// Whether a node may read or give a NaN or an infinity.
    pub special: bool,
}

impl Reference {
    pub fn new(special: bool) -> Self {
        let environment = ort::init().with_telemetry(false).build().unwrap();
        environment.set_log_level(ort::logging::LogLevel::Fatal);
        Self { environment, special }
    }

    /// A node's results. `None` if its operands are invalid, or leave its results open.
    pub fn evaluate(&self, opset: i64, node: &Node, values: &Values) -> Option<Vec<Tensor>> {
        if is_undefined(node, values) {
            return None;
        }
        let mut names = Vec::from_iter(node.reads());
        names.sort();
        names.dedup();
        let graph = GraphBuilder::new(opset);
        let graph = names.iter().fold(graph, |graph, x| declare(graph, x, &values[*x], false));
        let model = with_outputs(node.add_to(graph).into_onnx(), node);
        let results =
            self.run(&model, GraphOptimizationLevel::Disable, &names, node.writes(), values)?;
        let mut all = results.iter().flat_map(numbers);
        (self.special || all.all(f64::is_finite)).then_some(results)
    }

    /// Whether ONNX Runtime by itself, as it is by default, runs a whole model.
    pub fn runs(&self, case: &Case, any_shape: bool) -> bool {
        let (model, inputs) = (case.model(any_shape).into_onnx(), Vec::from_iter(&case.inputs));
        self.run(&model, GraphOptimizationLevel::All, &inputs, [].iter(), &case.values).is_some()
    }

    fn run<'a>(
        &self,
        model: &[u8],
        level: GraphOptimizationLevel,
        names: &[&String],
        results: impl Iterator<Item = &'a String>,
        values: &Values,
    ) -> Option<Vec<Tensor>> {
        let builder = Session::builder(&self.environment).ok()?.with_intra_threads(1).ok()?;
        let builder = builder.with_log_level(ort::logging::LogLevel::Fatal).ok()?;
        let mut builder = builder.with_optimization_level(level).ok()?;
        // The crate panics where ONNX Runtime infers a negative length for an invalid node.
        let load = AssertUnwindSafe(|| builder.commit_from_memory(model).ok());
        let mut session = catch_unwind(load).ok()??;
        let inputs = Vec::from_iter(names.iter().map(|x| (x.as_str(), to_ort(&values[*x]))));
        let outputs = session.run(inputs).ok()?;
        results.map(|y| from_ort(&outputs[y.as_str()])).collect()
    }
}

/// Adds outputs of no declared type, as a second `graph` field, which protobuf merges with the first.
fn with_outputs(mut model: Vec<u8>, node: &Node) -> Vec<u8> {
    let field = |tag: u8, content: &[u8]| [&[tag << 3 | 2, content.len() as u8], content].concat();
    model.extend(node.writes().flat_map(|name| field(7, &field(12, &field(1, name.as_bytes())))));
    model
}

fn to_ort(tensor: &Tensor) -> DynValue {
    fn make<T: Element + PrimitiveTensorElementType + Debug>(tensor: &Tensor) -> DynValue {
        let data = (tensor.shape().to_vec(), tensor.as_slice::<T>().unwrap().to_vec());
        ort::value::Tensor::from_array(data).unwrap().into_dyn()
    }
    with_number!(tensor.dtype(), T => make::<T>(tensor), _ => match tensor.dtype() {
        DType::F16 => make::<f16>(tensor),
        _ => make::<bool>(tensor),
    })
}

fn from_ort(value: &DynValue) -> Option<Tensor> {
    fn read<T: Element + PrimitiveTensorElementType>(value: &DynValue) -> Option<Tensor> {
        let (shape, elements) = value.try_extract_tensor::<T>().ok()?;
        Tensor::new(&Vec::from_iter(shape.iter().map(|&len| len as usize)), elements).ok()
    }
    let code = ort::sys::ONNXTensorElementDataType::from(value.dtype().tensor_type()?) as i64;
    with_number!(DType::from_code(code)?, T => read::<T>(value), _ => {
        match value.dtype().tensor_type()? {
            TensorElementType::Float16 => read::<f16>(value),
            _ => read::<bool>(value),
        }
    })
}

/// Ops that order their elements or round them to integers. ONNX does not say what a NaN does
/// there, and in ONNX Runtime that depends on where in a vector register it falls.
const ORDERING: &str = "ArgMax ArgMin TopK Hardmax MaxPool GlobalMaxPool ReduceMax ReduceMin \
    ReduceLogSumExp NonMaxSuppression ScatterElements ScatterND QuantizeLinear";

/// Ops whose results for an infinity or a NaN depend on how the formula is arranged.
const FINITE_ONLY: &str = "Resize GridSample DFT STFT LRN LSTM GRU RNN Attention RotaryEmbedding \
    MultiHeadAttention GroupQueryAttention DynamicQuantizeLinear MatMulNBits Normalizer \
    LinearRegressor LinearClassifier TreeEnsembleClassifier Multinomial ConvTranspose Einsum";

/// Ops that take each element by itself, however large it is.
pub const EXACT: &str = "Abs Add Ceil Celu Clip Concat Div Elu Equal Erf Exp Expand Flatten Floor \
    Gather Greater HardSigmoid Identity IsInf IsNaN LeakyRelu Less Log Max Min Mul Neg Pad \
    Reciprocal Relu Reshape Round Selu Sigmoid Sign Slice Softplus Softsign Split Sqrt Sub Tanh \
    Tile Transpose Where Pow Cast PRelu";

/// Further ops that may get an empty operand. Others can make ONNX Runtime divide by zero.
const TAKES_EMPTY: &str = "MatMul Gemm Shape Size Squeeze Unsqueeze NonZero Compress Softmax \
    LogSoftmax Resize GroupQueryAttention Sum Mean ConstantOfShape CumSum And Or Not If Mod";

pub fn is_among(node: &Node, ops: &str) -> bool {
    ops.split_whitespace().any(|op| node.op.rsplit('.').next() == Some(op))
}

/// Whether two correct engines could disagree on a node.
fn is_undefined(node: &Node, values: &Values) -> bool {
    let all = Vec::from_iter(node.reads().flat_map(|name| numbers(&values[name])));
    let any = |test: &dyn Fn(f64) -> bool| all.iter().any(|&x| test(x));
    let first = node.reads().next().map(|name| &values[name]);
    let is_integer = first.is_some_and(|x| !is_float(x.dtype()));
    let to = node.attributes.iter().find_map(|(name, value)| match value {
        Attribute::Int(code) if *name == "to" => DType::from_code(*code),
        _ => None,
    });
    let to = to.or_else(|| (node.op == "CastLike").then(|| values[&node.inputs[1]].dtype()));
    let rounds = !is_integer && to.is_some_and(|to| !is_float(to) && to != DType::Bool);
    let is_signed = matches!(to, Some(DType::I8 | DType::I16 | DType::I32 | DType::I64));
    let is_empty = node.reads().any(|name| values[name].shape().contains(&0));
    is_empty && !is_among(node, EXACT) && !is_among(node, TAKES_EMPTY) && !node.op.starts_with("Reduce")
        || node.op == "Resize" && first.is_some_and(|x| x.shape().contains(&0))
        || rounds && any(&|x| !(if is_signed { -127.0 } else { 0.0 }..127.0).contains(&x))
        || is_among(node, ORDERING) && any(&f64::is_nan)
        || is_among(node, FINITE_ONLY) && any(&|x| !x.is_finite() || x.abs() > 30.0 && !is_integer)
            && !node.op.contains("Attention")
        || is_among(node, FINITE_ONLY) && any(&|x| x.is_nan() || x == f64::INFINITY)
        || node.op == "LogSoftmax" && any(&|x| x == f64::INFINITY || x.is_nan())
        // Some kernels multiply the weights by the padding, and others skip it.
        || node.op == "Conv" && numbers(&values[&node.inputs[1]]).iter().any(|w| !w.is_finite())
        || node.op.contains("Normalization") && any(&f64::is_infinite)
        // Sums of these overflow in one order and not in another.
        || !is_among(node, EXACT) && any(&|x| x.is_finite() && x.abs() > 1e6) && node.op != "Slice"
        // Integers overflow differently in engines that compute them as floats.
        || is_integer && is_among(node, "Pow ReduceProd") && any(&|x| x.abs() > 4.0)
        || is_integer && node.op == "ReduceProd" && all.len() > 14
}
