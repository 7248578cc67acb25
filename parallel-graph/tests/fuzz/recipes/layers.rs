//! Reductions, normalisation, products, attention and recurrent ops.

use super::*;
use crate::case::tensor;
use parallel_graph::Attribute;
use std::string::String;

pub fn reduce(g: &mut Generator) {
    let op = g.op(
        "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd \
         ReduceSum ReduceSumSquare",
    );
    let types = if op.contains("Log") {
        FLOAT
    } else if op.ends_with(['x', 'n']) {
        ANY
    } else {
        WIDE
    };
    let (x, since) = (g.of(types, 1..=4), if op == "ReduceSum" { 13 } else { 18 });
    g.maybe_int("keepdims", &[0, 1]);
    if !g.one_in(5) {
        let axes = g.axes(x.rank());
        g.list_since(since, "axes", &axes);
    }
    if g.opset >= since {
        g.maybe_flag("noop_with_empty_axes");
    }
}

pub fn along_axis(g: &mut Generator) {
    let (op, x) = (g.op("ArgMax ArgMin TopK CumSum"), g.of(NUMBER, 1..=4));
    let (axis, spelled) = g.axis(x.rank());
    match op {
        "CumSum" => {
            let dtype = g.pick(&[I32, I64]);
            g.scalar(dtype, spelled as f64);
            g.maybe_flag("exclusive");
            g.maybe_flag("reverse");
        }
        "TopK" => {
            let k = g.int(0..=x.shape[axis] as i64);
            g.list(&[k]);
            g.set_int("axis", spelled);
            g.maybe_int("largest", &[0, 1]);
            g.outputs(2);
        }
        _ => {
            g.maybe_int("axis", &[spelled]);
            g.maybe_int("keepdims", &[0, 1]);
            g.maybe_flag("select_last_index");
        }
    }
}

pub fn softmax(g: &mut Generator) {
    g.op(if g.float == F16 { "Softmax" } else { "Softmax Softmax LogSoftmax Hardmax" });
    let x = g.of(FLOAT, 1..=4);
    let axis = g.axis(x.rank()).1;
    g.maybe_int("axis", &[axis]);
}

pub fn normalise(g: &mut Generator) {
    let op = g
        .op("BatchNormalization BatchNormalization InstanceNormalization GroupNormalization \
         LpNormalization MeanVarianceNormalization LRN");
    if op == "MeanVarianceNormalization" {
        // Engines differ on a variance of zero.
        let axes = g.axes(4);
        g.set_ints("axes", &axes);
        return g.given_between(F32, &[5, 6, 5, 7], -2.0, 2.0);
    }
    let x = g.floats(if op == "LRN" { 4..=4 } else { 2..=5 });
    let channels = [x.shape[1]];
    match op {
        "LpNormalization" => {
            let axis = g.axis(x.rank()).1;
            g.maybe_int("axis", &[axis]);
            g.maybe_int("p", &[1, 2]);
        }
        "LRN" => {
            let size = g.pick(&[1, 3, 5]);
            g.set_int("size", size);
            ["alpha", "beta", "bias"].into_iter().for_each(|name| g.maybe_float(name, &[0.5, 2.0]));
        }
        _ => {
            g.maybe_float("epsilon", &[1e-3, 0.1]);
            (0..2).for_each(|_| g.weights(&channels));
            if op == "GroupNormalization" {
                let groups = g.pick(&[1, 2, channels[0]]);
                g.set_int("num_groups", groups);
            } else if op == "BatchNormalization" {
                g.weights(&channels);
                g.given_between(F32, &channels, 0.1, 2.0);
            }
        }
    }
}

pub fn layer_norm(g: &mut Generator) {
    let op = g
        .op("LayerNormalization LayerNormalization RMSNormalization SimplifiedLayerNormalization \
         com.microsoft.SkipLayerNormalization com.microsoft.SkipSimplifiedLayerNormalization");
    g.maybe_float("epsilon", &[1e-3, 0.1]);
    if op.contains("Skip") {
        let x = g.floats(3..=3);
        g.weights(&x.shape);
        g.weights(&x.shape[2..]);
        (0..2 - usize::from(op.contains("Simplified")))
            .for_each(|_| g.optionally(|g| g.weights(&x.shape[2..])));
        if g.one_in(2) {
            g.some_outputs(&[true, false, false, true]);
        }
        return;
    }
    let x = g.floats(1..=4);
    let (axis, spelled) = g.axis(x.rank());
    g.set_int("axis", spelled);
    g.weights(&x.shape[axis..]);
    if op == "LayerNormalization" {
        g.optionally(|g| g.weights(&x.shape[axis..]));
        let count = g.pick(&[1, 1, 3]);
        g.outputs(count);
    }
}

