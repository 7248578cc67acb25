//! Ops that move, pick or make elements, and control flow.

use super::*;
use crate::case::tensor;
use crate::generator::signed_all;
use parallel_graph::{Attribute, GraphBuilder, Tensor};

pub fn reshape(g: &mut Generator) {
    let (op, x) = (g.op("Reshape Reshape Flatten Squeeze Unsqueeze"), g.of(ANY, 1..=5));
    match op {
        "Flatten" => {
            let axis = if g.one_in(5) { x.rank() as i64 } else { g.axis(x.rank()).1 };
            g.set_int("axis", axis);
        }
        "Squeeze" => {
            let mut axes = g.axes(x.rank());
            axes.retain(|axis| x.shape[axis.rem_euclid(x.rank() as i64) as usize] == 1);
            if !axes.is_empty() {
                g.list_since(13, "axes", &axes);
            }
        }
        "Unsqueeze" => {
            let rank = x.rank() + g.len(1..=2);
            let axes = g.shuffled(rank);
            let axes = Vec::from_iter(axes[x.rank()..].iter().map(|&axis| g.signed(axis, rank)));
            g.list_since(13, "axes", &axes);
        }
        _ => {
            let mut shape = Vec::from_iter(g.shuffled(x.rank()).iter().map(|&i| x.shape[i] as i64));
            if shape.len() > 1 && g.one_in(2) {
                shape[0] *= shape.pop().unwrap();
            } else if shape[0] % 2 == 0 {
                shape[0] /= 2;
                shape.push(2);
            }
            let (at, keeps_first) = (g.len(0..=shape.len()), shape[0] == x.shape[0] as i64);
            shape[0] *= i64::from(!keeps_first || g.one_in(2));
            shape.get_mut(at).into_iter().for_each(|len| *len = -1);
            g.list(&shape);
            if g.opset >= 14 {
                g.maybe_int("allowzero", &[0, 0, 1]);
            }
        }
    }
}

pub fn transpose(g: &mut Generator) {
    g.op("Transpose");
    let x = g.of(ANY, 1..=5);
    if !g.one_in(5) {
        let order = signed_all(&g.shuffled(x.rank()));
        g.set_ints("perm", &order);
    }
}

pub fn expand(g: &mut Generator) {
    let (op, x) = (g.op("Expand Expand Tile"), g.of(ANY, 1..=4));
    let mut len = |&own: &usize| match own {
        _ if op == "Tile" => g.pick(&[1, 1, 1, 2, 2, 3, 0]),
        1 => g.int(1..=5),
        _ => g.pick(&[1, own as i64]),
    };
    let mut shape = Vec::from_iter(x.shape.iter().map(&mut len));
    if op == "Expand" && g.one_in(3) {
        shape.insert(0, 2);
    }
    g.list(&shape);
}

pub fn concat(g: &mut Generator) {
    g.op("Concat");
    let mut x = g.of(ANY, 1..=4);
    let (axis, spelled) = g.axis(x.rank());
    g.set_int("axis", spelled);
    for _ in 0..g.len(0..=2) {
        x.shape[axis] = g.pick(&[x.shape[axis], x.shape[axis], 0, 1, 3]);
        g.like(x.dtype, &x.shape);
    }
}

pub fn split(g: &mut Generator) {
    g.op("Split");
    let x = g.of(ANY, 1..=4);
    let ((axis, spelled), parts) = (g.axis(x.rank()), g.len(2..=3));
    g.set_int("axis", spelled);
    g.outputs(parts);
    if g.one_in(2) {
        let mut lens = vec![0; parts];
        (0..x.shape[axis]).for_each(|_| lens[g.len(0..=parts - 1)] += 1);
        g.list_since(13, "split", &lens);
    } else if g.opset >= 18 {
        g.set_int("num_outputs", parts);
    }
}

pub fn slice(g: &mut Generator) {
    g.op("Slice");
    let x = g.of(ANY, 1..=4);
    let axes = g.axes(x.rank());
    let steps = Vec::from_iter(axes.iter().map(|_| g.pick(&[1, 1, 1, 2, 2, 3, -1, -2])));
    let mut bounds = [Vec::new(), Vec::new()];
    for &step in &steps {
        let (low, high) = (g.pick(&[0, 0, 1, -2, -3, -99]), g.pick(&[i64::MAX, 99, 99, -1, 2, 3]));
        let forwards = step > 0 || g.opset < 10;
        bounds[0].push(if forwards { low } else { high });
        bounds[1].push(if forwards { high } else { g.pick(&[low, i64::MIN]) });
    }
    g.list_since(10, "starts", &bounds[0]);
    g.list_since(10, "ends", &bounds[1]);
    g.list_since(10, "axes", &axes);
    if g.opset >= 10 && steps.iter().any(|&step| step != 1) {
        g.list(&steps);
    }
}

