//! Sharing one OpenMP runtime with the rest of the process.

use crate::native::{Neighbour, Scratch, load, nothing, symbol};
use crate::{FOUR_THREADS, expect_threads, keeps_threads, terminate, while_busy};
use host_tests::{Process, RUNTIMES, check_loops, crowd, on_each_runtime, spread, thread_ids};
use parallel::{ExecutorManager, ThreadRule};
use std::collections::BTreeSet;
use std::ffi::c_int;
use std::path::PathBuf;
use std::sync::{Barrier, Mutex};
use std::{env, fs, thread};

const OMP_FOUR: &[(&str, &str)] = &[("OMP_NUM_THREADS", "4")];

/// Where the compiler would find a library.
fn installed(name: &str) -> PathBuf {
    let path = Process::of("cc").args([format!("-print-file-name={name}")]).finish().success();
    fs::canonicalize(path.trim()).unwrap_or_else(|_| panic!("{name} is not installed"))
}

#[test]
fn it_uses_the_runtime_that_is_loaded() {
    Process::body(|runtime| {
        assert_eq!(Neighbour::linked_to(runtime).region(4, nothing), 4);
        let theirs = thread_ids();
        assert_eq!((crowd(), thread_ids()), (theirs.clone(), theirs));
        assert_eq!(parallel::info().openmp_runtimes.len(), 1);
    });
    for runtime in RUNTIMES {
        Process::again(runtime).envs(OMP_FOUR).check();
    }
}

#[test]
fn it_uses_a_renamed_copy_and_keeps_it_mapped() {
    Process::body(|copy| {
        let wheel = load(copy);
        assert_eq!(crowd().len(), 4);
        drop(wheel);
        assert_eq!(crowd().len(), 4);
        assert_eq!(parallel::info().openmp_runtimes, [PathBuf::from(copy)]);
    });
    // A wheel's copy has another soname too, or the loader would take it for the original.
    let (old, new) = (b"libgomp.so.1\0", b"libgomp-a1.1\0");
    let mut bytes = fs::read(installed("libgomp.so.1")).unwrap();
    let at = bytes.windows(old.len()).position(|window| window == old).unwrap();
    bytes[at..][..new.len()].copy_from_slice(new);
    let scratch = Scratch::new();
    let copy = scratch.join("libgomp-a34b3233.so.1.0.0");
    fs::write(&copy, bytes).unwrap();
    Process::again(copy.to_str().unwrap()).envs(OMP_FOUR).check();
}

#[test]
fn openblas_and_loops_share_their_threads() {
    type Axpy = unsafe extern "C" fn(c_int, f64, *const f64, c_int, *mut f64, c_int);
    Process::body(|path| {
        let blas = load(path);
        assert_eq!(symbol::<extern "C" fn() -> c_int>(&blas, "openblas_get_parallel")(), 2);
        let (x, axpy) = (vec![1.0; 200_000], symbol::<Axpy>(&blas, "cblas_daxpy"));
        let check_blas = || {
            let mut y = x.clone();
            // SAFETY: both vectors have this length.
            unsafe { axpy(x.len() as c_int, 2.0, x.as_ptr(), 1, y.as_mut_ptr(), 1) };
            assert!(y.iter().all(|&y| y == 3.0));
        };
        check_blas();
        let theirs = thread_ids();
        assert_eq!(theirs.len(), 2);
        assert_eq!(spread(2, check_blas), theirs);
        check_blas();
        assert_eq!(thread_ids(), theirs);
        assert_eq!(parallel::info().openmp_runtimes.len(), 1);
        terminate();
        check_blas();
        std::mem::forget(blas);
    });
    let blas = installed("openblas-openmp/libopenblas.so.0");
    for runtime in RUNTIMES {
        // It asks for libgomp, for which libomp can stand in.
        let scratch = Scratch::new();
        std::os::unix::fs::symlink(installed(runtime), scratch.join("libgomp.so.1")).unwrap();
        let process = Process::again(blas.to_str().unwrap()).env("OMP_NUM_THREADS", "2");
        process.env("LD_LIBRARY_PATH", scratch.join("")).check();
    }
}

#[test]
fn it_obeys_omp_set_num_threads() {
    Process::body(|case| {
        if case == "ours first" {
            parallel::init().unwrap();
        }
        let runtime = load(env::var("PARALLEL_OPENMP_LIB").unwrap());
        let limit: extern "C" fn(c_int) = symbol(&runtime, "omp_set_num_threads");
        for threads in [1, 3, 6] {
            limit(threads as c_int);
            assert_eq!(
                (crowd().len(), parallel::info().thread_rule),
                (threads, ThreadRule::Runtime)
            );
        }
        // The limit is each thread's own.
        assert_eq!(thread::spawn(parallel::threads).join().unwrap(), 4);
        parallel::set_threads(5).unwrap();
        assert_eq!(parallel::threads(), 5);
        limit(2);
        assert_eq!(parallel::threads(), 2);
        parallel::set_threads(0).unwrap();
        limit(4);
        assert_eq!(parallel::info().thread_rule, ThreadRule::Variable("OMP_NUM_THREADS"));
    });
    for runtime in RUNTIMES {
        for case in ["ours first", "theirs first"] {
            Process::again(case).env("PARALLEL_OPENMP_LIB", runtime).envs(OMP_FOUR).check();
        }
    }
}

