//! Ops that work element by element.

use super::*;
use crate::generator::signed_all;
use parallel_graph::Attribute;

pub fn unary(g: &mut Generator) {
    let op = g.op(
        "Abs Neg Sign Relu Identity Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Exp Floor \
         Log Reciprocal Round Sigmoid Sigmoid Sin Sinh Sqrt Tan Tanh Tanh IsNaN IsInf",
    );
    g.of(if ["Abs", "Neg", "Sign", "Relu"].contains(&op) { NUMBER } else { FLOAT }, 0..=4);
    if op == "IsInf" {
        g.maybe_int("detect_negative", &[0, 1]);
        g.maybe_int("detect_positive", &[0, 1]);
    }
}

pub fn activation(g: &mut Generator) {
    let op = g.op(
        "Relu Relu Celu Elu LeakyRelu Swish ThresholdedRelu HardSigmoid HardSwish Selu Shrink Gelu \
         Mish Softplus Softsign PRelu com.microsoft.Gelu com.microsoft.BiasGelu \
         com.microsoft.FastGelu com.microsoft.QuickGelu",
    );
    let x = g.of(FLOAT, 1..=4);
    let names: &[_] = match op.rsplit('.').next().unwrap() {
        "Celu" | "Elu" | "LeakyRelu" | "Swish" | "ThresholdedRelu" | "QuickGelu" => &["alpha"],
        "HardSigmoid" => &["alpha", "beta"],
        "Selu" => &["alpha", "gamma"],
        "Shrink" => &["bias", "lambd"],
        _ => &[],
    };
    names.iter().for_each(|name| g.maybe_float(name, &[0.1, 0.5, 1.0, 1.5, 3.0]));
    match op {
        "Gelu" => _ = g.maybe_text("approximate", "none tanh"),
        "PRelu" => {
            let shape = g.narrower(&x.shape);
            g.like(x.dtype, &shape);
        }
        "com.microsoft.BiasGelu" => g.like(x.dtype, &x.shape[x.rank() - 1..]),
        "com.microsoft.FastGelu" => g.optionally(|g| g.like(x.dtype, &x.shape[x.rank() - 1..])),
        _ => {}
    }
}

/// Adds an operand that broadcasts with one of this shape, in either direction.
fn broadcasting(g: &mut Generator, dtype: DType, shape: &[usize]) {
    let mut other = g.narrower(shape);
    let offset = shape.len() - other.len();
    for (len, own) in other.iter_mut().zip(&shape[offset..]) {
        if *own == 1 && g.one_in(3) {
            *len = g.len(2..=4);
        }
    }
    if offset == 0 && g.one_in(8) {
        other.insert(0, g.len(1..=3));
    }
    g.like(dtype, &other);
}

fn pair(g: &mut Generator, types: &[DType]) {
    let x = g.of(types, 0..=5);
    broadcasting(g, x.dtype, &x.shape);
    if g.one_in(2) {
        g.swap_operands();
    }
}

pub fn binary(g: &mut Generator) {
    g.op("Add Sub Mul");
    pair(g, NUMBER);
}

pub fn comparison(g: &mut Generator) {
    let op = g.op("Equal Less LessOrEqual Greater GreaterOrEqual");
    pair(g, if op == "Equal" { ANY } else { NUMBER });
}

pub fn logic(g: &mut Generator) {
    match g.op("And Or Xor Not BitwiseAnd BitwiseOr BitwiseXor BitwiseNot BitShift") {
        "Not" => drop(g.of(&[Bool], 0..=4)),
        "BitwiseNot" => drop(g.of(INTEGER, 0..=4)),
        "BitShift" => {
            let x = g.of(&[U8, U32, U64], 0..=4);
            let shape = g.narrower(&x.shape);
            g.given_between(x.dtype, &shape, 0.0, 5.0);
            g.maybe_text("direction", "LEFT RIGHT");
        }
        op => pair(g, if op.starts_with("Bit") { INTEGER } else { &[Bool] }),
    }
}

pub fn division(g: &mut Generator) {
    let op = g.op("Div Div Mod");
    if op == "Div" && g.one_in(2) {
        return pair(g, FLOAT);
    }
    let x = g.of(NUMBER, 0..=4);
    let (shape, is_unsigned) = (g.narrower(&x.shape), matches!(x.dtype, U8 | U16 | U32 | U64));
    let (low, high) = if is_unsigned || g.one_in(2) { (1.0, 5.0) } else { (-5.0, -1.0) };
    g.given_between(x.dtype, &shape, low, high);
    if op == "Mod" {
        g.maybe_flag("fmod");
    }
}

