//! The shape rules of the ops that work on images.

use super::rules::{self, axes, dim, dims, operand_or_attribute};
use crate::Node;
use crate::tensor::Shape;

pub(super) fn shape(node: &Node, x: &[usize]) -> Option<Shape> {
    match node.standard_op() {
        op @ ("Conv" | "ConvInteger" | "QLinearConv") => {
            let weights = if op == "QLinearConv" { 3 } else { 1 };
            let (&[filters, _], kernel) = rules::shape(node, weights)?.split_first_chunk()?;
            slide(node, x, filters, kernel)
        }
        "AveragePool" | "LpPool" => pool(node),
        "GlobalAveragePool" | "GlobalMaxPool" | "GlobalLpPool" => {
            Some((0..x.len()).map(|i| if i < 2 { x[i] } else { 1 }).collect())
        }
        "ConvTranspose" => spread(node, x),
        "GridSample" => {
            Some([x.get(..2)?, rules::shape(node, 1)?.get(1..x.len() - 1)?].concat().into())
        }
        "Pad" => pad(node, x),
        "Resize" if node.opset() >= 11 => resize(node, x),
        _ => None,
    }
}

pub(super) fn pool(node: &Node) -> Option<Shape> {
    let x = rules::shape(node, 0)?;
    slide(node, x, *x.get(1)?, &dims(node.ints("kernel_shape")?)?)
}

/// The positions of a window that slides over the axes after the batch and the channels.
fn slide(node: &Node, x: &[usize], channels: usize, kernel: &[usize]) -> Option<Shape> {
    let (&[batch, _], image) = x.split_first_chunk()?;
    let setting = |name, i, default| setting(node, name, i, default);
    let positions = |i: usize| {
        let stride = setting("strides", i, 1).filter(|&stride| stride > 0)?;
        let dilation = setting("dilations", i, 1)?;
        let padding = match node.string("auto_pad").unwrap_or("NOTSET") {
            "NOTSET" => setting("pads", i, 0)? + setting("pads", i + image.len(), 0)?,
            "VALID" => 0,
            _ => return (dilation == 1).then(|| image[i].div_ceil(stride)),
        };
        let reach = kernel.get(i)?.checked_sub(1)?.checked_mul(dilation)?;
        let travel = image[i].checked_add(padding)?.checked_sub(reach)?.checked_sub(1)?;
        if node.int("ceil_mode").unwrap_or(0) == 0 {
            return Some(travel / stride + 1);
        }
        // Opsets differ on a last window that starts in the padding.
        let last = travel.div_ceil(stride);
        (last.checked_mul(stride)? < image[i] + setting("pads", i, 0)?).then_some(last + 1)
    };
    [Some(batch), Some(channels)].into_iter().chain((0..image.len()).map(positions)).collect()
}

/// What a transposed convolution with explicit padding spreads its input over.
fn spread(node: &Node, x: &[usize]) -> Option<Shape> {
    let (&[batch, _], image) = x.split_first_chunk()?;
    let (&[_, filters], kernel) = rules::shape(node, 1)?.split_first_chunk()?;
    if node.ints("output_shape").is_some() || node.string("auto_pad").is_some_and(|p| p != "NOTSET")
    {
        return None;
    }
    let setting = |name, i, default| setting(node, name, i, default);
    let len = |i: usize| {
        let travel = image[i].checked_sub(1)?.checked_mul(setting("strides", i, 1)?)?;
        let reach = kernel.get(i)?.checked_sub(1)?.checked_mul(setting("dilations", i, 1)?)?;
        let full = travel.checked_add(reach)?.checked_add(setting("output_padding", i, 0)? + 1)?;
        full.checked_sub(setting("pads", i, 0)? + setting("pads", i + image.len(), 0)?)
    };
    let channels = filters.checked_mul(dim(node.int("group").unwrap_or(1))?);
    [Some(batch), channels].into_iter().chain((0..image.len()).map(len)).collect()
}

/// One axis's entry in a list attribute.
fn setting(node: &Node, name: &str, axis: usize, default: usize) -> Option<usize> {
    node.ints(name).map_or(Some(default), |values| dim(*values.get(axis)?))
}

fn listed_or_all(listed: Option<&[i64]>, rank: usize) -> Option<Shape> {
    listed.map_or(Some((0..rank).collect()), |listed| axes(listed, rank))
}

fn pad(node: &Node, x: &[usize]) -> Option<Shape> {
    let pads = operand_or_attribute(node, 1, "pads")??;
    let axes = listed_or_all(operand_or_attribute(node, 3, "axes")?.as_deref(), x.len())?;
    let mut shape = Shape::from(x);
    for (i, &axis) in axes.iter().enumerate() {
        let added = pads.get(i)?.checked_add(*pads.get(i + axes.len())?)?;
        shape[axis] = dim(added.checked_add(x[axis] as i64)?)?;
    }
    Some(shape)
}

fn resize(node: &Node, x: &[usize]) -> Option<Shape> {
    if node.string("keep_aspect_ratio_policy").is_some_and(|policy| policy != "stretch")
        || node.string("coordinate_transformation_mode") == Some("tf_crop_and_resize")
    {
        return None;
    }
    let sizes = operand_or_attribute(node, 3, "sizes")?.filter(|sizes| !sizes.is_empty());
    let mut shape = Shape::from(x);
    for (i, axis) in listed_or_all(node.ints("axes"), x.len())?.into_iter().enumerate() {
        shape[axis] = match &sizes {
            Some(sizes) => dim(*sizes.get(i)?)?,
            None => {
                let scale = *node.input(2)?.constant()?.as_slice::<f32>().ok()?.get(i)?;
                // Engines differ where rounding the product to f32 carries it over an integer.
                let exact = (x[axis] as f64 * f64::from(scale)) as usize;
                (exact == (x[axis] as f32 * scale) as usize).then_some(exact)?
            }
        };
    }
    Some(shape)
}
