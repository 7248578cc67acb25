//! Ops that tract lacks, misreads or gets wrong for some values, spelled in ones that it gets right.
//!
//! A respelling runs with the operands at hand, so it may look at their shapes and values.

mod activation;
mod arithmetic;
mod attention;
mod indexing;
mod normalise;
mod quantize;
mod reduce;

use super::engine::Engine;
use super::flow::{Operands, Results};
use super::op::Op;
use tract_onnx::prelude::{DatumType, TValue, TractResult, tensor0};
use tract_onnx::tract_core::internal::TractErrorContext;

type Respelling = fn(&Engine, &Op, Operands) -> TractResult<Results>;

pub(super) fn find(op: &Op) -> Option<Respelling> {
    Some(match op.name() {
        "Celu" | "Elu" | "Erf" | "Exp" | "FastGelu" | "Gelu" | "HardSigmoid" | "HardSwish"
        | "LeakyRelu" | "Log" | "Mish" | "QuickGelu" | "Relu" | "Selu" | "Shrink" | "Sigmoid"
        | "Softplus" | "Softsign" | "Swish" | "Tanh" | "ThresholdedRelu" | "BiasGelu" => {
            activation::activation
        }
        "Cast" | "CastLike" => arithmetic::cast,
        "Clip" => arithmetic::clip,
        "Dropout" => arithmetic::dropout,
        "Equal" => arithmetic::equal,
        "Gemm" => arithmetic::gemm,
        "MatMul" if op.row_len().is_none() => arithmetic::matmul,
        "Max" | "Min" => arithmetic::extremum,
        "Mean" | "Sum" => arithmetic::sum,
        "Pow" => arithmetic::pow,
        "Range" => arithmetic::range,
        "Attention" => attention::attention,
        "GroupQueryAttention" => attention::group_query,
        "MultiHeadAttention" => attention::multi_head,
        "Compress" => indexing::compress,
        "Concat" => indexing::concat,
        "DFT" => indexing::dft,
        "Gather" => indexing::gather,
        "LSTM" | "GRU" | "RNN" => indexing::recurrent,
        "MaxPool" => indexing::max_pool,
        "NonMaxSuppression" => indexing::suppress,
        "Pad" => indexing::pad,
        "Resize" if op.node.opset() < 11 => indexing::resize_10,
        "STFT" => indexing::stft,
        "BatchNormalization" => normalise::batch,
        "SkipLayerNormalization" | "SkipSimplifiedLayerNormalization" => normalise::skip,
        "LpNormalization" | "Normalizer" => normalise::unit,
        "DequantizeLinear" => quantize::dequantize,
        "DynamicQuantizeLinear" => quantize::dynamic,
        "QuantizeLinear" => quantize::quantize,
        "ArgMax" | "ArgMin" => reduce::position,
        "Softmax" | "LogSoftmax" => reduce::softmax,
        name if name.starts_with("Reduce") => reduce::reduce,
        _ => return None,
    })
}

/// Takes an optional operand.
fn optional(operands: &mut Operands, position: usize) -> Option<TValue> {
    operands.get_mut(position)?.take()
}

/// Takes the first operands, which must be given.
fn required<const N: usize>(operands: &mut Operands) -> TractResult<[TValue; N]> {
    let taken: super::flow::Results = (0..N).filter_map(|i| optional(operands, i)).collect();
    let mut taken =
        (taken.len() == N).then_some(taken).context("an operand is missing")?.into_iter();
    Ok(std::array::from_fn(|_| taken.next().expect("there are N")))
}

fn scalar(value: f64, like: DatumType) -> TractResult<TValue> {
    Ok(tensor0(value).cast_to_dt(like)?.into_owned().into())
}

fn cast(x: TValue, to: DatumType) -> TractResult<TValue> {
    Ok(if x.datum_type() == to { x } else { x.cast_to_dt(to)?.into_owned().into() })
}

fn ints(x: &TValue) -> TractResult<Vec<i64>> {
    Ok(x.cast_to::<i64>()?.try_as_plain_ram()?.as_slice()?.to_vec())
}

/// Whether a test holds for every element of a float tensor. It does for any other.
fn all_floats(x: &TValue, test: impl Fn(f32) -> bool) -> bool {
    // Folding has no early exit, so it is vectorised.
    match x.datum_type() {
        _ if x.len() == 0 => true,
        DatumType::F32 => elements::<f32>(x).iter().fold(true, |all, &x| all & test(x)),
        DatumType::F64 => elements::<f64>(x).iter().all(|&x| test(x as f32)),
        _ => true,
    }
}

/// For a tensor of `T`s that is not empty.
fn elements<T: bytemuck::Pod>(x: &TValue) -> &[T] {
    &bytemuck::cast_slice(x.as_bytes())[..x.len()]
}

impl Engine {
    fn unary(&self, op: &str, x: TValue) -> TractResult<TValue> {
        self.call(op, [], [x])
    }

    fn binary(&self, op: &str, a: TValue, b: TValue) -> TractResult<TValue> {
        self.call(op, [], [a, b])
    }

    fn with_scalar(&self, op: &str, x: TValue, value: f64) -> TractResult<TValue> {
        let value = scalar(value, x.datum_type())?;
        self.binary(op, x, value)
    }

    /// `y`, with NaN wherever `x` has one.
    fn keep_nan(&self, x: TValue, y: TValue) -> TractResult<TValue> {
        let is_number = self.binary("Equal", x.clone(), x.clone())?;
        self.call("Where", [], [is_number, y, x])
    }
}
