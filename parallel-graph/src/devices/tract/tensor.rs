//! Tensors shared with tract.
//!
//! tract reads only memory that it allocated. So it allocates every tensor of a type that it has,
//! and its outputs become tensors as they are. Only a borrowed slice must be copied in.

use crate::tensor::Storage;
use crate::{BoxError, DType, Tensor, TensorView};
use std::sync::Arc;
use tract_onnx::prelude::{self as tract, DatumType};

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

/// Adds what it had to copy to `copied`.
pub(super) fn share(
    view: &TensorView<'_>,
    copied: &mut usize,
) -> Result<Arc<tract::Tensor>, BoxError> {
    let tensor = view.to_tensor()?;
    *copied += view.owner().map_or(tensor.size(), |_| 0);
    let shared = tensor.storage().downcast_ref::<Arc<tract::Tensor>>();
    Ok(shared.ok_or_else(|| format!("tract cannot hold {view:?}"))?.clone())
}

pub(super) fn adopt(mut tensor: Arc<tract::Tensor>) -> Result<Tensor, BoxError> {
    if tensor.datum_type() == DatumType::TDim {
        tensor = Arc::new(tensor.cast_to::<i64>()?.into_owned());
    }
    if !tensor.has_plain_ram_storage() {
        tensor = Arc::new(Arc::unwrap_or_clone(tensor).into_plain_ram()?);
    }
    let datum_type = tensor.datum_type();
    let dtype = TYPES.iter().find(|(_, theirs)| *theirs == datum_type.unquantized());
    let (dtype, _) = dtype.ok_or_else(|| format!("tract gave a tensor of {datum_type:?}"))?;
    let shape = crate::tensor::Shape::from(tensor.shape());
    // Quantisation parameters and spare capacity must not follow the tensor into the next subgraph.
    if datum_type.is_quantized() || dtype.size_of(&shape) != Some(tensor.as_bytes().len()) {
        let len = tensor.len() * datum_type.size_of();
        return Ok(Tensor::from_bytes(*dtype, &shape, &tensor.as_bytes()[..len])?);
    }
    Ok(Tensor::from_storage(*dtype, &shape, Box::new(tensor)))
}
