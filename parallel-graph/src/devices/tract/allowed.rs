//! What the `tract` device takes.
//!
//! f16 is allowed only where elements are moved or cast. The rest is offered again as f32.

use super::tensor::datum_type;
use crate::DType::{self, *};
use crate::Node;
use crate::devices::allowlist::{self, Rule, allow, ensure, pads_to_same};
use crate::devices::resize;
use std::string::String;

const SINGLE: &[DType] = &[F32];
const FLOAT: &[DType] = &[F32, F64];
const WIDE: &[DType] = &[F32, F64, I32, I64];
const SIGNED: &[DType] = &[F32, F64, I8, I16, I32, I64];
const NUMBER: &[DType] = &[F32, F64, I8, I16, I32, I64, U8, U16, U32, U64];
const INTEGER: &[DType] = &[I8, I16, I32, I64, U8, U16, U32, U64];
const BYTE: &[DType] = &[I8, U8];
const INDEX: &[DType] = &[I32, I64];
const EXACT: &[DType] = &[F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, Bool];
const ANY: &[DType] = &[F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, Bool, F16];

const MICROSOFT: &str = "com.microsoft";
const ML: &str = "ai.onnx.ml";

macro_rules! window {
    ($more:literal) => {
        concat!(
            "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations kernel_shape pads strides ",
            $more
        )
    };
}

