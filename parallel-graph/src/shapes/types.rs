//! The element types of the standard ops' results.

use crate::onnx::proto::ValueInfo;
use crate::{DType, Fact, Node};

/// The ops of `com.microsoft` whose results have the type of their first operand.
#[rustfmt::skip]
const SAME_TYPE: &[&str] = &[
    "Attention", "BiasGelu", "FastGelu", "FusedMatMul", "Gelu", "GroupQueryAttention",
    "MatMulNBits", "MultiHeadAttention", "QuickGelu", "RotaryEmbedding", "SkipLayerNormalization",
    "SkipSimplifiedLayerNormalization",
];

/// What is known of the result at `position`, apart from its shape.
pub(super) fn output(node: &Node, position: usize) -> Fact {
    let op = node.standard_op();
    let container = match op {
        "SequenceAt" | "SequenceLength" => false,
        "Optional" | "SplitToSequence" => true,
        "" if node.domain() == "ai.onnx.ml" => node.op() == "ZipMap",
        "Identity" => node.reads().any(|value| value.fact.container),
        _ => {
            op.starts_with("Sequence")
                || body_output(node, position).is_some_and(ValueInfo::is_container)
        }
    };
    Fact { dtype: dtype(node, position), shape: None, container }
}

fn body_output(node: &Node, position: usize) -> Option<&ValueInfo> {
    let condition = usize::from(node.standard_op() == "Loop");
    node.proto.bodies().next()?.output.get(position + condition)
}

fn dtype(node: &Node, position: usize) -> Option<DType> {
    let input = |index| node.input(index)?.fact.dtype;
    let named = |attribute| DType::from_code(node.int(attribute)?);
    // ONNX Runtime's own ops for transformers, which are too common to leave without types.
    let op = match (node.domain(), node.op()) {
        ("com.microsoft", "GatherBlockQuantized") => return input(2),
        // The cache may be quantised, and the scores of another type.
        ("com.microsoft", "GroupQueryAttention") if matches!(position, 1 | 2) => {
            return if node.input(position + 2).is_some() { input(position + 2) } else { input(0) };
        }
        ("com.microsoft", "MultiHeadAttention") if position == 3 => return None,
        ("com.microsoft", op) if SAME_TYPE.contains(&op) => {
            let is_statistic = op.starts_with("Skip") && matches!(position, 1 | 2);
            return if is_statistic { Some(DType::F32) } else { input(0) };
        }
        _ => node.standard_op(),
    };
    match (op, position) {
        ("" | "Constant" | "SequenceMap" | "Optional" | "OptionalGetElement", _) => None,
        ("If" | "Loop" | "Scan", _) => body_output(node, position)?.dtype(),
        ("Cast" | "BitCast", _) => named("to"),
        ("CastLike" | "Where", _) => input(1),
        ("OneHot", _) => input(2),
        ("QLinearConv" | "QLinearMatMul", _) => input(7),
        ("DequantizeLinear", _) => named("output_dtype").or(input(1)),
        ("QuantizeLinear", _) if node.input(2).is_some() => input(2),
        ("QuantizeLinear", _) => named("output_dtype").or(Some(DType::U8)),
        ("ConstantOfShape", _) => Some(node.tensor("value").map_or(DType::F32, |t| t.dtype())),
        ("EyeLike" | "Bernoulli" | "RandomNormalLike" | "RandomUniformLike", _) => {
            named("dtype").or(input(0))
        }
        ("RandomNormal" | "RandomUniform" | "SequenceEmpty", _) => {
            named("dtype").or(Some(DType::F32))
        }
        ("Multinomial", _) => named("dtype").or(Some(DType::I32)),
        ("BlackmanWindow" | "HammingWindow" | "HannWindow" | "MelWeightMatrix", _) => {
            named("output_datatype").or(Some(DType::F32))
        }
        ("LayerNormalization" | "SimplifiedLayerNormalization", 1..) => {
            named("stash_type").or(Some(DType::F32))
        }
        ("RMSNormalization" | "SimplifiedLayerNormalization", _) => input(1),
        ("BatchNormalization", 1..) => input(3),
        ("Attention", 2) => input(2),
        ("LinearAttention", 1) => input(3).or(input(0)),
        ("DynamicQuantizeLinear", 1) | ("TfIdfVectorizer", _) => Some(DType::F32),
        ("DynamicQuantizeLinear" | "ImageDecoder", _) => Some(DType::U8),
        ("ConvInteger" | "MatMulInteger", _) => Some(DType::I32),
        ("TopK" | "MaxPool" | "Unique" | "StringSplit", 1..) => Some(DType::I64),
        ("Shape" | "Size" | "NonZero" | "ArgMax" | "ArgMin" | "NonMaxSuppression", _)
        | ("SequenceLength", _) => Some(DType::I64),
        ("Equal" | "Less" | "LessOrEqual" | "Greater" | "GreaterOrEqual", _)
        | ("IsInf" | "IsNaN" | "RegexFullMatch" | "OptionalHasElement", _)
        | ("Dropout", 1) => {
            // Before version 10 the mask of a `Dropout` had the type of its input.
            if node.op() == "Dropout" && node.opset() < 10 { input(0) } else { Some(DType::Bool) }
        }
        _ => input(0),
    }
}
