//! What must be done around the runtimes, so that they neither hang nor abort.

use parallel_core::{MAX_THREADS, fork, os, parse_count};
use std::env;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// The variable that both runtimes read when they set themselves up.
pub(crate) const THREADS: &str = "OMP_NUM_THREADS";

/// Has glibc load its unwinder now. It otherwise does so in the first `pthread_exit`, which
/// libgomp's workers call in a pause: that deadlocks if a library's destructor asked for the pause.
pub(crate) fn prepare_thread_exit() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: there is room for the one address that is asked for.
    unsafe {
        libc::backtrace(&mut std::ptr::null_mut(), 1)
    };
}

/// Runs a call that may make libomp set itself up. It aborts if [`THREADS`] is blank, and may ask
/// for any number of threads if that is malformed. So for that long, the variable holds a count.
pub(crate) fn with_usable_count<R>(call: impl FnOnce() -> R) -> R {
    let count =
        |text: &str| parse_count(THREADS, text).filter(|count| (1..=MAX_THREADS).contains(count));
    let is_bad = |value: &String| {
        cfg!(target_env = "gnu") && value.split(',').any(|level| count(level).is_none())
    };
    let Some(bad) = env::var(THREADS).ok().filter(is_bad) else { return call() };
    // SAFETY: glibc changes an existing variable by storing one pointer, and frees nothing, so a
    // thread that reads the environment meanwhile sees one value or the other.
    let set = |value: String| fork::excluded(|| unsafe { env::set_var(THREADS, value) });
    set(count(&bad).unwrap_or_else(os::allowed_cpus).to_string());
    let result = call();
    set(bad);
    result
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
