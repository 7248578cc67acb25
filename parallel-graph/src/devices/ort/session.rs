//! A subgraph compiled by ONNX Runtime. The invariants cited are those of [`super::runtime`].

use super::faults::misjudges_shapes;
use super::respell::respell;
use super::runtime::{Owned, Runtime, create, ort};
use super::value::Value;
use crate::onnx::proto;
use crate::shapes::MAX_FOLDED;
use crate::{BoxError, DType, Subgraph, Tensor};
use ort_sys::{
    GraphOptimizationLevel, OrtMemoryInfo, OrtPrepackedWeightsContainer, OrtSession,
    OrtSessionOptions,
};
use prost::Message;
use std::ffi::{CStr, CString};
use std::ptr::{null, null_mut};
use std::sync::Arc;

/// About what a session takes for itself and for each node, apart from its constants.
const SESSION_BYTES: usize = 256 << 10;
const NODE_BYTES: usize = 4096;

/// Matrices that are packed for ONNX Runtime's kernels. It drops none until it is dropped itself.
pub(super) type Packed = Owned<OrtPrepackedWeightsContainer>;

pub(super) fn new_packed(runtime: &Arc<Runtime>) -> Result<Packed, BoxError> {
    // SAFETY: the call takes no pointers but the one it fills.
    unsafe { create!(runtime, CreatePrepackedWeightsContainer(), ReleasePrepackedWeightsContainer) }
}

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

    /// Sessions that are opened with the same `packed` share the matrices that they pack.
    pub fn open(
        &self,
        bytes: &[u8],
        packed: Option<&Packed>,
    ) -> Result<Owned<OrtSession>, BoxError> {
        let (runtime, options) = (&self.0.runtime, self.0.ptr);
        let (env, data, len) = (runtime.env, bytes.as_ptr().cast(), bytes.len());
        // SAFETY: the objects are live (2), and the bytes are parsed before the call returns.
        unsafe {
            match packed {
                Some(Owned { ptr, .. }) => create!(
                    runtime,
                    CreateSessionFromArrayWithPrepackedWeightsContainer(
                        env, data, len, options, *ptr
                    ),
                    ReleaseSession
                ),
                None => create!(
                    runtime,
                    CreateSessionFromArray(env, data, len, options),
                    ReleaseSession
                ),
            }
        }
    }

    /// Fails unless there are kernels for a model's nodes.
    pub fn probe(self, model: &[u8]) -> Result<(), BoxError> {
        let level = GraphOptimizationLevel::ORT_DISABLE_ALL;
        // SAFETY: the options are live (2).
        unsafe { ort!(self.0.runtime, SetSessionGraphOptimizationLevel(self.0.ptr, level)) }?;
        self.open(model, None).map(drop)
    }

    pub fn compile(
        self,
        subgraph: &Subgraph,
        packed: Option<Arc<Packed>>,
    ) -> Result<Session, BoxError> {
        let mut model = to_proto(subgraph)?;
        let (runtime, options) = (&self.0.runtime, self.0.ptr);
        // From version 1.32 on, the weights are then read in place even while the model is loaded.
        self.set(c"session.use_external_initializer_file_buffers_directly", c"1")?;
        let (mut weights, mut folder) = (Vec::new(), None);
        for (value, tensor) in subgraph.constants.iter().filter_map(|v| Some((v, weight(v)?))) {
            let graph = model.graph.get_or_insert_default();
            let is_matrix = packed.is_some() && only_multiplies(subgraph, value);
            // Left to read a matrix itself, it keeps only the packed form, but cannot share that.
            if is_matrix
                && !subgraph.is_variant
                && is_always_packed(&tensor)
                && let Some(entries) = on_disk(&tensor, &mut folder)
            {
                graph.initializer.push(external(value.name(), &tensor, entries));
                continue;
            }
            graph.initializer.push(external(
                value.name(),
                &tensor,
                [("location", "supplied".into())],
            ));
            let tensor = tensor.loaded()?;
            let (name, lent) =
                (CString::new(value.name())?, Value::reading(runtime, &tensor.view())?.0);
            // The first call is for the optimiser. The second has the kernels use our memory, and
            // share what they pack from it.
            // SAFETY: the name is copied, and the session keeps the value and its tensor alive.
            unsafe {
                let (name, lent) = (name.as_ptr(), lent.ptr.cast_const());
                ort!(runtime, AddExternalInitializers(options, &name, &lent, 1))?;
                if is_matrix {
                    ort!(runtime, AddInitializer(options, name, lent))?;
                }
            }
            weights.push((lent, tensor));
        }
        if let Some(folder) = folder {
            self.set(
                c"session.model_external_initializers_file_folder_path",
                &CString::new(folder)?,
            )?;
        }
        let names = |values: &[crate::Value]| {
            values.iter().map(|v| CString::new(v.name())).collect::<Result<_, _>>()
        };
        let constants =
            subgraph.constants.iter().filter_map(|value| value.constant().map(Tensor::size));
        let session = match self.open(&model.encode_to_vec(), packed.as_deref()) {
            // For some ops it infers another shape than its kernel gives, and refuses what follows.
            Err(cause) if cause.to_string().contains("ShapeInferenceError") => {
                withhold_lengths(&mut model);
                self.open(&model.encode_to_vec(), packed.as_deref()).or(Err(cause))
            }
            session => session,
        };
        Ok(Session {
            session: session?,
            weights,
            _packed: packed,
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

/// Whether a weight is only ever the matrix of a product. The optimiser transposes some others
/// under their own names, and the kernels would then get ours in the old order.
fn only_multiplies(subgraph: &Subgraph, weight: &crate::Value) -> bool {
    subgraph.nodes.iter().all(|node| {
        let is_product = matches!(node.op(), "MatMul" | "Gemm" | "MatMulInteger" | "MatMulNBits");
        let is_matrix = is_product && node.input(1).is_some_and(|b| b.id == weight.id);
        node.reads().filter(|value| value.id == weight.id).count() == usize::from(is_matrix)
    })
}

/// Whether a product's kernel is sure to pack this matrix. One that it does not would stay mapped
/// from its file, where a write would change the results and a truncation end the process.
fn is_always_packed(matrix: &Tensor) -> bool {
    matrix.shape().len() == 2 && matches!(matrix.dtype(), DType::F32 | DType::I8 | DType::U8)
}

/// The model without its weights.
fn to_proto(subgraph: &Subgraph) -> Result<proto::Model, BoxError> {
    let mut model = subgraph.to_proto(subgraph.constants.iter().filter(|v| weight(v).is_none()));
    let graph = model.graph.get_or_insert_default();
    respell(graph, subgraph)?;
    // A branch chosen in the run may be valid only for other shapes, so there too they are withheld.
    if misjudges_shapes(subgraph) || graph.node.iter().any(|node| node.bodies().next().is_some()) {
        withhold_lengths(&mut model);
    }
    Ok(model)
}

/// Leaves the inputs only their ranks.
fn withhold_lengths(model: &mut proto::Model) {
    let types = model.graph.iter_mut().flat_map(|graph| &mut graph.input).flat_map(|x| &mut x.ty);
    for shape in types.flat_map(|ty| &mut ty.tensor).flat_map(|tensor| &mut tensor.shape) {
        shape.dim.fill(proto::Dim::default());
    }
}

/// Where a weight is in a file that has been checked. A session reads from one `folder` only.
fn on_disk(tensor: &Tensor, folder: &mut Option<String>) -> Option<[(&'static str, String); 3]> {
    let extent = tensor.extent()?;
    let path = extent.path()?;
    let (parent, name) = (path.parent()?.to_str()?, path.file_name()?.to_str()?);
    let (offset, length) = (extent.offset.to_string(), extent.len.to_string());
    (folder.get_or_insert_with(|| parent.into()) == parent)
        .then(|| [("location", name.into()), ("offset", offset), ("length", length)])
}

/// An initializer whose data is in a file, or is supplied by the options.
fn external<const N: usize>(
    name: &str,
    tensor: &Tensor,
    entries: [(&str, String); N],
) -> proto::Tensor {
    proto::Tensor {
        data_location: proto::EXTERNAL,
        external_data: entries.map(|(key, value)| proto::Entry { key: key.into(), value }).into(),
        ..crate::onnx::tensor::describe_tensor(name, tensor)
    }
}

pub(super) struct Session {
    session: Owned<OrtSession>,
    /// Dropped after the session, which may read them in place.
    weights: Vec<(Owned<ort_sys::OrtValue>, Tensor)>,
    _packed: Option<Arc<Packed>>,
    inputs: Vec<CString>,
    outputs: Vec<CString>,
    pub bytes: usize,
}

impl Session {
    pub fn runtime(&self) -> &Arc<Runtime> {
        &self.session.runtime
    }

    /// The memory of the weights that it borrows.
    pub fn weights(&self) -> impl Iterator<Item = &[u8]> {
        self.weights.iter().map(|(_, tensor)| tensor.as_bytes())
    }

    pub fn input_count(&self) -> usize {
        self.inputs.len()
    }

    /// Writes each output to its value in `targets`, or else to a new one in `memory`. Returns
    /// them all.
    ///
    /// # Safety
    /// `memory` is live. Results in a device's own memory are dropped before the session.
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