pub fn matmul(g: &mut Generator) {
    g.op("MatMul");
    let x = g.of(WIDE, 1..=4);
    let (batch, matrix) = x.shape.split_at(x.rank().saturating_sub(2));
    let mut shape = if g.one_in(2) { Vec::new() } else { g.narrower(batch) };
    let (free, on_the_left) = (g.shape(1)[0], g.one_in(4));
    match (on_the_left, g.one_in(8)) {
        (true, false) => shape.extend([free, matrix[0]]),
        (false, false) => shape.extend([matrix[matrix.len() - 1], free]),
        (_, true) => shape = vec![matrix[if on_the_left { 0 } else { matrix.len() - 1 }]],
    }
    g.like(x.dtype, &shape);
    if on_the_left {
        g.swap_operands();
    }
}

pub fn gemm(g: &mut Generator) {
    g.op("Gemm");
    let (x, n) = (g.of(FLOAT, 2..=2), g.shape(1)[0]);
    let [m, k] = if g.maybe_flag("transA") { [1, 0] } else { [0, 1] }.map(|axis| x.shape[axis]);
    let b = if g.maybe_flag("transB") { [n, k] } else { [k, n] };
    g.like(x.dtype, &b);
    let c = g.narrower(&[m, n]);
    g.optionally(|g| g.like(x.dtype, &c));
    ["alpha", "beta"].into_iter().for_each(|name| g.maybe_float(name, &[0.0, 0.5, 1.0, -2.0]));
}

pub fn einsum(g: &mut Generator) {
    g.op("Einsum");
    let x = g.of(FLOAT, 1..=4);
    let lens = [&x.shape[..], &g.shape(2)].concat();
    let some = |g: &mut Generator, among: usize| {
        let (axes, count) = (g.shuffled(among), g.len(0..=among.min(4)));
        axes[..count].to_vec()
    };
    let mut terms = vec![Vec::from_iter(0..x.rank())];
    for _ in 0..g.pick(&[0, 1, 1, 1, 2]) {
        terms.push(some(g, lens.len()));
        g.like(x.dtype, &Vec::from_iter(terms[terms.len() - 1].iter().map(|&axis| lens[axis])));
    }
    let mut result = some(g, lens.len());
    result.retain(|axis| terms.concat().contains(axis));
    let spell =
        |axes: &Vec<usize>| String::from_iter(axes.iter().map(|&axis| (b'a' + axis as u8) as char));
    let mut equation = Vec::from_iter(terms.iter().map(spell)).join(",");
    if !g.one_in(6) {
        equation += &format!("->{}", spell(&result));
    }
    if g.one_in(6) && equation.matches('a').count() == equation.split([',', '>']).count() {
        equation = equation.replace('a', "...");
    }
    g.set("equation", Attribute::String(equation));
}

pub fn attention(g: &mut Generator) {
    g.op("Attention");
    let [batch, groups, share, queries, keys] = [2, 2, 3, 4, 5].map(|most| g.len(1..=most));
    let (size, value_size, merged) = (g.pick(&[2, 8]), g.pick(&[3, 8]), g.one_in(2));
    for (heads, len, size) in
        [(groups * share, queries, size), (groups, keys, size), (groups, keys, value_size)]
    {
        let shape =
            if merged { vec![batch, len, heads * size] } else { vec![batch, heads, len, size] };
        g.given_between(F32, &shape, -2.0, 2.0);
    }
    if merged {
        g.set_int("q_num_heads", groups * share);
        g.set_int("kv_num_heads", groups);
    }
    let past = g.pick(&[0, 0, 1, 3]);
    let mask = [g.narrower(&[batch, groups * share]), vec![queries, past + keys]].concat();
    g.optionally(|g| {
        if g.one_in(2) { g.like(Bool, &mask) } else { g.given_between(F32, &mask, -2.0, 2.0) }
    });
    if past > 0 {
        [size, value_size]
            .into_iter()
            .for_each(|size| g.given_between(F32, &[batch, groups, past, size], -2.0, 2.0));
        g.outputs(3);
    }
    g.maybe_flag("is_causal");
    g.maybe_float("scale", &[0.2, 1.0]);
}

