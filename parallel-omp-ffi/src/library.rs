//! Opening an OpenMP runtime. The build script includes this file too.

use libloading::os::unix::{Library, RTLD_LAZY, RTLD_LOCAL};
use std::error::Error;
use std::ffi::{OsStr, OsString, c_int};

/// The platform's runtimes, in order of preference. libgomp's threads can be ended.
const INSTALLED: &[&str] = if cfg!(target_os = "macos") {
    &[
        "/opt/homebrew/opt/libomp/lib/libomp.dylib",
        "/usr/local/opt/libomp/lib/libomp.dylib",
        "libomp.dylib",
    ]
} else {
    &["libgomp.so.1", "libomp.so.5", "libomp.so"]
};

/// The runtime that a value of `PARALLEL_OPENMP_LIB` names, if it is not blank.
pub fn named(value: Option<OsString>) -> Option<OsString> {
    let value = value?;
    let value = value.to_str().map_or(value.clone(), |text| text.trim().into());
    (!value.is_empty()).then_some(value)
}

/// Opens a library for good, and checks that it is an OpenMP runtime.
pub fn open(name: &OsStr, flags: c_int) -> Result<Library, String> {
    let reason =
        |error: libloading::Error| error.source().map_or(error.to_string(), ToString::to_string);
    // SAFETY: the library is loaded already, is the platform's runtime, or was named by the user.
    let library =
        unsafe { Library::open(Some(name), RTLD_LAZY | RTLD_LOCAL | libc::RTLD_NODELETE | flags) };
    let library = library.map_err(reason)?;
    // SAFETY: the symbol is not used.
    unsafe { library.get::<*const ()>(c"GOMP_parallel") }.map_err(reason)?;
    Ok(library)
}

/// Loads the named runtime.
pub fn load(name: &OsStr) -> Result<Library, String> {
    open(name, 0)
}

/// Loads the platform's runtime, or says what was wrong with each candidate.
pub fn load_installed() -> Result<Library, Vec<String>> {
    let mut tried = Vec::new();
    let library = INSTALLED
        .iter()
        .find_map(|name| load(name.as_ref()).map_err(|reason| tried.push(reason)).ok());
    library.ok_or(tried)
}
