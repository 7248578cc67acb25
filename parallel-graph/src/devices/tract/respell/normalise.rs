//! Normalisations that tract has only in part, or with another formula.

use super::super::tensor::reshape;
use super::{Engine, Op, Operands, Results, optional, required, scalar};
use crate::Attribute;
use tract_onnx::prelude::{TractResult, tensor1, tvec};
use tract_onnx::tract_core::internal::ensure;

pub(super) fn batch(engine: &Engine, op: &Op, mut operands: Operands) -> TractResult<Results> {
    let [x, scale, bias, mean, variance] = required(&mut operands)?;
    ensure!(x.rank() > 0, "its operand has no axes");
    let epsilon = op.node.float("epsilon").unwrap_or(1e-5);
    let deviation = engine.unary("Sqrt", engine.with_scalar("Add", variance, epsilon.into())?)?;
    let factor = engine.binary("Div", scale, deviation)?;
    let offset = engine.binary("Sub", bias, engine.binary("Mul", mean, factor.clone())?)?;
    let mut channels = vec![1; x.rank()];
    channels.get_mut(1).into_iter().for_each(|len| *len = x.shape()[1]);
    let scaled = engine.binary("Mul", x, reshape(factor, &channels)?)?;
    Ok(tvec![engine.binary("Add", scaled, reshape(offset, &channels)?)?])
}

/// A residual sum and a normalisation. The sum is the fourth result; the two before it are unused.
pub(super) fn skip(engine: &Engine, op: &Op, mut operands: Operands) -> TractResult<Results> {
    let [x, skip, scale] = required(&mut operands)?;
    let is_simplified = op.name().contains("Simplified");
    let shift = if is_simplified { None } else { optional(&mut operands, 3) };
    let bias = optional(&mut operands, if is_simplified { 3 } else { 4 });
    let sum = bias
        .into_iter()
        .try_fold(engine.binary("Add", x, skip)?, |x, b| engine.binary("Add", x, b))?;
    let epsilon = [("epsilon", Attribute::Float(op.node.float("epsilon").unwrap_or(1e-12)))];
    let norm = Op::primitive(
        if is_simplified { "RMSNormalization" } else { "LayerNormalization" },
        epsilon,
    );
    let y = engine.apply(&norm, tvec![Some(sum.clone()), Some(scale), shift])?.remove(0);
    Ok(tvec![y, sum.clone(), sum.clone(), sum])
}

/// tract keeps a small norm from zero with an epsilon. Here only a norm of zero divides nothing.
pub(super) fn unit(engine: &Engine, op: &Op, mut operands: Operands) -> TractResult<Results> {
    let [x] = required(&mut operands)?;
    let is_sum = op.node.int("p") == Some(1) || op.node.string("norm") == Some("L1");
    let axes = tensor1(&[op.node.int("axis").unwrap_or(-1)]).into();
    let norm = engine.binary(if is_sum { "ReduceL1" } else { "ReduceL2" }, x.clone(), axes)?;
    let is_zero = engine.with_scalar("Equal", norm.clone(), 0.0)?;
    let divisor = engine.call("Where", [], [is_zero, scalar(1.0, x.datum_type())?, norm])?;
    Ok(tvec![engine.binary("Div", x, divisor)?])
}
