//! What is allocated, and when. These tests have their own allocator, and are not for sanitizers.

#![cfg(target_os = "linux")]

mod common;

use common::*;
use parallel::{ExecutorConfig, ExecutorManager};
use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
        BYTES.fetch_add(layout.size(), Relaxed);
        // SAFETY: passed on from the caller.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: passed on from the caller.
        unsafe { System.dealloc(pointer, layout) }
    }
}

static BYTES: AtomicUsize = AtomicUsize::new(0);

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_loop_allocates_nothing_while_helpers_are_awake() {
    at_each_count(|_| {
        let (x, mut y) = (vec![1.0_f64; 20_000], vec![0.0_f64; 20_000]);
        let scratch = parallel::Scratch::<u64>::default();
        let mut allocations = || {
            let before = ALLOCATIONS.load(Relaxed);
            for len in [1, 10, 1000, 20_000].into_iter().cycle().take(20) {
                let (x, y) = (&x[..len], &mut y[..len]);
                parallel::for_each((x, &mut *y), |(x, y)| *y += x);
                parallel::for_each_block(parallel::chunks(y, 7), |_| ());
                parallel::reduce(x, |block| block.iter().sum::<f64>(), |a, b| a + b);
                parallel::join(|| parallel::for_each(0..len, |_| ()), || scratch.with(|n| *n += 1));
                parallel::find_first(0..len, |index| (index == 500).then_some(index));
            }
            ALLOCATIONS.load(Relaxed) - before
        };
        // Tables grow at first, and waking a thread allocates.
        parallel::hot(|| {
            on_every_thread(|| ());
            assert!((0..20).any(|_| allocations() == 0));
        });
    });
}

/// The address space that the process has mapped, in KiB. It includes the stacks of threads.
fn mapped() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let size = status.lines().find_map(|line| line.strip_prefix("VmSize:")).unwrap();
    size.trim().trim_end_matches(" kB").parse().unwrap()
}

#[test]
fn ten_thousand_starts_and_stops_leave_threads_and_memory_flat() {
    alone_for(std::time::Duration::from_secs(1800), || {
        // On a busy machine, OpenMP's threads would spin for a time slice at each barrier.
        // SAFETY: the other threads of this process are asleep, and none reads the environment.
        unsafe { std::env::set_var("OMP_WAIT_POLICY", "passive") };
        parallel::set_threads(2).unwrap();
        let before = settled_os_threads();
        let cycles = |count: usize| {
            let cycle = |cycle: usize| {
                let manager = ExecutorManager::shared();
                let config = [ExecutorConfig::latency, ExecutorConfig::throughput][cycle % 2]();
                let executor = manager.executor_with("cycled", config).unwrap();
                let work = move || parallel::join(|| (), || cycle).1;
                let task = executor.spawn(work).unwrap();
                assert_eq!((work(), task.join().unwrap()), (cycle, cycle));
                if cycle.is_multiple_of(3) {
                    drop((manager, executor));
                }
                ExecutorManager::shared().blocking_terminate().unwrap()
            };
            let ended: Vec<_> = (0..count).map(cycle).collect();
            assert!(!THREADED || ended.iter().all(|ended| ended.joined > 0));
            let kept = ended[count - 1].kept;
            assert!(kept == 0 || (on_libomp() && kept <= 2));
            drop(ended);
            eventually("joined threads to leave the list", || os_threads() == before + kept);
            (BYTES.load(Relaxed), mapped())
        };
        let (early, late) = (cycles(500), cycles(10_000));
        // Eight bytes for each cycle would show, and so would one stack in a hundred cycles.
        assert!(late.0 < early.0 + 80_000, "the heap grew from {early:?} to {late:?}");
        assert!(late.1 < early.1 + 800_000, "the mappings grew from {early:?} to {late:?}");
    });
}

#[test]
fn an_idle_executor_gives_back_the_memory_of_a_long_queue() {
    if !THREADED {
        return;
    }
    alone(|| {
        let executor = ExecutorManager::new().executor("flooded").unwrap();
        let release = occupy(&executor);
        let before = BYTES.load(Relaxed);
        (0..200_000).for_each(|_| drop(executor.spawn(|| ()).unwrap()));
        release.raise();
        executor.run(|| ()).unwrap();
        assert!(BYTES.load(Relaxed) < before + 100_000);
    });
}
