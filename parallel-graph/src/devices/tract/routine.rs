//! The nodes of a subgraph or of a body, ready to run on any shapes.

use super::engine::Engine;
use super::flow::{Builder, Flow, Operands, Results};
use super::op::Op;
use super::tensor::{adopt, dtype_of, share_weight, zeros};
use super::{allowed, control};
use crate::devices::allowlist::Rule;
use crate::error::catch;
use crate::graph::ValueId;
use crate::node::is_random;
use crate::onnx::{decode_tensor, proto};
use crate::shapes::MAX_FOLDED;
use crate::{Node, Subgraph, Tensor, Value};
use foldhash::HashMap;
use std::sync::{Arc, Mutex};
use tract_onnx::prelude::{IntoArcTensor, IntoTValue, TractResult};
use tract_onnx::tract_core::internal::{TractErrorContext, format_err};

/// About what a step takes, apart from its kernels and constants.
const STEP_BYTES: usize = 1024;
/// A node of constants is computed in each run if its results would be more than this many times
/// the size of its operands, and more than a small kernel.
const MAX_GROWTH: usize = 16;

pub(super) struct Routine {
    flow: Flow<Step>,
    /// Keeps the results that other routines may share.
    _folded: Vec<Arc<Vec<Tensor>>>,
    /// As for [`Program`](crate::Program). Kernels that are compiled later are not in them.
    pub bytes: usize,
    pub shared: Vec<(usize, usize)>,
}

struct Step {
    op: Op,
    rule: &'static Rule,
    culprit: Culprit,
    /// The operands are followed by the values that the bodies read from around them.
    operands: usize,
    bodies: Vec<(String, Routine)>,
    /// For a random op with a seed, how often it has run.
    draws: Option<Mutex<u64>>,
}

/// The node that an error came from.
#[derive(Clone, Debug, thiserror::Error)]
#[error("node `{}` ({})", proto.name, proto.op_type)]
pub(super) struct Culprit {
    proto: Arc<proto::Node>,
    /// One of its results, unless it is in a body.
    pub value: Option<ValueId>,
}

type Constants = HashMap<Arc<str>, Tensor>;

struct Assembly<'a> {
    engine: &'a Engine,
    flow: Builder<Arc<str>, Step>,
    constants: Constants,
    is_body: bool,
    folded: Vec<Arc<Vec<Tensor>>>,
    bytes: usize,
    shared: Vec<(usize, usize)>,
}

impl Routine {
    pub fn of_subgraph(engine: &Engine, subgraph: &Subgraph) -> TractResult<Self> {
        let constant = |value: &Value| Some((value.name.clone(), value.constant.clone()?));
        let constants = subgraph.constants.iter().filter_map(constant).collect();
        let names = |values: &[Value]| values.iter().map(|value| value.name.clone()).collect();
        let mut assembly = Assembly::new(engine, names(&subgraph.inputs), constants, false);
        subgraph.nodes.iter().try_for_each(|node| assembly.add(node))?;
        assembly.finish(names(&subgraph.outputs))
    }

    /// Its inputs are the body's own, and then those of the node's captures that are not constant.
    fn of_body(outer: &Assembly<'_>, node: &Node, body: &proto::Graph) -> TractResult<Self> {
        let (mut constants, mut captured) = (Constants::default(), Vec::new());
        for Value { name, .. } in &node.captures {
            match outer.constants.get(name) {
                Some(constant) => drop(constants.insert(name.clone(), constant.clone())),
                None => captured.push(name.clone()),
            }
        }
        for tensor in &body.initializer {
            constants.insert(tensor.name.as_str().into(), decode_tensor(tensor, None)?);
        }
        let names = |all: &[proto::ValueInfo]| Vec::from_iter(all.iter().map(|v| (*v.name).into()));
        let inputs = [names(&body.input), captured].concat();
        let mut assembly = Assembly::new(outer.engine, inputs, constants, true);
        for inner in &body.node {
            match crate::load::constant_value(inner, None)? {
                Some(value) => drop(assembly.constants.insert((*inner.output[0]).into(), value)),
                None => assembly.add(&node.inner(inner))?,
            }
        }
        assembly.finish(names(&body.output))
    }

