//! The shapes of the standard ops' results. Every rule gives `None` for operands it cannot use.

use super::slicing::{measured, slice};
use super::{fold, sequential, spatial};
use crate::Node;
use crate::tensor::Shape;

/// Ops whose first result has the shape of their first operand.
#[rustfmt::skip]
const SAME_SHAPE: &[&str] = &[
    "Abs", "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "BatchNormalization", "Bernoulli",
    "BitwiseNot", "Cast", "CastLike", "Ceil", "Celu", "Clip", "Cos", "Cosh", "CumSum",
    "DequantizeLinear", "Elu", "Erf", "Exp", "EyeLike", "Floor", "Gelu", "GroupNormalization",
    "HardSigmoid", "HardSwish", "Hardmax", "Identity", "InstanceNormalization", "IsInf", "IsNaN",
    "LRN", "LayerNormalization", "LeakyRelu", "Log", "LogSoftmax", "LpNormalization",
    "MeanVarianceNormalization", "Mish", "Neg", "Not", "QuantizeLinear",
    "RMSNormalization", "RandomNormalLike", "RandomUniformLike", "Reciprocal", "Relu",
    "ReverseSequence", "RotaryEmbedding", "Round", "Scatter", "ScatterElements", "ScatterND",
    "Selu", "Shrink", "Sigmoid", "Sign", "Sin", "Sinh", "Softmax", "Softplus", "Softsign", "Sqrt",
    "Swish", "Tan", "Tanh", "ThresholdedRelu", "Trilu",
];

/// Ops that broadcast all their operands together.
#[rustfmt::skip]
const BROADCASTING: &[&str] = &[
    "Add", "And", "BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Div", "Equal", "Greater",
    "GreaterOrEqual", "Less", "LessOrEqual", "Max", "Mean", "Min", "Mod", "Mul", "Or", "PRelu",
    "Pow", "Sub", "Sum", "Where", "Xor",
];

/// Whether a node that gets no shape from its rule has operands that contradict each other.
pub(crate) fn must_have_shapes(node: &Node) -> bool {
    let op = node.standard_op();
    let complete = BROADCASTING.contains(&op) && node.opset() >= 7
        || op == "MatMul"
        || matches!(op, "Reshape" | "Expand") && constant_ints(node, 1).is_some();
    complete && node.reads().all(|value| value.fact.shape.is_some())
}

/// The shapes of a node's leading results.
pub(super) fn shapes(node: &Node) -> Option<Vec<Shape>> {
    let x = shape(node, 0);
    match node.standard_op() {
        "Dropout" => Some(vec![x?.into(); 2]),
        "DynamicQuantizeLinear" => Some(vec![x?.into(), Shape::new(), Shape::new()]),
        "MaxPool" => Some(vec![spatial::pool(node)?; 2]),
        "LSTM" | "GRU" | "RNN" => sequential::recurrent(node),
        "Split" => split(node, x?),
        "TopK" => {
            let k = *operand_or_attribute(node, 1, "k")??.first()?;
            Some(vec![resized(x?, axis(node.int("axis").unwrap_or(-1), x?.len())?, dim(k)?); 2])
        }
        _ => Some(vec![first_shape(node, x)?]),
    }
}

