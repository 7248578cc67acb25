//! Kernels that only move elements. The crate's shape rules say where to, so they take no compiling.

use super::engine::Kernel;
use super::flow::Operands;
use super::tensor::{narrow, reshape, share_weight, take, zeros};
use crate::shapes::{self, Stride};
use crate::tensor::Shape;
use crate::{DType, Node, Tensor};
use tract_onnx::prelude::{IntoTValue, IntoTensor, TValue, TVec, TractResult, tvec};
use tract_onnx::tract_core::internal::{TractErrorContext, ensure};

/// `None` for a node that computes.
pub(super) fn kernel(node: &Node) -> TractResult<Option<Kernel>> {
    let facts: Option<Vec<_>> = node.writes().map(|value| value.fact.known()).collect();
    if let Some(facts) = facts.as_ref().filter(|all| all.iter().all(|(_, s)| s.contains(&0))) {
        let empty = facts.iter().map(|(dtype, shape)| zeros(*dtype, shape));
        return Ok(Some(constant(empty.collect::<TractResult<_>>()?)));
    }
    let invalid = || format!("it cannot combine {}", node.operands());
    let result = || Some(Shape::from(facts.as_ref()?.first()?.1));
    let result = || result().with_context(invalid);
    let x = node.input_shape(0).unwrap_or_default();
    Ok(Some(match node.standard_op() {
        "Shape" | "Size" => {
            let measure = shapes::fold(node).with_context(invalid)?;
            constant(tvec![share_weight(&measure)?.into_tvalue()])
        }
        "Identity" | "Reshape" | "Flatten" | "Squeeze" | "Unsqueeze" => reshaping(result()?),
        "Expand" => broadcasting(result()?),
        "ConstantOfShape" => {
            let value = node.tensor("value").map_or_else(|| Tensor::zeros(DType::F32, &[]), Ok)?;
            let (value, shape) = (reshape(share_weight(&value)?.into_tvalue(), &[])?, result()?);
            Kernel::new(move |_| Ok(tvec![value.broadcast_to_shape(&shape)?.into()]))
        }
        // Each element is a sum of no terms.
        "MatMul" | "Gemm" if x.contains(&0) => {
            let (dtype, shape) = (facts.as_ref().with_context(invalid)?[0].0, result()?);
            Kernel::new(move |_| Ok(tvec![zeros(dtype, &shape)?]))
        }
        "Transpose" => {
            let axes = shapes::permutation(node, x.len()).with_context(invalid)?;
            if axes.iter().filter(|&&axis| x[axis] != 1).is_sorted() {
                reshaping(result()?)
            } else {
                unary(move |x| Ok(x.into_tensor().permute_axes(&axes)?.into()))
            }
        }
        "Slice" => {
            let strides = shapes::slice(node, x).with_context(invalid)?;
            unary(move |x| strides.iter().enumerate().try_fold(x, slice))
        }
        "Tile" => {
            // Each axis gets one before it, which is broadcast to the number of repeats.
            let shape = result()?;
            let spaced: Shape = x.iter().flat_map(|&len| [1, len]).collect();
            let tiled: Shape = x.iter().zip(&shape).flat_map(|(&len, n)| [n / len, len]).collect();
            unary(move |x| reshape(reshape(x, &spaced)?.broadcast_to_shape(&tiled)?.into(), &shape))
        }
        "Split" => {
            let axis =
                shapes::axis(node.int("axis").unwrap_or(0), x.len()).with_context(invalid)?;
            let lens: Shape = facts.with_context(invalid)?.iter().map(|f| f.1[axis]).collect();
            ensure!(lens.iter().sum::<usize>() == x[axis], invalid());
            Kernel::new(move |operands| {
                let (x, mut end) = (first(operands)?, 0);
                let part = |len: &usize| {
                    end += len;
                    narrow(x.clone(), axis, end - len..end)
                };
                lens.iter().map(part).collect()
            })
        }
        _ => return Ok(None),
    }))
}

fn first(mut operands: Operands) -> TractResult<TValue> {
    operands.first_mut().and_then(Option::take).context("the first operand is missing")
}

fn constant(results: TVec<TValue>) -> Kernel {
    Kernel::new(move |_| Ok(results.clone()))
}

fn unary(run: impl Fn(TValue) -> TractResult<TValue> + Send + Sync + 'static) -> Kernel {
    Kernel::new(move |operands| Ok(tvec![run(first(operands)?)?]))
}

fn reshaping(shape: Shape) -> Kernel {
    unary(move |x| reshape(x, &shape))
}

fn broadcasting(shape: Shape) -> Kernel {
    unary(move |x| match x.len() == shape.iter().product::<usize>() {
        true => reshape(x, &shape),
        false => Ok(x.broadcast_to_shape(&shape)?.into()),
    })
}

fn slice(x: TValue, (axis, &Stride { start, step, len }): (usize, &Stride)) -> TractResult<TValue> {
    if step == 1 {
        return narrow(x, axis, start as usize..start as usize + len);
    }
    take(&x, axis, &Vec::from_iter((0..len as i64).map(|i| (start + i * step) as usize)))
}
