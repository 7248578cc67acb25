//! ONNX Runtime's library and environment.
//!
//! This goes through the C API, because the devices need what the `ort` crate leaves out: an
//! environment that ends with its threads and can be made again, concurrent runs of one session,
//! and copies to and from a plugin's memory.
//!
//! Invariants of this module and its siblings:
//! 1. The library is never unloaded, so its function table is `'static`.
//! 2. An [`Owned`] holds a live object that nothing else releases, and keeps the environment alive.

use crate::sync::lock;
use crate::{BoxError, Options};
use ort_sys::{OrtApi, OrtApiBase, OrtEnv, OrtLoggingLevel, OrtStatusPtr};
use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::ffi::CStr;
use std::path::PathBuf;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

// Official builds start an uploader with their first environment unless this is set; the API can
// only silence it afterwards. Before `main` is the one time a library can set a variable soundly.
ctor::declarative::ctor! {
    #[ctor(unsafe)]
    fn disable_telemetry() {
        if std::env::var_os("ORT_DISABLE_TELEMETRY").is_none_or(|value| value != "1") {
            // SAFETY: the program has started no thread yet that could be reading the environment.
            // Loading a library later is itself unsafe, and the manual tells that host to set it.
            unsafe { std::env::set_var("ORT_DISABLE_TELEMETRY", "1") };
        }
    }
}

/// Calls a function of the C API and turns its status into a `Result`.
macro_rules! ort {
    ($runtime:expr, $function:ident($($argument:expr),*)) => {
        $crate::devices::ort::runtime::check($runtime.api, ($runtime.api.$function)($($argument),*))
    };
}

/// Calls a function whose last argument receives a new object, which `$release` frees.
macro_rules! create {
    ($runtime:expr, $function:ident($($argument:expr),*), $release:ident) => {{
        let mut object = std::ptr::null_mut();
        ort!($runtime, $function($($argument,)* &mut object))
            .map(|()| $crate::devices::ort::runtime::Owned::new($runtime, object, $runtime.api.$release))
    }};
}
pub(super) use {create, ort};

/// # Safety
/// `status` came from `api` and has not been released.
pub(super) unsafe fn check(api: &OrtApi, status: OrtStatusPtr) -> Result<(), BoxError> {
    if status.0.is_null() {
        return Ok(());
    }
    // SAFETY: the status is live, and its message is copied before it is released.
    unsafe {
        let message = CStr::from_ptr((api.GetErrorMessage)(status.0)).to_string_lossy();
        let message = message.trim().into();
        (api.ReleaseStatus)(status.0);
        Err(message)
    }
}

/// ONNX Runtime fails to create an environment while another thread is still destroying the last.
static LIFECYCLE: Mutex<()> = Mutex::new(());

/// A counted reference to the process's one environment. The last to go ends its threads.
pub(super) struct Runtime {
    pub api: &'static OrtApi,
    pub env: *mut OrtEnv,
}

// SAFETY: the environment has locks of its own and is not tied to a thread.
unsafe impl Send for Runtime {}
// SAFETY: as for `Send`.
unsafe impl Sync for Runtime {}

/// The path in an option, or else in a variable, or else the usual name of the library.
pub(super) fn locate(
    options: &Options,
    key: &str,
    variable: &str,
    name: &str,
) -> Result<PathBuf, BoxError> {
    let from_env = || std::env::var_os(variable).filter(|path| !path.is_empty()).map(Into::into);
    let usual = || format!("{DLL_PREFIX}{name}{DLL_SUFFIX}").into();
    Ok(options.get(key)?.or_else(from_env).unwrap_or_else(usual))
}

