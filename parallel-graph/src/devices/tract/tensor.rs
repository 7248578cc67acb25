//! Tensors shared with tract, and the moves of their elements.
//!
//! tract reads only memory that it allocated. So it allocates every tensor of a type that it has,
//! and its outputs become tensors as they are. Only a borrowed slice, or memory of ONNX Runtime's,
//! must be copied in.

use crate::tensor::{Shape, Storage};
use crate::{DType, Tensor, TensorView};
use std::ops::Range;
use std::sync::Arc;
use tract_onnx::prelude::{
    self as tract, DatumType, IntoArcTensor, IntoTValue, IntoTensor, TValue, TractResult,
};
use tract_onnx::tract_core::internal::{TractErrorContext, ensure};

const TYPES: [(DType, DatumType); 12] = [
    (DType::F32, DatumType::F32),
    (DType::I64, DatumType::I64),
    (DType::Bool, DatumType::Bool),
    (DType::F16, DatumType::F16),
    (DType::F64, DatumType::F64),
    (DType::I8, DatumType::I8),
    (DType::I16, DatumType::I16),
    (DType::I32, DatumType::I32),
    (DType::U8, DatumType::U8),
    (DType::U16, DatumType::U16),
    (DType::U32, DatumType::U32),
    (DType::U64, DatumType::U64),
];

pub(super) fn datum_type(dtype: DType) -> Option<DatumType> {
    TYPES.iter().find(|(ours, _)| *ours == dtype).map(|(_, theirs)| *theirs)
}

impl Storage for Arc<tract::Tensor> {
    fn bytes(&self) -> &[u8] {
        self.as_bytes()
    }

    fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        Arc::get_mut(self).map(tract::Tensor::as_bytes_mut)
    }
}

pub(crate) fn zeroed(dtype: DType, shape: &[usize]) -> Option<Box<dyn Storage>> {
    let datum_type = datum_type(dtype)?;
    // tract panics when memory runs out.
    let tensor = crate::error::catch(|| Ok(tract::Tensor::zero_dt(datum_type, shape)?));
    Some(Box::new(Arc::new(tensor.ok()?)))
}

/// The type of one of tract's tensors.
pub(super) fn dtype_of(tensor: &tract::Tensor) -> TractResult<DType> {
    let datum_type = tensor.datum_type();
    let known = TYPES.iter().find(|(_, theirs)| *theirs == datum_type);
    Ok(known.with_context(|| format!("tract gave a tensor of {datum_type:?}"))?.0)
}

/// Adds what it had to copy to `copied`.
pub(super) fn share(view: &TensorView<'_>, copied: &mut usize) -> TractResult<Arc<tract::Tensor>> {
    let own = |tensor: &Tensor| tensor.storage().downcast_ref::<Arc<tract::Tensor>>().cloned();
    if let Some(shared) = view.owner().and_then(own) {
        return Ok(shared);
    }
    *copied += view.as_bytes().len();
    let copy = Tensor::from_bytes(view.dtype(), view.shape(), view.as_bytes());
    copy.ok().as_ref().and_then(own).with_context(|| format!("tract cannot hold {view:?}"))
}

pub(super) fn share_weight(weight: &Tensor) -> TractResult<Arc<tract::Tensor>> {
    share(&weight.loaded()?.view(), &mut 0)
}

/// Drops what only tract knows of: symbolic integers, quantisation parameters and spare capacity.
pub(super) fn make_plain(value: &mut TValue) -> TractResult<()> {
    if value.datum_type() == DatumType::TDim {
        *value = value.cast_to::<i64>()?.into_owned().into();
    }
    if !value.has_plain_ram_storage() {
        *value = value.clone().into_tensor().into_plain_ram()?.into();
    }
    let (datum_type, bytes) = (value.datum_type(), value.as_bytes());
    let len = value.len() * datum_type.size_of();
    if datum_type.is_quantized() || len != bytes.len() {
        let mut plain = tract::Tensor::zero_dt(datum_type.unquantized(), value.shape())?;
        plain.as_bytes_mut()[..len].copy_from_slice(&bytes[..len]);
        *value = plain.into();
    }
    Ok(())
}

pub(super) fn adopt(tensor: Arc<tract::Tensor>) -> TractResult<Tensor> {
    let mut value = tensor.into_tvalue();
    make_plain(&mut value)?;
    let (dtype, shape) = (dtype_of(&value)?, Shape::from(value.shape()));
    Ok(Tensor::from_storage(dtype, &shape, Box::new(value.into_arc_tensor())))
}

pub(super) fn zeros(dtype: DType, shape: &[usize]) -> TractResult<TValue> {
    Ok(share_weight(&Tensor::zeros(dtype, shape)?)?.into_tvalue())
}

/// A tensor with this scalar in every element.
pub(super) fn filled(scalar: &TValue, shape: &[usize]) -> TractResult<tract::Tensor> {
    ensure!(dtype_of(scalar)?.size_of(shape).is_some(), "{shape:?} is too large");
    scalar.broadcast_to_shape(shape)
}

/// Copies only if the tensor is shared.
pub(super) fn reshape(x: TValue, shape: &[usize]) -> TractResult<TValue> {
    Ok(if x.shape() == shape { x } else { x.into_tensor().into_shape(shape)?.into() })
}

/// A range of one axis.
pub(super) fn narrow(x: TValue, axis: usize, range: Range<usize>) -> TractResult<TValue> {
    if range == (0..x.shape()[axis]) {
        Ok(x)
    } else if range.is_empty() || x.len() == 0 {
        take(&x, axis, &Vec::from_iter(range))
    } else {
        Ok(x.slice(axis, range.start, range.end)?.into())
    }
}

/// These positions of one axis.
pub(super) fn take(x: &tract::Tensor, axis: usize, positions: &[usize]) -> TractResult<TValue> {
    let mut shape = Shape::from(x.shape());
    let len = std::mem::replace(&mut shape[axis], positions.len());
    ensure!(positions.iter().all(|&at| at < len), "an index is outside an axis of {len}");
    let mut y = tract::Tensor::zero_dt(x.datum_type(), &shape)?;
    if y.len() > 0 {
        let cell = shape[axis + 1..].iter().product::<usize>() * x.datum_type().size_of();
        let blocks = x.as_bytes().chunks_exact(len * cell);
        let cells = blocks.flat_map(|block| positions.iter().map(|at| &block[at * cell..][..cell]));
        y.as_bytes_mut()
            .chunks_exact_mut(cell)
            .zip(cells)
            .for_each(|(to, x)| to.copy_from_slice(x));
    }
    Ok(y.into())
}

pub(super) fn concat(axis: usize, mut parts: Vec<TValue>) -> TractResult<TValue> {
    let first = parts.first().context("there is nothing to join")?.clone();
    let mut shape = Shape::from(first.shape());
    let fits = |part: &TValue| {
        let same = |i: usize| i == axis || part.shape()[i] == shape[i];
        (part.datum_type(), part.rank()) == (first.datum_type(), shape.len())
            && (0..shape.len()).all(same)
    };
    let shapes = || Vec::from_iter(parts.iter().map(|part| part.shape()));
    ensure!(parts.iter().all(fits), "it cannot join {:?} on axis {axis}", shapes());
    shape[axis] = parts.iter().map(|part| part.shape()[axis]).sum();
    parts.retain(|part| part.len() > 0);
    match parts.len() {
        0 => zeros(dtype_of(&first)?, &shape),
        1 => Ok(parts.remove(0)),
        _ => Ok(tract::Tensor::stack_tensors(axis, &parts)?.into()),
    }
}
