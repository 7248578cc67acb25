//! Decides whether a model's results are wrong, or only rounded in another way.

use crate::case::{Case, Node, Values, is_float, numbers};
use crate::reference::{EXACT, Reference, is_among};
use parallel_graph::{DType, Error, Model, Outputs, Tensor};

pub fn is_random(node: &Node) -> bool {
    node.op.starts_with("Random") || node.op == "Multinomial"
}

pub enum Verdict {
    Agrees(Outputs),
    /// Each node is right for the operands that it got, and rounding has grown from node to node.
    Drifts,
    Wrong(String),
    Fails(Error),
}

pub fn judge(reference: &Reference, case: &Case, model: &Model) -> Verdict {
    let outputs = match model.run(case.request()) {
        Ok(outputs) => outputs,
        Err(error) => return Verdict::Fails(error),
    };
    let is_half = case.values.values().any(|value| value.dtype() == DType::F16);
    let check = |expected: &Values| {
        let nodes = case.nodes.iter().flat_map(|node| node.writes().map(move |y| (node, y)));
        nodes.filter_map(|(node, y)| Some((node, y, outputs.get(y)?))).try_for_each(
            |(node, y, got)| {
                compare(node, got, &expected[y], if is_half { largest(got) } else { 0.0 }, is_half)
                    .map_err(|how| format!("{y}: {how}"))
            },
        )
    };
    if check(&case.values).is_ok() {
        return Verdict::Agrees(outputs);
    }
    let mut own = case.values.clone();
    match model.run(case.request().outputs(case.results())) {
        Ok(all) => own.extend(all.iter().map(|(name, tensor)| (name.into(), tensor.clone()))),
        Err(error) => return Verdict::Fails(error),
    }
    let each_node = case.nodes.iter().try_for_each(|node| check_node(reference, case, node, &own));
    // With every value asked for, an engine fuses nothing. So the outputs must agree with those too.
    let fused = || check(&own).map_err(|how| format!("only when fused, {how}"));
    each_node.and_then(|()| fused()).map_or_else(Verdict::Wrong, |()| Verdict::Drifts)
}

fn check_node(reference: &Reference, case: &Case, node: &Node, own: &Values) -> Result<(), String> {
    let Some(expected) = reference.evaluate(case.opset, node, own) else { return Ok(()) };
    let operands = Vec::from_iter(node.reads().map(|name| &own[name]));
    // A sum that cancels is as exact as its terms are.
    let sums = !is_among(node, EXACT) || operands.iter().any(|x| x.dtype() == DType::F16);
    let terms = operands.iter().filter(|_| sums).map(|x| largest(x).max(1.0)).take(2).product();
    let is_half = own.values().any(|value| value.dtype() == DType::F16);
    node.writes().zip(&expected).try_for_each(|(y, want)| {
        compare(node, &own[y], want, terms, is_half).map_err(|how| {
            let show = |x: &&Tensor| format!("{x:?} {:?}", &numbers(x)[..numbers(x).len().min(8)]);
            let operands = Vec::from_iter(operands.iter().map(show)).join(", ");
            format!(
                "{} in opset {}, {:?} of {operands}: {y}: {how}",
                node.op, case.opset, node.attributes
            )
        })
    })
}

fn largest(x: &Tensor) -> f64 {
    numbers(x).iter().filter(|x| x.is_finite()).fold(0.0, |all, x| x.abs().max(all))
}

/// A random op excuses its values, but not their type or shape.
fn compare(
    node: &Node,
    got: &Tensor,
    want: &Tensor,
    terms: f64,
    is_half: bool,
) -> Result<(), String> {
    if (got.dtype(), got.shape()) != (want.dtype(), want.shape()) {
        return Err(format!("{got:?} should be {want:?}"));
    }
    let (relative, absolute) = match want.dtype() {
        _ if is_random(node) => return Ok(()),
        // Rounding to an integer may go either way at a half.
        _ if is_among(node, "QLinearConv QLinearMatMul") => (0.0, 1.0),
        dtype if !is_float(dtype) => (0.0, 0.0),
        _ if is_half => (1e-2, 2e-3 * terms.max(1.0)),
        _ => (1e-3, 2e-5 * terms.max(1.0)),
    };
    let close = |(a, b): &(f64, f64)| {
        a == b
            || a.is_nan() && b.is_nan()
            || b.is_finite() && (a - b).abs() <= absolute + relative * b.abs()
    };
    let mut pairs = numbers(got).into_iter().zip(numbers(want)).enumerate();
    pairs.find(|(_, pair)| !close(pair)).map_or(Ok(()), |(i, (a, b))| {
        Err(format!("element {i} of {got:?} is {a:e} and should be {b:e}"))
    })
}