fn load(options: &Options) -> Result<&'static OrtApi, BoxError> {
    let path = locate(options, "library", "ORT_DYLIB_PATH", "onnxruntime")?;
    let failed = |cause: &dyn std::fmt::Display| {
        let hint = "set ORT_DYLIB_PATH or the option `library` to version 1.24 or later";
        format!("cannot load ONNX Runtime from {}: {cause}; {hint}", path.display())
    };
    let explain = |e: libloading::Error| failed(std::error::Error::source(&e).unwrap_or(&e));
    // SAFETY: the user vouches for the library as for any they link. The symbol has this type in
    // every version, and `GetApi` gives null or a table that lives as long as the library (1).
    unsafe {
        let library = Box::leak(Box::new(libloading::Library::new(&path).map_err(explain)?));
        type GetApiBase = unsafe extern "system" fn() -> *const OrtApiBase;
        let base = library.get::<GetApiBase>(b"OrtGetApiBase").map_err(explain)?();
        let api = ((*base).GetApi)(ort_sys::ORT_API_VERSION).as_ref();
        Ok(api.ok_or_else(|| failed(&"it is too old"))?)
    }
}

impl Runtime {
    /// The environment has a thread pool for sessions to share. It does not spin, since it would go
    /// on after a run and take cores from the next device. If the process has an environment
    /// already, this is a reference to that one, with whatever pool it has.
    pub fn new(options: &Options, threads: Option<u16>) -> Result<Arc<Self>, BoxError> {
        let mut runtime = Self { api: load(options)?, env: null_mut() };
        let threads = threads.map_or_else(|| parallel::threads().try_into(), |n| Ok(n.into()))?;
        // Errors come back as statuses; the log would repeat them on stderr.
        let quiet = OrtLoggingLevel::ORT_LOGGING_LEVEL_FATAL;
        // SAFETY: each pointer is to a live object or a local, and `pool` is released once.
        unsafe {
            let (_turn, mut pool) = (lock(&LIFECYCLE), null_mut());
            ort!(runtime, CreateThreadingOptions(&mut pool))?;
            let name = c"parallel-graph".as_ptr();
            let created = ort!(runtime, SetGlobalIntraOpNumThreads(pool, threads))
                .and_then(|()| ort!(runtime, SetGlobalInterOpNumThreads(pool, 1)))
                .and_then(|()| ort!(runtime, SetGlobalSpinControl(pool, 0)))
                .and_then(|()| {
                    ort!(
                        runtime,
                        CreateEnvWithGlobalThreadPools(quiet, name, pool, &mut runtime.env)
                    )
                });
            (runtime.api.ReleaseThreadingOptions)(pool);
            created?;
            ort!(runtime, DisableTelemetryEvents(runtime.env))?;
        }
        Ok(Arc::new(runtime))
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        if !self.env.is_null() {
            let _turn = lock(&LIFECYCLE);
            // SAFETY: this reference is ours, and every object made under it is gone (2).
            unsafe { (self.api.ReleaseEnv)(self.env) };
        }
    }
}

/// An object of the C API, released on drop.
pub(super) struct Owned<T> {
    pub ptr: *mut T,
    release: unsafe extern "system" fn(*mut T),
    pub runtime: Arc<Runtime>,
}

// SAFETY: no object is tied to a thread.
unsafe impl<T> Send for Owned<T> {}
// SAFETY: the shared ones are sessions, which allow concurrent runs, and objects that are only read.
unsafe impl<T> Sync for Owned<T> {}

impl<T> Owned<T> {
    /// # Safety
    /// `ptr` is a live object that is the caller's to free with `release`.
    pub unsafe fn new(
        runtime: &Arc<Runtime>,
        ptr: *mut T,
        release: unsafe extern "system" fn(*mut T),
    ) -> Self {
        Self { ptr, release, runtime: runtime.clone() }
    }

    /// Lets go of the environment. The object is now the caller's to free.
    pub fn into_raw(mut self) -> *mut T {
        std::mem::replace(&mut self.ptr, null_mut())
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.ptr.is_null() {
            // SAFETY: invariant 2.
            unsafe { (self.release)(self.ptr) };
        }
    }
}
