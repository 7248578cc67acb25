//! Windows: its loader, and the bounds of a thread's stack.

use std::ffi::c_void;
use std::ptr::{self, NonNull};

pub(crate) use super::clock::now;

const UNCHANGED_REFCOUNT: u32 = 2;
const FROM_ADDRESS: u32 = 4;

#[link(name = "kernel32")]
unsafe extern "system" {
    fn GetModuleHandleExW(flags: u32, name: *const c_void, module: *mut *mut c_void) -> i32;
    fn FreeLibrary(module: *mut c_void) -> i32;
    fn GetCurrentThreadStackLimits(low: *mut usize, high: *mut usize);
    fn GetCurrentProcess() -> *mut c_void;
    fn GetProcessTimes(
        process: *mut c_void,
        created: *mut u64,
        ended: *mut u64,
        kernel: *mut u64,
        user: *mut u64,
    ) -> i32;
}

/// The module that contains this code if `flags` has [`FROM_ADDRESS`], and else the program.
fn module(flags: u32) -> Option<NonNull<c_void>> {
    let name = if flags & FROM_ADDRESS == 0 { ptr::null() } else { module as *const c_void };
    let mut module = ptr::null_mut();
    // SAFETY: the name is null or, as the flag says, an address. A failure stores null.
    unsafe { GetModuleHandleExW(flags, name, &mut module) };
    NonNull::new(module)
}

/// Whether this code is in a DLL, which can be unloaded, and not in the program.
pub fn in_shared_library() -> bool {
    module(FROM_ADDRESS | UNCHANGED_REFCOUNT) != module(UNCHANGED_REFCOUNT)
}

/// A reference to the DLL that contains this code, which keeps it mapped.
///
/// Making and dropping one takes the loader's lock, so no lock of ours may be held then.
pub(crate) struct LibraryHold(Option<NonNull<c_void>>);

// SAFETY: a module handle may be used from any thread.
unsafe impl Send for LibraryHold {}
// SAFETY: as above.
unsafe impl Sync for LibraryHold {}

impl LibraryHold {
    pub(crate) fn new() -> Self {
        Self(in_shared_library().then(|| module(FROM_ADDRESS)).flatten())
    }
}

impl Drop for LibraryHold {
    fn drop(&mut self) {
        if let Some(module) = self.0 {
            // SAFETY: we have counted this reference. It is not the last one: this code runs either
            // for a host that has its own, or on a thread of ours, for which another hold exists.
            unsafe { FreeLibrary(module.as_ptr()) };
        }
    }
}

/// The bytes of its stack that the calling thread is using, if that can be told.
#[inline(never)]
pub fn stack_depth() -> Option<usize> {
    let (mut low, mut high) = (0, 0);
    // SAFETY: both pointers are valid.
    unsafe { GetCurrentThreadStackLimits(&mut low, &mut high) };
    high.checked_sub(super::stack_pointer()?)
}

pub(super) fn stack_limit() -> Option<usize> {
    None
}

/// The nanoseconds for which all of the process's threads have run.
pub(crate) fn cpu_time() -> u64 {
    let (mut created, mut ended, mut kernel, mut user) = (0, 0, 0, 0);
    // SAFETY: the pointers are valid, and a `FILETIME` is a 64-bit count of 100 ns, low half first.
    unsafe {
        GetProcessTimes(GetCurrentProcess(), &mut created, &mut ended, &mut kernel, &mut user)
    };
    (kernel + user) * 100
}