#[rustfmt::skip]
const RULES: &[Rule] = &[
    // Element by element.
    allow("Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Exp Floor Log Reciprocal Sigmoid Sin Sinh \
           Softplus Softsign Sqrt Tan Tanh HardSwish Mish", FLOAT),
    allow("Erf Round IsNaN", SINGLE),
    allow("IsInf", SINGLE).attributes("detect_negative detect_positive"),
    allow("Abs Sign", NUMBER),
    allow("Neg Relu", SIGNED),
    allow("Celu Elu LeakyRelu Swish ThresholdedRelu", FLOAT).attributes("alpha"),
    allow("HardSigmoid", FLOAT).attributes("alpha beta"),
    allow("Selu", FLOAT).attributes("alpha gamma"),
    allow("Shrink", FLOAT).attributes("bias lambd"),
    allow("Gelu", SINGLE).attributes("approximate=none|tanh"),
    allow("Not", &[Bool]).since(1),
    allow("BitwiseNot", INTEGER),
    allow("Add Sub Mul Div Less LessOrEqual Greater GreaterOrEqual", NUMBER).inputs(2),
    allow("Equal", EXACT).inputs(2),
    allow("Mod", NUMBER).inputs(2).attributes("fmod"),
    allow("Pow", WIDE).inputs(2),
    allow("PRelu", FLOAT).inputs(2),
    allow("And Or Xor", &[Bool]).inputs(2),
    allow("BitwiseAnd BitwiseOr BitwiseXor", INTEGER).inputs(2),
    allow("BitShift", &[U8, U16, U32, U64]).inputs(2).attributes("direction=LEFT|RIGHT"),
    allow("Max Min", NUMBER).variadic(),
    allow("Sum Mean", FLOAT).variadic(),
    allow("Clip", NUMBER).inputs(3).attributes("min max"),
    allow("Where", &[Bool]).inputs(3),
    allow("Cast CastLike", ANY).inputs(2).attributes("to saturate round_mode"),
    allow("Dropout", &[F32, F64, F16]).inputs(3).outputs(2).attributes("ratio seed"),
    // Shapes and indices.
    allow("Identity Size", ANY),
    allow("Shape", ANY).attributes("start end"),
    allow("Reshape", ANY).inputs(2).attributes("allowzero"),
    allow("Flatten", ANY).attributes("axis"),
    allow("Squeeze Unsqueeze", ANY).inputs(2).attributes("axes"),
    allow("Transpose", ANY).attributes("perm"),
    allow("Expand Tile", ANY).inputs(2),
    allow("ConstantOfShape", &[I64]).attributes("value"),
    allow("Range", &[F32, F64, I16, I32, I64]).inputs(3).attributes("stash_type=1"),
    allow("Concat", ANY).variadic().attributes("axis"),
    allow("Split", ANY).inputs(2).outputs(usize::MAX).attributes("axis split num_outputs"),
    allow("Slice", ANY).inputs(5).attributes("starts ends axes"),
    allow("Pad", ANY).inputs(4).attributes("pads value mode=constant|reflect|edge|wrap"),
    allow("Gather GatherElements", ANY).inputs(2).attributes("axis"),
    allow("GatherND", ANY).inputs(2).attributes("batch_dims"),
    allow("Scatter ScatterElements ScatterND", NUMBER).inputs(3)
        .attributes("axis reduction=none|add|mul|min|max"),
    allow("Compress", EXACT).inputs(2).attributes("axis"),
    allow("NonZero", EXACT),
    allow("OneHot", INDEX).inputs(3).attributes("axis"),
    allow("Trilu", WIDE).inputs(2).attributes("upper"),
    allow("EyeLike", WIDE).attributes("dtype k"),
    allow("DepthToSpace", EXACT).attributes("blocksize mode=DCR|CRD"),
    allow("SpaceToDepth", EXACT).attributes("blocksize"),
    // Along axes.
    allow("ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMean ReduceProd ReduceSum \
           ReduceSumSquare", WIDE).inputs(2).attributes("axes keepdims noop_with_empty_axes"),
    allow("ReduceMax ReduceMin", EXACT).inputs(2).attributes("axes keepdims noop_with_empty_axes"),
    allow("ArgMax ArgMin", NUMBER).attributes("axis keepdims select_last_index"),
    allow("CumSum", WIDE).inputs(2).attributes("exclusive reverse"),
    allow("TopK", NUMBER).since(10).inputs(2).outputs(2).attributes("axis largest sorted"),
    allow("Softmax LogSoftmax Hardmax", FLOAT).attributes("axis"),
    // Normalisation.
    allow("BatchNormalization", SINGLE).inputs(5).attributes("epsilon momentum spatial=1 training_mode=0"),
    allow("InstanceNormalization", SINGLE).inputs(3).attributes("epsilon"),
    allow("GroupNormalization", SINGLE).inputs(3).attributes("epsilon num_groups stash_type=1"),
    allow("LayerNormalization", SINGLE).inputs(3).outputs(3).attributes("axis epsilon stash_type=1"),
    allow("RMSNormalization SimplifiedLayerNormalization", SINGLE).inputs(2)
        .attributes("axis epsilon stash_type=1"),
    allow("LpNormalization", SINGLE).attributes("axis p=1|2"),
    allow("MeanVarianceNormalization", SINGLE).attributes("axes"),
    allow("LRN", SINGLE).attributes("alpha beta bias size"),
    // Products.
    allow("MatMul", WIDE).inputs(2),
    allow("Gemm", FLOAT).inputs(3).attributes("alpha beta transA transB"),
    allow("Einsum", FLOAT).variadic().attributes("equation"),
    allow("Attention", SINGLE).inputs(6).outputs(3)
        .attributes("is_causal kv_num_heads q_num_heads scale softcap=0 qk_matmul_output_mode=0"),
    allow("RotaryEmbedding", SINGLE).inputs(4).attributes("interleaved num_heads rotary_embedding_dim"),
    allow("RNN", SINGLE).inputs(6).outputs(2)
        .attributes("hidden_size layout direction=forward|reverse|bidirectional activations=Tanh"),
    allow("GRU", SINGLE).inputs(6).outputs(2).attributes(
        "hidden_size layout direction=forward|reverse|bidirectional linear_before_reset activations"),
    allow("LSTM", SINGLE).inputs(8).outputs(3).attributes(
        "hidden_size layout direction=forward|reverse|bidirectional input_forget=0 activations"),
    // Images.
    allow("Conv", SINGLE).inputs(3).attributes(window!("group")),
    allow("ConvTranspose", SINGLE).inputs(3).attributes(window!("group output_padding output_shape")),
    allow("AveragePool", SINGLE).attributes(window!("ceil_mode count_include_pad")),
    allow("MaxPool", &[F32, U8]).outputs(2).attributes(window!("ceil_mode storage_order")),
    allow("GlobalAveragePool GlobalMaxPool", SINGLE),
    allow("GlobalLpPool", SINGLE).attributes("p"),
    allow("Resize", SINGLE).since(10).inputs(4).attributes(
        "antialias axes cubic_coeff_a exclude_outside extrapolation_value mode=nearest|linear|cubic \
         keep_aspect_ratio_policy=stretch|not_larger|not_smaller \
         nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil \
         coordinate_transformation_mode=half_pixel|half_pixel_symmetric|pytorch_half_pixel|\
         align_corners|asymmetric|tf_crop_and_resize"),
    allow("GridSample", SINGLE).inputs(2).attributes(
        "align_corners mode=linear|bilinear|nearest|cubic|bicubic padding_mode=zeros|border|reflection"),
    allow("NonMaxSuppression", SINGLE).inputs(5).attributes("center_point_box"),
    // Signals.
    allow("DFT", SINGLE).inputs(3).attributes("axis inverse onesided"),
    allow("STFT", SINGLE).inputs(4).attributes("onesided"),
    allow("BlackmanWindow HammingWindow HannWindow", INDEX).attributes("periodic output_datatype=1"),
    allow("MelWeightMatrix", INDEX).inputs(5).attributes("output_datatype=1"),
    // Quantised.
    allow("QuantizeLinear", SINGLE).inputs(3).attributes("axis block_size output_dtype saturate"),
    allow("DequantizeLinear", &[I8, U8, I16, U16, I32]).inputs(3).attributes("axis block_size"),
    allow("DynamicQuantizeLinear", SINGLE).outputs(3),
    allow("MatMulInteger", BYTE).inputs(4),
    allow("QLinearMatMul", BYTE).inputs(8),
    allow("ConvInteger", BYTE).inputs(4).attributes(window!("group")),
    allow("QLinearConv", BYTE).inputs(9).attributes(window!("group")),
    // Random.
    allow("RandomNormal RandomNormalLike", EXACT).attributes("dtype=1|11 mean scale seed shape"),
    allow("RandomUniform RandomUniformLike", EXACT).attributes("dtype=1|11 high low seed shape"),
    allow("Multinomial", SINGLE).attributes("dtype sample_size seed"),
    // Control flow.
    allow("If", &[Bool]).outputs(usize::MAX).attributes("then_branch else_branch"),
    allow("Scan", EXACT).since(9).variadic().outputs(usize::MAX).attributes(
        "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes \
         scan_output_directions"),
    // ONNX Runtime's own.
    allow("Gelu", SINGLE).domain(MICROSOFT),
    allow("BiasGelu FastGelu", SINGLE).domain(MICROSOFT).inputs(2),
    allow("QuickGelu", SINGLE).domain(MICROSOFT).attributes("alpha"),
    allow("SkipLayerNormalization", SINGLE).domain(MICROSOFT).inputs(5).outputs(4).attributes("epsilon"),
    allow("SkipSimplifiedLayerNormalization", SINGLE).domain(MICROSOFT).inputs(4).outputs(4)
        .attributes("epsilon"),
    allow("RotaryEmbedding", SINGLE).domain(MICROSOFT).inputs(4)
        .attributes("interleaved num_heads rotary_embedding_dim scale=1 is_packed_batching=0"),
    allow("MultiHeadAttention", SINGLE).domain(MICROSOFT).inputs(6).except_input(3).except_input(4)
        .outputs(3).attributes("num_heads scale unidirectional mask_filter_value"),
    allow("GroupQueryAttention", SINGLE).domain(MICROSOFT).inputs(11).except_input(9).outputs(3)
        .attributes("num_heads kv_num_heads scale do_rotary local_window_size rotary_interleaved=0 \
                     softcap=0 smooth_softmax=0|-1"),
    allow("MatMulNBits", SINGLE).domain(MICROSOFT).inputs(6).except_input(4)
        .attributes("K N bits=4 block_size accuracy_level"),
    // Classical machine learning.
    allow("ArrayFeatureExtractor", WIDE).domain(ML).inputs(2),
    allow("Normalizer", SINGLE).domain(ML).attributes("norm=L1|L2"),
    allow("LinearRegressor", SINGLE).domain(ML).attributes("coefficients intercepts targets post_transform=NONE"),
    allow("LinearClassifier", SINGLE).domain(ML).outputs(2).attributes(
        "classlabels_ints coefficients intercepts multi_class post_transform=NONE|SOFTMAX|LOGISTIC"),
    allow("TreeEnsembleClassifier", SINGLE).domain(ML).outputs(2).attributes(
        "class_ids class_nodeids class_treeids class_weights classlabels_int64s nodes_falsenodeids \
         nodes_featureids nodes_hitrates nodes_missing_value_tracks_true=0 nodes_nodeids \
         nodes_modes=BRANCH_LEQ|BRANCH_LT|LEAF \
         nodes_treeids nodes_truenodeids nodes_values base_values post_transform=NONE|SOFTMAX|LOGISTIC"),
];