pub fn pad(g: &mut Generator) {
    g.op("Pad");
    let x = g.of(ANY, 1..=4);
    let mode = g.maybe_text("mode", "constant reflect edge wrap");
    let axes = (g.opset >= 18 && g.one_in(2)).then(|| g.axes(x.rank()));
    let all = axes.clone().unwrap_or_else(|| (0..x.rank() as i64).collect());
    let len = |axis: &i64| x.shape[axis.rem_euclid(x.rank() as i64) as usize] as i64;
    // Only constant padding may reach further than the axis is long, or meet cropping.
    let is_constant = matches!(mode, "" | "constant");
    let mut pad = |len: i64| match is_constant {
        true => g.pick(&[0, 0, 1, 2, if len > 2 { -1 } else { 0 }]),
        false => g.int(0..=(len - 1).clamp(0, 3)),
    };
    let pads = Vec::from_iter(all.iter().chain(&all).map(len).map(&mut pad));
    g.list_since(11, "pads", &pads);
    if g.opset < 11 {
        return g.maybe_float("value", &[1.5]);
    }
    g.optionally(|g| g.scalar(x.dtype, 3.0));
    axes.into_iter().for_each(|axes| g.list(&axes));
}

fn indices(g: &mut Generator, dtype: DType, shape: &[usize], len: usize) {
    let low = if g.opset >= 11 && g.one_in(2) { -(len as f64) } else { 0.0 };
    g.given_between(dtype, shape, low, len as f64);
}

pub fn gather(g: &mut Generator) {
    g.op("Gather");
    let x = g.of(ANY, 1..=4);
    let ((axis, spelled), rank, dtype) = (g.axis(x.rank()), g.len(0..=2), g.pick(&[I32, I64]));
    let shape = g.shape(rank);
    g.set_int("axis", spelled);
    indices(g, dtype, &shape, x.shape[axis]);
}

fn reduction(g: &mut Generator) {
    if g.opset >= 16 {
        g.maybe_text("reduction", "none add mul min max");
    }
}

pub fn gather_elements(g: &mut Generator) {
    let (op, x) = (g.op("GatherElements ScatterElements Scatter"), g.of(ANY, 1..=3));
    let (axis, spelled) = g.axis(x.rank());
    let mut shape = Vec::from_iter(x.shape.iter().map(|&len| g.pick(&[len, len, len.div_ceil(2)])));
    // What a repeated index scatters is left open.
    shape[axis] = if op == "GatherElements" { g.len(1..=4) } else { 1 };
    g.set_int("axis", spelled);
    let dtype = g.pick(&[I32, I64]);
    indices(g, dtype, &shape, x.shape[axis]);
    if op != "GatherElements" {
        g.like(x.dtype, &shape);
        reduction(g);
    }
}

pub fn gather_nd(g: &mut Generator) {
    let (op, x) = (g.op("GatherND ScatterND"), g.of(ANY, 2..=4));
    let gathers = op == "GatherND";
    let batch =
        if gathers && g.opset >= 12 { g.maybe_int("batch_dims", &[0, 1]) as usize } else { 0 };
    let (depth, count) = (g.len(1..=x.rank() - batch), if gathers { g.len(1..=3) } else { 1 });
    let shortest = *x.shape[batch..][..depth].iter().min().unwrap();
    indices(g, I64, &[&x.shape[..batch], &[count, depth]].concat(), shortest);
    if !gathers {
        g.like(x.dtype, &[&[count], &x.shape[depth..]].concat());
        reduction(g);
    }
}

pub fn measure(g: &mut Generator) {
    let op = g.op("Shape Shape Size");
    g.of(ANY, 0..=4);
    if op == "Shape" && g.opset >= 15 {
        g.maybe_int("start", &[-9, -1, 0, 1]);
        g.maybe_int("end", &[-1, 2, 9]);
    }
}

