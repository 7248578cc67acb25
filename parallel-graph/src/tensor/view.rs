//! Borrowed tensors.

use super::{DType, Element, Shape, Tensor};
use crate::Error;
use half::f16;
use half::slice::HalfFloatSliceExt;
use std::fmt;

/// A tensor to read: a view of a [`Tensor`], or of any slice.
///
/// Nothing tracks writes to a slice, so a view of one counts as changed in every request.
#[derive(Clone)]
pub struct TensorView<'a> {
    dtype: DType,
    shape: Shape,
    bytes: &'a [u8],
    owner: Option<&'a Tensor>,
}

impl<'a> TensorView<'a> {
    /// Views `values` as a tensor of this shape.
    pub fn new<T: Element>(shape: &[usize], values: &'a [T]) -> Result<Self, Error> {
        check_len(T::DTYPE, shape, values.len())?;
        Ok(Self {
            dtype: T::DTYPE,
            shape: shape.into(),
            bytes: bytemuck::cast_slice(values),
            owner: None,
        })
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements, or an error if they are not `T`s.
    pub fn as_slice<T: Element>(&self) -> Result<&'a [T], Error> {
        check_dtype::<T>(self.dtype)?;
        if self.bytes.is_empty() {
            return Ok(&[]);
        }
        bytemuck::checked::try_cast_slice(self.bytes).map_err(|e| Error::Tensor(e.to_string()))
    }

    /// The bytes of the elements; empty for strings.
    pub fn as_bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The elements of a string tensor; empty for any other.
    pub fn strings(&self) -> &'a [String] {
        self.owner.map_or(&[], Tensor::strings)
    }

    /// Shares the viewed [`Tensor`], or copies the viewed slice.
    pub fn to_tensor(&self) -> Result<Tensor, Error> {
        match self.owner {
            Some(tensor) => Ok(tensor.clone()),
            None => Tensor::from_bytes(self.dtype, &self.shape, self.bytes),
        }
    }

    pub(crate) fn owner(&self) -> Option<&'a Tensor> {
        self.owner
    }

    /// The same elements, strings apart, as if they were a borrowed slice.
    pub(crate) fn unowned(self) -> Self {
        Self { owner: None, ..self }
    }

    /// Converts f16 to f32.
    pub(crate) fn widen(&self) -> Result<Tensor, Error> {
        let mut wide = Tensor::zeros(DType::F32, &self.shape)?;
        self.as_slice::<f16>()?.convert_to_f32_slice(wide.as_mut_slice()?);
        Ok(wide)
    }

    /// Converts f32 to f16.
    pub(crate) fn narrow(&self) -> Result<Tensor, Error> {
        let mut narrow = Tensor::zeros(DType::F16, &self.shape)?;
        narrow.as_mut_slice::<f16>()?.convert_from_f32_slice(self.as_slice()?);
        Ok(narrow)
    }
}

impl<'a> From<&'a Tensor> for TensorView<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Self {
            dtype: tensor.dtype(),
            shape: tensor.shape().into(),
            bytes: tensor.as_bytes(),
            owner: Some(tensor),
        }
    }
}

impl fmt::Debug for TensorView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape())
    }
}

/// The elements of a tensor, to write.
pub struct TensorMut<'a> {
    dtype: DType,
    /// May be a caller's `[bool]`, so it is never handed out as bytes to safe code.
    bytes: &'a mut [u8],
}

impl<'a> TensorMut<'a> {
    pub(crate) fn new<T: Element>(values: &'a mut [T]) -> Self {
        let len = size_of_val(values);
        // SAFETY: an `Element` has no padding, and the bytes are only ever written as `T`s or by
        // `copy_from_bytes`, which keeps a `bool` at 0 or 1.
        let bytes = unsafe { std::slice::from_raw_parts_mut(values.as_mut_ptr().cast(), len) };
        Self::from_parts(T::DTYPE, bytes)
    }

    pub(super) fn from_parts(dtype: DType, bytes: &'a mut [u8]) -> Self {
        Self { dtype, bytes }
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The elements, or an error if they are not `T`s.
    pub fn into_slice<T: Element>(self) -> Result<&'a mut [T], Error> {
        check_dtype::<T>(self.dtype)?;
        if self.bytes.is_empty() {
            return Ok(&mut []);
        }
        bytemuck::checked::try_cast_slice_mut(self.bytes).map_err(|e| Error::Tensor(e.to_string()))
    }

    /// Overwrites every element from its bytes, in native byte order.
    pub fn copy_from_bytes(&mut self, bytes: &[u8]) -> Result<(), Error> {
        let (given, len) = (bytes.len(), self.bytes.len());
        if given != len {
            return Err(Error::Tensor(format!("{given} bytes do not fill a tensor of {len}")));
        }
        if self.dtype == DType::Bool {
            let pairs = self.bytes.iter_mut().zip(bytes);
            pairs.for_each(|(to, from)| *to = u8::from(*from != 0));
        } else {
            self.bytes.copy_from_slice(bytes);
        }
        Ok(())
    }

    pub(crate) fn reborrow(&mut self) -> TensorMut<'_> {
        TensorMut::from_parts(self.dtype, self.bytes)
    }

    /// The part that a tensor of this type and shape would fill, if it fits.
    pub(crate) fn prefix(&mut self, dtype: DType, shape: &[usize]) -> Option<TensorMut<'_>> {
        let len = dtype.size_of(shape).filter(|_| dtype == self.dtype)?;
        Some(TensorMut::from_parts(dtype, self.bytes.get_mut(..len)?))
    }

    /// Fills the elements from a reader.
    pub(crate) fn read_from(&mut self, mut from: impl std::io::Read) -> std::io::Result<()> {
        if self.dtype != DType::Bool {
            return from.read_exact(self.bytes);
        }
        let mut unchecked = vec![0; self.bytes.len()];
        from.read_exact(&mut unchecked)?;
        self.copy_from_bytes(&unchecked).map_err(std::io::Error::other)
    }

    pub(crate) fn len(&self) -> usize {
        self.bytes.len() * 8 / self.dtype.bits().max(1)
    }

    /// For an engine to write valid elements through.
    #[cfg(feature = "ort")]
    pub(crate) fn as_raw(&mut self) -> *mut [u8] {
        self.bytes
    }
}

impl fmt::Debug for TensorMut<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} elements of {}", self.len(), self.dtype)
    }
}

pub(super) fn check_len(dtype: DType, shape: &[usize], len: usize) -> Result<(), Error> {
    if dtype.size_of(shape).is_some() && shape.iter().product::<usize>() == len {
        return Ok(());
    }
    Err(Error::Tensor(format!("{len} elements do not make the shape {shape:?}")))
}

fn check_dtype<T: Element>(dtype: DType) -> Result<(), Error> {
    if dtype == T::DTYPE {
        return Ok(());
    }
    Err(Error::Tensor(format!("the elements are {dtype}, not {}", T::DTYPE)))
}
