//! The system calls that the tests make.

use std::panic::{AssertUnwindSafe, catch_unwind};

/// The kernel's number for the calling thread.
pub fn thread_id() -> i32 {
    // SAFETY: the call takes no argument and cannot fail.
    unsafe { libc::gettid() }
}

/// The processors that the calling thread may use.
pub fn affinity() -> Vec<usize> {
    // SAFETY: zeroes are an empty set, the size is its own, and the indices are within it.
    unsafe {
        let mut set = std::mem::zeroed();
        assert_eq!(libc::sched_getaffinity(0, size_of_val(&set), &mut set), 0);
        (0..libc::CPU_SETSIZE as usize).filter(|&cpu| libc::CPU_ISSET(cpu, &set)).collect()
    }
}

/// Confines the calling thread to one processor.
pub fn pin(cpu: usize) {
    pin_thread(0, cpu);
}

/// Confines every thread of this process to one processor.
pub fn confine(cpu: usize) {
    let main = std::process::id() as i32;
    crate::thread_ids().into_iter().chain([main]).for_each(|thread| pin_thread(thread, cpu));
}

fn pin_thread(thread: i32, cpu: usize) {
    // SAFETY: zeroes are an empty set, the size is its own, and `CPU_SET` checks the index.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::CPU_SET(cpu, &mut set);
        assert_eq!(libc::sched_setaffinity(thread, size_of_val(&set), &set), 0);
    }
}

/// Forks, runs `body` in the child, and fails unless it returns. A child that hangs is killed.
#[track_caller]
pub fn in_child(body: impl FnOnce()) {
    // SAFETY: the child has a copy of everything, and never returns from here.
    let child = unsafe { libc::fork() };
    assert!(child >= 0, "fork failed");
    if child == 0 {
        let failed = catch_unwind(AssertUnwindSafe(body)).is_err();
        // SAFETY: ends the process, without the exit handlers of the parent.
        unsafe { libc::_exit(failed.into()) };
    }
    let mut status = 0;
    // SAFETY: the pointer is valid.
    let ended = || unsafe { libc::waitpid(child, &mut status, libc::WNOHANG) } == child;
    if !crate::observe::wait_until(std::time::Duration::from_secs(120), ended) {
        // SAFETY: the child is ours, and has not been waited for.
        unsafe { libc::kill(child, libc::SIGKILL) };
        panic!("the child hangs");
    }
    assert_eq!(status, 0, "the child failed");
}
