//! Finding the OpenMP runtime, when the program runs and when it is built.

use crate::native::{Scratch, is_mapped, load, symbol};
use crate::{FOUR_THREADS, expect_threads};
use host_tests::{Process, crowd};
use parallel::InitError;
use std::path::Path;
use std::{env, fs, panic};

/// A folder that hides every installed runtime when it is on the loader's path.
fn without_runtimes() -> Scratch {
    hiding(&["libgomp.so.1", "libomp.so.5", "libomp.so"])
}

fn hiding(names: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    for name in names {
        fs::write(scratch.join(name), "").unwrap();
    }
    scratch
}

/// The error of `init`, with which loops must panic too.
fn failure() -> InitError {
    let error = parallel::init().unwrap_err();
    for len in [100_000, 1] {
        let payload = panic::catch_unwind(|| parallel::for_each(0..len, |_| unreachable!()));
        assert_eq!(payload.unwrap_err().downcast_ref(), Some(&error.to_string()));
    }
    error
}

#[test]
fn the_runtime_is_loaded_at_first_use_and_not_linked() {
    Process::body(|expected| {
        assert!(!is_mapped("libgomp") && !is_mapped("libomp"));
        parallel::init().unwrap();
        expect_threads(1);
        let runtimes = parallel::info().openmp_runtimes;
        assert!(runtimes.len() == 1 && runtimes[0].ends_with(expected), "{runtimes:?}");
        assert_eq!(crowd().len(), 4);
    });
    Process::again("libgomp.so.1").envs(FOUR_THREADS).check();
    for (value, expected) in [(" ", "libgomp.so.1"), (" libomp.so.5\n", "libomp.so.5")] {
        Process::again(expected).envs(FOUR_THREADS).env("PARALLEL_OPENMP_LIB", value).check();
    }
    let scratch = hiding(&["libgomp.so.1"]);
    Process::again("libomp.so.5")
        .envs(FOUR_THREADS)
        .env("LD_LIBRARY_PATH", scratch.join(""))
        .check();
}

#[test]
fn a_bad_name_has_its_own_error() {
    Process::body(|name| {
        let error = failure();
        assert!(matches!(&error, InitError::BadRuntime { library, .. } if library == name));
        assert!(error.to_string().starts_with("PARALLEL_OPENMP_LIB names"));
        assert!(!is_mapped("libgomp"));
    });
    for name in ["/no/such/libgomp.so", "libm.so.6"] {
        Process::again(name).env("PARALLEL_OPENMP_LIB", name).check();
    }
}

#[test]
fn without_a_runtime_there_is_an_error_and_no_fallback() {
    Process::body(|_| {
        let error = failure();
        assert!(matches!(error, InitError::NoRuntime { .. }));
        assert!(error.to_string().contains("install libgomp"));
        // The report is most wanted when something is wrong.
        assert!(parallel::info().to_string().contains(&error.to_string()));
    });
    let scratch = without_runtimes();
    Process::again("").env("LD_LIBRARY_PATH", scratch.join("")).check();
}

#[test]
fn the_build_checks_for_a_runtime_and_remembers_a_named_one() {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("discovery");
    Process::body(|_| {
        let plugin = load(target.join("debug/libexample_plugin.so"));
        symbol::<extern "C" fn()>(&plugin, "plugin_print_info")();
    });
    let build = || {
        let cargo = Process::of(env!("CARGO")).args(["build", "--offline", "-p", "example-plugin"]);
        cargo.args(["--features", "system", "--target-dir"]).args([&target])
    };
    let refusal = |build: Process| {
        let finished = build.finish();
        assert!(!finished.status.success());
        finished.output
    };

    let output = refusal(build().env("PARALLEL_OPENMP_LIB", "libm.so.6"));
    assert!(output.contains("PARALLEL_OPENMP_LIB names \"libm.so.6\""), "{output}");
    let scratch = without_runtimes();
    let output = refusal(build().env("LD_LIBRARY_PATH", scratch.join("")));
    assert!(output.contains("found no OpenMP runtime") && output.contains("apt install libgomp1"));

    build().env("PARALLEL_OPENMP_LIB", "libomp.so.5").finish().success();
    let output = Process::again("").check();
    assert!(output.contains("libomp.so.5") && !output.contains("libgomp"), "{output}");
    let output = Process::again("").env("PARALLEL_OPENMP_LIB", "libgomp.so.1").check();
    assert!(output.contains("libgomp.so.1") && !output.contains("libomp"), "{output}");
}

#[test]
fn a_lack_of_static_tls_is_named_as_the_cause() {
    Process::body(|_| {
        let mut bytes = 2048;
        while bytes >= 8 {
            let scratch = Scratch::new();
            let flags = ["-shared", "-fPIC", &format!("-DBYTES={bytes}")];
            // SAFETY: the library is the tests' own.
            match unsafe { libloading::Library::new(scratch.compile("native/tls.c", &flags)) } {
                Ok(library) => std::mem::forget(library),
                Err(_) => bytes /= 2,
            }
        }
        let error = failure();
        assert!(matches!(error, InitError::NoStaticTls { .. }), "{error}");
        assert!(error.to_string().contains("LD_PRELOAD") && !error.to_string().contains("install"));
    });
    let scratch = hiding(&["libomp.so.5", "libomp.so"]);
    Process::again("").env("LD_LIBRARY_PATH", scratch.join("")).check();
    Process::again("").env("PARALLEL_OPENMP_LIB", "libgomp.so.1").check();
}
