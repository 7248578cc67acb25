//! Values of `OMP_NUM_THREADS` that libomp cannot read, and variables that are set late.

use crate::native::{Neighbour, load, nothing, symbol};
use crate::while_busy;
use host_tests::{Process, RUNTIMES, check_loops, crowd, in_child};
use parallel::ThreadRule;
use std::ffi::c_int;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, thread};

fn on_libomp_with_a_blank_count() {
    let process = Process::again("").env("PARALLEL_OPENMP_LIB", RUNTIMES[1]);
    process.env("OMP_NUM_THREADS", "").env("OMP_WAIT_POLICY", "passive").check();
}

/// With a user set, `Command` forks while it holds the standard library's lock on the environment.
#[test]
fn first_loops_may_run_beside_commands() {
    Process::body(|_| {
        // SAFETY: the call takes no argument and cannot fail.
        let user = unsafe { libc::getuid() };
        let command = || assert!(Command::new("true").uid(user).status().unwrap().success());
        while_busy(&[&command, &command], || {
            (0..200).for_each(|_| thread::spawn(check_loops).join().unwrap());
        });
    });
    on_libomp_with_a_blank_count();
}

#[test]
fn a_child_may_inherit_the_lock_of_a_reader_of_the_environment() {
    Process::body(|_| {
        while_busy(&[&|| drop(env::vars_os())], || {
            (0..20).for_each(|_| in_child(check_loops));
            check_loops();
            (0..20).for_each(|_| in_child(check_loops));
        });
    });
    on_libomp_with_a_blank_count();
}

#[test]
fn other_code_and_children_see_the_count_that_was_meant() {
    Process::body(|runtime| {
        assert_eq!(crowd().len(), 3);
        let runtime = load(runtime);
        let max_threads: extern "C" fn() -> c_int = symbol(&runtime, "omp_get_max_threads");
        assert_eq!(max_threads(), 3);
        in_child(|| assert_eq!(max_threads(), 3));
    });
    for runtime in RUNTIMES {
        for value in ["+3", "3\r"] {
            let process = Process::again(runtime).env("PARALLEL_OPENMP_LIB", runtime);
            process.env("OMP_NUM_THREADS", value).check();
        }
    }
}

#[test]
fn variables_may_be_set_after_other_code_has_started_the_runtime() {
    Process::body(|names| {
        let neighbour = Neighbour::linked_to(&env::var("PARALLEL_OPENMP_LIB").unwrap());
        assert_eq!(neighbour.region(2, nothing), 2);
        // SAFETY: no other thread of this process reads the environment.
        names.split(' ').for_each(|name| unsafe { env::set_var(name, "1") });
        let first = names.split(' ').next().unwrap();
        let info = parallel::info();
        assert!(matches!(info.thread_rule, ThreadRule::Variable(name) if name == first), "{info}");
        assert_eq!((crowd().len(), thread::spawn(parallel::threads).join().unwrap()), (1, 1));
    });
    for runtime in RUNTIMES {
        for names in
            ["PARALLEL_NUM_THREADS", "OMP_NUM_THREADS", "PARALLEL_NUM_THREADS OMP_NUM_THREADS"]
        {
            let process = || Process::again(names).env("PARALLEL_OPENMP_LIB", runtime);
            process().check();
            process().env("OMP_NUM_THREADS", "5").check();
        }
    }
}
