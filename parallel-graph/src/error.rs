//! What can go wrong.

use crate::Subgraph;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The error type of devices and kernels.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why a model could not be loaded, planned or run. Each message includes its cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read or written.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system said.
        #[source]
        cause: std::io::Error,
    },
    /// The model is truncated, cyclic, oversized or otherwise not valid ONNX.
    #[error("invalid model: {0}")]
    Model(String),
    /// A tensor was made or read with the wrong type or length.
    #[error("{0}")]
    Tensor(String),
    /// A device, option, pin or output was named that does not exist.
    #[error("{0}")]
    Name(String),
    /// An input contradicts the model.
    #[error("input `{name}`: expected {expected}, got {got}")]
    Input {
        /// The input.
        name: String,
        /// What the model declares.
        expected: String,
        /// What came.
        got: String,
    },
    /// A buffer supplied for an output cannot hold it.
    #[error("the buffer for output `{name}` holds {got}, but the output is {expected}")]
    Buffer {
        /// The output.
        name: String,
        /// Its type and shape.
        expected: String,
        /// The buffer's length and type.
        got: String,
    },
    /// With these inputs, a node's operands do not fit together.
    #[error(
        "node `{node}` ({op}) cannot combine {operands}, which follow from the inputs {inputs}"
    )]
    Shapes {
        /// The node.
        node: String,
        /// Its operator.
        op: String,
        /// The types and shapes of its operands.
        operands: String,
        /// The types and shapes of the request's inputs.
        inputs: String,
    },
    /// No device takes a node, or the one it is pinned to does not.
    #[error(
        "node `{node}` ({op} of {operands}) {} {}{}",
        if *pinned { "is pinned to a device that cannot run it:" } else { "runs on none of the devices" },
        devices.join(", "),
        reasons.iter().map(|reason| format!("; {reason}")).collect::<String>()
    )]
    Unplaced {
        /// The node.
        node: String,
        /// Its operator.
        op: String,
        /// The types and shapes of its operands.
        operands: String,
        /// The devices that were asked.
        devices: Vec<String>,
        /// Why they declined, for those that say, as `device: reason`.
        reasons: Box<[String]>,
        /// Whether the node is pinned.
        pinned: bool,
    },
    /// A device could not be created, or panicked when asked about a node.
    #[error("device `{device}`: {cause}")]
    Device {
        /// The device.
        device: String,
        /// What it said.
        #[source]
        cause: BoxError,
    },
    /// A subgraph failed or panicked while it was compiled or run. The model remains usable.
    #[error("subgraph {} on device `{}` failed: {cause}", subgraph.index(), subgraph.device())]
    Subgraph {
        /// The subgraph, which [`Subgraph::save`] writes as a model of its own.
        subgraph: Arc<Subgraph>,
        /// What the device said.
        #[source]
        cause: BoxError,
    },
    /// There was no executor to run on, as when the one given to the model has been terminated.
    #[error("the request was not run: {0}")]
    Executor(String),
}

impl Error {
    pub(crate) fn io(path: &Path) -> impl Fn(std::io::Error) -> Self {
        move |cause| Self::Io { path: path.into(), cause }
    }

    pub(crate) fn device(device: &str) -> impl Fn(BoxError) -> Self {
        move |cause| Self::Device { device: device.into(), cause }
    }

    pub(crate) fn subgraph(subgraph: &Arc<Subgraph>) -> impl Fn(BoxError) -> Self {
        move |cause| Self::Subgraph { subgraph: subgraph.clone(), cause }
    }
}

/// An engine's failure in a run that had no side effects, so that another device may try.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
#[cfg_attr(not(any(feature = "tract", feature = "ort")), allow(dead_code))]
pub(crate) struct Unable {
    /// A result of the node at fault, if that is known.
    pub value: Option<crate::graph::ValueId>,
    pub cause: BoxError,
}

impl Unable {
    pub fn within(error: &Error) -> Option<&Self> {
        let Error::Subgraph { cause, .. } = error else { return None };
        cause.downcast_ref()
    }
}

/// Runs foreign code and turns its panic into an error.
pub(crate) fn catch<T>(f: impl FnOnce() -> Result<T, BoxError>) -> Result<T, BoxError> {
    catch_unwind(AssertUnwindSafe(f)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str);
        let message = message.or(panic.downcast_ref::<&str>().copied());
        let error = format!("panicked: {}", message.unwrap_or("no message"));
        // A payload's drop may panic too.
        let _ = catch_unwind(AssertUnwindSafe(|| drop(panic))).map_err(std::mem::forget);
        Err(error.into())
    })
}

/// Lists names for a message.
pub(crate) fn list<T: std::fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() { "nothing".into() } else { items.join(", ") }
}
