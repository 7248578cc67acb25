//! A subgraph compiled by ONNX Runtime. The invariants cited are those of [`super::runtime`].

use super::runtime::{Owned, Runtime, create, ort};
use super::value::Value;
use crate::devices::respell::respell;
use crate::onnx::proto;
use crate::shapes::MAX_FOLDED;
use crate::{BoxError, Subgraph, Tensor};
use ort_sys::{GraphOptimizationLevel, OrtMemoryInfo, OrtSession, OrtSessionOptions};
use prost::Message;
use std::ffi::{CStr, CString};
use std::ptr::{null, null_mut};
use std::sync::Arc;

/// About what a session takes for itself and for each node, apart from its constants.
const SESSION_BYTES: usize = 256 << 10;
const NODE_BYTES: usize = 4096;

pub(super) struct Settings(pub Owned<OrtSessionOptions>);

impl Settings {
    /// `threads` gives the session a pool of its own in place of the environment's.
    pub fn new(runtime: &Arc<Runtime>, threads: Option<u16>) -> Result<Self, BoxError> {
        // SAFETY: the options are live (2).
        unsafe {
            let options = create!(runtime, CreateSessionOptions(), ReleaseSessionOptions)?;
            match threads {
                Some(threads) => ort!(runtime, SetIntraOpNumThreads(options.ptr, threads.into())),
                None => ort!(runtime, DisablePerSessionThreads(options.ptr)),
            }?;
            // An arena would keep each cached plan's peak memory, out of sight of the cache.
            ort!(runtime, DisableCpuMemArena(options.ptr))?;
            ort!(runtime, DisableMemPattern(options.ptr))?;
            Ok(Self(options))
        }
    }

    pub fn set(&self, key: &CStr, value: &CStr) -> Result<(), BoxError> {
        // SAFETY: the options are live (2), and the strings are copied.
        unsafe {
            ort!(self.0.runtime, AddSessionConfigEntry(self.0.ptr, key.as_ptr(), value.as_ptr()))
        }
    }

    pub fn open(&self, bytes: &[u8]) -> Result<Owned<OrtSession>, BoxError> {
        let runtime = &self.0.runtime;
        // SAFETY: the objects are live (2), and the bytes are parsed before the call returns.
        unsafe {
            create!(
                runtime,
                CreateSessionFromArray(runtime.env, bytes.as_ptr().cast(), bytes.len(), self.0.ptr),
                ReleaseSession
            )
        }
    }

    /// Fails unless there is a kernel for a subgraph's one node.
    pub fn probe(self, mut alone: Subgraph) -> Result<(), BoxError> {
        alone.inputs.extend(alone.constants.extract_if(.., |value| weight(value).is_some()));
        let model = to_proto(&alone)?;
        let level = GraphOptimizationLevel::ORT_DISABLE_ALL;
        // SAFETY: the options are live (2).
        unsafe { ort!(self.0.runtime, SetSessionGraphOptimizationLevel(self.0.ptr, level)) }?;
        self.open(&model.encode_to_vec()).map(drop)
    }

    pub fn compile(self, subgraph: &Subgraph) -> Result<Session, BoxError> {
        let mut model = to_proto(subgraph)?;
        let runtime = &self.0.runtime;
        let mut weights = Vec::new();
        for (value, tensor) in subgraph.constants.iter().filter_map(|v| Some((v, weight(v)?))) {
            model
                .graph
                .get_or_insert_default()
                .initializer
                .push(placeholder(value.name(), &tensor));
            let (name, lent) =
                (CString::new(value.name())?, Value::reading(runtime, &tensor.view())?.0);
            // SAFETY: the name is copied, and the session keeps the value and its tensor alive.
            unsafe {
                ort!(
                    runtime,
                    AddExternalInitializers(self.0.ptr, &name.as_ptr(), &lent.ptr.cast_const(), 1)
                )
            }?;
            weights.push((lent, tensor));
        }
        let names = |values: &[crate::Value]| {
            values.iter().map(|v| CString::new(v.name())).collect::<Result<_, _>>()
        };
        let constants =
            subgraph.constants.iter().filter_map(|value| value.constant().map(Tensor::size));
        Ok(Session {
            session: self.open(&model.encode_to_vec())?,
            _weights: weights,
            inputs: names(&subgraph.inputs)?,
            outputs: names(&subgraph.outputs)?,
            bytes: SESSION_BYTES + subgraph.nodes.len() * NODE_BYTES + constants.sum::<usize>(),
        })
    }
}