#[test]
fn a_smaller_team_than_asked_for_does_the_work() {
    Process::body(|limit| {
        let limit = limit.parse().unwrap();
        assert_eq!(spread(limit, check_loops).len(), limit);
    });
    for runtime in RUNTIMES {
        for limit in ["1", "2"] {
            let process = Process::again(limit).env("OMP_THREAD_LIMIT", limit);
            process.env("PARALLEL_OPENMP_LIB", runtime).env("PARALLEL_NUM_THREADS", "7").check();
        }
    }
}

#[test]
fn loops_run_inside_and_around_foreign_regions() {
    extern "C" fn member() {
        check_loops();
        crowd();
        ExecutorManager::shared().terminate();
    }
    Process::body(|runtime| {
        let neighbour = Neighbour::linked_to(runtime);
        for threads in [3, 1] {
            assert_eq!(neighbour.region(threads, member), threads);
        }
        let nested = env::var("OMP_MAX_ACTIVE_LEVELS").unwrap() == "2";
        spread(4, || assert_eq!(neighbour.region(2, nothing), if nested { 2 } else { 1 }));
        spread(2, || {
            assert!(
                neighbour.region(2, {
                    extern "C" fn loops() {
                        check_loops()
                    }
                    loops
                }) >= 1
            )
        });
        terminate();
        // After a hard pause, libomp would crash in this region's `omp critical`.
        assert_eq!(neighbour.region(4, nothing), 4);
    });
    for runtime in RUNTIMES {
        for levels in ["1", "2"] {
            let process = Process::again(runtime).env("OMP_MAX_ACTIVE_LEVELS", levels);
            process.env("OMP_WAIT_POLICY", "passive").envs(FOUR_THREADS).check();
        }
    }
}

#[test]
fn kept_counts_the_threads_that_stay() {
    on_each_runtime(FOUR_THREADS, |runtime| {
        assert_eq!(terminate(), 0);
        let stay = if keeps_threads(runtime) { 3 } else { 0 };
        for _ in 0..10 {
            crowd();
            // libgomp lets the surplus of a larger team go, and nobody can join those.
            parallel::with_threads(2, crowd);
            assert_eq!(terminate(), stay);
            assert_eq!(thread_ids().len(), 1 + stay);
        }

        // libgomp keeps a pool for each thread that has led a team, until that thread exits.
        let step = Barrier::new(2);
        thread::scope(|scope| {
            let leader = scope.spawn(|| (crowd(), step.wait(), step.wait()));
            step.wait();
            let (kept, others) = (terminate(), thread_ids().len() - 2);
            step.wait();
            leader.join().unwrap();
            assert!(kept == others && kept >= 3, "{kept} kept of {others}");
        });
        let check = |kept| {
            assert_eq!(kept > 0, stay > 0);
            expect_threads(1 + kept);
        };
        check(terminate());

        let executor = ExecutorManager::shared().executor("e").unwrap();
        executor.run(crowd).unwrap();
        check(executor.blocking_terminate().unwrap().kept);
    });
}

#[test]
fn ending_our_threads_leaves_a_spinning_runtime_working() {
    Process::body(|runtime| {
        let neighbour = Neighbour::linked_to(runtime);
        crowd();
        terminate();
        while_busy(&[&|| assert_eq!(neighbour.region(2, nothing), 2)], || {
            for _ in 0..10 {
                let executor = ExecutorManager::new().executor("brief").unwrap();
                executor.run(crowd).unwrap();
                drop(executor);
                terminate();
            }
        });
        crowd();
        terminate();
    });
    for runtime in RUNTIMES {
        let process = Process::again(runtime).env("PARALLEL_OPENMP_LIB", runtime);
        process.env("OMP_WAIT_POLICY", "active").env("PARALLEL_NUM_THREADS", "2").check();
    }
}

#[test]
fn teams_of_different_sizes_do_not_restart_threads() {
    static SEEN: Mutex<BTreeSet<i32>> = Mutex::new(BTreeSet::new());
    extern "C" fn note() {
        SEEN.lock().unwrap().extend(thread_ids());
    }
    Process::body(|other| {
        let neighbour = Neighbour::linked_to(&env::var("PARALLEL_OPENMP_LIB").unwrap());
        for _ in 0..40 {
            match other {
                "cap" => _ = parallel::with_threads(2, crowd),
                _ => assert_eq!(neighbour.region(6, note), 6),
            }
            assert_eq!(crowd().len(), 4);
            note();
        }
        let seen = SEEN.lock().unwrap().len();
        assert!(seen <= if other == "cap" { 5 } else { 16 }, "{seen} threads");
    });
    for runtime in RUNTIMES {
        for other in ["cap", "neighbour"] {
            let process = Process::again(other).env("PARALLEL_OPENMP_LIB", runtime);
            process.env("OMP_WAIT_POLICY", "passive").envs(FOUR_THREADS).check();
        }
    }
}
