//! The `ort` and `webgpu` devices: ONNX Runtime, loaded when the first is created.

mod allowed;
mod cpu;
mod faults;
mod probe;
mod respell;
mod runtime;
mod session;
mod value;
mod webgpu;

pub(super) use cpu::Cpu;
pub(super) use webgpu::WebGpu;

use crate::BoxError;
use crate::error::Unable;

/// A run has no side effects, so another device may try it.
fn unable(cause: BoxError) -> BoxError {
    Box::new(Unable { value: None, cause })
}
