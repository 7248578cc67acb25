//! The inputs and outputs of one run of a program or kernel.

use crate::tensor::Shape;
use crate::{BoxError, Buffer, DType, Tensor, TensorMut, TensorView};
use std::any::Any;

/// One run of a [`Program`](crate::Program) or [`Kernel`](crate::Kernel).
///
/// A host device reads with [`input`](Self::input) and writes with [`output`](Self::output) or
/// [`set_output`](Self::set_output). One with its own memory uses [`buffer`](Self::buffer) and
/// [`set_buffer`](Self::set_buffer).
pub struct Call<'a> {
    pub(crate) inputs: Vec<Argument<'a>>,
    pub(crate) outputs: Vec<Output<'a>>,
    /// Bytes that a host device had to copy.
    pub(crate) copied: usize,
}

pub(crate) enum Argument<'a> {
    Absent,
    Host(TensorView<'a>),
    Device(&'a Buffer),
}

#[derive(Default)]
pub(crate) struct Output<'a> {
    /// The caller's buffer for this output.
    pub lent: Option<TensorMut<'a>>,
    pub result: Option<Produced>,
}

pub(crate) enum Produced {
    Host(Tensor),
    Device(DType, Shape, Buffer),
    /// Written straight into the caller's buffer.
    InPlace(DType, Shape),
}

impl Output<'_> {
    /// An unset output that writes to the same buffer.
    pub fn reborrow(&mut self) -> Output<'_> {
        Output { lent: self.lent.as_mut().map(TensorMut::reborrow), result: None }
    }

    pub fn allocate(&mut self, dtype: DType, shape: &[usize]) -> Result<TensorMut<'_>, BoxError> {
        if let Some(lent) = self.lent.as_mut().and_then(|lent| lent.prefix(dtype, shape)) {
            self.result = Some(Produced::InPlace(dtype, shape.into()));
            return Ok(lent);
        }
        match self.result.insert(Produced::Host(Tensor::zeros(dtype, shape)?)) {
            Produced::Host(tensor) => Ok(tensor.view_mut()?),
            _ => unreachable!("a host tensor was just inserted"),
        }
    }
}

impl<'a> Call<'a> {
    pub(crate) fn new(inputs: Vec<Argument<'a>>, outputs: Vec<Output<'a>>) -> Self {
        Self { inputs, outputs, copied: 0 }
    }

    /// An input in host memory. It stays readable while outputs are written.
    pub fn input(&self, index: usize) -> Result<TensorView<'a>, BoxError> {
        match self.inputs.get(index) {
            Some(Argument::Host(view)) => Ok(view.clone()),
            _ => Err(format!("there is no input {index} in host memory").into()),
        }
    }

    /// An input in the device's memory, as the type that the device made it with.
    pub fn buffer<T: Any>(&self, index: usize) -> Result<&'a T, BoxError> {
        let buffer = match self.inputs.get(index) {
            Some(Argument::Device(buffer)) => buffer.downcast_ref(),
            _ => None,
        };
        let name = std::any::type_name::<T>();
        buffer.ok_or_else(|| format!("there is no input {index} that is a `{name}`").into())
    }

    /// Memory to write an output into: the caller's buffer if there is one, else a new tensor.
    /// Write every element, since a caller's buffer is not cleared first.
    pub fn output(
        &mut self,
        index: usize,
        dtype: DType,
        shape: &[usize],
    ) -> Result<TensorMut<'_>, BoxError> {
        self.slot(index)?.allocate(dtype, shape)
    }

    /// Sets an output to a tensor that already exists.
    pub fn set_output(&mut self, index: usize, tensor: Tensor) -> Result<(), BoxError> {
        self.slot(index)?.result = Some(Produced::Host(tensor));
        Ok(())
    }

    /// Sets an output that stays in the device's memory.
    pub fn set_buffer(
        &mut self,
        index: usize,
        dtype: DType,
        shape: &[usize],
        buffer: Buffer,
    ) -> Result<(), BoxError> {
        dtype.size_of(shape).ok_or_else(|| format!("{dtype}{shape:?} is too large"))?;
        self.slot(index)?.result = Some(Produced::Device(dtype, shape.into(), buffer));
        Ok(())
    }

    fn slot(&mut self, index: usize) -> Result<&mut Output<'a>, BoxError> {
        let missing = || format!("there is no output {index}").into();
        self.outputs.get_mut(index).ok_or_else(missing)
    }
}
