//! What the caller asks for.

use super::held::Host;
use crate::graph::{Topology, ValueId};
use crate::signature::Signature;
use crate::{Element, Error, Tensor, TensorMut, TensorView};
use smallvec::SmallVec;
use std::borrow::Borrow;

/// The inputs of one run, and the outputs wanted from it.
///
/// A request that borrows no slice is `'static` and can be run asynchronously.
#[derive(Debug, Default)]
#[must_use]
pub struct Request<'a> {
    inputs: Vec<(String, Host<'a>)>,
    outputs: Option<Vec<String>>,
    buffers: Vec<(String, TensorMut<'a>)>,
}

/// A request whose names have been looked up.
pub(crate) struct Bound<'a> {
    /// In the order of the graph's inputs.
    pub inputs: SmallVec<Option<Host<'a>>, 4>,
    pub outputs: SmallVec<ValueId, 4>,
    pub buffers: Vec<(ValueId, TensorMut<'a>)>,
}

impl<'a> Request<'a> {
    /// A request with no inputs yet, for the model's own outputs.
    pub fn new() -> Self {
        Self::default()
    }

    /// Supplies an input, without a copy. Work done for this tensor is reused until it changes.
    pub fn input(mut self, name: &str, tensor: impl Borrow<Tensor>) -> Self {
        self.inputs.push((name.into(), Host::Owned(tensor.borrow().clone())));
        self
    }

    /// Supplies an input from borrowed memory.
    pub fn input_view(mut self, name: &str, view: TensorView<'a>) -> Self {
        let host = view.owner().cloned().map_or(Host::Borrowed(view), Host::Owned);
        self.inputs.push((name.into(), host));
        self
    }

    /// Asks for these values in place of the model's outputs. Any value in the graph will do, and
    /// only the nodes that lead to them run.
    pub fn outputs(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.outputs = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Asks for a value to be written to the start of `buffer`; [`Outputs::shape`](crate::Outputs::shape)
    /// tells how much was. If the request fails, the buffer may have been partly written.
    pub fn output_buffer<T: Element>(mut self, name: &str, buffer: &'a mut [T]) -> Self {
        self.buffers.push((name.into(), TensorMut::new(buffer)));
        self
    }

    pub(crate) fn bind(self, graph: &Topology) -> Result<Bound<'a>, Error> {
        let twice = |name: &str| Error::Name(format!("`{name}` is supplied twice"));
        let mut inputs: SmallVec<Option<Host<'a>>, 4> =
            std::iter::repeat_n(None, graph.inputs.len()).collect();
        for (name, host) in self.inputs {
            if inputs[graph.input_position(&name)?].replace(host).is_some() {
                return Err(twice(&name));
            }
        }
        let mut outputs: SmallVec<_, 4> = match self.outputs {
            Some(names) => names.iter().map(|name| graph.id(name)).collect::<Result<_, _>>()?,
            None => graph.outputs.iter().map(|output| output.id).collect(),
        };
        let mut buffers = Vec::new();
        for (name, buffer) in self.buffers {
            let id = graph.id(&name)?;
            if buffers.iter().any(|(other, _)| *other == id) {
                return Err(twice(&name));
            }
            buffers.push((id, buffer));
            if !outputs.contains(&id) {
                outputs.push(id);
            }
        }
        Ok(Bound { inputs, outputs, buffers })
    }
}

impl Bound<'_> {
    pub fn signature<'a>(&'a self, graph: &'a Topology) -> Signature<'a> {
        let inputs = self.inputs.iter().map(|host| host.as_ref().map(Host::view));
        Signature { graph, inputs: inputs.collect(), outputs: &self.outputs }
    }
}
