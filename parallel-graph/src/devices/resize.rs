//! The forms of `Resize` in which the engines depart from the standard.

use super::allowlist::ensure;
use crate::{Element, Node};

/// What every engine has to decline.
pub(super) fn check(node: &Node) -> Result<(), String> {
    let Some(x) = node.input_shape(0) else { return Ok(()) };
    let len = |i| axis_len(node, i);
    let (roi, scales) = (operand::<f32>(node, 1), operand::<f32>(node, 2));
    let scaled = |i: usize| Some(len(i)? as f32 * scales.get(i)?);

    // They align to the rounded length, and the standard to the exact one.
    let rounds = |i: usize| scales[i] < 1.0 && scaled(i).is_some_and(|len| len.fract() != 0.0);
    let is_misaligned = aligns_corners_by_scales(node) && (0..scales.len()).any(rounds);
    ensure(!is_misaligned, || "it resizes with corners aligned to a rounded length".into())?;

    // ONNX Runtime neither crops nor filters an axis that keeps its length.
    let size = |i: usize| operand::<i64>(node, 3).get(i).map(|&size| size as usize);
    let keeps_length = |i| size(i).or(scaled(i).map(|len| len as usize)) == len(i);
    let is_cropped = |i: usize| {
        let bounds = roi.get(i).zip(roi.get(i + roi.len() / 2));
        crops(node) && bounds.is_some_and(|bounds| bounds != (&0.0, &1.0))
    };
    let is_filtered =
        |i: usize| filters_by_scales(node) && scales.get(i).is_some_and(|&s| s != 1.0);
    let is_skipped = |i| len(i).is_some() && keeps_length(i) && (is_cropped(i) || is_filtered(i));
    let count = node.ints("axes").map_or(x.len(), <[_]>::len);
    ensure(!(0..count).any(is_skipped), || {
        "it resizes wrongly where it crops or antialiases an axis that keeps its length".into()
    })
}

/// Whether [`check`] can decline a node only once it knows the shapes.
#[cfg(feature = "ort")]
pub(super) fn depends_on_shapes(node: &Node) -> bool {
    let scales = operand::<f32>(node, 2);
    let may_shrink = scales.is_empty() || scales.iter().any(|&scale| scale < 1.0);
    aligns_corners_by_scales(node) && may_shrink || crops(node) || filters_by_scales(node)
}

/// Whether a nearest element depends on taking a scale such as 0.6 as it is, as the standard does,
/// or as the ratio of the lengths, as tract does.
#[cfg(feature = "tract")]
pub(super) fn has_inexact_tie(node: &Node) -> bool {
    let offset = match node.string("coordinate_transformation_mode") {
        _ if node.string("mode").is_some_and(|mode| mode != "nearest") => return false,
        Some("align_corners") => return false,
        Some("asymmetric") => 0.0,
        _ => 0.5,
    };
    operand::<f32>(node, 2).iter().enumerate().any(|(i, &scale)| {
        let len = axis_len(node, i).unwrap_or(0) as f32;
        let resized = (len * scale).floor();
        let is_inexact_tie = |position: f32| {
            let exact = f64::from(position) * f64::from(len) / f64::from(resized);
            (2.0 * exact).fract() == 0.0 && position / scale != exact as f32
        };
        let mut positions = (0..resized as u32).map(|index| index as f32 + offset);
        scale == resized / len && positions.any(is_inexact_tie)
    })
}

/// The length of the axis that an entry of the scales or sizes is for.
fn axis_len(node: &Node, entry: usize) -> Option<usize> {
    let x = node.input_shape(0)?;
    let axis = node.ints("axes").map_or(Some(entry as i64), |axes| axes.get(entry).copied())?;
    x.get(axis.checked_rem_euclid(x.len() as i64)? as usize).copied()
}

/// Empty unless it is a constant of this type.
fn operand<T: Element>(node: &Node, position: usize) -> &[T] {
    node.input(position).and_then(|value| value.constant()?.as_slice().ok()).unwrap_or_default()
}

fn crops(node: &Node) -> bool {
    node.string("coordinate_transformation_mode") == Some("tf_crop_and_resize")
}

fn aligns_corners_by_scales(node: &Node) -> bool {
    node.string("coordinate_transformation_mode") == Some("align_corners") && has_scales(node)
}

fn filters_by_scales(node: &Node) -> bool {
    node.int("antialias").unwrap_or(0) != 0 && has_scales(node)
}

fn has_scales(node: &Node) -> bool {
    node.input(2).is_some_and(|scales| scales.fact.shape() != Some(&[0]))
}
