//! Ops that pick elements by index, and ops whose operands tract wants in another form.

use super::super::tensor::{self, narrow, reshape, take};
use super::{Engine, Op, Operands, Results, all_floats, ints, optional, required, scalar};
use crate::shapes::axis;
use crate::tensor::Shape;
use crate::{Attribute, DType};
use tract_onnx::prelude::{IntoTensor, TValue, TractResult, tensor0, tvec};
use tract_onnx::tract_core::internal::{TractErrorContext, ensure};

pub(super) fn concat(_: &Engine, op: &Op, operands: Operands) -> TractResult<Results> {
    let parts = Vec::from_iter(operands.into_iter().flatten());
    let along = op.node.int("axis").zip(parts.first()).and_then(|(at, x)| axis(at, x.rank()));
    Ok(tvec![tensor::concat(along.context("the axis is invalid")?, parts)?])
}

pub(super) fn compress(_: &Engine, op: &Op, mut operands: Operands) -> TractResult<Results> {
    let [x, condition] = required(&mut operands)?;
    let all = [x.len()];
    let x = if op.node.int("axis").is_some() { x } else { reshape(x, &all)? };
    let along = axis(op.node.int("axis").unwrap_or(0), x.rank()).context("the axis is invalid")?;
    let wanted = (0..x.shape()[along]).zip(ints(&condition)?).filter(|(_, keep)| *keep != 0);
    Ok(tvec![take(&x, along, &Vec::from_iter(wanted.map(|(position, _)| position)))?])
}

pub(super) fn gather(_: &Engine, op: &Op, mut operands: Operands) -> TractResult<Results> {
    let [x, indices] = required(&mut operands)?;
    let along = axis(op.node.int("axis").unwrap_or(0), x.rank()).context("the axis is invalid")?;
    let len = x.shape()[along];
    let index = |i| axis(i, len).with_context(|| format!("index {i} is outside an axis of {len}"));
    let taken = ints(&indices)?.into_iter().map(index).collect::<TractResult<Vec<_>>>()?;
    let shape = [&x.shape()[..along], indices.shape(), &x.shape()[along + 1..]].concat();
    Ok(tvec![reshape(take(&x, along, &taken)?, &shape)?])
}

pub(super) fn pad(_: &Engine, op: &Op, mut operands: Operands) -> TractResult<Results> {
    let [mut x] = required(&mut operands)?;
    let mut list = |position| optional(&mut operands, position).as_ref().map(ints).transpose();
    let (pads, axes) = (list(1)?, list(3)?);
    let pads = pads.as_deref().or(op.node.ints("pads")).context("the pads are missing")?;
    let axes = axes.unwrap_or_else(|| (0..x.rank() as i64).collect());
    ensure!(pads.len() == 2 * axes.len(), "it needs two pads for each axis");
    let fill = match optional(&mut operands, 2).filter(|fill| fill.len() > 0) {
        Some(fill) => reshape(fill, &[])?,
        None => scalar(op.node.float("value").unwrap_or(0.0).into(), x.datum_type())?,
    };
    let mode = op.node.string("mode").unwrap_or("constant");
    for (i, &along) in axes.iter().enumerate() {
        let along = axis(along, x.rank()).context("an axis is invalid")?;
        x = pad_axis(x, along, [pads[i], pads[i + axes.len()]], mode, &fill)?;
    }
    Ok(tvec![x])
}

fn pad_axis(
    x: TValue,
    along: usize,
    pads: [i64; 2],
    mode: &str,
    fill: &TValue,
) -> TractResult<TValue> {
    // A negative pad crops, before anything is added.
    let [front, back] = pads.map(|pad| pad.min(0).unsigned_abs() as usize);
    let end = x.shape()[along].checked_sub(back).filter(|&end| front <= end);
    let x = narrow(x, along, front..end.context("it crops more than there is")?)?;
    let [before, after] = pads.map(|pad| pad.max(0));
    if before == 0 && after == 0 {
        return Ok(x);
    }
    let mut shape = Shape::from(x.shape());
    let len = shape[along] as i64;
    shape[along] = usize::try_from(len.saturating_add(before).saturating_add(after))?;
    let mut y = tensor::filled(fill, &shape)?;
    if mode == "constant" {
        if x.len() > 0 {
            y.assign_slice(before as usize..(before + len) as usize, &x, .., along)?;
        }
        return Ok(y.into());
    }
    ensure!(len > 0, "an empty axis has nothing to pad with");
    let source = |i: i64| match mode {
        "edge" => i.clamp(0, len - 1),
        "wrap" => i.rem_euclid(len),
        _ => len - 1 - (i.rem_euclid((2 * len - 2).max(1)) - (len - 1)).abs(),
    };
    take(&x, along, &Vec::from_iter((-before..len + after).map(|i| source(i) as usize)))
}

