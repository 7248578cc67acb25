//! What the `webgpu` device takes, of what the plugin has kernels for.

use super::faults;
use crate::DType::{self, Bool, F16, F32, I32, I64};
use crate::Node;
use crate::devices::allowlist::{self, Rule, allow, ensure};

const FLOAT: &[DType] = &[F32, F16];
const NUMBER: &[DType] = &[F32, F16, I32];
const ANY: &[DType] = &[F32, F16, I32, I64, Bool];

const MICROSOFT: &str = "com.microsoft";

#[rustfmt::skip]
const RULES: &[Rule] = &[
    allow("Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor Log Reciprocal Relu Sigmoid \
           Sin Sinh Softplus Sqrt Tan Tanh HardSwish", FLOAT),
    allow("Abs Neg", NUMBER),
    allow("Elu LeakyRelu ThresholdedRelu", FLOAT).attributes("alpha"),
    allow("HardSigmoid", FLOAT).attributes("alpha beta"),
    allow("Gelu", FLOAT).attributes("approximate=none|tanh"),
    allow("Not", &[Bool]),
    // Not `And`, which broadcasts wrongly.
    allow("Add Sub Mul Div Equal Less LessOrEqual Greater GreaterOrEqual", NUMBER).inputs(2),
    allow("Pow", FLOAT).inputs(2),
    allow("Max Min", NUMBER).variadic(),
    allow("Clip", FLOAT).inputs(3).attributes("min max"),
    allow("Where", &[Bool]).inputs(3),
    allow("Cast", ANY).attributes("to saturate"),
    allow("Identity", ANY),
    allow("Reshape", ANY).inputs(2).attributes("allowzero"),
    allow("Flatten", ANY).attributes("axis"),
    allow("Squeeze Unsqueeze", ANY).inputs(2).attributes("axes"),
    allow("Transpose", NUMBER).attributes("perm"),
    allow("Expand Tile", NUMBER).inputs(2),
    allow("Concat", NUMBER).variadic().attributes("axis"),
    allow("Split", NUMBER).inputs(2).outputs(usize::MAX).attributes("axis split num_outputs"),
    allow("Slice", NUMBER).inputs(5).attributes("starts ends axes"),
    // With a list of axes, its change of layout pads the wrong ones.
    allow("Pad", FLOAT).inputs(3).attributes("pads value mode=constant|reflect|edge"),
    allow("Gather GatherElements", NUMBER).inputs(2).attributes("axis"),
    allow("DepthToSpace", FLOAT).attributes("blocksize mode=DCR|CRD"),
    allow("ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare",
          FLOAT).inputs(2).attributes("axes keepdims noop_with_empty_axes=0"),
    allow("CumSum", FLOAT).inputs(2).attributes("exclusive reverse"),
    allow("Softmax", FLOAT).attributes("axis"),
    allow("BatchNormalization", FLOAT).inputs(5).attributes("epsilon momentum training_mode=0"),
    // Not `InstanceNormalization`, whose result depends on the nodes of that op that ran before.
    allow("LayerNormalization", FLOAT).inputs(3).attributes("axis epsilon stash_type=1"),
    allow("RMSNormalization SimplifiedLayerNormalization", FLOAT).inputs(2)
        .attributes("axis epsilon stash_type=1"),
    allow("MatMul", FLOAT).inputs(2),
    allow("Gemm", FLOAT).inputs(3).attributes("alpha beta transA transB"),
    // In f16 its sums lose too many digits.
    allow("Conv", &[F32]).inputs(3).attributes("auto_pad=NOTSET dilations group kernel_shape pads strides"),
    allow("ConvTranspose", FLOAT).inputs(3)
        .attributes("auto_pad=NOTSET dilations group=1 kernel_shape pads strides output_padding"),
    allow("AveragePool MaxPool", FLOAT).attributes(
        "auto_pad=NOTSET ceil_mode=0 count_include_pad dilations=1 kernel_shape pads strides storage_order=0"),
    allow("GlobalAveragePool GlobalMaxPool", FLOAT),
    allow("Gelu", FLOAT).domain(MICROSOFT),
    allow("BiasGelu FastGelu", FLOAT).domain(MICROSOFT).inputs(2),
    allow("QuickGelu", FLOAT).domain(MICROSOFT).attributes("alpha"),
    allow("MatMulNBits", FLOAT).domain(MICROSOFT).inputs(4).attributes("K N bits=4 block_size"),
];

/// The reason why a node is declined, if it is.
pub(super) fn check(node: &Node) -> Result<(), String> {
    allowlist::find(RULES, node)?;
    let untested = |is: bool, what: &str| ensure(!is, || format!("{what} is not tested"));
    let mut shapes = node.values().filter_map(|value| value.fact.shape());
    untested(shapes.any(|shape| shape.contains(&0)), "an empty tensor")?;
    let x = node.input_shape(0);
    match node.standard_op() {
        "Softmax" if node.opset() < 13 => {
            let axis = node.int("axis").unwrap_or(1);
            untested(axis != -1 && x.is_none_or(|x| x.len() as i64 - 1 != axis), "flattening")
        }
        // The plugin ends the process on it.
        "Gemm" if node.input(2).is_some() => {
            untested(node.input_shape(2).is_none_or(<[_]>::is_empty), "a scalar to add")
        }
        "Conv" => {
            let (Some(x), Some(w)) = (x, node.input_shape(1)) else {
                return untested(true, "an operand of unknown shape");
            };
            let (Some(image), [filters, channels, kernel @ ..]) = (x.get(2..), w) else {
                return untested(true, "this rank");
            };
            // It reads such channels three at a time, which is right only if there are three.
            let in_threes = *channels > 3 && channels % 3 == 0 && channels % 4 != 0;
            let is_grouped = node.int("group").is_some_and(|groups| groups > 1);
            untested(in_threes && filters % 4 == 0 && !is_grouped, "this number of channels")?;
            // Where the kernel is as large as the image or is one pixel, it overlooks some padding.
            let is_plain = kernel == image || kernel.iter().all(|&len| len == 1);
            let pads = node.ints("pads").unwrap_or_default().iter().any(|&pad| pad != 0);
            untested(is_plain && pads, "padding for such a kernel")
        }
        "Slice" if node.input(4).is_some() => {
            let strides = x.and_then(|x| crate::shapes::slice(node, x));
            untested(strides.is_none_or(|all| all.iter().any(|s| s.step < 0)), "a backward step")
        }
        _ => faults::check(node),
    }
}
