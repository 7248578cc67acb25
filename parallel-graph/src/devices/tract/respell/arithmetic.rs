//! Element-wise arithmetic, and `Gemm`.

use super::super::tensor::{datum_type, reshape};
use super::{
    Engine, Op, Operands, Results, all_floats, elements, ints, optional, required, scalar,
};
use crate::DType;
use tract_onnx::prelude::{DatumType, IntoTensor, TValue, Tensor, TractResult, tensor0, tvec};
use tract_onnx::tract_core::internal::{TractErrorContext, ensure};

/// tract's op casts to symbolic dimensions in place of i64.
pub(super) fn cast(_: &Engine, op: &Op, mut operands: Operands) -> TractResult<Results> {
    let [x] = required(&mut operands)?;
    let named = || datum_type(DType::from_code(op.node.int("to")?)?);
    let to = optional(&mut operands, 1).map(|like| like.datum_type()).or_else(named);
    Ok(tvec![super::cast(x, to.context("tract lacks the type")?)?])
}

/// tract's drop a NaN, where the standard's pass it on.
pub(super) fn extremum(engine: &Engine, op: &Op, operands: Operands) -> TractResult<Results> {
    let mut operands = operands.into_iter().flatten();
    let first = operands.next().context("an operand is missing")?;
    let pair = |a: TValue, b: TValue| {
        let with_nan = [&a, &b].map(|x| (!all_floats(x, |x| !x.is_nan())).then(|| x.clone()));
        let y = engine.direct(op, tvec![Some(a), Some(b)])?.remove(0);
        with_nan.into_iter().flatten().try_fold(y, |y, x| engine.keep_nan(x, y))
    };
    Ok(tvec![operands.try_fold(first, pair)?])
}

pub(super) fn clip(engine: &Engine, op: &Op, mut operands: Operands) -> TractResult<Results> {
    let [mut x] = required(&mut operands)?;
    let dt = x.datum_type();
    for (position, name, extremum, sign) in [(1, "min", "Max", -1.0), (2, "max", "Min", 1.0)] {
        // The default bound of a float is the largest finite one.
        let largest = match dt {
            DatumType::F32 => Some(f32::MAX.into()),
            DatumType::F64 => Some(f64::MAX),
            _ => None,
        };
        let fixed = op.node.float(name).map(f64::from).or(largest.map(|max: f64| sign * max));
        let bound = match optional(&mut operands, position) {
            Some(bound) => Some(reshape(bound, &[])?).filter(|b| all_floats(b, |b| !b.is_nan())),
            None => fixed.map(|bound| scalar(bound, dt)).transpose()?,
        };
        if let Some(bound) = bound {
            x = engine.binary(extremum, x, bound)?;
        }
    }
    Ok(tvec![x])
}

/// Outside training it changes nothing.
pub(super) fn dropout(_: &Engine, op: &Op, mut operands: Operands) -> TractResult<Results> {
    let [x] = required(&mut operands)?;
    let training = optional(&mut operands, 2).map(|mode| mode.cast_to_scalar::<bool>());
    ensure!(training.transpose()? != Some(true), "training is not tested");
    let mask = (op.outputs() > 1).then(|| tensor0(true).broadcast_to_shape(x.shape()));
    Ok([x].into_iter().chain(mask.transpose()?.map(Into::into)).collect())
}

/// Only the product is left to tract, whose optimiser would drop a small `alpha` or `C`.
pub(super) fn gemm(engine: &Engine, op: &Op, mut operands: Operands) -> TractResult<Results> {
    let ([mut a], b, c) = (required(&mut operands)?, optional(&mut operands, 1), operands.get(2));
    ensure!(a.rank() == 2, "its first operand is not a matrix");
    if op.node.int("transA").unwrap_or(0) != 0 {
        a = a.into_tensor().permute_axes(&[1, 0])?.into();
    }
    let factor = |name| op.node.float(name).unwrap_or(1.0);
    let scaled = |x, name| match factor(name) {
        1.0 => Ok(x),
        factor => engine.with_scalar("Mul", x, factor.into()),
    };
    let product = scaled(engine.direct(op, tvec![Some(a), b])?.remove(0), "alpha")?;
    Ok(tvec![match c.cloned().flatten().filter(|_| factor("beta") != 0.0) {
        Some(c) => engine.binary("Add", product, scaled(c, "beta")?)?,
        None => product,
    }])
}

/// tract has no product of two vectors, nor one of wide integers.
pub(super) fn matmul(engine: &Engine, op: &Op, mut operands: Operands) -> TractResult<Results> {
    let ([a], b) = (required(&mut operands)?, optional(&mut operands, 1));
    let dt = a.datum_type();
    if let Some(b) = b.clone().filter(|_| dt.is_integer()) {
        let largest = |x| {
            TractResult::Ok(ints(x)?.iter().map(|x| x.unsigned_abs()).max().unwrap_or(0) as f64)
        };
        let bound = largest(&a)? * largest(&b)? * a.shape().last().map_or(1.0, |&len| len as f64);
        ensure!(bound < 2f64.powi(53), "a product of integers this large is not tested");
        let (a, b) = (super::cast(a, DatumType::F64)?, super::cast(b, DatumType::F64)?);
        let product = super::cast(engine.binary("MatMul", a, b)?, DatumType::I64)?;
        return Ok(tvec![super::cast(product, dt)?]);
    }
    if let Some(product) = b.as_ref().and_then(|b| rows_times_matrices(&a, b)) {
        return Ok(tvec![product?]);
    }
    let rank = b.as_ref().map(|b| b.rank()).or(op.weight(1).map(|b| b.shape().len()));
    if a.rank() != 1 || rank != Some(1) {
        return engine.direct(op, tvec![Some(a), b]);
    }
    let row = [1, a.len()];
    Ok(tvec![reshape(engine.direct(op, tvec![Some(reshape(a, &row)?), b])?.remove(0), &[])?])
}

