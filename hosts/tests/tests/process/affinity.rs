//! Which processors threads may use.

use crate::native::{Neighbour, Scratch, load, plugin_path, symbol};
use crate::settings::{default, report};
use crate::{BUNDLED, FOUR_THREADS};
use host_tests::{Process, RUNTIMES, affinity, confine, crowd, in_child, on_each_runtime, pin};
use host_tests::{runtimes, spread};
use parallel::{Executor, ExecutorConfig, ExecutorManager, ThreadRule};
use std::collections::BTreeSet;
use std::ffi::c_int;
use std::sync::Mutex;
use std::{env, thread};

/// Runs `f` on a new thread that is pinned, and checks that it still is.
pub fn on_a_pinned_thread(f: impl FnOnce() + Send) {
    let cpu = *affinity().last().unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            pin(cpu);
            f();
            assert_eq!(affinity(), [cpu]);
        });
    });
}

#[test]
fn a_pinned_thread_stays_pinned_and_its_pool_does_not() {
    Process::body(|case| {
        let (all, expected) = (affinity(), default());
        if case == "preloaded" {
            std::mem::forget(load(env::var("PARALLEL_OPENMP_LIB").unwrap()));
        }
        if case == "second" {
            crowd();
        }
        on_a_pinned_thread(|| {
            let (caller, own) = (host_tests::thread_id(), affinity());
            assert!(parallel::info().to_string().contains(&expected), "{}", parallel::info());
            parallel::set_threads(4).unwrap();
            spread(4, || {
                assert_eq!(&affinity(), if host_tests::thread_id() == caller { &own } else { &all })
            });
        });
    });
    for runtime in runtimes() {
        for case in ["first", "second", "preloaded"] {
            Process::again(case).env("PARALLEL_OPENMP_LIB", runtime).check();
        }
    }
}

#[test]
fn omp_proc_bind_does_not_pin_the_caller() {
    on_each_runtime(&[FOUR_THREADS[0], ("OMP_PROC_BIND", "true")], |_| {
        let all = affinity();
        let check = || {
            for _ in 0..2 {
                assert_eq!((crowd().len(), &affinity()), (4, &all));
                crate::terminate();
            }
        };
        check();
        thread::scope(|scope| scope.spawn(check).join().unwrap());
    });
}

/// libgomp pins the main thread while it is loaded, which is before our constructor runs.
#[test]
fn a_linked_libgomp_that_binds_threads_does_not_shrink_the_pool() {
    Process::body(report);
    let linked =
        || Process::again("").envs(&[("LD_PRELOAD", "libgomp.so.1"), ("OMP_PROC_BIND", "true")]);
    let output = linked().check();
    assert!(output.contains(&default()), "{output}");
    let output = linked().env("PARALLEL_NUM_THREADS", "5").check();
    assert!(output.contains("5, set by PARALLEL_NUM_THREADS"), "{output}");
}

/// libomp pins the thread that starts it, and may have no other yet.
#[test]
fn a_libomp_that_has_bound_the_main_thread_does_not_shrink_a_later_plugin() {
    Process::body(|_| {
        // Only a child has no thread but its main one.
        in_child(|| {
            let runtime = load(RUNTIMES[1]);
            symbol::<extern "C" fn() -> c_int>(&runtime, "omp_get_max_threads")();
            assert_eq!(affinity().len(), 1);
            symbol::<extern "C" fn()>(&load(plugin_path()), "plugin_print_info")();
            assert_eq!(affinity().len(), 1);
            std::mem::forget(runtime);
        });
    });
    let output = Process::again("").env("KMP_AFFINITY", "granularity=fine,compact").check();
    assert!(output.contains(&format!("threads: {}\n", default())), "{output}");
}

/// Confines the process, which has run no loop, and checks that it is obeyed.
fn confine_and_check() {
    let cpu = *affinity().last().unwrap();
    confine(cpu);
    // libgomp may have lost the pool of the thread that forked.
    let check = move || {
        let info = parallel::info();
        assert_eq!((info.threads, info.thread_rule, info.processors), (1, ThreadRule::Affinity, 1));
        parallel::set_threads(4).unwrap();
        let on_all = || spread(4, || assert_eq!(affinity(), [cpu]));
        on_all();
        ExecutorManager::new().executor("confined").unwrap().run(on_all).unwrap();
    };
    thread::spawn(check).join().unwrap();
}

#[test]
fn a_process_that_confines_itself_before_its_first_loop_is_obeyed() {
    Process::body(|before| {
        if before == "init" {
            parallel::init().unwrap();
        }
        confine_and_check();
    });
    for runtime in runtimes() {
        for before in ["nothing", "init"] {
            Process::again(before).env("PARALLEL_OPENMP_LIB", runtime).check();
        }
    }
}

#[test]
fn a_child_that_confines_itself_is_obeyed_whatever_its_parent_did() {
    on_each_runtime(&[], |_| {
        in_child(confine_and_check);
        let threads = crowd().len();
        in_child(confine_and_check);
        assert_eq!(crowd().len(), threads);
    });
}

