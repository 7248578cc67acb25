//! The stacks of threads.

use crate::native::plugin_path;
use host_tests::{Process, crowd, runtimes, spread};
use parallel::ExecutorManager;
use std::hint::black_box;
use std::ptr::null_mut;
use std::thread;

/// Uses 12 MiB of stack.
fn dig() {
    fn down(levels: usize) -> usize {
        let mut room = [1_u8; 64 << 10];
        black_box(&mut room);
        if levels == 0 { 0 } else { down(levels - 1) + usize::from(room[levels]) }
    }
    assert_eq!(down(192), 192);
}

#[test]
fn a_body_that_fits_its_callers_stack_fits_a_workers() {
    Process::body(|_| {
        let caller = || {
            spread(3, dig);
            ExecutorManager::new().executor("deep").unwrap().run(|| spread(3, dig)).unwrap();
        };
        thread::Builder::new().stack_size(64 << 20).spawn(caller).unwrap().join().unwrap();
    });
    for runtime in runtimes() {
        for script in ["export RUST_MIN_STACK=67108864", "ulimit -s 65536"] {
            let process = Process::again_after(script, "").env("PARALLEL_OPENMP_LIB", runtime);
            process.env("PARALLEL_NUM_THREADS", "3").check();
        }
    }
}

#[test]
fn an_unlimited_stack_is_not_taken_for_a_size() {
    Process::body(|_| assert_eq!(crowd().len(), 3));
    for runtime in runtimes() {
        let process = Process::again_after("ulimit -s $(ulimit -H -s)", "");
        process.env("PARALLEL_OPENMP_LIB", runtime).env("PARALLEL_NUM_THREADS", "3").check();
    }
}

/// Thread-locals lie on each thread's stack, and those of a program or a linked library are in every thread.
#[test]
fn other_code_can_start_a_thread_with_the_least_stack() {
    extern "C" fn main(argument: *mut libc::c_void) -> *mut libc::c_void {
        argument
    }
    Process::body(|_| {
        crowd();
        // SAFETY: the attributes are initialised before use, and the thread is joined once.
        unsafe {
            let (mut attributes, mut thread) = (std::mem::zeroed(), 0);
            libc::pthread_attr_init(&mut attributes);
            assert_eq!(
                libc::pthread_attr_setstacksize(&mut attributes, libc::PTHREAD_STACK_MIN),
                0
            );
            assert_eq!(libc::pthread_create(&mut thread, &attributes, main, null_mut()), 0);
            libc::pthread_join(thread, null_mut());
        }
    });
    Process::again("").check();
}

#[test]
fn a_plugin_has_less_than_a_kilobyte_of_thread_locals() {
    let headers = Process::of("readelf").args(["-lW"]).args([plugin_path()]).finish().success();
    let segment = headers.lines().find(|line| line.trim_start().starts_with("TLS")).unwrap();
    let size = segment.split_whitespace().nth(5).unwrap().trim_start_matches("0x");
    assert!(usize::from_str_radix(size, 16).unwrap() < 1024, "{segment}");
}

#[test]
fn a_limit_too_large_to_map_still_lets_threads_start() {
    Process::body(|_| {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: the pointers are valid.
        unsafe {
            libc::getrlimit(libc::RLIMIT_STACK, &mut limit);
            limit.rlim_cur = limit.rlim_max.min(1 << 46);
            assert_eq!(libc::setrlimit(libc::RLIMIT_STACK, &limit), 0);
        }
        assert_eq!(ExecutorManager::new().executor("modest").unwrap().run(|| 1).unwrap(), 1);
    });
    Process::again("").check();
}