/// A batch of products of one row each, as in a decoder's attention. tract would compile a kernel
/// for each length and pack each matrix, either of which takes longer than the product does.
fn rows_times_matrices(a: &TValue, b: &TValue) -> Option<TractResult<TValue>> {
    let ([batch @ .., 1, terms], [b_batch @ .., rows, columns]) = (a.shape(), b.shape()) else {
        return None;
    };
    let is_plain = |x: &TValue| x.datum_type() == DatumType::F32 && x.len() > 0;
    if (batch, terms) != (b_batch, rows) || !is_plain(a) || !is_plain(b) {
        return None;
    }
    let mut y = vec![0f32; a.len() / terms * columns];
    let pairs = elements::<f32>(a).chunks(*terms).zip(elements::<f32>(b).chunks(terms * columns));
    for (sums, (factors, matrix)) in y.chunks_mut(*columns).zip(pairs) {
        for (factor, row) in factors.iter().zip(matrix.chunks(*columns)) {
            sums.iter_mut().zip(row).for_each(|(sum, x)| *sum += factor * x);
        }
    }
    Some(Tensor::from_shape(&[batch, &[1, *columns]].concat(), &y).map(Into::into))
}

/// tract's `Mean` fails on some ranks.
pub(super) fn sum(engine: &Engine, op: &Op, operands: Operands) -> TractResult<Results> {
    let (count, mut operands) = (operands.len(), operands.into_iter().flatten());
    let first = operands.next().context("an operand is missing")?;
    let sum = operands.try_fold(first, |sum, x| engine.binary("Add", sum, x))?;
    Ok(tvec![if op.name() == "Mean" { engine.with_scalar("Div", sum, count as f64)? } else { sum }])
}

/// tract mixes types in its own way, and has no fast path for the powers that models use.
pub(super) fn pow(engine: &Engine, op: &Op, mut operands: Operands) -> TractResult<Results> {
    let [x, exponent] = required(&mut operands)?;
    let is_scalar = exponent.len() == 1 && exponent.rank() <= x.rank();
    let power = is_scalar.then(|| exponent.cast_to_scalar::<f64>()).transpose()?;
    if let Some(power @ (2.0 | 3.0)) = power {
        let square = engine.binary("Mul", x.clone(), x.clone())?;
        return Ok(tvec![if power == 2.0 { square } else { engine.binary("Mul", square, x)? }]);
    }
    let dt = x.datum_type();
    let working = if dt.is_float() && dt == exponent.datum_type() { dt } else { DatumType::F64 };
    let operands = tvec![Some(super::cast(x, working)?), Some(super::cast(exponent, working)?)];
    Ok(tvec![super::cast(engine.direct(op, operands)?.remove(0), dt)?])
}

/// tract would compile a kernel for each length.
pub(super) fn range(_: &Engine, _: &Op, mut operands: Operands) -> TractResult<Results> {
    let bounds: [TValue; 3] = required(&mut operands)?;
    ensure!(bounds.iter().all(|bound| bound.len() == 1), "its operands are not scalars");
    let dt = bounds[0].datum_type();
    let [start, limit, step] = [0, 1, 2].map(|i| bounds[i].cast_to_scalar::<f64>());
    let (start, limit, step) = (start?, limit?, step?);
    let len = ((limit - start) / step).ceil();
    ensure!(len.is_finite(), "its length is not finite");
    let mut all =
        crate::Tensor::zeros(if dt.is_float() { DType::F64 } else { DType::I64 }, &[len as usize])?;
    if dt.is_float() {
        all.as_mut_slice::<f64>()?
            .iter_mut()
            .zip(0u64..)
            .for_each(|(y, i)| *y = start + i as f64 * step);
    } else {
        let (start, step) =
            (bounds[0].cast_to_scalar::<i64>()?, bounds[2].cast_to_scalar::<i64>()?);
        all.as_mut_slice::<i64>()?.iter_mut().zip(0..).for_each(|(y, i)| *y = start + i * step);
    }
    let all: std::sync::Arc<Tensor> = super::super::tensor::share_weight(&all)?;
    Ok(tvec![super::cast(TValue::from_const(all), dt)?])
}

/// tract compares numbers only.
pub(super) fn equal(engine: &Engine, op: &Op, mut operands: Operands) -> TractResult<Results> {
    for x in operands.iter_mut().flatten().filter(|x| x.datum_type() == DatumType::Bool) {
        *x = super::cast(x.clone(), DatumType::U8)?;
    }
    engine.direct(op, operands)
}
