//! What a device is.

use crate::{BoxError, Call, Fact, Node, Subgraph, TensorMut, TensorView};
use std::any::Any;

/// Something that runs ONNX nodes: an engine, a GPU, a set of kernels.
///
/// A device is dropped only after every [`Program`] and [`Buffer`] made from it, so those may hold
/// handles into it. Its errors and panics become the request's [`Error`](crate::Error).
pub trait Device: Send + Sync + 'static {
    /// Whether it runs this node, with these types and attributes, correctly. A node with f16
    /// operands that it declines is offered again with f32 ones.
    fn supports(&self, node: &Node) -> bool;

    /// Why it does not support this node, for the error if no other device does.
    fn objection(&self, _node: &Node) -> Option<String> {
        None
    }

    /// Whether it can do without this node's shapes, both to say if it supports the node and to
    /// compile it. If all the devices asked say so, one plan serves every shape.
    fn runs_any_shape(&self, _node: &Node) -> bool {
        false
    }

    /// Prepares nodes that it supports. The inputs' types are known, and so are their shapes unless
    /// it [runs any shape](Self::runs_any_shape). If it fails, the nodes go to the next device.
    fn compile(&self, subgraph: &Subgraph) -> Result<Box<dyn Program>, BoxError>;

    /// Its own memory. Without one, it works on host tensors in place.
    fn memory(&self) -> Option<&dyn Memory> {
        None
    }

    /// Whether calls may overlap. If not, the calls to the device, its memory and its programs, and
    /// the drops of its programs and buffers, happen one at a time, though not on one thread.
    fn is_thread_safe(&self) -> bool {
        false
    }

    /// Whether equal inputs give this node equal outputs, so that a result can be reused.
    fn is_deterministic(&self, node: &Node) -> bool {
        node.is_deterministic()
    }

    /// Whether it can compile an op like `Reshape` only once the target shape is a constant. If so,
    /// an input that decides a shape has its [`constant`](crate::Value::constant) set, and the
    /// subgraph is compiled for each of its values.
    fn needs_static_shapes(&self) -> bool {
        false
    }

    /// The types and shapes of the results of a node that the built-in rules do not cover. With
    /// them, the nodes after it are specialised and compiled before the first run.
    fn infer(&self, _node: &Node) -> Option<Vec<Fact>> {
        None
    }
}

/// A compiled subgraph.
pub trait Program: Send + Sync + 'static {
    /// Reads the call's inputs and sets all its outputs, both in the subgraph's order.
    fn run(&self, call: &mut Call<'_>) -> Result<(), BoxError>;

    /// The memory it holds, which counts towards the plan cache's bound.
    fn bytes(&self) -> usize {
        0
    }

    /// Further blocks of memory that other programs may hold too, each as an address and a size.
    /// A block counts towards the bound only once.
    fn shared_blocks(&self) -> Vec<(usize, usize)> {
        Vec::new()
    }
}

/// A tensor's elements in a device's own memory, as any type that the device likes.
pub type Buffer = Box<dyn Any + Send + Sync>;

/// Moves tensors in and out of a device's own memory. A buffer is never written to once made.
pub trait Memory {
    /// Copies a tensor to the device.
    fn upload(&self, tensor: TensorView<'_>) -> Result<Buffer, BoxError>;

    /// Copies a buffer to a host tensor of its type and size.
    fn download(&self, buffer: &Buffer, to: TensorMut<'_>) -> Result<(), BoxError>;
}
