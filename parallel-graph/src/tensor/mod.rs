//! Tensors in host memory, which know when their contents change.

mod deferred;
mod dtype;
mod storage;
mod version;
mod view;

pub use dtype::{DType, Element};
pub(crate) use storage::Storage;
pub(crate) use version::{Version, Watcher};
pub use view::{TensorMut, TensorView};

use crate::Error;
use std::fmt;
use std::sync::Arc;

pub(crate) type Shape = smallvec::SmallVec<usize, 4>;

/// A dense, row-major tensor in host memory.
///
/// A clone shares the memory and counts as the same, unchanged tensor. The only way to write to
/// one is through `&mut self`, which marks it as changed and first copies the memory if it is
/// shared. Uploads and cached results therefore cannot go stale.
///
/// ```
/// # use parallel_graph::Tensor;
/// let mut a = Tensor::new(&[2], &[1.0f32, 2.0])?;
/// let b = a.clone();
/// a.as_mut_slice::<f32>()?[0] = 5.0;
/// assert_eq!(b.as_slice::<f32>()?, [1.0, 2.0]);
/// # Ok::<(), parallel_graph::Error>(())
/// ```
#[derive(Clone)]
pub struct Tensor(Arc<Inner>);

struct Inner {
    dtype: DType,
    shape: Shape,
    storage: Box<dyn Storage>,
    version: Arc<Version>,
}

impl Tensor {
    /// Copies `values` into a new tensor. To avoid the copy, fill [`zeros`](Self::zeros) in place.
    pub fn new<T: Element>(shape: &[usize], values: &[T]) -> Result<Self, Error> {
        TensorView::new(shape, values)?.to_tensor()
    }

    /// A tensor of zeros, or of empty strings.
    pub fn zeros(dtype: DType, shape: &[usize]) -> Result<Self, Error> {
        Ok(Self::from_storage(dtype, shape, storage::zeroed(dtype, shape)?))
    }

    /// Copies elements of any type but strings from their bytes, in native byte order.
    pub fn from_bytes(dtype: DType, shape: &[usize], bytes: &[u8]) -> Result<Self, Error> {
        if dtype == DType::String || dtype.size_of(shape) != Some(bytes.len()) {
            let len = bytes.len();
            return Err(Error::Tensor(format!("{len} bytes do not make {dtype}{shape:?}")));
        }
        let mut tensor = Self::zeros(dtype, shape)?;
        tensor.view_mut()?.copy_from_bytes(bytes)?;
        Ok(tensor)
    }

    /// A tensor of strings.
    pub fn from_strings(shape: &[usize], strings: Vec<String>) -> Result<Self, Error> {
        view::check_len(DType::String, shape, strings.len())?;
        Ok(Self::from_storage(DType::String, shape, Box::new(strings)))
    }

    pub(crate) fn from_storage(dtype: DType, shape: &[usize], storage: Box<dyn Storage>) -> Self {
        Self(Arc::new(Inner { dtype, shape: shape.into(), storage, version: Version::new() }))
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    /// The elements, or an error if they are not `T`s.
    pub fn as_slice<T: Element>(&self) -> Result<&[T], Error> {
        self.view().as_slice()
    }

    /// The elements for writing. The tensor counts as changed from here on.
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T], Error> {
        self.view_mut()?.into_slice()
    }

    /// The bytes of the elements; empty for strings.
    pub fn as_bytes(&self) -> &[u8] {
        self.0.storage.bytes()
    }

    /// The elements of a string tensor; empty for any other.
    pub fn strings(&self) -> &[String] {
        self.0.storage.strings()
    }

    /// A view that still knows whether this tensor has changed.
    pub fn view(&self) -> TensorView<'_> {
        self.into()
    }

    /// A view for writing. The tensor counts as changed from here on.
    pub fn view_mut(&mut self) -> Result<TensorMut<'_>, Error> {
        let inner = Arc::get_mut(&mut self.0);
        if inner.and_then(|inner| inner.storage.bytes_mut()).is_none() {
            *self = Self::from_bytes(self.dtype(), self.shape(), self.as_bytes())?;
        }
        let inner = Arc::get_mut(&mut self.0).expect("a tensor was just made unique");
        inner.version = Version::new();
        let bytes = inner.storage.bytes_mut().expect("its storage is unique");
        Ok(TensorMut::from_parts(inner.dtype, bytes))
    }

    pub(crate) fn version(&self) -> &Arc<Version> {
        &self.0.version
    }

    #[cfg(feature = "tract")]
    pub(crate) fn storage(&self) -> &dyn std::any::Any {
        &*self.0.storage
    }

    pub(crate) fn len(&self) -> usize {
        self.shape().iter().product()
    }

    /// The memory that the elements take.
    pub(crate) fn size(&self) -> usize {
        let strings = self.strings().iter();
        self.dtype().size_of(self.shape()).unwrap_or(0)
            + strings.map(|s| size_of_val(s) + s.len()).sum::<usize>()
    }
}

/// Tensors are equal when their types, shapes and bits are.
impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        (self.dtype(), self.shape()) == (other.dtype(), other.shape())
            && (self.as_bytes(), self.strings()) == (other.as_bytes(), other.strings())
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype(), self.shape())
    }
}