pub fn create(g: &mut Generator) {
    let dtype = g.pick(WIDE);
    match g.op("ConstantOfShape Range OneHot") {
        "Range" => {
            let sign = g.pick(&[1.0, 1.0, -1.0]);
            let step = g.pick(&[1.0, 2.0, if FLOAT.contains(&dtype) { 0.25 } else { 3.0 }]);
            for value in [g.int(-3..=3) as f64, g.int(0..=12) as f64, step] {
                g.scalar(dtype, sign * value);
            }
        }
        "OneHot" => {
            let x = g.of(&[I32, I64], 1..=3);
            let (depth, axis) = (g.int(1..=7), g.axis(x.rank() + 1).1);
            g.scalar(I64, depth as f64);
            g.like(dtype, &[2]);
            g.maybe_int("axis", &[axis]);
        }
        _ => {
            let rank = g.len(0..=3);
            let shape = signed_all(&g.shape(rank));
            g.list(&shape);
            if g.one_in(2) {
                g.set("value", Attribute::Tensor(tensor(dtype, &[1], &[3.0])));
            }
        }
    }
}

/// Ops whose data decides their shape.
pub fn filter(g: &mut Generator) {
    let (op, x) = (g.op("NonZero Compress"), g.of(ANY, 1..=3));
    if op == "Compress" {
        let (axis, spelled) = g.axis(x.rank());
        g.maybe_int("axis", &[spelled]);
        g.like(Bool, &[x.shape[axis]]);
    }
}

pub fn matrix(g: &mut Generator) {
    let (op, k) = (g.op("Trilu EyeLike"), g.int(-3..=3));
    if op == "Trilu" {
        g.of(WIDE, 2..=4);
        g.maybe_int("upper", &[0, 1]);
        g.optionally(|g| g.scalar(I64, k as f64));
    } else {
        g.of(WIDE, 2..=2);
        g.maybe_int("k", &[k]);
        g.maybe_int("dtype", &[F32 as i64, I64 as i64]);
    }
}

pub fn blocks(g: &mut Generator) {
    let (op, size) = (g.op("DepthToSpace SpaceToDepth"), g.len(1..=3));
    let is_deep = op == "DepthToSpace";
    let shape = if is_deep { [2, 2 * size * size, 3, 2] } else { [2, 3, size, 2 * size] };
    let fits = |shape: &[usize]| match *shape {
        [_, channels, _, _] if is_deep => channels % (size * size) == 0,
        [_, _, height, width] => height % size == 0 && width % size == 0,
        _ => false,
    };
    g.reuse(F32, &shape, |x| fits(&x.shape));
    g.set_int("blocksize", size);
    if is_deep && g.opset >= 11 {
        g.maybe_text("mode", "DCR CRD");
    }
}

pub fn branch(g: &mut Generator) {
    g.op("If");
    g.like(Bool, &[]);
    let x = g.floats(1..=3);
    g.capture();
    for name in ["then_branch", "else_branch"] {
        let [a, b, c] = ["a", "b", "c"].map(|part| format!("{} {name} {part}", g.rng.u32(..)));
        let body = GraphBuilder::new(g.opset).constant(&c, &g.data(F32, &[1]));
        let body = body.node(g.pick(&["Tanh", "Relu", "Abs"]), &[&x.name], &[&a]);
        let body = body.node(g.pick(&["Sub", "Mul"]), &[&c, &a], &[&b]);
        g.set(name, Attribute::Graph(body.output(&b, F32)));
    }
}

pub fn scan(g: &mut Generator) {
    g.op("Scan");
    let mut row = g.shape(2);
    row.iter_mut().for_each(|len| *len = (*len).max(1));
    let (axis, spelled) = g.axis(3);
    g.weights(&row);
    let steps = g.len(1..=4);
    g.weights(&[&row[..axis], &[steps], &row[axis..]].concat());
    let (like, id) = (Tensor::zeros(F32, &row).unwrap(), g.rng.u32(..));
    let [sum, x, next, y] = ["sum", "x", "next", "y"].map(|name| format!("{id} {name}"));
    let declare = |body, name: &&std::string::String| crate::case::declare(body, name, &like, true);
    let body = [&sum, &x].iter().fold(GraphBuilder::new(g.opset), declare);
    let body = body.node("Sub", &[&x, &sum], &[&next]).node("Neg", &[&next], &[&y]);
    g.set("body", Attribute::Graph(body.output(&next, F32).output(&y, F32)));
    g.set_int("num_scan_inputs", 1);
    g.set_ints("scan_input_axes", &[spelled]);
    let settings = [g.int(0..=1), g.int(0..=1), g.axis(3).1];
    let names = ["scan_input_directions", "scan_output_directions", "scan_output_axes"];
    names.into_iter().zip(settings).for_each(|(name, value)| g.set_ints(name, &[value]));
    g.outputs(2);
}
