//! Weights that stay in their file until something reads them.
//!
//! Engines repack a matrix and never look at the original again, so for a large model holding the
//! originals would nearly double its memory.

use super::{DType, Inner, Shape, Storage, Tensor};
use crate::Error;
use crate::onnx::Extent;
use crate::sync::lock;
use std::any::Any;
use std::sync::{Arc, Mutex, OnceLock, Weak};

struct Deferred {
    extent: Extent,
    dtype: DType,
    shape: Shape,
    /// The last copy that was read, while something has it.
    latest: Mutex<Weak<Inner>>,
    kept: OnceLock<Tensor>,
}

impl Deferred {
    fn read(&self) -> Result<Tensor, Error> {
        let mut latest = lock(&self.latest);
        if let Some(inner) = latest.upgrade() {
            return Ok(Tensor(inner));
        }
        let tensor = self.extent.read(self.dtype, &self.shape)?;
        *latest = Arc::downgrade(&tensor.0);
        Ok(tensor)
    }

    fn keep(&self) -> Result<&Tensor, Error> {
        let read = self.read()?;
        Ok(self.kept.get_or_init(|| read))
    }
}

impl Storage for Deferred {
    /// The crate calls [`Tensor::kept`] first, and a device's panic becomes an error.
    fn bytes(&self) -> &[u8] {
        self.kept.get().map_or_else(|| self.keep(), Ok).unwrap_or_else(|e| panic!("{e}")).as_bytes()
    }

    fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        None
    }
}

impl Tensor {
    pub(crate) fn deferred(dtype: DType, shape: &[usize], extent: Extent) -> Self {
        let (latest, kept) = Default::default();
        let storage = Deferred { extent, dtype, shape: shape.into(), latest, kept };
        Self::from_storage(dtype, shape, Box::new(storage))
    }

    fn as_deferred(&self) -> Option<&Deferred> {
        (&*self.0.storage as &dyn Any).downcast_ref()
    }

    /// Where a deferred tensor is on disk.
    #[cfg(feature = "ort")]
    pub(crate) fn extent(&self) -> Option<&Extent> {
        Some(&self.as_deferred()?.extent)
    }

    /// The elements in memory, for as long as this tensor lives.
    pub(crate) fn kept(&self) -> Result<&Self, Error> {
        self.as_deferred().map_or(Ok(self), Deferred::keep)
    }

    /// The elements in memory, for as long as the result lives.
    pub(crate) fn loaded(&self) -> Result<Self, Error> {
        self.as_deferred().map_or_else(|| Ok(self.clone()), Deferred::read)
    }
}