/// The rule that allows a node, or the reason why it is declined.
pub(super) fn check(node: &Node) -> Result<&'static Rule, String> {
    let rule = allowlist::find(RULES, node)?;
    // A node is widened for an f16 first operand; the others must not be left behind.
    let is_cast = node.op().starts_with("Cast") || node.op() == "Where";
    let moves = is_cast || node.op() == "ConstantOfShape" || rule.check_type(F16).is_ok();
    for dtype in node.values().filter_map(|value| value.fact.dtype) {
        let holds = datum_type(dtype).is_some() && (dtype != F16 || moves);
        ensure(holds, || format!("the op is not tested with {dtype}"))?;
    }
    for body in node.proto.bodies() {
        let is_constant =
            |inner: &&_| matches!(crate::load::constant_value(inner, None), Ok(Some(_)));
        for inner in body.node.iter().filter(|inner| !is_constant(inner)) {
            let in_body = |reason| format!("in its body, {}: {reason}", inner.op_type);
            check(&node.inner(inner)).map_err(in_body)?;
        }
    }
    check_settings(node).and_then(|()| check_shapes(node)).map(|()| rule)
}

fn untested(is_untested: bool, what: &str) -> Result<(), String> {
    ensure(!is_untested, || format!("{what} is not tested"))
}

