//! A GPU, through ONNX Runtime's WebGPU plugin. The invariants cited are those of
//! [`super::runtime`].

use super::probe::{Detail, Probes, can_probe};
use super::runtime::{Owned, Runtime, locate, ort};
use super::session::{Session, Settings};
use super::value::Value;
use super::{allowed, unable};
use crate::devices::ENGINE_DOMAINS;
use crate::devices::allowlist::ensure;
use crate::sync::lock;
use crate::{
    BoxError, Buffer, Call, Device, Memory, Node, Options, Program, Subgraph, TensorMut, TensorView,
};
use ort_sys::{OrtAllocator, OrtDeviceMemoryType, OrtEpDevice, OrtMemoryInfo, OrtSession};
use std::ffi::{CStr, CString};
use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::{Arc, Mutex};

/// The plugin has one context for the whole process, so the devices of all registries take turns.
static CONTEXT: Mutex<()> = Mutex::new(());

/// Something of the plugin's, whose drop waits for its turn.
struct InContext<T>(Option<T>);

impl<T> InContext<T> {
    fn get(&self) -> &T {
        self.0.as_ref().expect("only drop takes the value")
    }
}

impl<T> Drop for InContext<T> {
    fn drop(&mut self) {
        let _turn = lock(&CONTEXT);
        self.0 = None;
    }
}

