//! Has tract compile one node.

use super::engine::{Engine, Kernel};
use super::flow::{Builder, Flow, Operands, Results};
use super::tensor::{self, dtype_of};
use crate::shapes::MAX_FOLDED;
use crate::subgraph::value_info;
use crate::{DType, Dim, Node, Subgraph, Value};
use prost::Message;
use std::sync::Arc;
use tract_onnx::prelude::{InferenceModel, InferenceModelExt};
use tract_onnx::tract_core::internal::{
    EvalContext, IntoTValue, OutletId, Symbol, SymbolScope, SymbolValues, TVec, Tensor,
    TractErrorContext, TractResult, TypedFact, TypedModel, TypedOp, ensure,
};
use tract_onnx::tract_core::ops::konst::Const;
use tract_onnx::tract_core::optim::Optimizer;

/// What a kernel with a few ops and constants stays below.
pub(super) const SMALL_KERNEL_BYTES: usize = 128 << 10;

const ROWS: &str = "rows";

/// The ops that are of no use until tract's full optimiser has chosen their kernels.
#[rustfmt::skip]
const OPTIMISED: &[&str] = &[
    "Conv", "ConvInteger", "ConvTranspose", "Einsum", "GRU", "Gemm", "LSTM", "MatMul",
    "MatMulInteger", "MatMulNBits", "QLinearConv", "QLinearMatMul", "RNN", "Resize",
];

/// With `any_rows`, the first operand is a matrix, and the kernel takes any number of rows.
pub(super) fn kernel(engine: &Engine, mut node: Node, any_rows: bool) -> TractResult<Kernel> {
    if any_rows {
        let x = node.inputs[0].as_mut().context("a product has operands")?;
        let row = x.fact.shape.take().and_then(|shape| shape.last().copied()).unwrap_or(0);
        x.axes = Some([Dim::Named(ROWS.into()), Dim::Fixed(row)].into());
        node.outputs.iter_mut().flatten().for_each(|y| y.fact.shape = None);
    }
    let optimiser = (!OPTIMISED.contains(&node.op())).then(kernel_selection);
    let alone = Subgraph::new(vec![node], |_| true, |_| true);
    let (model, originals) = parse(engine, &alone)?;
    let mut model = model.into_typed()?;
    match optimiser {
        Some(optimiser) => optimiser.optimize(&mut model)?,
        None => model = model.into_optimized()?,
    }
    let footprint = engine.packed.share(&mut model, &originals)?;

    let rows = any_rows.then(|| (model.symbols.sym(ROWS), model.symbols.clone()));
    let Subgraph { inputs, outputs, .. } = alone;
    let compiled = Compiled { flow: flatten(&model)?, inputs, outputs, rows };
    let kernel = Kernel::new(move |operands| compiled.run(operands));
    Ok(Kernel { bytes: footprint.own, shared: footprint.shared, ..kernel })
}

/// The two passes that fold constants and pick each op's kernel. The others rewrite arithmetic.
fn kernel_selection() -> Optimizer {
    let mut optimiser = Optimizer::codegen();
    optimiser.passes.retain(|pass| {
        let name = format!("{pass:?}");
        name.starts_with("PropConst") || name == "codegen"
    });
    optimiser
}

/// Also returns the weights that the model shares with the graph.
fn parse(engine: &Engine, alone: &Subgraph) -> TractResult<(InferenceModel, Vec<Arc<Tensor>>)> {
    // Weights are declared as inputs and then swapped for constants, which spares copying them.
    let is_weight = |value: &&Value| value.constant().is_some_and(|c| c.len() > MAX_FOLDED);
    let (weights, small): (Vec<_>, Vec<_>) = alone.constants.iter().partition(is_weight);
    let mut proto = alone.to_proto(small.into_iter());
    let graph = proto.graph.get_or_insert_default();
    graph.input.extend(weights.iter().copied().map(value_info));
    // tract computes some integers as symbolic dimensions, and would refuse their declared type.
    graph.output.iter_mut().filter(|y| y.dtype() == Some(DType::I64)).for_each(|y| y.ty = None);
    proto.functions.clear();

    let proto = tract_onnx::pb::ModelProto::decode(&*proto.encode_to_vec())?;
    let parsed = engine.onnx.parse(&proto, None)?;
    let (mut model, outlets) = (parsed.model, parsed.outlets_by_name);
    let mut shared = Vec::new();
    for (value, weight) in weights.iter().filter_map(|value| Some((value, value.constant()?))) {
        let weight = tensor::share_weight(weight)?;
        let node = model.node_mut(outlets[value.name()].node);
        node.outputs[0].fact = TypedFact::try_from(weight.clone())?.into();
        node.op = Box::new(Const::new(weight.clone())?);
        shared.push(weight);
    }
    model.inputs = alone.inputs.iter().map(|input| outlets[input.name()]).collect();
    Ok((model, shared))
}

/// tract's own plan takes a process-wide lock and sets up a session for each run, which costs more
/// than many a node does.
fn flatten(model: &TypedModel) -> TractResult<Flow<Box<dyn TypedOp>>> {
    let mut flow = Builder::new(model.inputs.iter().copied());
    for node in model.eval_order()?.into_iter().map(|id| model.node(id)) {
        if let Some(constant) = node.op_as::<Const>() {
            flow.constant(node.id.into(), constant.val().clone().into_tvalue());
        } else if !flow.has(&node.id.into()) {
            let writes = (0..node.outputs.len()).map(|slot| Some(OutletId::new(node.id, slot)));
            flow.step(node.op.clone(), node.inputs.iter().copied().map(Some), writes)?;
        }
    }
    flow.finish(model.outputs.iter().copied())
}

struct Compiled {
    flow: Flow<Box<dyn TypedOp>>,
    /// The id of an input is its position among the operands.
    inputs: Vec<Value>,
    outputs: Vec<Value>,
    /// A symbol is valid only while its scope lives.
    rows: Option<(Symbol, SymbolScope)>,
}

impl Compiled {
    fn run(&self, mut operands: Operands) -> TractResult<Results> {
        let inputs: TVec<_> = self.inputs.iter().filter_map(|x| operands[x.id].take()).collect();
        let mut symbols = SymbolValues::default();
        if let Some((rows, _)) = &self.rows {
            symbols.set(rows, inputs[0].shape()[0] as i64);
        }
        let context = EvalContext { symbols: &symbols, ..EvalContext::out_of_plan() };
        let mut results = self.flow.run(inputs, |op, operands| {
            let operands = operands.into_iter().flatten().collect();
            // Ops keep per-thread notes under their session and node, which here all have in common.
            let context = EvalContext { node_id: 0, ..context };
            let _forget = Forget(&**op, &context);
            match op.state(&context)? {
                Some(mut state) => state.eval(&context, op.as_op(), operands),
                None => op.eval(&context, operands),
            }
        })?;
        for (result, Value { fact, .. }) in results.iter_mut().zip(&self.outputs) {
            tensor::make_plain(result)?;
            let (dtype, shape) = (dtype_of(result)?, result.shape());
            ensure!(fact.allows(dtype, shape), "tract gives {dtype}{shape:?} where {fact} is due");
        }
        Ok(results)
    }
}

/// Drops what an op has noted for its session, also on a panic.
struct Forget<'a>(&'a dyn TypedOp, &'a EvalContext<'a>);

impl Drop for Forget<'_> {
    fn drop(&mut self) {
        self.0.drop_session(self.1.session, self.1.node_id);
    }
}
