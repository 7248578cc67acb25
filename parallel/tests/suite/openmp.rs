//! Other OpenMP code in the process, around a termination. `PARALLEL_OPENMP_LIB` picks the runtime.

use crate::common::*;
use parallel::ExecutorManager;
use std::ffi::{CStr, CString, c_uint, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Runs what a compiler makes of `omp parallel num_threads(4)` around 100 `omp critical` sections.
fn run_foreign_region() {
    type Plain = unsafe extern "C" fn();
    type Member = unsafe extern "C" fn(*mut c_void);
    type Parallel = unsafe extern "C" fn(Member, *mut c_void, c_uint, c_uint);
    struct Shared(Plain, Plain, AtomicUsize);

    unsafe extern "C" fn member(shared: *mut c_void) {
        // SAFETY: this is the pointer that the region was given.
        let Shared(enter, leave, count) = unsafe { &*shared.cast() };
        for _ in 0..100 {
            // SAFETY: the calls are paired.
            unsafe { enter() };
            count.store(count.load(Relaxed) + 1, Relaxed);
            // SAFETY: as above.
            unsafe { leave() };
        }
    }

    parallel::init().unwrap();
    let path = CString::new(parallel::info().openmp_runtimes[0].as_os_str().as_bytes()).unwrap();
    // SAFETY: the library is loaded already, and the types are those of libgomp's ABI.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_NOLOAD);
        let find =
            |name: &CStr| std::ptr::NonNull::new(libc::dlsym(library, name.as_ptr())).unwrap();
        let [enter, leave] = [c"GOMP_critical_start", c"GOMP_critical_end"]
            .map(|name| std::mem::transmute::<std::ptr::NonNull<c_void>, Plain>(find(name)));
        let parallel =
            std::mem::transmute::<std::ptr::NonNull<c_void>, Parallel>(find(c"GOMP_parallel"));
        let shared = Shared(enter, leave, AtomicUsize::new(0));
        parallel(member, (&raw const shared).cast_mut().cast(), 4, 0);
        assert_eq!(shared.2.into_inner(), 400);
    }
}

#[test]
fn a_foreign_critical_section_works_before_and_after_a_termination() {
    at_each_count(|_| {
        for blocking in [true, false, true] {
            run_foreign_region();
            let manager = ExecutorManager::shared();
            let executor = manager.executor("neighbour").unwrap();
            executor.run(|| (on_every_thread(|| ()), run_foreign_region())).unwrap();
            on_every_thread(|| ());
            if blocking {
                _ = manager.blocking_terminate().unwrap()
            } else {
                manager.terminate()
            }
            run_foreign_region();
        }
    });
}

#[test]
fn the_team_of_another_thread_is_reported_as_kept() {
    alone(|| {
        parallel::set_threads(4).unwrap();
        let (ran, done) = (Flag::default(), Flag::default());
        std::thread::scope(|scope| {
            scope.spawn(|| (on_every_thread(|| ()), ran.raise(), done.wait()));
            ran.wait();
            let ended = ExecutorManager::shared().blocking_terminate().unwrap();
            done.raise();
            assert_eq!((ended.joined, ended.kept), (0, 3));
        });
    });
}
