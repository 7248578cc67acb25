//! The `ort` and `webgpu` devices: ONNX Runtime, loaded when the first is created.

mod cpu;
mod runtime;
mod session;
mod value;
mod webgpu;

pub(super) use cpu::Cpu;
pub(super) use webgpu::WebGpu;

use crate::{BoxError, Node};

/// Whether a model of this node alone can be written.
fn can_probe(node: &Node) -> bool {
    node.reads().all(|value| value.fact.dtype.is_some())
        && node.values().all(|value| !value.fact.container)
}

/// Only the lack of a kernel holds for every node of a kind; other refusals may be down to shapes.
fn verdict(node: &Node, probe: Result<(), BoxError>) -> Option<bool> {
    let Err(cause) = probe else { return Some(true) };
    tracing::debug!(?node, %cause, "ONNX Runtime declined");
    let no_kernel = ["Could not find an implementation", "default CPU EP"];
    no_kernel.iter().any(|text| cause.to_string().contains(text)).then_some(false)
}
