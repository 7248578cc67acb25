//! The memory behind a tensor.

use super::DType;
use crate::Error;
use std::any::Any;

/// Host memory, aligned for its element type. An engine's own allocation can be one, which is how
/// tensors pass in and out of that engine without a copy.
pub(crate) trait Storage: Any + Send + Sync {
    fn bytes(&self) -> &[u8];

    /// `None` while something else shares the memory.
    fn bytes_mut(&mut self) -> Option<&mut [u8]>;

    fn strings(&self) -> &[String] {
        &[]
    }
}

/// Zeroed memory that every built-in host device can read in place.
pub(super) fn zeroed(dtype: DType, shape: &[usize]) -> Result<Box<dyn Storage>, Error> {
    let too_large = || Error::Tensor(format!("{dtype}{shape:?} is too large to allocate"));
    let len = dtype.size_of(shape).ok_or_else(too_large)?;
    if dtype == DType::String {
        let (mut strings, count) = (Vec::new(), shape.iter().product());
        strings.try_reserve_exact(count).map_err(|_| too_large())?;
        strings.resize(count, String::new());
        return Ok(Box::new(strings));
    }
    #[cfg(feature = "tract")]
    if let Some(storage) = crate::devices::tract::zeroed(dtype, shape) {
        return Ok(storage);
    }
    let words = bytemuck::try_zeroed_slice_box(len.div_ceil(16)).map_err(|()| too_large())?;
    Ok(Box::new(Words { words, len }))
}

struct Words {
    words: Box<[u128]>,
    len: usize,
}

impl Storage for Words {
    fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[..self.len]
    }

    fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        Some(&mut bytemuck::cast_slice_mut(&mut self.words)[..self.len])
    }
}

impl Storage for Vec<String> {
    fn bytes(&self) -> &[u8] {
        &[]
    }

    fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        Some(&mut [])
    }

    fn strings(&self) -> &[String] {
        self
    }
}
