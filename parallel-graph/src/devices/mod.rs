//! The devices that come with the crate. No engine's types leave this module.

#[cfg(any(feature = "tract", feature = "ort"))]
mod allowlist;
mod kernels;
#[cfg(feature = "ort")]
mod ort;
#[cfg(any(feature = "tract", feature = "ort"))]
mod resize;
#[cfg(feature = "tract")]
pub(crate) mod tract;

pub use kernels::{Kernel, Kernels};

/// The domains whose ops the engines implement.
#[cfg(any(feature = "tract", feature = "ort"))]
const ENGINE_DOMAINS: [&str; 4] = ["", "ai.onnx", "ai.onnx.ml", "com.microsoft"];

pub(crate) fn register(_registry: &mut crate::Registry) {
    #[cfg(feature = "tract")]
    _registry.register("tract", tract::Tract::new);
    #[cfg(feature = "ort")]
    _registry.register("ort", ort::Cpu::new).register("webgpu", ort::WebGpu::new);
}
