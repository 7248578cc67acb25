//! The nodes that an engine accepts but is known to get wrong, or to fail on once it runs.

use crate::{DType, Node};

fn dtype(node: &Node, index: usize) -> Option<DType> {
    node.input(index)?.fact.dtype
}

fn is_integer(node: &Node) -> bool {
    !matches!(dtype(node, 0), None | Some(DType::F16 | DType::F32 | DType::F64))
}

fn shape(node: &Node, index: usize) -> Option<&[usize]> {
    node.input(index)?.fact.shape()
}

/// Shrinking with `align_corners` to a length that had to be rounded: every engine aligns to the
/// rounded length, the standard to the exact one.
fn resizes_to_a_fraction(node: &Node) -> bool {
    let scales = node.input(2).and_then(|scales| scales.constant()?.as_slice::<f32>().ok());
    let Some((scales, x)) = scales.zip(shape(node, 0)) else {
        return false;
    };
    let axis = |i: usize| node.ints("axes").map_or(Some(i as i64), |axes| axes.get(i).copied());
    let len = |i| x.get(axis(i)?.checked_rem_euclid(x.len() as i64)? as usize);
    let rounds = |(i, &scale): (usize, &f32)| {
        scale < 1.0 && len(i).is_some_and(|&len| (len as f32 * scale).fract() != 0.0)
    };
    node.string("coordinate_transformation_mode") == Some("align_corners")
        && scales.iter().enumerate().any(rounds)
}

#[cfg(feature = "tract")]
pub(super) fn tract_gets_wrong(node: &Node) -> bool {
    match node.standard_op() {
        "Resize" => resizes_to_a_fraction(node),
        // It finds that it lacks these kernels only once it runs.
        "ReduceL2" | "ReduceLogSum" | "ReduceLogSumExp" => is_integer(node),
        "ReduceSumSquare" => dtype(node, 0) == Some(DType::I64),
        "Pow" => {
            dtype(node, 0) == Some(DType::I64) && node.reads().any(|value| value.constant.is_some())
        }
        "Round" | "Sigmoid" => dtype(node, 0) == Some(DType::F64),
        // It mishandles bounds outside the axis, and these are ones that cannot be clamped for it.
        "Slice" => {
            node.shape_operands().all(|v| v.constant.is_some())
                && shape(node, 0).is_some_and(|x| crate::shapes::slice(node, x).is_none())
        }
        // It ignores `ceil_mode` beside `auto_pad`.
        "AveragePool" | "MaxPool" => {
            node.int("ceil_mode") == Some(1)
                && node.string("auto_pad").is_some_and(|pad| pad != "NOTSET")
        }
        // It has no kernel for booleans, and gives the largest finite number for an empty set.
        "ReduceMax" | "ReduceMin" => {
            dtype(node, 0) == Some(DType::Bool) || shape(node, 0).is_some_and(|x| x.contains(&0))
        }
        "Dropout" => {
            node.input(2).is_some_and(|mode| mode.constant().is_none_or(|c| c.as_bytes() != [0]))
        }
        // It fails on a second `If`, and on many branches, which cannot be tried without shapes.
        "If" => {
            node.proto.bodies().flat_map(|body| &body.node).any(|inner| inner.op_type == "If")
                || node.reads().any(|value| value.fact.shape.is_none())
        }
        _ => false,
    }
}

#[cfg(feature = "ort")]
pub(super) fn ort_gets_wrong(node: &Node) -> bool {
    let len = |index, from_end: usize| shape(node, index)?.iter().rev().nth(from_end).copied();
    match node.standard_op() {
        "Resize" => resizes_to_a_fraction(node),
        // It fails on a zero point for each filter.
        "ConvInteger" => len(3, 0).is_some_and(|len| len > 1),
        "Attention" => {
            // It fails on a mask shorter than the keys, and reports masked scores as finite.
            let short_mask = len(3, 0).zip(len(1, 1)).is_some_and(|(mask, keys)| mask < keys);
            let masked_scores =
                node.int("qk_matmul_output_mode") == Some(2) && node.int("is_causal") == Some(1);
            short_mask || masked_scores
        }
        // It reads the indices against the requested shape, the standard against the natural one.
        "MaxUnpool" => unpools_to_another_shape(node).unwrap_or(false),
        _ => false,
    }
}

#[cfg(feature = "ort")]
fn unpools_to_another_shape(node: &Node) -> Option<bool> {
    let requested = node.input(2)?.constant()?.as_slice::<i64>().ok()?.get(2..)?;
    let (x, kernel) = (shape(node, 0)?.get(2..)?, node.ints("kernel_shape")?);
    let at =
        |name, i, default| node.ints(name).and_then(|list| list.get(i).copied()).unwrap_or(default);
    let natural = x.iter().zip(kernel).enumerate().map(|(i, (&len, &kernel))| {
        let padding = i128::from(at("pads", i, 0)) + i128::from(at("pads", i + x.len(), 0));
        (len as i128 - 1) * i128::from(at("strides", i, 1)) + i128::from(kernel) - padding
    });
    Some(natural.ne(requested.iter().map(|&len| i128::from(len))))
}

#[cfg(feature = "ort")]
pub(super) fn webgpu_gets_wrong(node: &Node) -> bool {
    match node.standard_op() {
        // It fails on all of these, but only once it runs.
        "BatchNormalization" if node.int("training_mode") == Some(1) => true,
        "Resize" if node.int("antialias") == Some(1) => true,
        "ReduceMax" | "ReduceMin" => shape(node, 0).is_some_and(|x| x.contains(&0)),
        "Softmax" if node.opset() < 13 => {
            let axis = node.int("axis").unwrap_or(1);
            axis != -1 && shape(node, 0).is_none_or(|x| x.len() as i64 - 1 != axis)
        }
        // It reads the wrong elements for some backward steps.
        "Slice" => node.input(4).is_some_and(|_| {
            let strides = shape(node, 0).and_then(|x| crate::shapes::slice(node, x));
            strides.is_none_or(|all| all.iter().any(|s| s.step < 0))
        }),
        "ReduceLogSumExp" => is_integer(node),
        _ => ort_gets_wrong(node),
    }
}
