//! Ops that work on images.

use super::*;
use crate::case::tensor;
use crate::generator::{Value, signed_all};
use parallel_graph::Attribute;

fn image(g: &mut Generator, types: &[DType]) -> Value {
    let (rank, dtype) = (g.pick(&[1, 2, 2, 2, 3]), g.pick(types));
    let mut shape = vec![g.len(1..=2), g.pick(&[1, 2, 3, 4, 8, 16])];
    shape.extend((0..rank).map(|_| g.len(3..=if rank == 3 { 5 } else { 12 })));
    g.reuse(dtype, &shape, |x| {
        types.contains(&x.dtype) && (3..=5).contains(&x.rank()) && !x.shape.contains(&0)
    })
}

/// Sets how a window slides over an image, and returns its size and strides.
fn window(g: &mut Generator, x: &Value, dilates: bool) -> (Vec<usize>, Vec<i64>) {
    let kernel = Vec::from_iter(x.shape[2..].iter().map(|&len| g.len(1..=len.min(4))));
    let list = |g: &mut Generator, name, most: i64| {
        let values = Vec::from_iter(kernel.iter().map(|_| g.int(1..=most)));
        g.set_ints(name, &values);
        values
    };
    let most = g.pick(&[1, 2, 3]);
    let strides = list(g, "strides", most);
    let automatic = if g.one_in(3) {
        g.maybe_text("auto_pad", "NOTSET VALID SAME_UPPER SAME_LOWER")
    } else {
        ""
    };
    if matches!(automatic, "" | "NOTSET") && !g.one_in(4) {
        let pads =
            Vec::from_iter(kernel.iter().chain(&kernel).map(|&len| g.int(0..=len as i64 - 1)));
        g.set_ints("pads", &pads);
    }
    if dilates && g.one_in(4) {
        list(g, "dilations", 2);
    }
    (kernel, strides)
}

fn groups(g: &mut Generator, channels: usize) -> usize {
    let groups = g.pick(&[1, 1, channels, if channels.is_multiple_of(2) { 2 } else { 1 }]);
    g.set_int("group", groups);
    groups
}

pub fn conv(g: &mut Generator) {
    let op =
        g.op(if g.float == F16 { "Conv" } else { "Conv Conv Conv Conv ConvInteger QLinearConv" });
    let x = if op == "Conv" { image(g, &[g.float]) } else { image(g, &[U8, U8, I8]) };
    let ((kernel, _), groups) = (window(g, &x, true), groups(g, x.shape[1]));
    let filters = groups * if groups > 2 { g.len(1..=2) } else { g.pick(&[1, 2, 3, 8, 17]) };
    if g.one_in(2) {
        g.set_ints("kernel_shape", &signed_all(&kernel));
    }
    if op == "QLinearConv" {
        quantisation(g, true, x.dtype, &[]);
    }
    let dtype = if op == "Conv" { x.dtype } else { g.pick(&[U8, I8]) };
    g.like(dtype, &[&[filters, x.shape[1] / groups], &kernel[..]].concat());
    match op {
        "Conv" => g.optionally(|g| g.weights(&[filters])),
        "ConvInteger" => [x.dtype, dtype]
            .into_iter()
            .for_each(|t| g.optionally(|g| quantisation(g, false, t, &[]))),
        _ => {
            let per_filter = if g.one_in(2) { vec![filters] } else { Vec::new() };
            g.given_between(F32, &per_filter, 0.05, 0.3);
            g.scalar(dtype, 2.0);
            quantisation(g, true, x.dtype, &[]);
            g.optionally(|g| g.like(I32, &[filters]));
        }
    }
}

pub fn conv_transpose(g: &mut Generator) {
    g.op("ConvTranspose");
    let x = image(g, &[F32]);
    let ((kernel, strides), groups, each) =
        (window(g, &x, true), groups(g, x.shape[1]), g.len(1..=3));
    g.weights(&[&[x.shape[1], each], &kernel[..]].concat());
    g.optionally(|g| g.weights(&[groups * each]));
    let extra = Vec::from_iter(strides.iter().map(|&stride| g.int(0..=stride - 1)));
    if g.one_in(3) {
        g.set_ints("output_padding", &extra);
    } else if g.one_in(5) {
        let full =
            |i: usize| (x.shape[i + 2] as i64 - 1) * strides[i] + kernel[i] as i64 + g.int(-2..=1);
        let shape = Vec::from_iter((0..kernel.len()).map(full));
        g.set_ints("output_shape", &shape);
    }
}