/// A constant to hand over in place, which also lifts the 2 GiB limit of a serialised model.
fn weight(value: &crate::Value) -> Option<Tensor> {
    value.constant().filter(|c| c.len() > MAX_FOLDED && c.dtype().bits() >= 8).cloned()
}

/// The model without its weights.
fn to_proto(subgraph: &Subgraph) -> Result<proto::Model, BoxError> {
    let mut model = subgraph.to_proto(subgraph.constants.iter().filter(|v| weight(v).is_none()));
    let graph = model.graph.get_or_insert_default();
    respell(graph, subgraph)?;
    // A branch chosen in the run may be valid only for other shapes, so the shapes are withheld.
    if graph.node.iter().any(|node| node.bodies().next().is_some()) {
        let types = graph.input.iter_mut().flat_map(|input| &mut input.ty);
        for shape in types.flat_map(|ty| &mut ty.tensor).flat_map(|tensor| &mut tensor.shape) {
            shape.dim.fill(proto::Dim::default());
        }
    }
    Ok(model)
}

/// An initializer whose data the options supply.
fn placeholder(name: &str, tensor: &Tensor) -> proto::Tensor {
    proto::Tensor {
        data_location: proto::EXTERNAL,
        external_data: vec![proto::Entry { key: "location".into(), value: "supplied".into() }],
        ..crate::onnx::tensor::describe_tensor(name, tensor)
    }
}

pub(super) struct Session {
    session: Owned<OrtSession>,
    /// Dropped after the session, which may read them in place.
    _weights: Vec<(Owned<ort_sys::OrtValue>, Tensor)>,
    inputs: Vec<CString>,
    outputs: Vec<CString>,
    pub bytes: usize,
}

impl Session {
    pub fn runtime(&self) -> &Arc<Runtime> {
        &self.session.runtime
    }

    pub fn input_count(&self) -> usize {
        self.inputs.len()
    }

    /// Writes each output to its value in `targets`, or else to a new one in `memory`. Returns
    /// them all.
    ///
    /// # Safety
    /// `memory` is live. The results are dropped before the session, whose allocator made them.
    pub unsafe fn run<'a>(
        &self,
        inputs: &[&Value<'_>],
        targets: &[Option<Value<'a>>],
        memory: *const OrtMemoryInfo,
    ) -> Result<Vec<Value<'a>>, BoxError> {
        let runtime = self.runtime();
        // SAFETY: every object is live (2) until the run is over. The list of results has `count`
        // values, all ours to release, and was allocated by `allocator`.
        unsafe {
            let binding = create!(runtime, CreateIoBinding(self.session.ptr), ReleaseIoBinding)?;
            for (name, input) in self.inputs.iter().zip(inputs) {
                ort!(runtime, BindInput(binding.ptr, name.as_ptr(), input.0.ptr))?;
            }
            for (index, name) in self.outputs.iter().enumerate() {
                match targets.get(index).and_then(Option::as_ref) {
                    Some(target) => {
                        ort!(runtime, BindOutput(binding.ptr, name.as_ptr(), target.0.ptr))
                    }
                    None => ort!(runtime, BindOutputToDevice(binding.ptr, name.as_ptr(), memory)),
                }?;
            }
            ort!(runtime, RunWithBinding(self.session.ptr, null(), binding.ptr))?;

            let (allocator, mut list, mut count) = (runtime.host_allocator()?, null_mut(), 0);
            ort!(runtime, GetBoundOutputValues(binding.ptr, allocator, &mut list, &mut count))?;
            let own = |i| Value::new(Owned::new(runtime, *list.add(i), runtime.api.ReleaseValue));
            let results = (0..count).map(own).collect();
            ort!(runtime, AllocatorFree(allocator, list.cast()))?;
            Ok(results)
        }
    }
}
