//! The devices that come with the crate. No engine's types leave this module.

#[cfg(any(feature = "tract", feature = "ort"))]
mod claims;
mod kernels;
#[cfg(feature = "ort")]
mod ort;
#[cfg(any(feature = "tract", feature = "ort"))]
mod probe;
#[cfg(any(feature = "tract", feature = "ort"))]
mod respell;
#[cfg(feature = "tract")]
pub(crate) mod tract;

pub use kernels::{Kernel, Kernels};

pub(crate) fn register(_registry: &mut crate::Registry) {
    #[cfg(feature = "tract")]
    _registry.register("tract", tract::Tract::new);
    #[cfg(feature = "ort")]
    _registry.register("ort", ort::Cpu::new).register("webgpu", ort::WebGpu::new);
}
