//! The peers written in C and C++, behind the functions of `native/peer.h`.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::path::Path;
use std::ptr;

use anyhow::{Result, ensure};
use examples::Sums;
use libloading::Library;

use super::peer::{BALANCED, Peer};

type Body<T> = unsafe extern "C" fn(*const c_void, usize) -> T;
type Loop<T> = unsafe extern "C" fn(usize, Body<T>, *const c_void) -> T;

/// A runtime in a library built from `native/`.
pub struct Native {
    each: Loop<()>,
    sum: Loop<Sums>,
    pieces: usize,
}

impl Native {
    /// Loads `library` for good, and starts it with a static or a `balanced` schedule.
    ///
    /// # Safety
    ///
    /// `library` was built from a file of `native/`, and has not been started before.
    pub unsafe fn start(library: &Path, threads: usize, balanced: bool) -> Result<Self> {
        // SAFETY: the types are those of `peer.h`, and the library is never unloaded.
        unsafe {
            let library = ManuallyDrop::new(Library::new(library)?);
            let start = library.get::<unsafe extern "C" fn(usize, c_int)>("peer_start")?;
            start(threads, balanced.into());
            Ok(Self {
                each: *library.get("peer_each")?,
                sum: *library.get("peer_sum")?,
                pieces: threads * if balanced { BALANCED } else { 1 },
            })
        }
    }
}

/// The file of the OpenMP runtime that `library` calls.
///
/// # Safety
///
/// `library` was built from `native/openmp.c`.
pub unsafe fn openmp_runtime_file(library: &Path) -> Result<String> {
    // SAFETY: the function has this type, and returns null or a string that the loader keeps.
    unsafe {
        let library = ManuallyDrop::new(Library::new(library)?);
        let file = library.get::<unsafe extern "C" fn() -> *const c_char>("peer_runtime_file")?();
        ensure!(!file.is_null(), "the OpenMP runtime is not a shared library");
        Ok(CStr::from_ptr(file).to_str()?.to_owned())
    }
}

fn run<T, F: Fn(usize) -> T + Sync>(native_loop: Loop<T>, count: usize, body: F) -> T {
    unsafe extern "C" fn call<T, F: Fn(usize) -> T>(body: *const c_void, index: usize) -> T {
        // SAFETY: the context is the `body` below, which outlives the loop.
        unsafe { (*body.cast::<F>())(index) }
    }
    // SAFETY: the loop only calls `call` with this context, and `F` may be shared.
    unsafe { native_loop(count, call::<T, F>, ptr::from_ref(&body).cast()) }
}

// SAFETY: that is the contract of `peer.h`.
unsafe impl Peer for Native {
    fn pieces(&self) -> usize {
        self.pieces
    }

    fn each(&self, count: usize, body: impl Fn(usize) + Sync) {
        run(self.each, count, body);
    }

    fn reduce(&self, count: usize, body: impl Fn(usize) -> Sums + Sync) -> Sums {
        run(self.sum, count, body)
    }
}
