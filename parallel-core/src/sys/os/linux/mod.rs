//! Linux, through its C library.

mod affinity;
mod cpus;
mod loader;
mod places;
mod thread;

pub use affinity::Mask;
pub(crate) use cpus::{cpus, forget_cpus, pin, topology};
pub use cpus::{use_all_cpus, with_all_cpus};
pub use loader::{in_shared_library, loaded_libraries};
pub(crate) use thread::Thread;
pub use thread::{ThreadId, stack_depth};