pub fn pow(g: &mut Generator) {
    g.op("Pow");
    let x = g.of(WIDE, 0..=4);
    let (dtype, shape) = (if g.one_in(4) { g.pick(WIDE) } else { x.dtype }, g.narrower(&x.shape));
    if !FLOAT.contains(&x.dtype) {
        g.given_between(if FLOAT.contains(&dtype) { I64 } else { dtype }, &shape, 0.0, 4.0);
    } else {
        g.like(dtype, &shape);
    }
}

pub fn variadic(g: &mut Generator) {
    g.op("Max Min Sum Mean");
    let x = g.of(NUMBER, 0..=4);
    (0..g.len(0..=2)).for_each(|_| broadcasting(g, x.dtype, &x.shape));
}

pub fn clip(g: &mut Generator) {
    g.op("Clip");
    let x = g.of(NUMBER, 0..=4);
    for (name, bounds) in [("min", [-1.0, 0.0, 2.0]), ("max", [0.0, 1.0, 6.0])] {
        let bound = g.pick(&bounds);
        match g.opset {
            ..11 => g.maybe_float(name, &bounds),
            _ => g.optionally(|g| g.scalar(x.dtype, bound.into())),
        }
    }
}

pub fn select(g: &mut Generator) {
    g.op("Where");
    let (condition, dtype) = (g.of(&[Bool], 0..=4), g.pick(&[F32, F32, F64, I32, I64, U8]));
    (0..2).for_each(|_| broadcasting(g, dtype, &condition.shape));
}

pub fn cast(g: &mut Generator) {
    let (op, to) = (g.op("Cast Cast CastLike"), if g.one_in(2) { F32 } else { g.pick(ANY) });
    g.of(ANY, 0..=4);
    if op == "Cast" { g.set_int("to", to as i64) } else { g.like(to, &[1]) }
}

pub fn dropout(g: &mut Generator) {
    g.op("Dropout");
    g.of(FLOAT, 0..=4);
    if g.opset < 12 {
        return g.maybe_float("ratio", &[0.3]);
    }
    g.maybe_int("seed", &[3]);
    g.optionally(|g| g.scalar(F32, 0.3));
    g.optionally(|g| g.scalar(Bool, 0.0));
    let count = g.len(1..=2);
    g.outputs(count);
}

pub fn random(g: &mut Generator) {
    let op = g.op("RandomNormal RandomNormalLike RandomUniform RandomUniformLike Multinomial");
    g.maybe_float("seed", &[0.0, 7.0]);
    if op == "Multinomial" {
        g.floats(2..=2);
        g.maybe_int("sample_size", &[1, 5]);
        g.maybe_int("dtype", &[I32 as i64, I64 as i64]);
        return;
    }
    g.maybe_int("dtype", &[F32 as i64, F64 as i64]);
    g.maybe_float(if op.contains("Normal") { "scale" } else { "high" }, &[2.0]);
    if op.ends_with("Like") {
        g.of(WIDE, 0..=4);
    } else {
        let shape = signed_all(&g.shape(2));
        g.set("shape", Attribute::Ints(shape));
    }
}

pub fn quantize(g: &mut Generator) {
    let op = g.op("QuantizeLinear DequantizeLinear DynamicQuantizeLinear");
    let x =
        if op == "DequantizeLinear" { g.of(&[I8, U8, I16, U16], 1..=4) } else { g.floats(1..=4) };
    if op == "DynamicQuantizeLinear" {
        return g.outputs(3);
    }
    let (axis, spelled) = g.axis(x.rank());
    let mut shape = Vec::new();
    if g.one_in(2) {
        g.set_int("axis", spelled);
        shape = vec![x.shape[axis]];
        if g.one_in(3) {
            g.set_int("block_size", 2);
            shape = x.shape.clone();
            shape[axis] = shape[axis].div_ceil(2);
        }
    }
    g.given_between(F32, &shape, 0.01, 0.5);
    let dtype = if x.dtype == F32 { g.pick(&[I8, U8, I16, U16]) } else { x.dtype };
    g.optionally(|g| g.given_between(dtype, &shape, 0.0, 100.0));
}