fn first_shape(node: &Node, x: Option<&[usize]>) -> Option<Shape> {
    let op = node.standard_op();
    if BROADCASTING.contains(&op) && node.opset() >= 7 {
        let mut operands = node.reads();
        return operands.try_fold(Shape::new(), |all: Shape, v| broadcast(&all, v.fact.shape()?));
    }
    let x = x?;
    let axis_or = |default| axis(node.int("axis").unwrap_or(default), x.len());
    Some(match op {
        _ if SAME_SHAPE.contains(&op) => x.into(),
        "Shape" => Shape::from([measured(node, x).len()]),
        "Size" => Shape::new(),
        "ConstantOfShape" => dims(&constant_ints(node, 0)?)?,
        "Range" => Shape::from([fold::range_len(node)?]),
        "Expand" => broadcast(x, &dims(&constant_ints(node, 1)?)?)?,
        "Reshape" => reshape(node, x)?,
        "Flatten" => {
            let at = node.int("axis").unwrap_or(1);
            let at = if at == x.len() as i64 { x.len() } else { axis(at, x.len())? };
            Shape::from([x[..at].iter().product(), x[at..].iter().product()])
        }
        "Squeeze" => {
            let axes = match operand_or_attribute(node, 1, "axes")? {
                Some(listed) => axes(&listed, x.len()).filter(|axes| !axes.is_empty())?,
                None => (0..x.len()).filter(|&i| x[i] == 1).collect(),
            };
            axes.iter().all(|&i| x[i] == 1).then(|| reduced(x, &axes, false))?
        }
        "Unsqueeze" => {
            let listed = operand_or_attribute(node, 1, "axes")??;
            let rank = x.len() + listed.len();
            let (new, mut old) = (axes(&listed, rank)?, x.iter().copied());
            let dim = |i| {
                if new.contains(&i) { Some(1) } else { old.next() }
            };
            (0..rank).map(dim).collect::<Option<_>>()?
        }
        "Transpose" => permutation(node, x.len())?.iter().map(|&i| x[i]).collect(),
        "Concat" => {
            let at = axis(node.int("axis")?, x.len())?;
            let len = node.reads().try_fold(0, |len: usize, part| {
                let part = part.fact.shape().filter(|part| part.len() == x.len())?;
                len.checked_add(part[at]).filter(|_| *resized(part, at, x[at]) == *x)
            });
            resized(x, at, len?)
        }
        "Gather" => {
            let at = axis_or(0)?;
            [&x[..at], shape(node, 1)?, &x[at + 1..]].concat().into()
        }
        "GatherElements" => shape(node, 1)?.into(),
        "GatherND" => {
            let (depth, outer) = shape(node, 1)?.split_last()?;
            let batch = dim(node.int("batch_dims").unwrap_or(0))?;
            [outer, x.get(batch.checked_add(*depth)?..)?].concat().into()
        }
        "Slice" => slice(node, x)?.iter().map(|stride| stride.len).collect(),
        "Tile" => {
            let repeats = dims(&constant_ints(node, 1)?).filter(|r| r.len() == x.len())?;
            x.iter().zip(repeats).map(|(len, n)| len.checked_mul(n)).collect::<Option<_>>()?
        }
        "ArgMax" | "ArgMin" => reduced(x, &[axis_or(0)?], node.int("keepdims") != Some(0)),
        _ if op.starts_with("Reduce") => {
            reduced(x, &reduced_axes(node, x)?, node.int("keepdims") != Some(0))
        }
        "MatMul" | "MatMulInteger" => matmul(x, shape(node, 1)?)?,
        "QLinearMatMul" => matmul(x, shape(node, 3)?)?,
        "STFT" => sequential::stft(node)?,
        "Einsum" => sequential::einsum(node)?,
        "Gemm" => {
            let (&[a0, a1], &[b0, b1]) = (x, shape(node, 1)?) else {
                return None;
            };
            let flipped = |name| node.int(name).unwrap_or(0) != 0;
            Shape::from([
                if flipped("transA") { a1 } else { a0 },
                if flipped("transB") { b0 } else { b1 },
            ])
        }
        _ => spatial::shape(node, x)?,
    })
}

pub(super) fn shape(node: &Node, index: usize) -> Option<&[usize]> {
    node.input_shape(index)
}

pub(super) fn constant_ints(node: &Node, index: usize) -> Option<Vec<i64>> {
    fold::ints(node.input(index)?.constant()?)
}

/// A list that newer opsets pass as an operand and older ones as an attribute. The outer `None`
/// means it is not known before the run, the inner one that it is left out.
pub(super) fn operand_or_attribute(
    node: &Node,
    index: usize,
    name: &str,
) -> Option<Option<Vec<i64>>> {
    if node.input(index).is_some() {
        return constant_ints(node, index).map(Some);
    }
    let attribute = node.proto.attribute(name);
    Some(attribute.map(|a| a.i.iter().chain(&a.ints).copied().collect()))
}

pub(super) fn dim(len: i64) -> Option<usize> {
    len.try_into().ok()
}

pub(super) fn dims(lens: &[i64]) -> Option<Shape> {
    lens.iter().map(|&len| dim(len)).collect()
}