/// tract reads it with the defaults of later opsets.
pub(super) fn resize_10(engine: &Engine, op: &Op, mut operands: Operands) -> TractResult<Results> {
    let [x, scales] = required(&mut operands)?;
    let text = |text: &str| Attribute::String(text.into());
    let mode = op.node.string("mode").unwrap_or("nearest");
    let enlarges = all_floats(&scales, |scale| scale >= 1.0);
    ensure!(enlarges || mode != "nearest", "shrinking to the nearest element is not tested");
    let attributes = [
        ("mode", text(mode)),
        ("coordinate_transformation_mode", text("asymmetric")),
        ("nearest_mode", text("floor")),
    ];
    engine.apply(&Op::primitive("Resize", attributes), tvec![Some(x), None, Some(scales)])
}

/// Exporters often leave out the signal's last axis.
///
/// They also spell a phase as `Atan(im / re)`, and count on rounding to keep a bin that cancels from
/// being 0 / 0. tract's can cancel exactly, so such a bin gets a real part far below any rounding
/// error, and with it the phase of 0 that `atan2` gives. A silent frame stays zero.
pub(super) fn stft(engine: &Engine, op: &Op, mut operands: Operands) -> TractResult<Results> {
    let [signal] = required(&mut operands)?;
    operands[0] = Some(match *signal.shape() {
        [batch, len] => reshape(signal, &[batch, len, 1])?,
        _ => signal,
    });
    let mut spectrum = engine.direct(op, operands)?.remove(0).into_tensor();
    let bins = spectrum.shape().get(2).copied().unwrap_or(1).max(1);
    let mut plain = spectrum.try_as_plain_ram_mut()?;
    let frames = plain.as_slice_mut::<f32>()?.as_chunks_mut().0.chunks_mut(bins);
    for frame in frames.filter(|frame| frame.iter().any(|bin| *bin != [0.0; 2])) {
        frame.iter_mut().filter(|bin| **bin == [0.0; 2]).for_each(|bin| bin[0] = f32::MIN_POSITIVE);
    }
    Ok(tvec![spectrum.into()])
}

/// tract has no `sequence_lens`, which does nothing if all the sequences are whole.
pub(super) fn recurrent(engine: &Engine, op: &Op, mut operands: Operands) -> TractResult<Results> {
    if let Some(lens) = optional(&mut operands, 4) {
        let time = usize::from(op.node.int("layout").unwrap_or(0) != 0);
        let steps = operands[0].as_ref().and_then(|x| x.shape().get(time)).map(|&len| len as i64);
        let is_whole = ints(&lens)?.into_iter().all(|len| Some(len) == steps);
        ensure!(is_whole, "a sequence shorter than its batch is not tested");
    }
    // It fails on one feature, so it gets a second, of zeros.
    for operand in operands.iter_mut().take(2).flatten().filter(|x| matches!(x.shape(), [_, _, 1]))
    {
        *operand =
            pad_axis(operand.clone(), 2, [0, 1], "constant", &scalar(0.0, operand.datum_type())?)?;
    }
    engine.direct(op, operands)
}

/// tract misreads the length and the axis.
pub(super) fn dft(engine: &Engine, op: &Op, mut operands: Operands) -> TractResult<Results> {
    let [mut x] = required(&mut operands)?;
    let [mut len, given] = [1, 2].map(|position| optional(&mut operands, position));
    let default = op.node.int("axis").unwrap_or(if op.node.opset() < 20 { 1 } else { -2 });
    let along = given.map_or(Ok(default), |given| given.cast_to_scalar())?;
    let along = axis(along, x.rank()).context("the axis is invalid")?;
    // The inverse of a one-sided transform is not as long as its operand.
    let is_set = |name| op.node.int(name).unwrap_or(0) != 0;
    if let Some(len) = len.take_if(|_| !(is_set("inverse") && is_set("onesided"))) {
        let extra = len.cast_to_scalar::<i64>()?.saturating_sub(x.shape()[along] as i64);
        let zero = scalar(0.0, x.datum_type())?;
        x = pad_axis(x, along, [0, extra], "constant", &zero)?;
    }
    let flags = ["inverse", "onesided"].map(|name| (name, Attribute::Int(is_set(name).into())));
    engine.direct(
        &Op::primitive("DFT", flags),
        tvec![Some(x), len, Some(tensor0(along as i64).into())],
    )
}

/// tract starts from the least finite number, so a window with nothing above that gets neither its
/// maximum nor a position.
pub(super) fn max_pool(engine: &Engine, op: &Op, operands: Operands) -> TractResult<Results> {
    let results = engine.direct(op, operands)?;
    let is_ordinary = all_floats(&results[0], |y| y != f32::MIN);
    ensure!(is_ordinary, "a window of only the least numbers is not tested");
    Ok(results)
}

/// tract takes a limit of no boxes for no limit.
pub(super) fn suppress(engine: &Engine, op: &Op, operands: Operands) -> TractResult<Results> {
    let limit = operands.get(2).cloned().flatten().map(|limit| limit.cast_to_scalar::<i64>());
    if limit.transpose()?.unwrap_or(0) <= 0 {
        return Ok(tvec![tensor::zeros(DType::I64, &[0, 3])?]);
    }
    engine.direct(op, operands)
}
