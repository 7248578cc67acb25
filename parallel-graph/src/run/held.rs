//! A value on its way between the caller and the stages.

use crate::instance::Resident;
use crate::tensor::{Shape, Version};
use crate::{DType, Tensor, TensorView};
use std::sync::Arc;

/// A tensor in host memory.
#[derive(Clone, Debug)]
pub(crate) enum Host<'a> {
    Owned(Tensor),
    Borrowed(TensorView<'a>),
}

impl Host<'_> {
    pub fn view(&self) -> TensorView<'_> {
        match self {
            Self::Owned(tensor) => tensor.view(),
            Self::Borrowed(view) => view.clone(),
        }
    }
}

/// It is on the host, on the device that made it, or both. If neither, it went straight into the
/// caller's buffer and no stage reads it.
#[derive(Clone)]
pub(crate) struct Held {
    pub dtype: DType,
    pub shape: Shape,
    pub host: Option<Host<'static>>,
    pub resident: Option<Arc<Resident>>,
    pub version: Arc<Version>,
    /// Whether a later request could bring this version again. If not, no result is retained.
    pub repeatable: bool,
}

impl Held {
    pub fn on_host(host: Host<'static>) -> Self {
        let view = host.view();
        let (dtype, shape) = (view.dtype(), view.shape().into());
        let version = view.owner().map(|tensor| tensor.version().clone());
        drop(view);
        Self {
            dtype,
            shape,
            host: Some(host),
            resident: None,
            repeatable: version.is_some(),
            version: version.unwrap_or_else(Version::new),
        }
    }

    pub fn elsewhere(dtype: DType, shape: Shape) -> Self {
        Self { dtype, shape, host: None, resident: None, version: Version::new(), repeatable: true }
    }

    pub fn with_host(self, tensor: Tensor) -> Self {
        Self { resident: self.resident, ..Self::on_host(Host::Owned(tensor)) }
    }

    pub fn number(&self) -> u64 {
        self.version.number()
    }

    /// The memory that keeping it costs.
    pub fn size(&self) -> usize {
        let host = match &self.host {
            Some(Host::Owned(tensor)) => tensor.size(),
            _ => 0,
        };
        host + self.resident.as_ref().map_or(0, |resident| resident.size())
    }
}
