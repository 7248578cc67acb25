//! Unloading the example plugin.

use crate::native::{Scratch, call, is_mapped, load, plugin_path, stop};
use crate::{FOUR_THREADS, OFF, expect_threads, keeps_threads};
use host_tests::{Process, in_child, on_each_runtime, runtimes};
use std::sync::Barrier;
use std::thread;

const PLUGIN: &str = "libexample_plugin";

/// Runs the C host, which fails if the plugin ever stays loaded.
fn cycle(threads: usize, cycles: usize, (end, primes): (u32, f64)) {
    let scratch = Scratch::new();
    let host = scratch.compile("../plugin/host.c", &["-ldl"]);
    for runtime in runtimes() {
        let host =
            Process::of(&host).args([plugin_path()]).args([cycles.to_string(), end.to_string()]);
        let host = host.env("PARALLEL_OPENMP_LIB", runtime).env("OMP_WAIT_POLICY", "passive");
        // Blocks in malloc's per-thread caches would count as leaked.
        let host = host.env("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0");
        let output = host.env("PARALLEL_NUM_THREADS", threads.to_string()).finish().success();
        let figure = |name| -> f64 {
            output.lines().find_map(|line| line.strip_prefix(name)).unwrap().parse().unwrap()
        };
        assert_eq!(figure("primes: "), primes);
        assert_eq!(figure("most threads: ") > 2.0, !OFF, "{output}");
        let allowed = if crate::BUNDLED { 16_000.0 } else { 1000.0 };
        assert!(figure("bytes leaked per cycle: ") <= allowed, "{output}");
        if keeps_threads(runtime) {
            // Those of one team for the host's thread, and one for the executor's.
            assert!(figure("threads left: ") <= 2.0 * (threads - 1) as f64, "{output}");
        } else {
            assert_eq!((figure("kept by OpenMP: "), figure("threads left: ")), (0.0, 0.0));
        }
    }
}

#[test]
fn two_thousand_cycles_leave_nothing() {
    cycle(2, 2000, (2000, 303.0));
}

#[test]
fn the_leak_does_not_grow_with_the_threads() {
    cycle(64, 40, (30_000, 3245.0));
}

fn use_plugin() -> libloading::os::unix::Library {
    let plugin = load(plugin_path());
    assert_eq!(call(&plugin, "plugin_primes", 100_000), 9592);
    assert_eq!(call(&plugin, "plugin_primes_in_task", 100_000), 9592);
    plugin
}

#[test]
fn the_calling_thread_may_exit_afterwards() {
    on_each_runtime(FOUR_THREADS, |runtime| {
        for _ in 0..5 {
            let cycle = || {
                let plugin = use_plugin();
                assert!(stop(&plugin) >= 0 && is_mapped(PLUGIN));
                drop(plugin);
                assert!(!is_mapped(PLUGIN));
            };
            thread::spawn(cycle).join().unwrap();
        }
        if !keeps_threads(runtime) {
            expect_threads(1);
        }
        // The plugin's fork handlers have gone with it.
        in_child(|| assert!(!is_mapped(PLUGIN)));
    });
}

#[test]
fn another_thread_that_ran_loops_may_outlive_it() {
    on_each_runtime(FOUR_THREADS, |runtime| {
        let plugin = use_plugin();
        let primes: extern "C" fn(u32) -> i32 = crate::native::symbol(&plugin, "plugin_primes");
        let step = Barrier::new(2);
        thread::scope(|scope| {
            let other = scope.spawn(|| (primes(100_000), step.wait(), step.wait()).0);
            step.wait();
            let stopped = stop(&plugin);
            drop(plugin);
            let mapped = is_mapped(PLUGIN);
            step.wait();
            assert_eq!((other.join().unwrap(), stopped >= 0, mapped), (9592, true, false));
        });
        if !keeps_threads(runtime) {
            expect_threads(1);
        }
    });
}

#[test]
fn it_stays_mapped_if_the_host_forgets_to_terminate() {
    on_each_runtime(FOUR_THREADS, |_| {
        drop(use_plugin());
        assert_eq!(is_mapped(PLUGIN), !OFF);
        let plugin = use_plugin();
        assert!(stop(&plugin) >= 0);
        drop(plugin);
        assert!(!is_mapped(PLUGIN));
    });
}

#[test]
fn closing_it_just_after_a_loop_does_not_crash() {
    on_each_runtime(FOUR_THREADS, |runtime| {
        for _ in 0..50 {
            assert_eq!(call(&load(plugin_path()), "plugin_primes", 10_000), 1229);
        }
        // Only a pool's threads run the plugin's code between loops.
        assert_eq!(is_mapped(PLUGIN), crate::BUNDLED);
        assert_eq!(is_mapped(runtime.split('.').next().unwrap()), !crate::BUNDLED && !OFF);
    });
}
