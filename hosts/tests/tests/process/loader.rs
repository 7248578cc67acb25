//! Loops in constructors, terminations in destructors, and exits in mid-loop.

use crate::native::{build, is_mapped, plugin_path, stop, symbol};
use crate::{FOUR_THREADS, expect_threads, keeps_threads};
use host_tests::{Process, check_loops, crowd, eventually, on_each_runtime, runtimes};
use parallel::ExecutorManager;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;

#[test]
fn a_library_constructor_may_run_loops_and_tasks() {
    on_each_runtime(FOUR_THREADS, |_| {
        // The second time, an OpenMP runtime has been started already.
        for _ in 0..2 {
            let wrapper = build("wrapper", &[plugin_path().to_str().unwrap()]);
            // SAFETY: the constructor has finished writing the array.
            let primes = unsafe { *symbol::<*const [i32; 2]>(&wrapper, "wrapper_primes") };
            assert_eq!(primes, [9592; 2]);
            assert!(stop(&wrapper) >= 0);
            drop(wrapper);
            assert!(!is_mapped("libexample_plugin"));
        }
    });
}

static THREADS_BEFORE_MAIN: AtomicUsize = AtomicUsize::new(0);

/// The priority puts it before the crate's own constructor.
#[used]
#[unsafe(link_section = ".init_array.00200")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn run() {
        if std::env::var_os("LOOP_BEFORE_MAIN").is_some() {
            THREADS_BEFORE_MAIN.store(crowd().len(), Relaxed);
        }
    }
    run
};

#[test]
fn a_loop_may_run_before_main() {
    on_each_runtime(&[FOUR_THREADS[0], ("LOOP_BEFORE_MAIN", "1")], |_| {
        assert_eq!(THREADS_BEFORE_MAIN.load(Relaxed), parallel::threads());
        host_tests::in_child(check_loops);
    });
}

#[test]
fn a_library_destructor_may_terminate_without_blocking() {
    extern "C" fn farewell() {
        ExecutorManager::shared().terminate();
    }
    on_each_runtime(FOUR_THREADS, |runtime| {
        let library = build("farewell", &[]);
        symbol::<extern "C" fn(extern "C" fn())>(&library, "on_unload")(farewell);
        crowd();
        drop(library);
        expect_threads(if keeps_threads(runtime) { 4 } else { 1 });
    });
}

#[test]
fn exiting_in_mid_loop_neither_crashes_nor_hangs() {
    static RUNNING: AtomicBool = AtomicBool::new(false);
    fn exit() -> ! {
        std::process::exit(42)
    }
    fn run_for_ever() {
        loop {
            check_loops();
            RUNNING.store(true, Relaxed);
        }
    }
    Process::body(|who| {
        let caller = host_tests::thread_id();
        match who {
            "caller" => host_tests::spread(parallel::threads(), || {
                if host_tests::thread_id() == caller {
                    exit();
                }
            }),
            "helper" => host_tests::spread(parallel::threads(), || {
                if host_tests::thread_id() != caller || crate::OFF {
                    exit();
                }
            }),
            _ => {
                thread::spawn(run_for_ever);
                thread::spawn(|| {
                    ExecutorManager::shared().executor("e").unwrap().run(run_for_ever)
                });
                eventually("a loop runs", || RUNNING.load(Relaxed));
                exit()
            }
        };
    });
    for runtime in runtimes() {
        for who in ["caller", "helper", "bystander"].repeat(10) {
            let process = Process::again(who).env("PARALLEL_OPENMP_LIB", runtime);
            let finished = process.envs(FOUR_THREADS).finish();
            assert_eq!(finished.status.code(), Some(42), "{finished:?}");
        }
    }
}
