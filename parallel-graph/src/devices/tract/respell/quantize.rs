//! `QuantizeLinear` and `DequantizeLinear`. tract's take one constant scale only.

use super::super::tensor::{datum_type, reshape, take};
use super::{Engine, Op, Operands, Results, all_floats, cast, optional, required, scalar};
use crate::DType;
use crate::shapes::axis;
use tract_onnx::prelude::{DatumType, TValue, TractResult, tvec};
use tract_onnx::tract_core::internal::{TractErrorContext, ensure};

/// A scale or zero point as f32, in a shape that broadcasts to the data's.
fn spread(op: &Op, parameter: TValue, data: &[usize]) -> TractResult<TValue> {
    let parameter = cast(parameter, DatumType::F32)?;
    if parameter.len() == 1 {
        return reshape(parameter, &[]);
    }
    let along =
        axis(op.node.int("axis").unwrap_or(1), data.len()).context("the axis is invalid")?;
    let block = usize::try_from(op.node.int("block_size").unwrap_or(0))?;
    if block > 0 {
        ensure!(parameter.rank() == data.len(), "a scale for each block has the data's rank");
        return take(&parameter, along, &Vec::from_iter((0..data[along]).map(|i| i / block)));
    }
    let shape = Vec::from_iter((0..data.len()).map(|i| if i == along { data[i] } else { 1 }));
    reshape(parameter, &shape)
}

pub(super) fn dequantize(engine: &Engine, op: &Op, mut operands: Operands) -> TractResult<Results> {
    let [x, scale] = required(&mut operands)?;
    let scale = spread(op, scale, x.shape())?;
    let zero = optional(&mut operands, 2).map(|zero| spread(op, zero, x.shape())).transpose()?;
    let x =
        zero.into_iter().try_fold(cast(x, DatumType::F32)?, |x, z| engine.binary("Sub", x, z))?;
    Ok(tvec![engine.binary("Mul", x, scale)?])
}

pub(super) fn quantize(engine: &Engine, op: &Op, mut operands: Operands) -> TractResult<Results> {
    let ([x, scale], zero) = (required(&mut operands)?, optional(&mut operands, 2));
    let named = || datum_type(DType::from_code(op.node.int("output_dtype")?)?);
    let to = zero.as_ref().map(|zero| zero.datum_type()).or_else(named).unwrap_or(DatumType::U8);
    let zero = spread(op, zero.map_or_else(|| scalar(0.0, to), Ok)?, x.shape())?;
    let scale = spread(op, scale, x.shape())?;
    let steps = engine.unary("Round", engine.binary("Div", x, scale)?)?;
    // The cast saturates.
    Ok(tvec![cast(engine.binary("Add", steps, zero)?, to)?])
}

/// tract gives a tensor of zeros a scale of zero.
pub(super) fn dynamic(engine: &Engine, op: &Op, operands: Operands) -> TractResult<Results> {
    let mut results = engine.direct(op, operands)?;
    if let Some(scale) = results.get_mut(1).filter(|scale| all_floats(scale, |scale| scale == 0.0))
    {
        *scale = scalar(1.0, DatumType::F32)?;
    }
    Ok(results)
}