/// Combinations of attributes and operands.
fn check_settings(node: &Node) -> Result<(), String> {
    let pads_itself = node.string("auto_pad").is_some_and(|pad| pad != "NOTSET");
    match node.op() {
        "AveragePool" | "MaxPool" => {
            let dilates = node.ints("dilations").unwrap_or_default().iter().any(|&by| by != 1);
            untested(dilates && pads_to_same(node), "`dilations` with `auto_pad`")?;
            let is_byte = node.input(0).is_some_and(|x| x.fact.dtype == Some(U8));
            untested(is_byte && node.writes().count() > 1, "the position of a byte")?;
            untested(pads_itself && node.int("ceil_mode") == Some(1), "`ceil_mode` with `auto_pad`")
        }
        "Dropout" => {
            let may_train =
                |mode: &crate::Value| mode.constant().is_none_or(|c| c.as_bytes() != [0]);
            untested(node.input(2).is_some_and(may_train), "training")?;
            untested(node.opset() < 12 && node.writes().count() > 1, "the mask of this opset")
        }
        "GRU" | "LSTM" => {
            let usual = ["Sigmoid", "Tanh", "Tanh"].map(str::as_bytes);
            let usual = usual[..if node.op() == "GRU" { 2 } else { 3 }].iter().cycle();
            let given = node.proto.attribute("activations").into_iter().flat_map(|a| &a.strings);
            untested(given.zip(usual).any(|(given, usual)| given != usual), "such an activation")
        }
        "LinearClassifier" => {
            let rows = node.floats("intercepts").map(<[_]>::len);
            untested(
                rows != node.ints("classlabels_ints").map(<[_]>::len),
                "one score for two classes",
            )
        }
        "GridSample" => {
            let is_cubic = node.string("mode").is_some_and(|mode| mode.ends_with("cubic"));
            untested(is_cubic && node.string("padding_mode") == Some("border"), "a cubic border")
        }
        // Its positions round to the other side of a tie.
        "Resize" if node.string("mode").unwrap_or("nearest") == "nearest" => {
            let transform = node.string("coordinate_transformation_mode");
            let is_inexact =
                matches!(transform, Some("half_pixel_symmetric" | "tf_crop_and_resize"));
            untested(is_inexact, "`nearest` with this transformation")
        }
        "Einsum" => {
            let is_diagonal = |term: &str| {
                term.chars().any(|label| label.is_alphabetic() && term.matches(label).count() > 1)
            };
            let has_diagonal = einsum_terms(node).any(is_diagonal);
            untested(has_diagonal && node.inputs.len() > 1, "a diagonal in a product")
        }
        "MatMulNBits" => {
            let dtype = node.input(3).and_then(|zero| zero.fact.dtype);
            untested(dtype.is_some_and(|dtype| dtype != U8), "an unpacked zero point")
        }
        "Normalizer" => untested(node.string("norm").is_none(), "the default norm"),
        "SkipLayerNormalization" | "SkipSimplifiedLayerNormalization" => untested(
            node.outputs.iter().take(3).skip(1).any(Option::is_some),
            "the mean or deviation",
        ),
        "TreeEnsembleClassifier"
            if node.ints("classlabels_int64s").is_some_and(|l| l.len() < 3) =>
        {
            let has_one_score =
                node.ints("class_ids").unwrap_or_default().iter().all(|&id| id == 0);
            let are_shares =
                node.floats("class_weights").unwrap_or_default().iter().all(|&w| w >= 0.0);
            let transform = if are_shares { "NONE" } else { "LOGISTIC" };
            let is_usual = has_one_score
                && node.floats("base_values").is_none_or(|base| base.len() == 1)
                && node.string("post_transform").unwrap_or("NONE") == transform
                && node.ints("classlabels_int64s") == Some(&[0, 1]);
            untested(!is_usual, "this form of two classes")
        }
        "GroupQueryAttention" | "MultiHeadAttention" => {
            untested(node.input(1).is_none() || node.input(2).is_none(), "packed input")
        }
        _ => Ok(()),
    }
}

