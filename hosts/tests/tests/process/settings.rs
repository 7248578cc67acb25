//! The thread count.

use crate::BUNDLED;
use crate::affinity::on_a_pinned_thread;
use crate::native::{Scratch, load, plugin_path, symbol};
use host_tests::{Process, affinity, check_loops, crowd, on_each_runtime, runtimes};
use parallel::ThreadRule;
use std::{env, fs, thread};

const OURS: &str = "PARALLEL_NUM_THREADS";
const USUAL: &str = if BUNDLED { "RAYON_NUM_THREADS" } else { "OMP_NUM_THREADS" };
const UNRELATED: &str = if BUNDLED { "OMP_NUM_THREADS" } else { "RAYON_NUM_THREADS" };

/// The body of tests that read the thread count from a process's output.
pub fn report(case: &str) {
    if case == "preloaded" {
        std::mem::forget(load(env::var("PARALLEL_OPENMP_LIB").unwrap()));
    }
    check_loops();
    parallel::set_threads(0).unwrap();
    println!("{}", parallel::info());
}

/// What `info` says where no variable is set.
pub fn default() -> String {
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
        if !(BUNDLED && bad == "0") {
            check_variables(&[(USUAL, bad)], &default(), &[&usual]);
        }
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
    let scratch = Scratch::new();
    fs::write(scratch.join("cgroup"), "0::/\n").unwrap();
    fs::write(scratch.join("cgroup.controllers"), "cpu\n").unwrap();
    let script =
        r#"mount --bind "$CGROUP" /sys/fs/cgroup && mount --bind "$CGROUP/cgroup" /proc/$$/cgroup"#;
    let all = format!("{}, set by the affinity mask", affinity().len());
    for (quota, threads) in
        [("50000", "1, set by the CPU quota"), ("max", &all), ("900000000", &all)]
    {
        fs::write(scratch.join("cpu.max"), format!("{quota} 100000\n")).unwrap();
        for runtime in runtimes() {
            for case in ["alone", "preloaded", "pinned loader"] {
                let Some(process) = Process::again_after_mounting(script, case) else { return };
                let process = process.env("CGROUP", scratch.join(""));
                let output = process.env("PARALLEL_OPENMP_LIB", runtime).check();
                assert!(output.contains(&format!("threads: {threads}\n")), "{output}");
            }
        }
    }
}

#[test]
fn a_count_of_zero_means_the_default_to_rayon() {
    Process::body(report);
    check_variables(&[("RAYON_NUM_THREADS", " 0\n")], &default(), &[]);
}

#[test]
fn a_count_may_have_a_sign_or_a_line_end() {
    Process::body(report);
    for value in ["+3", "3\r", "3\r\n"] {
        check_variables(&[(USUAL, value)], &format!("3, set by {USUAL}"), &[]);
    }
}
