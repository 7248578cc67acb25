//! The `tract` device: a pure Rust engine, on the threads of our executors.

mod rewrite;
mod tensor;
mod weights;

pub(crate) use tensor::zeroed;

use super::probe::{ENGINE_DOMAINS, Probes};
use crate::error::catch;
use crate::onnx::proto::{self, ValueInfo};
use crate::shapes::MAX_FOLDED;
use crate::subgraph::value_info;
use crate::{BoxError, Call, DType, Device, Node, Options, Program, Subgraph, Value};
use prost::Message;
use rayon_core::ThreadPool;
use std::sync::{Arc, Once};
use tract_linalg::multithread::{Executor, multithread_tract_scope};
use tract_onnx::prelude::*;
use tract_onnx::tract_core::ops::konst::Const;

pub(super) struct Tract {
    onnx: tract_onnx::Onnx,
    probes: Probes,
    weights: weights::Weights,
}

impl Tract {
    pub fn new(options: &Options) -> Result<Self, BoxError> {
        options.allow_only(&[])?;
        Ok(Self {
            onnx: tract_onnx::onnx(),
            probes: Probes::default(),
            weights: Default::default(),
        })
    }

    /// Also returns the weights that the model shares with the graph.
    fn parse(&self, subgraph: &Subgraph) -> Result<(InferenceModel, Vec<Arc<Tensor>>), BoxError> {
        // Weights are declared as inputs and then swapped for constants, which spares copying them.
        let is_weight = |value: &&Value| value.constant().is_some_and(|c| c.len() > MAX_FOLDED);
        let (weights, small): (Vec<_>, Vec<_>) = subgraph.constants.iter().partition(is_weight);
        let mut proto = subgraph.to_proto(small.into_iter().chain(&subgraph.inputs));
        let graph = proto.graph.get_or_insert_default();
        graph.input.extend(weights.iter().copied().map(value_info));
        // A probe may lack a type, which tract's parser insists on and then never uses.
        for input in graph.input.iter_mut().filter(|input| input.ty.is_none()) {
            *input = ValueInfo::tensor(&input.name, DType::F32, None);
        }
        rewrite::adapt(graph, subgraph)?;

        let proto = tract_onnx::pb::ModelProto::decode(&*proto.encode_to_vec())?;
        let parsed = self.onnx.parse(&proto, None).map_err(describe)?;
        let (mut model, outlets) = (parsed.model, parsed.outlets_by_name);
        let mut shared = Vec::new();
        for (value, weight) in weights.iter().filter_map(|value| Some((value, value.constant()?))) {
            let weight = tensor::share(&weight.view(), &mut 0)?;
            let node = model.node_mut(outlets[value.name()].node);
            node.outputs[0].fact = TypedFact::try_from(weight.clone())?.into();
            node.op = Box::new(Const::new(weight.clone())?);
            shared.push(weight);
        }
        let fed = subgraph.inputs.iter().filter(|input| input.constant.is_none());
        model.inputs = fed.map(|input| outlets[input.name()]).collect();
        Ok((model, shared))
    }

    fn probe(&self, alone: &Subgraph) -> Result<(), BoxError> {
        let (model, _) = self.parse(alone)?;
        // tract can go no further without shapes, and some come only with the run.
        let mut deciding = alone.nodes.iter().flat_map(Node::shape_operands);
        if alone.inputs.iter().all(|input| input.fact.known().is_some())
            && deciding.all(|value| value.constant.is_some())
        {
            on_pool(None, || model.into_optimized())?;
        }
        Ok(())
    }

    /// tract's parser takes an unknown op, and one of any domain for the standard one of its name.
    fn knows(&self, node: &proto::Node) -> bool {
        ENGINE_DOMAINS.contains(&&*node.domain)
            && self.onnx.op_register.0.contains_key(&node.op_type)
            && node.bodies().flat_map(|body| &body.node).all(|inner| self.knows(inner))
    }
}

impl Device for Tract {
    fn supports(&self, node: &Node) -> bool {
        let holds = |Value { fact, .. }: &Value| {
            !fact.container && fact.dtype.is_none_or(|dtype| tensor::datum_type(dtype).is_some())
        };
        let probe = |alone| {
            let declined = |cause: &BoxError| tracing::debug!(?node, %cause, "tract declined");
            catch(|| self.probe(&alone)).inspect_err(declined).ok().map(|()| true)
        };
        self.knows(&node.proto)
            && node.values().all(holds)
            && !super::claims::tract_gets_wrong(node)
            && self.probes.ask(node, probe)
    }

    fn compile(&self, subgraph: &Subgraph) -> Result<Box<dyn Program>, BoxError> {
        let (model, originals) = self.parse(subgraph)?;
        let mut model = on_pool(None, || model.into_optimized())?;
        let footprint = self.weights.share(&mut model, &originals)?;
        let fed =
            (0..subgraph.inputs.len()).filter(|&i| subgraph.inputs[i].constant.is_none()).collect();
        Ok(Box::new(Runnable { plan: model.into_runnable().map_err(describe)?, fed, footprint }))
    }

    fn is_thread_safe(&self) -> bool {
        true
    }

    fn needs_static_shapes(&self) -> bool {
        true
    }

    fn is_deterministic(&self, node: &Node) -> bool {
        crate::node::is_deterministic(&node.proto, &ENGINE_DOMAINS)
    }
}

struct Runnable {
    plan: Arc<TypedSimplePlan>,
    /// The inputs that were not compiled in as constants.
    fed: Vec<usize>,
    footprint: weights::Footprint,
}

impl Program for Runnable {
    fn run(&self, call: &mut Call<'_>) -> Result<(), BoxError> {
        let mut inputs = tvec![];
        for &index in &self.fed {
            inputs.push(tensor::share(&call.input(index)?, &mut call.copied)?.into_tvalue());
        }
        let outputs = on_pool(parallel::rayon_pool(), || self.plan.run(inputs))?;
        for (index, output) in outputs.into_iter().enumerate() {
            call.set_output(index, tensor::adopt(output.into_arc_tensor())?)?;
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.footprint.own
    }

    fn shared_blocks(&self) -> Vec<(usize, usize)> {
        self.footprint.shared.clone()
    }
}

/// Runs tract on a pool, or on this thread alone. Compiling takes none: it may happen outside any
/// executor, where the pool is not the model's manager's to stop.
fn on_pool<T: Send>(
    pool: Option<Arc<ThreadPool>>,
    work: impl FnOnce() -> TractResult<T> + Send,
) -> Result<T, BoxError> {
    // Attention calls rayon directly, which outside a pool would start the global one.
    static SERIAL_ATTENTION: Once = Once::new();
    SERIAL_ATTENTION.call_once(|| {
        tract_onnx::tract_core::tract_data::knobs::set_str("TRACT_FLASH_SDPA_ST", "true");
    });
    // Caught in here, since tract restores its thread's executor only on a normal return.
    let work = || catch(|| work().map_err(describe));
    match pool.filter(|pool| pool.current_num_threads() > 1) {
        Some(pool) => {
            pool.install(|| multithread_tract_scope(Executor::MultiThread(pool.clone()), work))
        }
        None => multithread_tract_scope(Executor::SingleThread, work),
    }
}

/// The whole chain of causes, in one line.
fn describe(error: TractError) -> BoxError {
    format!("{error:#}").into()
}
