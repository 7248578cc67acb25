//! Reductions and `Softmax`.

use super::super::tensor::reshape;
use super::{Engine, Op, Operands, Results, all_floats, cast, ints, optional, required, scalar};
use crate::Attribute;
use crate::shapes::axis;
use crate::tensor::Shape;
use tract_onnx::prelude::{DatumType, TValue, TractResult, tensor1, tvec};
use tract_onnx::tract_core::internal::{TractErrorContext, bail};

/// Reduces over some axes, and keeps them.
struct Reducer<'a> {
    engine: &'a Engine,
    axes: Vec<i64>,
}

pub(super) fn reduce(engine: &Engine, op: &Op, mut operands: Operands) -> TractResult<Results> {
    let [x] = required(&mut operands)?;
    let listed = optional(&mut operands, 1).as_ref().map(ints).transpose()?;
    let listed = listed.as_deref().or(op.node.ints("axes")).unwrap_or_default();
    let listed = listed.iter().map(|&index| axis(index, x.rank()).context("an axis is invalid"));
    let listed: Shape = listed.collect::<TractResult<_>>()?;
    let all = listed.is_empty() && op.node.int("noop_with_empty_axes").unwrap_or(0) == 0;
    let is_reduced = |axis: &usize| all || listed.contains(axis);
    let axes = (0..x.rank()).filter(is_reduced).map(|axis| axis as i64).collect();
    let kept: Shape = (0..x.rank()).filter(|i| !is_reduced(i)).map(|i| x.shape()[i]).collect();

    let y = Reducer { engine, axes }.any(op.name(), x)?;
    Ok(tvec![if op.node.int("keepdims") == Some(0) { reshape(y, &kept)? } else { y }])
}

impl Reducer<'_> {
    fn any(&self, op: &str, x: TValue) -> TractResult<TValue> {
        let (engine, dt) = (self.engine, x.datum_type());
        let squares = |x: TValue| self.basic("ReduceSum", engine.binary("Mul", x.clone(), x)?);
        match op {
            "ReduceL2" | "ReduceLogSum" | "ReduceLogSumExp" | "ReduceMean" if !dt.is_float() => {
                cast(self.any(op, cast(x, DatumType::F64)?)?, dt)
            }
            "ReduceMax" | "ReduceMin" if dt == DatumType::Bool => {
                cast(self.basic(op, cast(x, DatumType::U8)?)?, dt)
            }
            "ReduceL1" => self.basic("ReduceSum", engine.unary("Abs", x)?),
            "ReduceL2" => engine.unary("Sqrt", squares(x)?),
            "ReduceSumSquare" => squares(x),
            "ReduceLogSum" => engine.unary("Log", self.basic("ReduceSum", x)?),
            "ReduceLogSumExp" => {
                // The largest element is taken out, or `exp` overflows. It has to be finite.
                let largest = engine.unary("Clip", self.basic("ReduceMax", x.clone())?)?;
                let rest = engine.unary("Exp", engine.binary("Sub", x, largest.clone())?)?;
                engine.binary("Add", self.any("ReduceLogSum", rest)?, largest)
            }
            "ReduceMean" => {
                let count: usize = self.axes.iter().map(|&i| x.shape()[i as usize]).product();
                engine.with_scalar("Div", self.basic("ReduceSum", x)?, count.max(1) as f64)
            }
            _ => self.basic(op, x),
        }
    }

    /// A sum, product, maximum or minimum.
    fn basic(&self, op: &str, x: TValue) -> TractResult<TValue> {
        if self.axes.is_empty() {
            return Ok(x);
        }
        let identity = match op {
            "ReduceSum" => 0.0,
            "ReduceProd" => 1.0,
            "ReduceMax" => f64::NEG_INFINITY,
            "ReduceMin" => f64::INFINITY,
            _ => bail!("{op} is not a reduction"),
        };
        let dt = x.datum_type();
        if x.len() == 0 {
            let mut shape = Shape::from(x.shape());
            self.axes.iter().for_each(|&axis| shape[axis as usize] = 1);
            return Ok(scalar(identity, dt)?.broadcast_to_shape(&shape)?.into());
        }
        let direct = |op, x| {
            let operands = tvec![Some(x), Some(tensor1(&self.axes).into())];
            TractResult::Ok(self.engine.direct(&Op::primitive(op, []), operands)?.remove(0))
        };
        if identity.is_finite() || all_floats(&x, f32::is_finite) {
            return direct(op, x);
        }
        // tract starts from the largest finite number, and may drop a NaN.
        let engine = self.engine;
        let nowhere =
            |is: TValue| cast(direct("ReduceMax", cast(is, DatumType::U8)?)?, DatumType::Bool);
        let is = |test, other| engine.unary("Not", engine.binary(test, x.clone(), other)?);
        let has_other = nowhere(is("Equal", scalar(identity, dt)?)?)?;
        let has_nan = nowhere(is("Equal", x.clone())?)?;
        let y = engine.call("Where", [], [has_other, direct(op, x)?, scalar(identity, dt)?])?;
        engine.call("Where", [], [has_nan, scalar(f64::NAN, dt)?, y])
    }
}

/// tract overlooks an infinity at the far end of the order, so it gets the largest f64 instead.
pub(super) fn position(engine: &Engine, op: &Op, mut operands: Operands) -> TractResult<Results> {
    let [mut x] = required(&mut operands)?;
    if !all_floats(&x, f32::is_finite) {
        x = engine.unary("Clip", cast(x, DatumType::F64)?)?;
    }
    engine.direct(op, tvec![Some(x)])
}

/// tract's `LogSoftmax` takes the logarithm of what may have underflowed.
pub(super) fn softmax(engine: &Engine, op: &Op, mut operands: Operands) -> TractResult<Results> {
    let [mut x] = required(&mut operands)?;
    let (shape, flattens) = (Shape::from(x.shape()), op.node.opset() < 13);
    let along = op.node.int("axis").unwrap_or(if flattens { 1 } else { -1 });
    let mut along = axis(along, shape.len()).context("the axis is invalid")?;
    if flattens {
        let (outer, inner) = shape.split_at(along);
        (x, along) = (reshape(x, &[outer.iter().product(), inner.iter().product()])?, 1);
    }
    if op.name() == "Softmax" && all_floats(&x, f32::is_finite) {
        let softmax = Op::primitive("Softmax", [("axis", Attribute::Int(along as i64))]);
        return Ok(tvec![reshape(engine.direct(&softmax, tvec![Some(x)])?.remove(0), &shape)?]);
    }
    let reducer = Reducer { engine, axes: vec![along as i64] };
    let shifted = engine.binary("Sub", x.clone(), reducer.basic("ReduceMax", x)?)?;
    let powers = engine.unary("Exp", shifted.clone())?;
    let sum = reducer.basic("ReduceSum", powers.clone())?;
    let y = match op.name() {
        "Softmax" => engine.binary("Div", powers, sum)?,
        _ => engine.binary("Sub", shifted, engine.unary("Log", sum)?)?,
    };
    Ok(tvec![reshape(y, &shape)?])
}
