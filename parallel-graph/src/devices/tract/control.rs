//! `If` and `Scan`, whose bodies run node by node like any other.

use super::engine::Engine;
use super::flow::{Operands, Results};
use super::op::Op;
use super::routine::Routine;
use super::tensor::{concat, narrow, reshape};
use crate::shapes::axis;
use crate::tensor::Shape;
use tract_onnx::prelude::{TValue, TractResult};
use tract_onnx::tract_core::internal::{TractErrorContext, ensure};

/// `bodies` are named after their attributes. `captured` is what they read from around them.
pub(super) fn run(
    engine: &Engine,
    op: &Op,
    bodies: &[(String, Routine)],
    operands: Operands,
    captured: Results,
) -> TractResult<Results> {
    let body = |name: &str| {
        let (_, body) = bodies.iter().find(|(own, _)| own == name)?;
        Some(body)
    };
    let operands: Results = operands.into_iter().flatten().collect();
    if op.name() == "If" {
        let condition =
            operands.first().filter(|c| c.len() == 1).context("it needs one condition")?;
        let name = if condition.cast_to_scalar::<bool>()? { "then_branch" } else { "else_branch" };
        return body(name).context("a branch is missing")?.run(engine, captured);
    }
    let body = body("body").context("the body is missing")?;
    scan(op, operands, |mut inputs| {
        inputs.extend(captured.iter().cloned());
        body.run(engine, inputs)
    })
}

fn scan(
    op: &Op,
    mut state: Results,
    body: impl Fn(Results) -> TractResult<Results>,
) -> TractResult<Results> {
    let setting = |name, i: usize| op.node.ints(name).and_then(|all| all.get(i)).map_or(0, |&n| n);
    let count = usize::try_from(op.node.int("num_scan_inputs").unwrap_or(0))?;
    let states = state.len().checked_sub(count).context("it has too few operands")?;
    let mut scanned = Vec::new();
    for (i, x) in state.drain(states..).enumerate() {
        let along = axis(setting("scan_input_axes", i), x.rank()).context("an axis is invalid")?;
        scanned.push((x, along, setting("scan_input_directions", i) != 0));
    }
    let len = |(x, along, _): &(TValue, usize, bool)| x.shape()[*along];
    let steps = scanned.first().map_or(0, len);
    ensure!(
        steps > 0 && scanned.iter().all(|x| len(x) == steps),
        "its inputs are empty or unequal"
    );

    let mut gathered = Vec::<Vec<TValue>>::new();
    for step in 0..steps {
        for (x, along, backwards) in &scanned {
            let at = if *backwards { steps - 1 - step } else { step };
            let mut shape = Shape::from(x.shape());
            shape.remove(*along);
            state.push(reshape(narrow(x.clone(), *along, at..at + 1)?, &shape)?);
        }
        state = body(state)?;
        ensure!(state.len() >= states, "its body has too few outputs");
        gathered.resize_with(state.len() - states, Vec::new);
        gathered.iter_mut().zip(state.drain(states..)).for_each(|(all, part)| all.push(part));
    }
    for (i, mut parts) in gathered.into_iter().enumerate() {
        let mut shape = Shape::from(parts[0].shape());
        let along =
            axis(setting("scan_output_axes", i), shape.len() + 1).context("an axis is invalid")?;
        shape.insert(along, 1);
        if setting("scan_output_directions", i) != 0 {
            parts.reverse();
        }
        let parts = parts.into_iter().map(|part| reshape(part, &shape));
        state.push(concat(along, parts.collect::<TractResult<Vec<_>>>()?)?);
    }
    Ok(state)
}
