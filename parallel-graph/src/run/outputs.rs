//! What a request gives back.

use super::held::{Held, Host};
use crate::tensor::Shape;
use crate::{DType, Error, Subgraph, Tensor, TensorMut, Value};
use std::sync::Arc;
use std::time::Duration;

/// The results of a request, by name, with a report on each subgraph.
#[derive(Clone, Debug)]
pub struct Outputs {
    pub(super) values: Vec<Output>,
    pub(super) reports: Vec<Report>,
}

#[derive(Clone, Debug)]
pub(super) struct Output {
    pub name: Arc<str>,
    pub shape: Shape,
    /// `None` if it went to the caller's buffer.
    pub tensor: Option<Tensor>,
}

impl Output {
    /// Takes a value to the caller's buffer, if there is one. Also returns the bytes that copied.
    pub fn new(
        value: &Value,
        held: Held,
        buffer: Option<TensorMut<'_>>,
    ) -> Result<(Self, usize), Error> {
        let mut output = Self { name: value.name.clone(), shape: held.shape, tensor: None };
        let Some(view) = held.host.as_ref().map(Host::view) else {
            return Ok((output, 0));
        };
        let was_widened = value.fact.dtype == Some(DType::F16) && view.dtype() == DType::F32;
        let narrow = was_widened.then(|| view.narrow()).transpose()?;
        let converted = narrow.as_ref().map_or(0, Tensor::size);
        let view = narrow.as_ref().map_or(view, Tensor::view);
        let Some(mut buffer) = buffer else {
            output.tensor = Some(view.to_tensor()?);
            return Ok((output, converted));
        };
        let Some(mut part) = buffer.prefix(view.dtype(), view.shape()) else {
            return Err(Error::Buffer {
                name: value.name().into(),
                expected: format!("{view:?}"),
                got: format!("{buffer:?}"),
            });
        };
        part.copy_from_bytes(view.as_bytes())?;
        Ok((output, converted + view.as_bytes().len()))
    }
}

/// What one subgraph cost in one request.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// The subgraph, which knows its device.
    pub subgraph: Arc<Subgraph>,
    /// Whether its inputs were unchanged, so that its last result was used and nothing ran.
    pub reused: bool,
    /// From its first upload to its last download. A device that queues work may finish it during
    /// a later subgraph.
    pub time: Duration,
    /// Bytes sent to the device's own memory.
    pub uploaded: usize,
    /// Bytes fetched from there.
    pub downloaded: usize,
    /// Bytes copied or converted within host memory on the way in and out.
    pub copied: usize,
}

impl Report {
    pub(super) fn new(subgraph: &Arc<Subgraph>) -> Self {
        Self {
            subgraph: subgraph.clone(),
            reused: false,
            time: Duration::ZERO,
            uploaded: 0,
            downloaded: 0,
            copied: 0,
        }
    }
}

impl Outputs {
    fn find(&self, name: &str) -> Option<&Output> {
        self.values.iter().find(|output| &*output.name == name)
    }

    /// An output, unless it was not asked for or went to the caller's buffer.
    pub fn get(&self, name: &str) -> Option<&Tensor> {
        self.find(name)?.tensor.as_ref()
    }

    /// The shape of an output, wherever it went.
    pub fn shape(&self, name: &str) -> Option<&[usize]> {
        Some(&self.find(name)?.shape)
    }

    /// The outputs that did not go to a buffer, in the order they were asked for.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Tensor)> {
        self.values.iter().filter_map(|output| Some((&*output.name, output.tensor.as_ref()?)))
    }

    /// One report for each subgraph, in order.
    pub fn reports(&self) -> &[Report] {
        &self.reports
    }
}

/// Panics where [`get`](Outputs::get) gives `None`.
impl std::ops::Index<&str> for Outputs {
    type Output = Tensor;

    fn index(&self, name: &str) -> &Tensor {
        self.get(name).unwrap_or_else(|| panic!("there is no output tensor `{name}`"))
    }
}
