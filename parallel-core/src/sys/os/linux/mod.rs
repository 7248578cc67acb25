//! Linux, through its C library.

mod affinity;
mod loader;
mod thread;

pub use affinity::Mask;
pub use loader::{in_shared_library, loaded_libraries};
pub(crate) use thread::Thread;
pub use thread::{ThreadId, stack_depth};