/// A tensor on the GPU, and the session whose allocator made it.
type OnGpu = InContext<(Value<'static>, Option<Arc<Session>>)>;

pub(crate) struct WebGpu {
    /// Keeps the plugin's context open between plans, and with it the uploaded tensors.
    _anchor: InContext<Owned<OrtSession>>,
    adapter: Arc<Adapter>,
    probes: Probes,
}

/// The pointers belong to the environment.
struct Adapter {
    runtime: Arc<Runtime>,
    device: *const OrtEpDevice,
    memory: *const OrtMemoryInfo,
    options: Vec<(CString, CString)>,
}

// SAFETY: the pointers are to objects that never change and are not tied to a thread.
unsafe impl Send for Adapter {}
// SAFETY: as for `Send`.
unsafe impl Sync for Adapter {}

/// The plugin's devices, or `None` until it is registered and has found one.
fn find_device(runtime: &Runtime) -> Result<Option<*const OrtEpDevice>, BoxError> {
    let (mut devices, mut count) = (null(), 0);
    // SAFETY: the environment owns the list, of `count` devices, and their names.
    unsafe {
        ort!(runtime, GetEpDevices(runtime.env, &mut devices, &mut count))?;
        let name = |device| CStr::from_ptr((runtime.api.EpDevice_EpName)(device));
        Ok((0..count).map(|i| *devices.add(i)).find(|&d| name(d) == c"WebGpuExecutionProvider"))
    }
}

fn register(runtime: &Runtime, plugin: &Path) -> Result<(), BoxError> {
    #[cfg(windows)]
    let path: Vec<u16> =
        std::os::windows::ffi::OsStrExt::encode_wide(plugin.as_os_str()).chain([0]).collect();
    #[cfg(not(windows))]
    let path = CString::new(plugin.as_os_str().as_encoded_bytes())?;
    // SAFETY: both strings end in a zero and are copied.
    let registered = unsafe {
        ort!(
            runtime,
            RegisterExecutionProviderLibrary(runtime.env, c"webgpu".as_ptr(), path.as_ptr())
        )
    };
    registered.map_err(|cause| {
        let hint = "set ORT_WEBGPU_PLUGIN_PATH or the option `plugin`";
        format!("cannot load the WebGPU plugin from {}: {cause}; {hint}", plugin.display()).into()
    })
}

impl Adapter {
    fn new(options: &Options) -> Result<Self, BoxError> {
        let runtime = Runtime::new(options, None)?;
        let plugin =
            locate(options, "plugin", "ORT_WEBGPU_PLUGIN_PATH", "onnxruntime_providers_webgpu")?;
        if find_device(&runtime)?.is_none() {
            register(&runtime, &plugin)?;
        }
        let Some(device) = find_device(&runtime)? else {
            // SAFETY: the plugin was just registered under this name, and nothing uses it.
            unsafe {
                ort!(runtime, UnregisterExecutionProviderLibrary(runtime.env, c"webgpu".as_ptr()))
            }?;
            return Err(
                "WebGPU found no GPU; ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER=1 allows a software one"
                    .into(),
            );
        };
        // SAFETY: the device is the environment's.
        let memory = unsafe {
            (runtime.api.EpDevice_MemoryInfo)(
                device,
                OrtDeviceMemoryType::OrtDeviceMemoryType_DEFAULT,
            )
        };
        if memory.is_null() {
            return Err("this version of the WebGPU plugin does not expose its memory".into());
        }
        let passed = options.iter().filter(|(key, _)| !matches!(*key, "library" | "plugin"));
        let passed = passed.map(|(key, value)| Ok((CString::new(key)?, CString::new(value)?)));
        let options = passed.collect::<Result<_, BoxError>>()?;
        Ok(Self { runtime, device, memory, options })
    }

    fn settings(&self) -> Result<Settings, BoxError> {
        let settings = Settings::new(&self.runtime, Some(1))?;
        let pairs = self.options.iter().map(|(key, value)| (key.as_ptr(), value.as_ptr()));
        let (keys, values): (Vec<_>, Vec<_>) = pairs.unzip();
        let (runtime, options) = (&self.runtime, settings.0.ptr);
        // SAFETY: the objects are live (2), and both lists have the length given.
        unsafe {
            ort!(
                runtime,
                SessionOptionsAppendExecutionProvider_V2(
                    options,
                    runtime.env,
                    &self.device,
                    1,
                    keys.as_ptr(),
                    values.as_ptr(),
                    keys.len()
                )
            )
        }?;
        Ok(settings)
    }

    fn allocator(&self) -> Result<*mut OrtAllocator, BoxError> {
        let mut allocator = null_mut();
        // SAFETY: the memory info is the environment's.
        unsafe {
            ort!(self.runtime, GetSharedAllocator(self.runtime.env, self.memory, &mut allocator))
        }?;
        Ok(Some(allocator).filter(|a| !a.is_null()).ok_or("the WebGPU plugin has no allocator")?)
    }

    fn copy(&self, from: &Value<'_>, to: &Value<'_>) -> Result<(), BoxError> {
        let (from, mut to) = (from.0.ptr.cast_const(), to.0.ptr.cast_const());
        // SAFETY: both are live (2) and of one type and shape. With no stream, the copy is done
        // with host memory by the time it returns.
        unsafe { ort!(self.runtime, CopyTensors(self.runtime.env, &from, &mut to, null_mut(), 1)) }
    }
}

impl WebGpu {
    pub fn new(options: &Options) -> Result<Self, BoxError> {
        let graph = crate::GraphBuilder::new(17).input("x", crate::DType::F32, &["1"]);
        let graph = graph.node("Neg", &["x"], &["y"]).output("y", crate::DType::F32);
        let _turn = lock(&CONTEXT);
        let adapter = Arc::new(Adapter::new(options)?);
        let anchor = adapter.settings()?.open(&graph.into_onnx(), None)?;
        Ok(Self { _anchor: InContext(Some(anchor)), adapter, probes: Probes::default() })
    }

    fn check(&self, node: &Node) -> Result<(), String> {
        allowed::check(node)?;
        ensure(can_probe(node), || "an operand's type is unknown".into())?;
        self.probes.ask(node, Detail::Ranks, |model| {
            let _turn = lock(&CONTEXT);
            let settings = self.adapter.settings()?;
            settings.set(c"session.disable_cpu_ep_fallback", c"1")?;
            settings.probe(model)
        })
    }
}

impl Device for WebGpu {
    fn supports(&self, node: &Node) -> bool {
        let declined = |reason: &String| tracing::debug!(?node, reason, "WebGPU declined");
        self.check(node).inspect_err(declined).is_ok()
    }

    fn objection(&self, node: &Node) -> Option<String> {
        self.check(node).err()
    }

    fn compile(&self, subgraph: &Subgraph) -> Result<Box<dyn Program>, BoxError> {
        // Some shapes were unknown when the nodes were placed. An empty tensor can end the process.
        subgraph.nodes.iter().try_for_each(allowed::check)?;
        let _turn = lock(&CONTEXT);
        let session = Arc::new(self.adapter.settings()?.compile(subgraph, None)?);
        Ok(Box::new(InContext(Some((session, self.adapter.clone())))))
    }

    fn memory(&self) -> Option<&dyn Memory> {
        Some(self)
    }

    fn is_deterministic(&self, node: &Node) -> bool {
        crate::node::is_deterministic(&node.proto, &ENGINE_DOMAINS)
    }
}

impl Memory for WebGpu {
    fn upload(&self, tensor: TensorView<'_>) -> Result<Buffer, BoxError> {
        let (_turn, adapter) = (lock(&CONTEXT), &self.adapter);
        // SAFETY: the allocator is the environment's, which the value keeps alive (2).
        let value = unsafe {
            Value::allocate(&adapter.runtime, adapter.allocator()?, tensor.dtype(), tensor.shape())
        }?;
        if !tensor.as_bytes().is_empty() {
            adapter.copy(&Value::reading(&adapter.runtime, &tensor)?, &value)?;
        }
        Ok(Box::<OnGpu>::new(InContext(Some((value, None)))))
    }

    fn download(&self, buffer: &Buffer, to: TensorMut<'_>) -> Result<(), BoxError> {
        let (value, _) = buffer.downcast_ref::<OnGpu>().ok_or("the buffer is not WebGPU's")?.get();
        if to.len() == 0 {
            return Ok(());
        }
        let _turn = lock(&CONTEXT);
        self.adapter.copy(value, &Value::writing(&self.adapter.runtime, to, &value.fact()?.1)?)
    }
}

impl Program for InContext<(Arc<Session>, Arc<Adapter>)> {
    fn run(&self, call: &mut Call<'_>) -> Result<(), BoxError> {
        let (session, adapter) = self.get();
        let inputs = (0..session.input_count()).map(|i| Ok(&call.buffer::<OnGpu>(i)?.get().0));
        let inputs = inputs.collect::<Result<Vec<_>, BoxError>>()?;
        let turn = lock(&CONTEXT);
        // SAFETY: the memory info is the environment's, and each result is paired with the session.
        let results = unsafe { session.run(&inputs, &[], adapter.memory) }.map_err(unable)?;
        let results =
            results.into_iter().map(|value| InContext(Some((value, Some(session.clone())))));
        let results: Vec<OnGpu> = results.collect();
        drop(turn);
        for (index, result) in results.into_iter().enumerate() {
            let (dtype, shape) = result.get().0.fact()?;
            call.set_buffer(index, dtype, &shape, Box::new(result))?;
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.get().0.bytes
    }
}