pub fn pool(g: &mut Generator) {
    let op = g
        .op("MaxPool MaxPool AveragePool AveragePool GlobalAveragePool GlobalMaxPool GlobalLpPool");
    let x = image(g, if op == "MaxPool" { &[F32, F32, F32, U8] } else { &[F32] });
    if op == "GlobalLpPool" {
        g.maybe_int("p", &[1, 2, 3]);
    }
    if op.starts_with("Global") {
        return;
    }
    let dilates = g.opset >= if op == "MaxPool" { 10 } else { 19 };
    let (kernel, _) = window(g, &x, dilates);
    g.set_ints("kernel_shape", &signed_all(&kernel));
    if g.opset >= 10 {
        g.maybe_flag("ceil_mode");
    }
    if op == "AveragePool" {
        g.maybe_flag("count_include_pad");
    } else if g.one_in(3) {
        g.maybe_flag("storage_order");
        g.outputs(2);
    }
}

pub fn resize(g: &mut Generator) {
    g.op("Resize");
    let x = image(g, &[F32]);
    let mode =
        g.maybe_text("mode", if g.opset < 11 { "nearest linear" } else { "nearest linear cubic" });
    let scale =
        |axis| if axis < 2 { 1.0 } else { g.pick(&[0.5, 0.6, 0.75, 1.0, 1.5, 2.0, 2.0, 3.0, 4.0]) };
    let mut scales = Vec::from_iter((0..x.rank()).map(scale));
    if g.opset < 11 {
        return g.given(tensor(F32, &[x.rank()], &scales));
    }
    let transform = g.maybe_text(
        "coordinate_transformation_mode",
        "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric tf_crop_and_resize",
    );
    g.maybe_text("nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil");
    if mode == "cubic" {
        g.maybe_float("cubic_coeff_a", &[-0.5]);
        g.maybe_flag("exclude_outside");
    }
    if transform == "tf_crop_and_resize" {
        // ONNX Runtime does not crop an axis that keeps its length.
        scales[2..]
            .iter_mut()
            .filter(|scale| (0.7..2.0).contains(*scale))
            .for_each(|scale| *scale = 2.0);
    }
    let mut first = 0;
    if g.opset >= 18 && g.one_in(3) {
        first = 2;
        g.set_ints("axes", &Vec::from_iter(2..x.rank() as i64));
        g.maybe_flag("antialias");
        g.maybe_text("keep_aspect_ratio_policy", "stretch not_larger not_smaller");
    }
    scales.drain(..first);
    let nothing =
        |g: &mut Generator| if g.opset < 13 { g.given(tensor(F32, &[0], &[])) } else { g.skip() };
    if transform == "tf_crop_and_resize" {
        let edge = |(end, axis): (f64, usize)| {
            if axis < 2 { end } else { end * 0.9 + g.pick(&[-0.1, 0.05, 0.25]) }
        };
        let edges =
            [0.0, 1.0].into_iter().flat_map(|end| (first..x.rank()).map(move |axis| (end, axis)));
        let roi = Vec::from_iter(edges.map(edge));
        g.given(tensor(F32, &[roi.len()], &roi));
        g.set("extrapolation_value", Attribute::Float(5.0));
    } else {
        nothing(g);
    }
    if g.one_in(2) {
        return g.given(tensor(F32, &[scales.len()], &scales));
    }
    nothing(g);
    let size = |(&len, scale): (&usize, &f64)| ((len as f64 * scale) as i64).max(1);
    g.list(&Vec::from_iter(x.shape[first..].iter().zip(&scales).map(size)));
}

pub fn grid_sample(g: &mut Generator) {
    g.op("GridSample");
    let x = image(g, &[F32]);
    let grid = [&x.shape[..1], &vec![3; x.rank() - 2], &[x.rank() - 2]].concat();
    g.given_between(F32, &grid, -1.4, 1.4);
    g.maybe_text(
        "mode",
        if g.opset >= 20 { "linear nearest cubic" } else { "bilinear nearest bicubic" },
    );
    g.maybe_text("padding_mode", "zeros border reflection");
    g.maybe_flag("align_corners");
}

pub fn suppress(g: &mut Generator) {
    g.op("NonMaxSuppression");
    let [batch, classes, boxes] = [2, 3, 12].map(|most| g.len(1..=most));
    g.given_between(F32, &[batch, boxes, 4], 0.1, 1.0);
    g.given_between(F32, &[batch, classes, boxes], 0.0, 1.0);
    g.optionally(|g| g.given_between(I64, &[1], 0.0, 6.0));
    (0..2).for_each(|_| g.optionally(|g| g.given_between(F32, &[1], 0.05, 0.6)));
    g.maybe_flag("center_point_box");
}