pub fn contrib_attention(g: &mut Generator) {
    let op = g.op("com.microsoft.MultiHeadAttention com.microsoft.GroupQueryAttention");
    let [batch, groups, share, queries] = [2, 2, 3, 4].map(|most| g.len(1..=most));
    let (heads, size) = (groups * share, 16);
    let operand = |g: &mut Generator, shape: &[usize]| g.given_between(F32, shape, -2.0, 2.0);
    g.set_int("num_heads", heads);
    g.maybe_float("scale", &[0.2, 1.0]);
    operand(g, &[batch, queries, heads * size]);
    if op.contains("Multi") {
        let keys = if g.maybe_flag("unidirectional") { queries } else { g.len(1..=5) };
        (0..2).for_each(|_| operand(g, &[batch, keys, heads * size]));
        (0..2).for_each(|_| g.skip());
        g.optionally(|g| operand(g, &[1, heads, queries, keys]));
        let count = g.pick(&[1, 3]);
        return g.outputs(count);
    }
    g.set_int("kv_num_heads", groups);
    (0..2).for_each(|_| operand(g, &[batch, queries, groups * size]));
    let past = g.pick(&[0, 2, 5]);
    // The cache is either as long as the past, or a buffer with room to spare.
    let (total, held) = (past + queries, g.pick(&[past, past, past + queries + 2]));
    (0..2).for_each(|_| operand(g, &[batch, groups, held, size]));
    let shortest = if past == 0 { 1 } else { queries + 1 };
    let last = |b| if b == 0 || g.one_in(2) { total } else { g.len(shortest..=total) } as f64 - 1.0;
    let lens = Vec::from_iter((0..batch).map(last));
    g.given(tensor(I32, &[batch], &lens));
    g.scalar(I32, total as f64);
    let rotates = g.maybe_flag("do_rotary");
    (0..2).for_each(|_| if rotates { operand(g, &[16, size / 2]) } else { g.skip() });
    g.skip();
    g.optionally(|g| operand(g, &[batch, 1, queries, total]));
    g.maybe_int("local_window_size", &[-1, 1, 3]);
    g.outputs(3);
}

pub fn rotary(g: &mut Generator) {
    let is_standard = g.op("RotaryEmbedding com.microsoft.RotaryEmbedding") == "RotaryEmbedding";
    let ([batch, heads, len], size) = ([2, 3, 4].map(|most| g.len(1..=most)), 8);
    let shape =
        if g.one_in(2) { vec![batch, heads, len, size] } else { vec![batch, len, heads * size] };
    g.weights(&shape);
    g.set_int("num_heads", heads);
    g.maybe_flag("interleaved");
    let half = match g.maybe_int("rotary_embedding_dim", &[4, 8]) {
        0 => size / 2,
        dim => dim as usize / 2,
    };
    let has_positions = !is_standard || g.one_in(2);
    let positions = |g: &mut Generator| g.given_between(I64, &[batch, len], 0.0, 9.0);
    if !is_standard {
        positions(g);
    }
    let table = if has_positions { vec![9, half] } else { vec![batch, len, half] };
    (0..2).for_each(|_| g.given_between(F32, &table, -1.0, 1.0));
    if is_standard && has_positions {
        positions(g);
    }
}

pub fn recurrent(g: &mut Generator) {
    let (op, x) = (g.op("RNN GRU LSTM"), g.floats(3..=3));
    let (gates, hidden) = (
        match op {
            "RNN" => 1,
            "GRU" => 3,
            _ => 4,
        },
        g.len(1..=5),
    );
    let directions =
        1 + usize::from(g.maybe_text("direction", "forward reverse bidirectional").len() > 7);
    let operand = |g: &mut Generator, rest: &[usize]| {
        g.given_between(F32, &[&[directions], rest].concat(), -0.5, 0.5)
    };
    g.set_int("hidden_size", hidden);
    operand(g, &[gates * hidden, x.shape[2]]);
    operand(g, &[gates * hidden, hidden]);
    g.optionally(|g| operand(g, &[2 * gates * hidden]));
    let shortest = g.pick(&[1, x.shape[0], x.shape[0], x.shape[0]]) as f64;
    g.optionally(|g| g.given_between(I32, &x.shape[1..2], shortest, x.shape[0] as f64 + 1.0));
    (0..1 + gates / 4).for_each(|_| g.optionally(|g| operand(g, &[x.shape[1], hidden])));
    match op {
        "GRU" => _ = g.maybe_flag("linear_before_reset"),
        "LSTM" => g.optionally(|g| operand(g, &[3 * hidden])),
        _ if g.one_in(3) => {
            let name = g.pick(&["Tanh", "Relu"]);
            g.set("activations", Attribute::Strings(vec![name.into(); directions]));
        }
        _ => {}
    }
    if g.one_in(10) {
        g.maybe_float("clip", &[0.3]);
    }
    let count = g.len(1..=2 + gates / 4);
    g.outputs(count);
}