    pub fn run(&self, engine: &Engine, inputs: Results) -> TractResult<Results> {
        self.flow.run(inputs, |step, operands| step.run(engine, operands))
    }
}

impl Step {
    fn run(&self, engine: &Engine, operands: Operands) -> TractResult<Results> {
        let results = catch(|| Ok(self.compute(engine, operands)));
        let results = results.unwrap_or_else(|panic| Err(format_err!(panic)));
        results.with_context(|| self.culprit.clone())
    }

    fn compute(&self, engine: &Engine, mut operands: Operands) -> TractResult<Results> {
        // The type may have been unknown when the node was placed.
        if let Some(Some(first)) = operands.first().filter(|_| self.operands > 0) {
            self.rule.check_type(dtype_of(first)?).map_err(|reason| format_err!(reason))?;
        }
        if !self.bodies.is_empty() {
            let captured = operands.drain(self.operands..).flatten().collect();
            return control::run(engine, &self.op, &self.bodies, operands, captured);
        }
        let Some(draws) = &self.draws else { return engine.apply(&self.op, operands) };
        let draw = {
            let mut draws = crate::sync::lock(draws);
            *draws += 1;
            *draws
        };
        engine.apply(&self.op.edited(|node| crate::seeds::reseed(node, ("run", draw))), operands)
    }
}

impl<'a> Assembly<'a> {
    fn new(engine: &'a Engine, inputs: Vec<Arc<str>>, constants: Constants, is_body: bool) -> Self {
        let (flow, folded, shared) = (Builder::new(inputs), Vec::new(), Vec::new());
        Self { engine, flow, constants, is_body, folded, bytes: 0, shared }
    }

    fn add(&mut self, node: &Node) -> TractResult<()> {
        let value = node.writes().next().filter(|_| !self.is_body).map(|value| value.id);
        let culprit = Culprit { proto: node.proto.clone(), value };
        self.add_step(node, culprit.clone()).context(culprit)
    }

    fn add_step(&mut self, node: &Node, culprit: Culprit) -> TractResult<()> {
        let bodies = node.proto.attribute.iter().filter_map(|a| Some((&a.name, a.g.as_ref()?)));
        let bodies = bodies.map(|(name, g)| Ok((name.clone(), Routine::of_body(self, node, g)?)));
        let is_seeded = is_random(&node.proto) && node.proto.attribute("seed").is_some();
        let mut step = Step {
            op: Op::new(&node.proto, &node.header),
            rule: allowed::check(node).map_err(|reason| format_err!(reason))?,
            culprit,
            operands: node.inputs.len(),
            bodies: bodies.collect::<TractResult<_>>()?,
            draws: is_seeded.then(Mutex::default),
        };
        if step.bodies.is_empty() && !is_random(&node.proto) && self.fold(node, &step) {
            return Ok(());
        }
        self.build_in_weights(node, &mut step.op);
        self.bytes += STEP_BYTES + step.op.kind.len();
        for (_, body) in &step.bodies {
            self.bytes += body.bytes;
            self.shared.extend(&body.shared);
        }

        let name = |value: &Option<Value>| value.as_ref().map(|value| value.name.clone());
        let fed = |(position, value)| name(value).filter(|_| step.op.weight(position).is_none());
        let mut reads = Vec::from_iter(node.inputs.iter().enumerate().map(fed));
        reads.iter().flatten().try_for_each(|name| self.feed(name))?;
        let captured = node.captures.iter().filter(|v| !self.constants.contains_key(&v.name));
        reads.extend(captured.map(|value| Some(value.name.clone())));
        self.flow.step(step, reads, node.outputs.iter().map(name))
    }

