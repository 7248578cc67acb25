//! What the dynamic loader has loaded.

use crate::sys::os::unix::{object_at, this_object};
use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::OnceLock;

/// Whether this code is in a shared library, which can be unloaded, and not in the program.
pub fn in_shared_library() -> bool {
    // Asking takes the loader's lock, so it is done once, when this code is loaded.
    static SHARED: OnceLock<bool> = OnceLock::new();
    *SHARED.get_or_init(|| {
        let base = |object: libc::Dl_info| object.dli_fbase;
        // SAFETY: `getauxval` takes any key. This one gives an address within the program.
        let program = unsafe { libc::getauxval(libc::AT_PHDR) };
        this_object().map(base) != object_at(program as *const c_void).map(base)
    })
}

/// The paths of the shared libraries in this process, in the order they were loaded.
pub fn loaded_libraries() -> Vec<PathBuf> {
    unsafe extern "C" fn note(
        info: *mut libc::dl_phdr_info,
        _: usize,
        paths: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid record, and the vector given to it below.
        unsafe {
            if !(*info).dlpi_name.is_null() {
                let path = OsStr::from_bytes(CStr::from_ptr((*info).dlpi_name).to_bytes());
                (*paths.cast::<Vec<PathBuf>>()).push(path.into());
            }
        }
        0
    }
    let mut paths: Vec<PathBuf> = Vec::new();
    // SAFETY: `note` uses the pointer as the vector that it is, and only during this call.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut paths).cast()) };
    paths
}