/// An index that may count from the end.
pub(crate) fn axis(index: i64, len: usize) -> Option<usize> {
    dim(if index < 0 { index + len as i64 } else { index }).filter(|&index| index < len)
}

pub(super) fn axes(listed: &[i64], rank: usize) -> Option<Shape> {
    let axes: Shape = listed.iter().map(|&index| axis(index, rank)).collect::<Option<_>>()?;
    (0..axes.len()).all(|i| !axes[..i].contains(&axes[i])).then_some(axes)
}

fn resized(x: &[usize], axis: usize, len: usize) -> Shape {
    let mut shape = Shape::from(x);
    shape[axis] = len;
    shape
}

pub(super) fn reduced_axes(node: &Node, x: &[usize]) -> Option<Shape> {
    let listed = operand_or_attribute(node, 1, "axes")?.unwrap_or_default();
    let all = listed.is_empty() && node.int("noop_with_empty_axes").unwrap_or(0) == 0;
    if all { Some((0..x.len()).collect()) } else { axes(&listed, x.len()) }
}

fn reduced(x: &[usize], axes: &[usize], keep: bool) -> Shape {
    let dim = |i| {
        if axes.contains(&i) { keep.then_some(1) } else { Some(x[i]) }
    };
    (0..x.len()).filter_map(dim).collect()
}

fn broadcast(a: &[usize], b: &[usize]) -> Option<Shape> {
    let rank = a.len().max(b.len());
    let at = |x: &[usize], i: usize| (i + x.len()).checked_sub(rank).map_or(1, |i| x[i]);
    let dim = |i| match (at(a, i), at(b, i)) {
        (1, len) | (len, 1) => Some(len),
        (a, b) => (a == b).then_some(a),
    };
    (0..rank).map(dim).collect()
}

fn matmul(a: &[usize], b: &[usize]) -> Option<Shape> {
    let (k, a) = a.split_last()?;
    let (a_batch, rows) = a.split_at(a.len().saturating_sub(1));
    let (b_batch, b) = b.split_at(b.len().saturating_sub(2));
    let (_, columns) = b.split_first().filter(|(len, _)| *len == k)?;
    Some([&broadcast(a_batch, b_batch)?, rows, columns].concat().into())
}

fn reshape(node: &Node, x: &[usize]) -> Option<Shape> {
    let target = constant_ints(node, 1)?;
    let copies_zero = node.int("allowzero").unwrap_or(0) == 0;
    let len = |(i, &len): (usize, &i64)| match len {
        0 if copies_zero => x.get(i).copied(),
        -1 if !target[..i].contains(&-1) => Some(1),
        _ => dim(len),
    };
    let mut shape: Shape = target.iter().enumerate().map(len).collect::<Option<_>>()?;
    let product = |shape: &Shape| shape.iter().try_fold(1usize, |all, &len| all.checked_mul(len));
    let total: usize = x.iter().product();
    if let Some(free) = target.iter().position(|&len| len == -1) {
        // Beside an empty axis, the free one is what the axes that are not empty leave over.
        let solid = |shape: &[usize]| shape.iter().map(|&len| len.max(1)).collect::<Shape>();
        shape[free] = match product(&shape)? {
            0 => product(&solid(x))? / product(&solid(&shape))?,
            rest => total / rest,
        };
    }
    (product(&shape)? == total).then_some(shape)
}

pub(crate) fn permutation(node: &Node, rank: usize) -> Option<Shape> {
    match node.ints("perm") {
        Some(perm) => axes(perm, rank).filter(|perm| perm.len() == rank),
        None => Some((0..rank).rev().collect()),
    }
}

fn split(node: &Node, x: &[usize]) -> Option<Vec<Shape>> {
    let at = axis(node.int("axis").unwrap_or(0), x.len())?;
    let lens = match operand_or_attribute(node, 1, "split")? {
        Some(lens) => dims(&lens)?,
        None => {
            let parts = node.outputs.len();
            let each = x[at].div_ceil(parts);
            (0..parts).map(|part| each.min(x[at].saturating_sub(part * each))).collect()
        }
    };
    Some(lens.iter().map(|&len| resized(x, at, len)).collect())
}
