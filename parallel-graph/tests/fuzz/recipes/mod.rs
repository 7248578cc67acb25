//! How to make a node of each op: its operands, and attributes drawn at random.

mod elementwise;
mod images;
mod layers;
mod movement;
mod tables;

use crate::case::Case;
use crate::generator::Generator;
use parallel_graph::DType::{self, *};
use {elementwise::*, images::*, layers::*, movement::*, tables::*};

const FLOAT: &[DType] = &[F32, F64];
const WIDE: &[DType] = &[F32, F64, I32, I64];
const INTEGER: &[DType] = &[I8, I16, I32, I64, U8, U16, U32, U64];
const NUMBER: &[DType] = &[F32, F64, I8, I16, I32, I64, U8, U16, U32, U64];
const ANY: &[DType] = &[F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, Bool];

/// The common ones are listed several times.
#[rustfmt::skip]
pub const RECIPES: &[fn(&mut Generator)] = &[
    unary, unary, unary, activation, activation, activation, binary, binary, binary, binary, binary,
    comparison, logic, division, pow, variadic, clip, select, cast, dropout, random, quantize,
    reshape, reshape, transpose, transpose, expand, concat, split, slice, slice, pad, gather,
    gather_elements, gather_nd, measure, create, filter, matrix, blocks, branch, scan,
    reduce, reduce, along_axis, softmax, softmax, normalise, layer_norm, matmul, matmul, gemm, einsum,
    attention, contrib_attention, rotary, recurrent, quantised_product, signal,
    conv, conv, conv_transpose, pool, resize, grid_sample, suppress, classical,
];

/// Those in which the rounding of f16 stays small.
pub const HALF_RECIPES: &[fn(&mut Generator)] =
    &[binary, reshape, transpose, expand, concat, slice, gather, softmax, matmul, gemm, conv, clip];

/// Whether an input may get another shape. ONNX Runtime does not check all that some ops require
/// of their operands, and would then read outside them.
pub fn may_reshape(case: &Case, input: &str) -> bool {
    let is_lax = |op: &str| {
        op.contains('.')
            || [
                "Attention",
                "Scatter",
                "Norm",
                "Quant",
                "Q",
                "Integer",
                "RNN",
                "GRU",
                "LSTM",
                "Rotary",
                "Conv",
                "Pool",
                "Resize",
                "Grid",
                "FT",
                "NonMax",
                "Pad",
            ]
            .iter()
            .any(|part| op.contains(part))
    };
    let is_operand =
        |inputs: &[std::string::String]| inputs.iter().skip(1).any(|name| name == input);
    !case
        .nodes
        .iter()
        .any(|node| is_lax(node.op) && (is_operand(&node.inputs) || node.op.contains('.')))
}
