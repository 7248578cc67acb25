//! The load-time constructor, and the fork handlers that it registers.

use crate::sys::fork::steps;
use crate::sys::os;
use crate::{sched, threads};

/// Runs when this code is loaded: a fork matters to us even if it comes before our first use.
#[used]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
pub(crate) static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    os::in_shared_library();
    os::register_barrier();
    // SAFETY: the handlers are called as they require: in pairs, on the forking thread. The C
    // library forgets them when this library is unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(after_in_parent), Some(after_in_child)) };
}

extern "C" fn before() {
    // SAFETY: that is all that `reset_child` requires.
    unsafe { steps::begin(reset_child) };
}

extern "C" fn after_in_parent() {
    steps::end(false);
}

extern "C" fn after_in_child() {
    steps::end(true);
}

/// Forgets the parent's processors and threads.
///
/// # Safety
///
/// The process must have no other thread.
unsafe fn reset_child() {
    os::forget_cpus();
    threads::forget_all();
    // SAFETY: passed on from the caller.
    unsafe { sched::reset_after_fork() };
}