/// What is declined only for some shapes. If they are unknown when a node is placed, this fails the
/// run that brings them, and the node moves to the next device then.
pub(super) fn check_shapes(node: &Node) -> Result<(), String> {
    let is_empty = |value: &crate::Value| value.fact.shape().is_some_and(|s| s.contains(&0));
    let x = node.input_shape(0);
    match node.standard_op() {
        "Resize" => {
            untested(resize::has_inexact_tie(node), "a tie at an inexact scale")?;
            resize::check(node)
        }
        "AveragePool" | "MaxPool" | "Conv" | "ConvInteger" | "QLinearConv" => {
            let mut axes = window_axes(node).unwrap_or_default().into_iter();
            if pads_to_same(node) {
                // ONNX Runtime crops the front by half of it, and tract does not.
                untested(axes.any(|axis| axis.same_padding() < Some(-1)), "negative padding")
            } else {
                let overhangs = |axis: WindowAxis| axis.reach >= axis.len + axis.padding;
                untested(axes.any(overhangs), "a window larger than the image")
            }
        }
        "ConvTranspose" => untested(crops_by_itself(node) == Some(true), "such implicit padding"),
        "Einsum" => untested(broadcasts_a_label(node), "broadcasting in an equation"),
        "Slice" => {
            let is_known = node.shape_operands().all(|bound| bound.constant.is_some());
            let is_odd = is_known && x.is_some_and(|x| crate::shapes::slice(node, x).is_none());
            untested(is_odd, "such a bound")
        }
        "LSTM" | "GRU" | "RNN" => {
            let steps = x.and_then(|x| x.get(usize::from(node.int("layout") == Some(1))));
            let lens = node.input(4).and_then(|lens| lens.constant()?.as_slice::<i32>().ok());
            let is_ragged = lens.zip(steps).is_some_and(|(lens, &steps)| {
                lens.iter().any(|&len| usize::try_from(len) != Ok(steps))
            });
            untested(is_ragged, "a sequence shorter than its batch")?;
            untested(node.reads().any(is_empty), "an empty operand")
        }
        "Attention" => {
            let from_end = |index, back: usize| node.input_shape(index)?.iter().rev().nth(back);
            let keys = from_end(1, 1).map(|keys| keys + from_end(4, 1).unwrap_or(&0));
            let is_short = from_end(3, 0).zip(keys).is_some_and(|(&mask, keys)| mask < keys);
            untested(is_short, "a mask shorter than the keys")
        }
        _ => Ok(()),
    }
}