/// Adds a zero point, after a scale if `scaled`.
pub fn quantisation(g: &mut Generator, scaled: bool, dtype: DType, shape: &[usize]) {
    if scaled {
        g.given_between(F32, shape, 0.05, 0.3);
    }
    g.given_between(dtype, shape, 0.0, 9.0);
}

pub fn quantised_product(g: &mut Generator) {
    let (op, n) =
        (g.op("MatMulInteger QLinearMatMul com.microsoft.MatMulNBits"), g.shape(1)[0].max(1));
    if op.contains("NBits") {
        let (block, blocks, rows) = (g.pick(&[16, 32, 64]), g.len(1..=3), g.len(1..=5));
        g.given_between(F32, &[1, rows, block * blocks], -2.0, 2.0);
        g.given_between(U8, &[n, blocks, block / 2], 0.0, 256.0);
        g.given_between(F32, &[n * blocks], -0.3, 0.3);
        g.optionally(|g| g.given_between(U8, &[n * blocks.div_ceil(2)], 0.0, 256.0));
        g.skip();
        g.optionally(|g| g.given_between(F32, &[n], -1.0, 1.0));
        let sizes = [("K", block * blocks), ("N", n), ("bits", 4), ("block_size", block)];
        return sizes.into_iter().for_each(|(name, size)| g.set_int(name, size));
    }
    let (x, dtype, scaled) = (g.of(&[U8, I8], 2..=3), g.pick(&[U8, I8]), op == "QLinearMatMul");
    let per_column = if g.one_in(3) { vec![n] } else { Vec::new() };
    if scaled {
        quantisation(g, true, x.dtype, &[]);
    }
    g.like(dtype, &[x.shape[x.rank() - 1], n]);
    if scaled {
        quantisation(g, true, dtype, &per_column);
        quantisation(g, true, x.dtype, &[]);
    } else {
        g.optionally(|g| quantisation(g, false, x.dtype, &[]));
        g.optionally(|g| quantisation(g, false, dtype, &per_column));
    }
}

pub fn signal(g: &mut Generator) {
    let (len, parts) = (g.pick(&[4, 7, 8, 12, 16]), g.len(1..=2));
    match g.op("DFT DFT STFT STFT HannWindow HammingWindow BlackmanWindow MelWeightMatrix") {
        "DFT" => {
            g.weights(&[2, len, 3, parts]);
            let (axis, length) = (g.pick(&[1, 2, -2]), g.int(2..=9));
            g.optionally(|g| g.scalar(I64, length as f64));
            if g.opset >= 20 {
                g.optionally(|g| g.scalar(I64, axis as f64))
            } else {
                g.maybe_int("axis", &[axis]);
            }
            if !g.maybe_flag("inverse") && parts == 1 {
                g.maybe_flag("onesided");
            }
        }
        "STFT" => {
            g.weights(&[2, 40, 1]);
            let step = g.int(1..=9);
            g.scalar(I64, step as f64);
            g.optionally(|g| g.given_between(F32, &[len], 0.0, 1.0));
            g.optionally(|g| g.scalar(I64, len as f64));
            g.maybe_int("onesided", &[0, 1]);
        }
        "MelWeightMatrix" => {
            [g.int(2..=8), 4 * len as i64, 8000].into_iter().for_each(|n| g.scalar(I64, n as f64));
            [g.pick(&[0.0, 120.0]), 3500.0].into_iter().for_each(|hertz| g.scalar(F32, hertz));
        }
        _ => {
            g.scalar(I64, len as f64);
            g.maybe_int("periodic", &[0, 1]);
        }
    }
}
