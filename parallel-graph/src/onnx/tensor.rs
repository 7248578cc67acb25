//! Between `TensorProto` and [`Tensor`].

use super::{Folder, proto};
use crate::{DType, Error, Tensor};
use prost::Message;

const _: () = assert!(cfg!(target_endian = "little"), "ONNX data is little-endian");

/// Reads a tensor. Nothing is allocated for elements that are declared but not there.
pub(crate) fn decode_tensor(
    from: &proto::Tensor,
    folder: Option<&Folder>,
) -> Result<Tensor, Error> {
    let invalid = |why: String| Error::Model(format!("tensor `{}`: {why}", from.name));
    let dtype = DType::from_code(from.data_type.into())
        .ok_or_else(|| invalid(format!("unknown element type {}", from.data_type)))?;
    let shape = from.dims.iter().map(|&dim| usize::try_from(dim).ok());
    let (size, shape) = (shape.collect::<Option<Vec<_>>>())
        .and_then(|shape| Some((dtype.size_of(&shape)?, shape)))
        .ok_or_else(|| invalid(format!("the shape {:?} is negative or too large", from.dims)))?;

    let tensor = if from.data_location == proto::EXTERNAL {
        let folder = folder.ok_or_else(|| {
            invalid("its data is in another file, so the model must be loaded by path".into())
        })?;
        let extent = folder.locate(&from.external_data, size).map_err(invalid)?;
        match dtype {
            DType::String => return Err(invalid("strings cannot be external data".into())),
            _ if extent.is_large() => Ok(Tensor::deferred(dtype, &shape, extent)),
            _ => extent.read(dtype, &shape),
        }
    } else if dtype == DType::String {
        let strings = from.string_data.iter().cloned().map(String::from_utf8);
        let strings = strings.collect::<Result<_, _>>();
        Tensor::from_strings(&shape, strings.map_err(|e| invalid(e.to_string()))?)
    } else if let Some(raw) = from.raw_data.as_ref().filter(|raw| !raw.is_empty()) {
        Tensor::from_bytes(dtype, &shape, raw)
    } else {
        Tensor::from_bytes(dtype, &shape, &typed_data(from, dtype))
    };
    tensor.map_err(|e| invalid(e.to_string()))
}

/// The bytes of elements stored in the field for their type, where narrow ones are widened.
fn typed_data(from: &proto::Tensor, dtype: DType) -> Vec<u8> {
    fn low_bytes<T: bytemuck::Pod>(values: &[T], width: usize) -> Vec<u8> {
        let low = |value| bytemuck::bytes_of(value).iter().take(width).copied();
        values.iter().flat_map(low).collect()
    }
    let width = dtype.bits().div_ceil(8);
    match dtype {
        DType::F32 | DType::Complex64 => low_bytes(&from.float_data, width),
        DType::F64 | DType::Complex128 => low_bytes(&from.double_data, width),
        DType::I64 => low_bytes(&from.int64_data, width),
        DType::U32 | DType::U64 => low_bytes(&from.uint64_data, width),
        _ => low_bytes(&from.int32_data, width),
    }
}

/// All but the data.
pub(crate) fn describe_tensor(name: &str, tensor: &Tensor) -> proto::Tensor {
    proto::Tensor {
        name: name.into(),
        data_type: tensor.dtype() as i32,
        dims: tensor.shape().iter().map(|&dim| dim as i64).collect(),
        ..Default::default()
    }
}

pub(crate) fn encode_tensor(name: &str, tensor: &Tensor) -> proto::Tensor {
    let bytes = (tensor.dtype() != DType::String).then(|| tensor.as_bytes().to_vec());
    proto::Tensor {
        raw_data: bytes.map(Into::into),
        string_data: tensor.strings().iter().map(|s| s.clone().into()).collect(),
        ..describe_tensor(name, tensor)
    }
}

impl Tensor {
    /// Reads a serialised `TensorProto`, the format of ONNX's `.pb` test data.
    pub fn from_onnx(bytes: &[u8]) -> Result<Self, Error> {
        let tensor = proto::Tensor::decode(bytes).map_err(|e| Error::Tensor(e.to_string()))?;
        decode_tensor(&tensor, None)
    }
}
