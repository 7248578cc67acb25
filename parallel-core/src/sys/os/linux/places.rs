//! Seeing past an OpenMP runtime that has bound the main thread.
//!
//! Told to bind threads, libgomp pins the thread that loads it, and libomp the thread that starts it.
//! That may be all that is left of the process's mask, on any backend. The runtime still knows the
//! rest, as its *places*.

use super::{Mask, ThreadId};
use crate::sys::os::openmp_runtimes;
use std::ffi::{CStr, CString, c_int, c_void};
use std::os::unix::ffi::OsStringExt;
use std::ptr::{self, NonNull};

const BINDING: [&str; 4] = ["OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"];

/// Adds to `mask` the places of each runtime that may have bound the main thread.
pub(super) fn with_bound_places(mut mask: Mask) -> Mask {
    if BINDING.iter().all(|name| std::env::var_os(name).is_none()) {
        return mask;
    }
    let main = Mask::of(ThreadId::main());
    for path in openmp_runtimes() {
        let Ok(path) = CString::new(path.into_os_string().into_vec()) else { continue };
        // SAFETY: with `RTLD_NOLOAD` no constructor runs.
        let library = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        if let Some(library) = NonNull::new(library) {
            // SAFETY: the handle is an OpenMP runtime's, and open. libomp binds a thread that asks.
            let places = mask.during(|| unsafe { places(library, &main) });
            mask = places.iter().flatten().fold(mask, Mask::union);
            // SAFETY: the handle is not used again.
            unsafe { libc::dlclose(library.as_ptr()) };
        }
    }
    mask
}

/// The runtime's places, if `main` is the one to which it would have bound the main thread.
///
/// # Safety
///
/// `library` must be an open handle of an OpenMP runtime.
unsafe fn places(library: NonNull<c_void>, main: &Mask) -> Option<Vec<Mask>> {
    /// Looks up a function of the given type.
    macro_rules! function {
        ($name:literal: $ty:ty) => {{
            let name: &CStr = $name;
            // SAFETY: the type is that of the OpenMP specification or of libomp's ABI.
            unsafe {
                std::mem::transmute::<*mut c_void, Option<$ty>>(libc::dlsym(
                    library.as_ptr(),
                    name.as_ptr(),
                ))
            }
        }};
    }
    let llvm_threads =
        function!(c"__kmpc_global_num_threads": extern "C" fn(*const c_void) -> c_int);
    if llvm_threads.is_some_and(|threads| threads(ptr::null()) == 0) {
        // libomp has not started, and so has bound nobody. Asking for its places would start it.
        return None;
    }
    let count = function!(c"omp_get_num_places": extern "C" fn() -> c_int)?;
    let size = function!(c"omp_get_place_num_procs": extern "C" fn(c_int) -> c_int)?;
    let read = function!(c"omp_get_place_proc_ids": unsafe extern "C" fn(c_int, *mut c_int))?;
    let place = |place| {
        let mut ids = vec![0; size(place) as usize];
        // SAFETY: there is room for the place's numbers.
        unsafe { read(place, ids.as_mut_ptr()) };
        Mask::from_ids(ids.into_iter().map(|id| id as usize))
    };
    let places: Vec<Mask> = (0..count()).map(place).collect();
    // `KMP_AFFINITY` may give an offset. libgomp always takes the first place.
    let candidates = if llvm_threads.is_some() { &places[..] } else { places.get(..1)? };
    candidates.contains(main).then_some(places)
}