#[test]
fn a_pinned_main_thread_among_others_confines_nobody() {
    on_each_runtime(&[], |_| {
        in_child(|| {
            let (all, expected) = (affinity(), default());
            let (_keep, never) = std::sync::mpsc::channel::<()>();
            thread::spawn(move || never.recv());
            pin(all[0]);
            assert!(parallel::info().to_string().contains(&expected), "{}", parallel::info());
        });
    });
}

fn pinned_executor(threads: usize) -> Executor {
    let config = ExecutorConfig::latency().threads_per_stream(threads).pin(true);
    ExecutorManager::new().executor_with("pinned", config).unwrap()
}

#[test]
fn pinned_executors_take_the_least_used_processors() {
    on_each_runtime(&[], |_| {
        let executors: Vec<_> = affinity().iter().map(|_| pinned_executor(1)).collect();
        let cpu_of = |executor: &Executor| executor.run(affinity).unwrap();
        let taken: BTreeSet<_> = executors.iter().map(cpu_of).collect();
        assert!(taken.into_iter().eq(affinity().into_iter().map(|cpu| [cpu])));

        let last = executors.last().unwrap();
        let freed = cpu_of(last);
        last.terminate();
        assert_eq!(cpu_of(&pinned_executor(1)), freed);
    });
}

/// Runs the calling test again, on a machine that `native/machine.c` makes up.
fn on_a_made_up_machine(case: &str) {
    let scratch = Scratch::new();
    let library = scratch.compile("native/machine.c", &["-shared", "-fPIC"]);
    Process::again(case).env("LD_PRELOAD", library).env("MACHINE", case).check();
}

#[test]
fn a_processor_may_have_a_number_past_1023() {
    Process::body(|_| {
        let program = libloading::os::unix::Library::this();
        let pinned_cpu: extern "C" fn() -> c_int = symbol(&program, "machine_pinned_cpu");
        let executors = [(); 2].map(|()| pinned_executor(1));
        assert_eq!(
            executors.each_ref().map(|executor| executor.run(|| pinned_cpu()).unwrap()),
            [1024, 2047]
        );
    });
    on_a_made_up_machine("large");
}

#[test]
fn without_a_mask_the_default_is_the_count_of_processors() {
    Process::body(|_| {
        // SAFETY: the call takes any key.
        let online = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) } as usize;
        let usable = thread::available_parallelism().unwrap().get();
        assert!(usable > 1 && usable <= online);
        assert_eq!(crowd().len(), usable);
        assert_eq!(pinned_executor(2).run(crowd).unwrap().len(), 2);
    });
    on_a_made_up_machine("refusing");
}

/// Runs a region of other code on four threads, and returns the affinity of each, by its number.
fn masks_in_a_region(neighbour: &Neighbour) -> Vec<(i32, Vec<usize>)> {
    static MASKS: Mutex<Vec<(i32, Vec<usize>)>> = Mutex::new(Vec::new());
    extern "C" fn note() {
        MASKS.lock().unwrap().push((host_tests::thread_id(), affinity()));
    }
    neighbour.region(4, note);
    let mut masks = MASKS.lock().unwrap().split_off(0);
    masks.sort();
    masks
}

#[test]
fn a_pinned_executor_does_not_start_the_runtime_pinned() {
    on_each_runtime(&[], |runtime| {
        let all = affinity();
        pinned_executor(2).run(crowd).unwrap();
        let neighbour = Neighbour::linked_to(runtime);
        let threads = symbol::<extern "C" fn() -> c_int>(neighbour.0, "omp_get_max_threads")();
        assert_eq!(threads as usize, all.len());
        assert!(masks_in_a_region(&neighbour).iter().all(|(_, mask)| *mask == all));
    });
}

#[test]
fn the_applications_pins_on_openmp_workers_stay() {
    extern "C" fn pin_to_one() {
        let all = affinity();
        pin(all[host_tests::thread_id() as usize % all.len()]);
    }
    on_each_runtime(FOUR_THREADS, |runtime| {
        let neighbour = Neighbour::linked_to(runtime);
        neighbour.region(4, pin_to_one);
        let pins = masks_in_a_region(&neighbour);
        assert!(pins.iter().all(|(_, mask)| mask.len() == 1));
        let ours = crowd();
        assert_eq!(pins.iter().all(|(thread, _)| ours.contains(thread)), !BUNDLED);
        assert_eq!(masks_in_a_region(&neighbour), pins);
    });
}

#[test]
fn a_pinned_task_does_not_start_rayons_global_pool_pinned() {
    on_each_runtime(&[], |_| {
        let threads = parallel::threads();
        pinned_executor(1).run(parallel::borrow_global_rayon_pool).unwrap().unwrap();
        assert_eq!(parallel::threads(), threads);
    });
}

#[test]
#[cfg(feature = "system")]
fn workers_that_other_code_started_on_a_pinned_stream_lose_its_pin() {
    on_each_runtime(&[], |runtime| {
        parallel::init().unwrap();
        let (all, neighbour) = (affinity(), Neighbour::linked_to(runtime));
        let task = || {
            let stream = host_tests::thread_id();
            neighbour.region(2, crate::native::nothing);
            spread(2, || assert!(host_tests::thread_id() == stream || affinity() == all));
        };
        pinned_executor(2).run(task).unwrap();
    });
}
