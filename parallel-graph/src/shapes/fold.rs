//! Evaluates shape arithmetic: a few ops, on small constants. Whatever is doubtful, such as an
//! overflow or an index out of range, is left for a device.

use super::rules::{self, axis, shape};
use super::{MAX_FOLDED, slicing};
use crate::tensor::Shape;
use crate::{DType, Element, Node, Tensor};

/// Whether [`fold`] evaluates this op when its operands are constant.
pub(super) fn folds(op: &str) -> bool {
    #[rustfmt::skip]
    const OPS: &[&str] = &[
        "Abs", "Add", "And", "Cast", "Ceil", "Concat", "ConstantOfShape", "Div", "Equal", "Expand",
        "Flatten", "Floor", "Gather", "Greater", "Identity", "Less", "Max", "Min", "Mod", "Mul",
        "Neg", "Not", "Or", "Range", "ReduceProd", "Reshape", "Slice", "Sqrt", "Squeeze", "Sub",
        "Transpose", "Unsqueeze", "Where",
    ];
    OPS.contains(&op)
}

/// An element. Booleans are 0 and 1; f32 arithmetic done in f64 and rounded once is exact.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Number {
    Int(i64),
    Float(f64),
}
use Number::{Float, Int};

/// The value of a node's only result, if it follows from constants and shapes.
pub(crate) fn fold(node: &Node) -> Option<Tensor> {
    let [Some(output)] = node.outputs() else {
        return None;
    };
    let op = node.standard_op();
    if op == "Identity" {
        return node.input(0)?.constant.clone();
    }
    let (dtype, result) = output.fact.known()?;
    let len = Some(result.iter().product()).filter(|&len| len <= MAX_FOLDED)?;
    let numbers = match op {
        "Shape" => {
            slicing::measured(node, shape(node, 0)?).iter().map(|&len| Int(len as i64)).collect()
        }
        "Size" => vec![Int(shape(node, 0)?.iter().product::<usize>() as i64)],
        _ if node.reads().all(|value| value.constant.is_some()) && folds(op) => {
            let operands = node.reads().map(|value| numbers(value.constant()?));
            let operands = operands.collect::<Option<Vec<_>>>()?;
            let at = |index| element(node, &operands, index, &coordinates(index, result));
            (0..len).map(at).collect::<Option<_>>()?
        }
        _ => return None,
    };
    tensor(dtype, result, &numbers)
}

/// The result's element with this flat `index` and these coordinates.
fn element(node: &Node, operands: &[Vec<Number>], index: usize, at: &[usize]) -> Option<Number> {
    let read = |operand: usize, at: &[usize]| {
        let axes = shape(node, operand)?.iter().rev().zip(at.iter().rev()).rev();
        let index = axes.fold(0, |index, (&len, &i)| index * len + if len == 1 { 0 } else { i });
        operands.get(operand)?.get(index).copied()
    };
    let x = shape(node, 0)?;
    match node.op() {
        "Reshape" | "Flatten" | "Squeeze" | "Unsqueeze" | "Cast" => operands[0].get(index).copied(),
        "Expand" => read(0, at),
        "Where" => read(if read(0, at)? == Int(0) { 2 } else { 1 }, at),
        "ConstantOfShape" => match node.tensor("value") {
            Some(value) => numbers(&value)?.first().copied(),
            None => Some(Int(0)),
        },
        "Range" => match (read(0, &[])?, read(2, &[])?) {
            (Int(start), Int(step)) => start.checked_add(step.checked_mul(index as i64)?).map(Int),
            _ => None,
        },
        "ReduceProd" if rules::reduced_axes(node, x)?.len() == x.len() => {
            let (&first, rest) = operands[0].split_first().filter(|(n, _)| matches!(n, Int(_)))?;
            rest.iter().try_fold(first, |all, &n| binary("Mul", all, n))
        }
        "Transpose" => {
            let mut from = Shape::from(at);
            let permutation = rules::permutation(node, x.len())?;
            permutation.iter().zip(at).for_each(|(&axis, &i)| from[axis] = i);
            read(0, &from)
        }
        "Slice" => {
            let axes = slicing::slice(node, x)?.into_iter().zip(at);
            let from = axes.map(|(stride, &i)| (stride.start + stride.step * i as i64) as usize);
            read(0, &from.collect::<Shape>())
        }
        "Gather" => {
            let along = axis(node.int("axis").unwrap_or(0), x.len())?;
            let (before, rest) = at.split_at(along);
            let (which, after) = rest.split_at(shape(node, 1)?.len());
            let Int(i) = read(1, which)? else { return None };
            read(0, &[before, &[axis(i, x[along])?], after].concat())
        }
        "Concat" => {
            let (along, mut at) = (axis(node.int("axis")?, x.len())?, Shape::from(at));
            let mut part = 0;
            while let Some(rest) = at[along].checked_sub(shape(node, part)?[along]) {
                (part, at[along]) = (part + 1, rest);
            }
            read(part, &at)
        }
        "Mod" if node.int("fmod").unwrap_or(0) != 0 => None,
        op @ ("Abs" | "Neg" | "Not" | "Floor" | "Ceil" | "Sqrt") => unary(op, read(0, at)?),
        "ReduceProd" => None,
        op => (1..operands.len()).try_fold(read(0, at)?, |a, i| binary(op, a, read(i, at)?)),
    }
}

