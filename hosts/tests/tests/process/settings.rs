//! The thread count and the affinity of threads.

use crate::native::{Scratch, load, plugin_path, symbol};
use crate::{BUNDLED, FOUR_THREADS};
use host_tests::{Process, affinity, check_loops, crowd, on_each_runtime, pin, runtimes, spread};
use parallel::ThreadRule;
use std::{env, fs, thread};

const OURS: &str = "PARALLEL_NUM_THREADS";
const USUAL: &str = if BUNDLED { "RAYON_NUM_THREADS" } else { "OMP_NUM_THREADS" };
const UNRELATED: &str = if BUNDLED { "OMP_NUM_THREADS" } else { "RAYON_NUM_THREADS" };

/// The body of tests that read the thread count from a process's output.
fn report(case: &str) {
    if case == "preloaded" {
        std::mem::forget(load(env::var("PARALLEL_OPENMP_LIB").unwrap()));
    }
    check_loops();
    parallel::set_threads(0).unwrap();
    println!("{}", parallel::info());
}

/// What `info` says where no variable is set.
fn default() -> String {
    let cpus = thread::available_parallelism().unwrap().get();
    let rule = if cpus < affinity().len() { "the CPU quota" } else { "the affinity mask" };
    format!("{cpus}, set by {rule}")
}

#[track_caller]
fn check_variables(variables: &[(&str, &str)], threads: &str, warnings: &[&str]) {
    for runtime in runtimes() {
        for case in ["alone", "preloaded"] {
            let output =
                Process::again(case).env("PARALLEL_OPENMP_LIB", runtime).envs(variables).check();
            assert!(output.contains(&format!("threads: {threads}\n")), "not {threads}:\n{output}");
            let said: Vec<_> =
                output.lines().filter(|line| line.starts_with("parallel:")).collect();
            assert_eq!(said.len(), warnings.len(), "{output}");
            assert!(said.iter().zip(warnings).all(|(said, name)| said.contains(name)), "{output}");
        }
    }
}

#[test]
fn variables_have_their_order() {
    Process::body(report);
    let (ours, usual) = (format!("3, set by {OURS}"), format!("5, set by {USUAL}"));
    check_variables(&[(UNRELATED, "5")], &default(), &[]);
    check_variables(&[(USUAL, " 5 ")], &usual, &[]);
    check_variables(&[(OURS, "\t3\r\n"), (USUAL, "5")], &ours, &[]);
    check_variables(&[(OURS, ""), (USUAL, "5")], &usual, &[]);
    check_variables(&[(OURS, " "), (USUAL, "")], &default(), &[]);
    if !BUNDLED {
        check_variables(&[(USUAL, "5,2")], &usual, &[]);
        check_variables(&[(USUAL, " 5 , 2")], &usual, &[]);
    }
}

#[test]
fn an_unusable_value_is_skipped_with_one_warning() {
    Process::body(report);
    for bad in ["0", "-1", "many", "2.5", "4097", "99999999999999999999"] {
        let (ours, usual) = (format!("{OURS}={bad:?}"), format!("{USUAL}={bad:?}"));
        check_variables(&[(OURS, bad), (USUAL, "5")], &format!("5, set by {USUAL}"), &[&ours]);
        check_variables(&[(USUAL, bad)], &default(), &[&usual]);
    }
    check_variables(&[(OURS, "3,2"), (USUAL, "x")], &default(), &[OURS, USUAL]);
}

#[test]
fn the_program_has_the_last_word_and_may_change_it() {
    on_each_runtime(&[(OURS, "4096"), (USUAL, "2")], |_| {
        assert_eq!(parallel::threads(), 4096);
        for threads in [3, 6, 1, 2] {
            parallel::set_threads(threads).unwrap();
            assert_eq!(
                (crowd().len(), parallel::info().thread_rule),
                (threads, ThreadRule::Program)
            );
        }
        assert!(parallel::set_threads(4097).unwrap_err().to_string().contains("4096"));
        assert_eq!(parallel::threads(), 2);
        thread::scope(|scope| {
            let loops = scope.spawn(|| (0..30).for_each(|_| check_loops()));
            for threads in (1..6).cycle().take_while(|_| !loops.is_finished()) {
                parallel::set_threads(threads).unwrap();
                check_loops();
            }
        });
        parallel::set_threads(0).unwrap();
        assert_eq!(parallel::threads(), 4096);
    });
}

#[test]
fn the_affinity_mask_is_the_default() {
    Process::body(report);
    for runtime in runtimes() {
        let taskset = Process::of("taskset").args(["-c", &affinity()[0].to_string()]);
        let process = taskset.args([env::current_exe().unwrap()]).running_this_test("preloaded");
        let output = process.env("PARALLEL_OPENMP_LIB", runtime).check();
        assert!(output.contains("threads: 1, set by the affinity mask"), "{output}");
    }
}

/// In a mount namespace of its own, the process reads cgroup files that the test has written.
#[test]
fn a_smaller_cpu_quota_is_the_default() {
    Process::body(|case| match case {
        "pinned loader" => on_a_pinned_thread(|| {
            symbol::<extern "C" fn()>(&load(plugin_path()), "plugin_print_info")();
        }),
        _ => report(case),
    });
    if !Process::of("unshare").args(["-Urm", "true"]).finish().status.success() {
        return eprintln!("skipped: this machine does not allow mount namespaces");
    }
    let scratch = Scratch::new();
    fs::write(scratch.join("cgroup"), "0::/\n").unwrap();
    fs::write(scratch.join("cgroup.controllers"), "cpu\n").unwrap();
    let script = r#"mount --bind "$0" /sys/fs/cgroup && mount --bind "$0/cgroup" /proc/$$/cgroup && exec "$@""#;
    let all = format!("{}, set by the affinity mask", affinity().len());
    for (quota, threads) in
        [("50000", "1, set by the CPU quota"), ("max", &all), ("900000000", &all)]
    {
        fs::write(scratch.join("cpu.max"), format!("{quota} 100000\n")).unwrap();
        for runtime in runtimes() {
            for case in ["alone", "preloaded", "pinned loader"] {
                let unshare = Process::of("unshare").args(["-Urm", "sh", "-c", script]);
                let process = unshare.args([scratch.join(""), env::current_exe().unwrap()]);
                let output =
                    process.running_this_test(case).env("PARALLEL_OPENMP_LIB", runtime).check();
                assert!(output.contains(&format!("threads: {threads}\n")), "{output}");
            }
        }
    }
}

/// Runs `f` on a new thread that is pinned, and checks that it still is.
fn on_a_pinned_thread(f: impl FnOnce() + Send) {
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
    let output = linked().env(OURS, "5").check();
    assert!(output.contains("5, set by PARALLEL_NUM_THREADS"), "{output}");
}
