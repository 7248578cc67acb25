//! Platforms that are neither Unix nor Windows, and models: no loader, and a stack of unknown size.

pub(crate) use super::clock::now;

pub(crate) struct LibraryHold;

impl LibraryHold {
    pub(crate) fn new() -> Self {
        Self
    }
}

/// Whether this code is in a shared library, of which this platform has none.
pub fn in_shared_library() -> bool {
    false
}

/// The bytes of its stack that the calling thread is using, which this platform does not tell.
pub fn stack_depth() -> Option<usize> {
    None
}

pub(super) fn stack_limit() -> Option<usize> {
    None
}

/// The nanoseconds for which the process has run, which this platform does not tell.
pub(crate) fn cpu_time() -> u64 {
    0
}
