//! The nodes that ONNX Runtime accepts but gets wrong, or fails on once it runs.
//!
//! It checks every attribute and operand against the op's schema, so unlike the other engines it
//! ignores none, and only its departures from the standard have to be listed.

use crate::devices::allowlist::{ensure, pads_to_same};
use crate::devices::resize;
use crate::{Node, Subgraph, Value};

pub(super) fn check(node: &Node) -> Result<(), String> {
    let len = |index, back: usize| node.input_shape(index)?.iter().rev().nth(back).copied();
    let fault = |is_there: bool, what: &str| ensure(!is_there, || what.into());
    match node.standard_op() {
        "Resize" => resize::check(node),
        "ConvInteger" => {
            fault(len(3, 0).is_some_and(|len| len > 1), "it fails on a zero point for each filter")
        }
        "Attention" => {
            let short_mask = len(3, 0).zip(len(1, 1)).is_some_and(|(mask, keys)| mask < keys);
            fault(short_mask, "it fails on a mask shorter than the keys")?;
            let masked_scores =
                node.int("qk_matmul_output_mode") == Some(2) && node.int("is_causal") == Some(1);
            fault(masked_scores, "it reports masked scores as finite")
        }
        "MaxUnpool" => fault(
            unpools_to_another_shape(node).unwrap_or(false),
            "it reads the indices against the requested shape, not the natural one",
        ),
        _ => Ok(()),
    }
}

/// The passes of its optimiser that would harm this subgraph.
pub(super) fn disabled_optimisers(subgraph: &Subgraph) -> Vec<&'static str> {
    let has = |test: fn(&Node) -> bool| subgraph.nodes.iter().any(test);
    let passes = [
        // Fixed shapes set it off, and its kernel is slower than the two it replaces.
        ("SkipLayerNormFusion", true),
        // It takes signed data that has no zero point for unsigned.
        (
            "QDQPropagationTransformer",
            has(|n| n.op() == "DequantizeLinear" && n.input(2).is_none()),
        ),
        // Its pooling divides by zero if no window fits.
        ("NchwcTransformer", has(may_pool_to_nothing)),
        // It crashes on some transposes of the batch axis, and its product with a vector is wrong.
        (
            "MatmulTransposeFusion",
            has(transposes_the_batch) || may_multiply_a_transpose_by_a_vector(subgraph),
        ),
    ];
    passes.into_iter().filter_map(|(name, harms)| harms.then_some(name)).collect()
}

/// The shape rules give no shape where a window is larger than the image.
fn may_pool_to_nothing(node: &Node) -> bool {
    matches!(node.standard_op(), "AveragePool" | "MaxPool")
        && node.input_shape(0).is_some()
        && node.writes().any(|y| y.fact.shape().is_none())
}

fn transposes_the_batch(node: &Node) -> bool {
    node.op() == "Transpose" && node.ints("perm").is_none_or(|to| to.len() > 2 && to[0] != 0)
}

fn may_multiply_a_transpose_by_a_vector(subgraph: &Subgraph) -> bool {
    let all = |op| subgraph.nodes.iter().filter(move |node| node.op() == op);
    let moves_the_last_axis =
        |node: &&Node| node.ints("perm").is_none_or(|to| to.last() != Some(&(to.len() as i64 - 1)));
    let transposed = all("Transpose").filter(moves_the_last_axis).flat_map(Node::writes);
    let transposed = foldhash::HashSet::from_iter(transposed.map(|value| value.id));
    let rank = |x: &Value| x.fact.shape().map(<[_]>::len).or(x.axes.as_ref().map(|a| a.len()));
    all("MatMul").any(|node| match node.input(1).and_then(rank) {
        Some(rank) => rank == 1,
        None => node.input(0).is_some_and(|a| transposed.contains(&a.id)),
    })
}

/// Whether its optimiser would rely on an inferred shape that is not the one its kernel computes.
pub(super) fn misjudges_shapes(subgraph: &Subgraph) -> bool {
    let has = |test: fn(&Node) -> bool| subgraph.nodes.iter().any(test);
    let rounds_up = has(|node| node.int("ceil_mode") == Some(1) && node.opset() < 22);
    rounds_up && has(|node| matches!(node.standard_op(), "Shape" | "Size"))
        || has(|node| pads_to_same(node) && has_an_irregular_window(node))
        || has(|node| node.standard_op() == "ConvTranspose" && node.ints("output_shape").is_some())
}

fn has_an_irregular_window(node: &Node) -> bool {
    let dilates = node.ints("dilations").is_some_and(|steps| steps.iter().any(|&step| step > 1));
    dilates || node.int("ceil_mode") == Some(1) || node.ints("output_padding").is_some()
}

/// Whether only the shapes tell if it would give a wrong result with no error.
pub(super) fn depend_on_shapes(node: &Node) -> bool {
    match node.standard_op() {
        "Resize" => resize::depends_on_shapes(node),
        "MaxUnpool" => node.input(2).is_some(),
        _ => false,
    }
}

fn unpools_to_another_shape(node: &Node) -> Option<bool> {
    let requested = node.input(2)?.constant()?.as_slice::<i64>().ok()?.get(2..)?;
    let (x, kernel) = (node.input_shape(0)?.get(2..)?, node.ints("kernel_shape")?);
    let at =
        |name, i, default| node.ints(name).and_then(|list| list.get(i).copied()).unwrap_or(default);
    let natural = x.iter().zip(kernel).enumerate().map(|(i, (&len, &kernel))| {
        let padding = i128::from(at("pads", i, 0)) + i128::from(at("pads", i + x.len(), 0));
        (len as i128 - 1) * i128::from(at("strides", i, 1)) + i128::from(kernel) - padding
    });
    Some(natural.ne(requested.iter().map(|&len| i128::from(len))))
}
