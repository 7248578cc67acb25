//! What must be done around the runtimes, so that they neither hang nor abort.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Has glibc load its unwinder now. It otherwise does so in the first `pthread_exit`, which
/// libgomp's workers call in a pause: that deadlocks if a library's destructor asked for the pause.
pub(crate) fn prepare_thread_exit() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: there is room for the one address that is asked for.
    unsafe {
        libc::backtrace(&mut std::ptr::null_mut(), 1)
    };
}

/// Raises the stack size of threads whose starter asks for none, as libgomp does without
/// `OMP_STACKSIZE`. It has no other way to be told once it is loaded.
pub(crate) fn raise_default_stack(_bytes: usize) {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        unsafe extern "C" {
            fn pthread_getattr_default_np(attributes: *mut libc::pthread_attr_t) -> libc::c_int;
            fn pthread_setattr_default_np(attributes: *const libc::pthread_attr_t) -> libc::c_int;
        }
        let (mut attributes, mut size) = (std::mem::MaybeUninit::uninit(), 0);
        let attributes = attributes.as_mut_ptr();
        // SAFETY: the attributes are used, and destroyed, only if they have been initialised.
        unsafe {
            if pthread_getattr_default_np(attributes) == 0 {
                libc::pthread_attr_getstacksize(attributes, &mut size);
                if size < _bytes && libc::pthread_attr_setstacksize(attributes, _bytes) == 0 {
                    pthread_setattr_default_np(attributes);
                }
                libc::pthread_attr_destroy(attributes);
            }
        }
    }
}

static FORKS_SEEN: AtomicU32 = AtomicU32::new(0);

/// Registers a fork handler, after libomp's own. A fork that had begun by then calls neither, and
/// leaves its child a libomp that believes in the parent's threads and locks.
pub(crate) fn watch_forks() {
    extern "C" fn in_child() {
        FORKS_SEEN.fetch_add(1, Relaxed);
    }
    // SAFETY: the handler may run at any time, and the C library forgets it when we are unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

/// How many of the forks that led to this process called that handler.
pub(crate) fn forks_seen() -> u32 {
    FORKS_SEEN.load(Relaxed)
}