/// Whether a `ConvTranspose` has to work out padding that tract works out differently.
fn crops_by_itself(node: &Node) -> Option<bool> {
    let (x, kernel) = (node.input_shape(0)?.get(2..)?, node.input_shape(1)?.get(2..)?);
    let setting = |name, axis| setting(node, name, axis, 1);
    let is_same = pads_to_same(node);
    let mut axes = x.iter().zip(kernel).enumerate();
    Some(axes.any(|(axis, (&len, &kernel))| {
        let (stride, reach) =
            (setting("strides", axis), (kernel as i128 - 1) * setting("dilations", axis));
        let extra = setting("output_shape", axis) - ((len as i128 - 1) * stride + reach + 1);
        match node.ints("output_shape") {
            Some(_) => is_same || node.ints("pads").is_some() || !(0..stride).contains(&extra),
            None => is_same && (reach < stride || node.ints("output_padding").is_some()),
        }
    }))
}

/// The labels of each operand.
fn einsum_terms(node: &Node) -> impl Iterator<Item = &str> {
    let equation = node.string("equation").unwrap_or_default();
    equation.split("->").take(1).flat_map(|operands| operands.split(','))
}

fn broadcasts_a_label(node: &Node) -> bool {
    let mut lens = foldhash::HashMap::default();
    einsum_terms(node).enumerate().any(|(position, term)| {
        let (shape, term) = (node.input_shape(position).unwrap_or_default(), term.replace(' ', ""));
        let (front, back) = term.split_once("...").unwrap_or((&term, ""));
        let mut labelled =
            front.chars().zip(shape).chain(back.chars().rev().zip(shape.iter().rev()));
        labelled.any(|(label, len)| *lens.entry(label).or_insert(len) != len)
    })
}

/// How a window slides along one axis of an image.
struct WindowAxis {
    len: i128,
    /// From the window's first element to its last.
    reach: i128,
    stride: i128,
    padding: i128,
}

impl WindowAxis {
    /// What `auto_pad` has to add. It is negative if the last window stops short of the end.
    fn same_padding(&self) -> Option<i128> {
        Some(self.reach - (self.len - 1).checked_rem(self.stride)?)
    }
}

fn window_axes(node: &Node) -> Option<Vec<WindowAxis>> {
    let x = node.input_shape(0)?.get(2..)?;
    let weights = node.input_shape(if node.op() == "QLinearConv" { 3 } else { 1 });
    let along = |axis: usize| {
        let own = weights.and_then(|shape| shape.get(2 + axis)).map(|&len| len as i64);
        let kernel = node.ints("kernel_shape").and_then(|all| all.get(axis).copied()).or(own)?;
        Some(WindowAxis {
            len: x[axis] as i128,
            reach: (i128::from(kernel) - 1) * setting(node, "dilations", axis, 1),
            stride: setting(node, "strides", axis, 1),
            padding: setting(node, "pads", axis, 0) + setting(node, "pads", axis + x.len(), 0),
        })
    };
    (0..x.len()).map(along).collect()
}

/// One axis's entry in a list attribute, in a type that cannot overflow.
fn setting(node: &Node, name: &str, axis: usize, default: i64) -> i128 {
    (*node.ints(name).and_then(|all| all.get(axis)).unwrap_or(&default)).into()
}
