//! ONNX Runtime's CPU engine.

use super::runtime::Runtime;
use super::session::{Session, Settings};
use super::value::Value;
use super::{can_probe, verdict};
use crate::devices::claims::ort_gets_wrong;
use crate::devices::probe::{ENGINE_DOMAINS, Probes};
use crate::{BoxError, Call, DType, Device, Fact, Node, Options, Program, Subgraph};
use std::num::NonZero;
use std::sync::Arc;

/// Only a session's own pool can spin during a run and stop after it, which is the fastest way.
/// Past this many threads, further sessions share the environment's pool.
const MAX_POOLED_THREADS: usize = 64;

pub(crate) struct Cpu {
    runtime: Arc<Runtime>,
    threads: Option<u16>,
    all_threads: u16,
    /// Cloned by each session that has a pool of its own.
    pools: Arc<()>,
    probes: Probes,
}

impl Cpu {
    pub fn new(options: &Options) -> Result<Self, BoxError> {
        options.allow_only(&["library", "threads"])?;
        Ok(Self {
            threads: options.get("threads")?.map(NonZero::<u16>::get),
            all_threads: parallel::threads().try_into()?,
            pools: Arc::default(),
            runtime: Runtime::new(options)?,
            probes: Probes::default(),
        })
    }
}

impl Device for Cpu {
    fn supports(&self, node: &Node) -> bool {
        if ort_gets_wrong(node) {
            return false;
        }
        if !can_probe(node) {
            return ENGINE_DOMAINS.contains(&node.domain()) || !node.header.functions.is_empty();
        }
        let probe = |alone| Settings::new(&self.runtime, Some(1))?.probe(alone);
        self.probes.ask(node, |alone| verdict(node, probe(alone)))
    }

    fn compile(&self, subgraph: &Subgraph) -> Result<Box<dyn Program>, BoxError> {
        let spare = Arc::strong_count(&self.pools) * usize::from(self.all_threads - 1)
            <= MAX_POOLED_THREADS;
        let threads = self.threads.or(spare.then_some(self.all_threads));
        let settings = Settings::new(&self.runtime, threads)?;
        settings.set(c"session.force_spinning_stop", c"1")?;
        // Fixed shapes set this off, and its kernel is slower than the two it replaces.
        settings.set(c"optimization.disable_specified_optimizers", c"SkipLayerNormFusion")?;
        Ok(Box::new(OnHost {
            session: settings.compile(subgraph)?,
            _pool: threads.map(|_| self.pools.clone()),
            outputs: subgraph.outputs.iter().map(|value| value.fact.clone()).collect(),
        }))
    }

    fn is_thread_safe(&self) -> bool {
        true
    }

    fn is_deterministic(&self, node: &Node) -> bool {
        crate::node::is_deterministic(&node.proto, &ENGINE_DOMAINS)
    }
}

struct OnHost {
    session: Session,
    _pool: Option<Arc<()>>,
    outputs: Vec<Fact>,
}

impl Program for OnHost {
    /// An output of a known shape is written in place. Any other is copied out, so that no tensor
    /// keeps ONNX Runtime's threads alive.
    fn run(&self, call: &mut Call<'_>) -> Result<(), BoxError> {
        let runtime = self.session.runtime();
        let inputs =
            (0..self.session.input_count()).map(|i| Value::reading(runtime, &call.input(i)?));
        let inputs = inputs.collect::<Result<Vec<_>, _>>()?;
        let mut targets = Vec::new();
        for (output, fact) in call.outputs.iter_mut().zip(&self.outputs) {
            targets.push(match fact.known() {
                None | Some((DType::String, _)) => None,
                Some((dtype, shape)) => {
                    Some(Value::writing(runtime, output.allocate(dtype, shape)?, shape)?)
                }
            });
        }
        let (inputs, memory) = (Vec::from_iter(&inputs), runtime.host_memory()?);
        let mut copies = Vec::new();
        // SAFETY: `memory` is live and is the host's, and the results do not leave this block.
        unsafe {
            let results = self.session.run(&inputs, &targets, memory.ptr)?;
            for (index, result) in results.iter().enumerate().filter(|(i, _)| targets[*i].is_none())
            {
                copies.push((index, result.to_tensor()?));
            }
        }
        drop(targets);
        for (index, tensor) in copies {
            call.copied += tensor.size();
            call.set_output(index, tensor)?;
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.session.bytes
    }
}