    /// Makes a constant readable as an operand.
    fn feed(&mut self, name: &Arc<str>) -> TractResult<()> {
        if let Some(constant) = self.constants.get(name).filter(|_| !self.flow.has(name)) {
            self.flow.constant(name.clone(), share_weight(constant.kept()?)?.into_tvalue());
        }
        Ok(())
    }

    fn constant(&self, operand: &Option<Value>) -> Option<Tensor> {
        self.constants.get(&operand.as_ref()?.name).cloned()
    }

    /// Computes a node of constants now, once for all plans. A failure is left for the run.
    fn fold(&mut self, node: &Node, step: &Step) -> bool {
        if !node.reads().all(|value| self.constants.contains_key(&value.name)) {
            return false;
        }
        let operands = Vec::from_iter(node.inputs.iter().map(|input| self.constant(input)));
        let size = |tensors: &mut dyn Iterator<Item = &Tensor>| tensors.map(Tensor::size).sum();
        let given: usize = size(&mut operands.iter().flatten());
        let results = self.engine.folded.get_or_try(&step.op, &operands, || {
            let share = |c: &Option<Tensor>| c.as_ref().map(|c| Ok(share_weight(c)?.into_tvalue()));
            let operands = operands.iter().map(|c| share(c).transpose());
            let results = step.run(self.engine, operands.collect::<TractResult<_>>().ok()?).ok()?;
            let results = results.into_iter().map(|result| adopt(result.into_arc_tensor()).ok());
            let results: Vec<_> = results.collect::<Option<_>>()?;
            let allowed = given.saturating_mul(MAX_GROWTH).max(super::compile::SMALL_KERNEL_BYTES);
            (size(&mut results.iter()) <= allowed).then_some(results)
        });
        let Some(results) = results else { return false };
        for (output, result) in node.outputs.iter().zip(&*results) {
            self.constants.extend(output.as_ref().map(|y| (y.name.clone(), result.clone())));
        }
        self.shared.push((Arc::as_ptr(&results).addr(), size(&mut results.iter())));
        self.folded.push(results);
        true
    }

    /// Gives an op its weights, and the kernels that every plan has for them.
    fn build_in_weights(&mut self, node: &Node, op: &mut Op) {
        let weight = |(position, input)| self.constant(input).filter(|c| op.packs(position, c));
        op.weights = node.inputs.iter().enumerate().map(weight).collect();
        let has_tables = op.kind.len() > MAX_FOLDED && node.proto.bodies().next().is_none();
        if !has_tables && op.weights.iter().all(Option::is_none) {
            return;
        }
        op.kernels = self.engine.weighted.get_or_try(op, &op.weights, || Some(Default::default()));
        // Packs the weights now if that can be done. What goes wrong will do so again in the run.
        if let Some(operands) = self.sample(node, op) {
            drop(catch(|| Ok(self.engine.apply(op, operands))));
        }
        for kernel in op.kernels.iter().flat_map(|kernels| kernels.all()) {
            self.shared.push((Arc::as_ptr(&kernel).addr(), kernel.bytes));
            self.shared.extend(&kernel.shared);
        }
    }

    /// Operands of the shapes that the node's kernel is for, if those are known.
    fn sample(&self, node: &Node, op: &Op) -> Option<Operands> {
        let row = op.row_len().map(|len| [1, len]);
        let operand = |(position, input): (usize, &Option<Value>)| {
            let Some(Value { fact, .. }) = input.as_ref().filter(|_| op.weight(position).is_none())
            else {
                return Some(None);
            };
            let row = row.as_ref().filter(|_| position == 0).map(|row| &row[..]);
            zeros(fact.dtype?, row.or(fact.shape())?).ok().map(Some)
        };
        node.inputs.iter().enumerate().map(operand).collect()
    }

    fn finish(mut self, outputs: Vec<Arc<str>>) -> TractResult<Routine> {
        outputs.iter().try_for_each(|name| self.feed(name))?;
        let Self { flow, folded, bytes, mut shared, .. } = self;
        shared.sort_unstable();
        shared.dedup();
        Ok(Routine { flow: flow.finish(outputs)?, _folded: folded, bytes, shared })
    }
}
