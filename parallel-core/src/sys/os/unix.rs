//! What every Unix has: the dynamic loader, resource limits and a clock.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::NonNull;

#[cfg(target_os = "linux")]
pub use super::linux::{in_shared_library, stack_depth};

/// Whether this code may be in a shared library, which this platform does not rule out.
#[cfg(not(target_os = "linux"))]
pub fn in_shared_library() -> bool {
    true
}

/// The bytes of its stack that the calling thread is using, where the platform tells.
#[cfg(not(target_os = "linux"))]
#[inline(never)]
pub fn stack_depth() -> Option<usize> {
    #[cfg(all(target_vendor = "apple", not(miri)))]
    {
        // SAFETY: the calling thread exists.
        let top = unsafe { libc::pthread_get_stackaddr_np(libc::pthread_self()) };
        top.addr().checked_sub(super::stack_pointer()?)
    }
    #[cfg(not(all(target_vendor = "apple", not(miri))))]
    None
}

/// `ulimit -s` in bytes, if it is finite.
pub(super) fn stack_limit() -> Option<usize> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: the pointer is valid. A failure leaves the limit infinite.
    unsafe { libc::getrlimit(libc::RLIMIT_STACK, &mut limit) };
    limit.rlim_cur.try_into().ok().filter(|_| limit.rlim_cur != libc::RLIM_INFINITY)
}

/// What the loader knows of the object that contains `address`.
pub(super) fn object_at(address: *const c_void) -> Option<libc::Dl_info> {
    let mut info = MaybeUninit::uninit();
    // SAFETY: `dladdr` takes any address, and fills `info` in when it succeeds.
    unsafe { (libc::dladdr(address, info.as_mut_ptr()) != 0).then(|| info.assume_init()) }
}

/// The program or shared library that contains this code.
pub(super) fn this_object() -> Option<libc::Dl_info> {
    // The one reference to a higher floor. It is never called: it keeps the linker from leaving
    // the constructor out of a static library.
    object_at((&raw const crate::runtime::ON_LOAD).cast())
}

/// A reference to the shared library that contains this code, which keeps it mapped.
///
/// Making and dropping one takes the loader's lock, so no lock of ours may be held then.
pub(crate) struct LibraryHold(Option<NonNull<c_void>>);

// SAFETY: a loader handle may be used from any thread.
unsafe impl Send for LibraryHold {}
// SAFETY: as above.
unsafe impl Sync for LibraryHold {}

impl LibraryHold {
    pub(crate) fn new() -> Self {
        let library = super::in_shared_library().then(this_object);
        Self(library.flatten().and_then(|library| {
            // SAFETY: the name is the loader's own, and `RTLD_NOLOAD` runs no constructor.
            NonNull::new(unsafe {
                libc::dlopen(library.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD)
            })
        }))
    }
}

impl Drop for LibraryHold {
    fn drop(&mut self) {
        if let Some(handle) = self.0 {
            // SAFETY: the handle is open. It is not the last one: this code runs either for a
            // host that has its own, or on a thread of ours, for which another hold exists.
            unsafe { libc::dlclose(handle.as_ptr()) };
        }
    }
}

#[inline]
pub(super) fn clock(id: libc::clockid_t) -> u64 {
    let mut time = MaybeUninit::<libc::timespec>::zeroed();
    // SAFETY: the pointer is valid, and zeroes are a valid time should the call fail.
    let time = unsafe {
        libc::clock_gettime(id, time.as_mut_ptr());
        time.assume_init()
    };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

#[inline]
pub(crate) fn now() -> u64 {
    clock(libc::CLOCK_MONOTONIC)
}

/// The nanoseconds for which all of the process's threads have run.
pub(crate) fn cpu_time() -> u64 {
    clock(libc::CLOCK_PROCESS_CPUTIME_ID)
}