fn unary(op: &str, x: Number) -> Option<Number> {
    Some(match (op, x) {
        ("Abs", Int(x)) => Int(x.checked_abs()?),
        ("Neg", Int(x)) => Int(x.checked_neg()?),
        ("Not", Int(x)) => Int((x == 0).into()),
        ("Abs", Float(x)) => Float(x.abs()),
        ("Neg", Float(x)) => Float(-x),
        ("Floor", Float(x)) => Float(x.floor()),
        ("Ceil", Float(x)) => Float(x.ceil()),
        ("Sqrt", Float(x)) => Float(x.sqrt()),
        _ => return None,
    })
}

fn binary(op: &str, a: Number, b: Number) -> Option<Number> {
    let order = a.partial_cmp(&b).filter(|_| matches!(a, Int(_)) == matches!(b, Int(_)))?;
    Some(match (op, a, b) {
        ("Equal", ..) => Int(order.is_eq().into()),
        ("Less", ..) => Int(order.is_lt().into()),
        ("Greater", ..) => Int(order.is_gt().into()),
        ("Min" | "And", ..) => {
            if order.is_le() {
                a
            } else {
                b
            }
        }
        ("Max" | "Or", ..) => {
            if order.is_ge() {
                a
            } else {
                b
            }
        }
        ("Add", Int(a), Int(b)) => Int(a.checked_add(b)?),
        ("Sub", Int(a), Int(b)) => Int(a.checked_sub(b)?),
        ("Mul", Int(a), Int(b)) => Int(a.checked_mul(b)?),
        ("Div", Int(a), Int(b)) => Int(a.checked_div(b)?),
        ("Mod", Int(a), Int(b)) if b > 0 => Int(a.rem_euclid(b)),
        ("Add", Float(a), Float(b)) => Float(a + b),
        ("Sub", Float(a), Float(b)) => Float(a - b),
        ("Mul", Float(a), Float(b)) => Float(a * b),
        ("Div", Float(a), Float(b)) => Float(a / b),
        _ => return None,
    })
}

fn coordinates(mut index: usize, shape: &[usize]) -> Shape {
    let mut at = Shape::from(shape);
    for i in at.iter_mut().rev() {
        (*i, index) = (index % *i, index / *i);
    }
    at
}

/// For whole numbers, which exporters often give as floats.
pub(super) fn range_len(node: &Node) -> Option<usize> {
    let scalar = |index| match *numbers(node.input(index)?.constant()?)?.first()? {
        Int(x) => Some(x),
        Float(x) => (x.fract() == 0.0 && x.abs() < f64::from(1 << 23)).then_some(x as i64),
    };
    let (start, end, step) = (scalar(0)?, scalar(1)?, scalar(2).filter(|&step| step != 0)?);
    let span = end.checked_sub(start)?.checked_mul(step.signum())?.max(0);
    Some(span.unsigned_abs().div_ceil(step.unsigned_abs()) as usize)
}

pub(super) fn ints(tensor: &Tensor) -> Option<Vec<i64>> {
    let int = |number| {
        if let Int(int) = number { Some(int) } else { None }
    };
    numbers(tensor)?.into_iter().map(int).collect()
}

fn numbers(tensor: &Tensor) -> Option<Vec<Number>> {
    fn read<T: Element>(tensor: &Tensor, number: fn(T) -> Number) -> Option<Vec<Number>> {
        Some(tensor.as_slice().ok()?.iter().copied().map(number).collect())
    }
    match tensor.dtype() {
        _ if tensor.len() > MAX_FOLDED => None,
        DType::I64 => read(tensor, Int),
        DType::I32 => read(tensor, |x: i32| Int(x.into())),
        DType::Bool => read(tensor, |x: bool| Int(x.into())),
        DType::F64 => read(tensor, Float),
        DType::F32 => read(tensor, |x: f32| Float(x.into())),
        _ => None,
    }
}

/// Casts to `dtype`.
fn tensor(dtype: DType, shape: &[usize], numbers: &[Number]) -> Option<Tensor> {
    fn write<T: Element>(shape: &[usize], all: impl Iterator<Item = Option<T>>) -> Option<Tensor> {
        Tensor::new(shape, &all.collect::<Option<Vec<_>>>()?).ok()
    }
    let int = |&number: &Number| match number {
        Int(x) => Some(x),
        Float(x) => (x.abs() < i64::MAX as f64).then_some(x as i64),
    };
    let all = numbers.iter();
    match dtype {
        DType::I64 => write(shape, all.map(int)),
        DType::I32 => write(shape, all.map(|x| i32::try_from(int(x)?).ok())),
        DType::Bool => write(shape, all.map(|&x| Some(x != Int(0) && x != Float(0.0)))),
        DType::F64 => write(
            shape,
            all.map(|&x| {
                Some(match x {
                    Int(x) => x as f64,
                    Float(x) => x,
                })
            }),
        ),
        DType::F32 => write(
            shape,
            all.map(|&x| {
                Some(match x {
                    Int(x) => x as f32,
                    Float(x) => x as f32,
                })
            }),
        ),
        _ => None,
    }
}
