//! ONNX Runtime's CPU engine.

use super::probe::{Detail, Probes, can_probe};
use super::runtime::Runtime;
use super::session::{Packed, Session, Settings, new_packed};
use super::value::Value;
use super::{faults, unable};
use crate::devices::ENGINE_DOMAINS;
use crate::devices::allowlist::ensure;
use crate::onnx::proto;
use crate::sync::lock;
use crate::widen::has_f16;
use crate::{BoxError, Call, DType, Device, Fact, Node, Options, Program, Subgraph};
use std::ffi::CString;
use std::num::NonZero;
use std::sync::{Arc, Mutex, Weak};

/// Only a session's own pool can spin during a run and stop after it, which is the fastest way.
/// This many get one: enough for a general plan and a specialised one on trial against it.
const OWN_POOLS: usize = 2;

/// How ONNX Runtime refuses a session that counts on a pool which the environment does not have.
const NO_SHARED_POOL: &str = "CreateEnvWithGlobalThreadPools";

pub(crate) struct Cpu {
    runtime: Arc<Runtime>,
    threads: u16,
    /// Cloned by each session that has one of the [`OWN_POOLS`].
    pools: Mutex<Arc<()>>,
    /// For each live model, known by its header, the matrices that its sessions share.
    packed: Mutex<Vec<(Weak<proto::Model>, Weak<Packed>)>>,
    probes: Probes,
}

impl Cpu {
    pub fn new(options: &Options) -> Result<Self, BoxError> {
        options.allow_only(&["library", "threads"])?;
        let threads = options.get("threads")?.map(NonZero::<u16>::get);
        let threads = threads.map_or_else(|| parallel::threads().try_into(), Ok)?;
        let (pools, packed, probes) = Default::default();
        Ok(Self { runtime: Runtime::new(options, Some(threads))?, threads, pools, packed, probes })
    }

    fn check(&self, node: &Node) -> Result<(), String> {
        faults::check(node)?;
        if !can_probe(node) {
            let may_know =
                ENGINE_DOMAINS.contains(&node.domain()) || !node.header.functions.is_empty();
            return ensure(may_know, || "it does not have the op's domain".into());
        }
        // Some standard ops are functions whose body depends on their operands' shapes.
        self.probe(node, Detail::Nothing).or_else(|reason| match node.domain() {
            "" => self.probe(node, Detail::Lengths),
            _ => Err(reason),
        })
    }

    fn probe(&self, node: &Node, detail: Detail) -> Result<(), String> {
        self.probes.ask(node, detail, |model| Settings::new(&self.runtime, Some(1))?.probe(model))
    }

    fn packed_for(&self, subgraph: &Subgraph) -> Result<Arc<Packed>, BoxError> {
        let (model, mut all) = (Arc::downgrade(&subgraph.nodes[0].header), lock(&self.packed));
        all.retain(|(_, packed)| packed.strong_count() > 0);
        if let Some(packed) = all.iter().find(|(m, _)| m.ptr_eq(&model)).and_then(|e| e.1.upgrade())
        {
            return Ok(packed);
        }
        let packed = Arc::new(new_packed(&self.runtime)?);
        all.push((model, Arc::downgrade(&packed)));
        Ok(packed)
    }

    /// `threads` is as for [`Settings::new`].
    fn open(&self, subgraph: &Subgraph, threads: Option<u16>) -> Result<Session, BoxError> {
        let settings = Settings::new(&self.runtime, threads)?;
        settings.set(c"session.force_spinning_stop", c"1")?;
        let disabled = CString::new(faults::disabled_optimisers(subgraph).join(";"))?;
        settings.set(c"optimization.disable_specified_optimizers", &disabled)?;
        settings.compile(subgraph, Some(self.packed_for(subgraph)?))
    }
}

impl Device for Cpu {
    fn supports(&self, node: &Node) -> bool {
        let declined = |reason: &String| tracing::debug!(?node, reason, "ONNX Runtime declined");
        self.check(node).inspect_err(declined).is_ok()
    }

    fn objection(&self, node: &Node) -> Option<String> {
        self.check(node).err()
    }

    fn runs_any_shape(&self, node: &Node) -> bool {
        let may_need_them = node.domain().is_empty() && can_probe(node) && !has_f16(node);
        !faults::depend_on_shapes(node)
            && (!may_need_them || self.probe(node, Detail::Nothing).is_ok())
    }

    fn compile(&self, subgraph: &Subgraph) -> Result<Box<dyn Program>, BoxError> {
        let pool =
            Some(lock(&self.pools).clone()).filter(|pool| Arc::strong_count(pool) <= 1 + OWN_POOLS);
        let own = pool.is_some() || self.threads == 1;
        let session = match self.open(subgraph, own.then_some(self.threads)) {
            // The host made the environment. Threads must not grow with the number of shapes.
            Err(cause) if !own && cause.to_string().contains(NO_SHARED_POOL) => {
                self.open(subgraph, Some(if subgraph.is_variant { 1 } else { self.threads }))
            }
            session => session,
        };
        let outputs = subgraph.outputs.iter().map(|value| value.fact.clone()).collect();
        Ok(Box::new(OnHost { session: session?, _pool: pool, outputs }))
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
    /// An output of a known shape is written in place. Any other stays where ONNX Runtime put it.
    fn run(&self, call: &mut Call<'_>) -> Result<(), BoxError> {
        let runtime = self.session.runtime();
        let views = (0..self.session.input_count()).map(|index| call.input(index));
        let views = views.collect::<Result<Vec<_>, _>>()?;
        let inputs = views.iter().map(|view| Value::reading(runtime, view));
        let inputs = inputs.collect::<Result<Vec<_>, _>>()?;
        let (mut targets, mut written) = (Vec::new(), Vec::new());
        for (output, fact) in call.outputs.iter_mut().zip(&self.outputs) {
            targets.push(match fact.known() {
                None | Some((DType::String, _)) => None,
                Some((dtype, shape)) => {
                    let mut to = output.allocate(dtype, shape)?;
                    written.push(to.as_raw().cast_const());
                    Some(Value::writing(runtime, to, shape)?)
                }
            });
        }
        let is_borrowed = |address: *const u8| {
            let read = views.iter().map(|view| view.as_bytes()).chain(self.session.weights());
            let mut lent = read.map(std::ptr::from_ref).chain(written.iter().copied());
            lent.any(|bytes| address.addr().wrapping_sub(bytes.addr()) < bytes.len())
        };
        let (inputs, memory) = (Vec::from_iter(&inputs), runtime.host_memory()?);
        // SAFETY: `memory` is live and is the host's.
        let results = unsafe { self.session.run(&inputs, &targets, memory.ptr) }.map_err(unable)?;
        let mut adopted = Vec::new();
        for (index, result) in
            results.into_iter().enumerate().filter(|(i, _)| targets[*i].is_none())
        {
            // SAFETY: it is in host memory, sessions have no arena, and all that was lent is listed.
            adopted.push((index, unsafe { result.into_tensor(is_borrowed) }?));
        }
        drop(targets);
        for (index, (tensor, copied)) in adopted {
            call.copied += copied;
            call.set_output(index, tensor)?;
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.session.bytes
    }
}
