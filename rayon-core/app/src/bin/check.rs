//! Checks what the patch promises to a whole process. Each check needs a process of its own.
//!
//! usage: check results | threads | fork | terminate
//!
//! `results` prints checksums, to be compared with those of a build on rayon itself. `terminate`
//! needs the feature `parallel`.

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex};
use std::thread::{self, ThreadId};
use std::time::Duration;

static STARTS: AtomicUsize = AtomicUsize::new(0);

/// Pools as libraries keep them: one that callers take part in, and one that they do not.
static POOLS: LazyLock<[ThreadPool; 2]> = LazyLock::new(|| {
    let counted = ThreadPoolBuilder::new().start_handler(|_| _ = STARTS.fetch_add(1, Relaxed));
    [ThreadPoolBuilder::new(), counted].map(|pool| pool.num_threads(3).build().unwrap())
});

/// The checksum of each job at its first `sizes` sizes.
fn results(sizes: usize) -> Vec<String> {
    let result = |job: &app::Job, size| {
        format!("{} {size} {}", job.name, app::checksum(&mut (job.prepare)(size)))
    };
    let rows =
        app::jobs().flat_map(|job| job.sizes.iter().take(sizes).map(move |&size| (job, size)));
    rows.map(|(job, size)| result(job, size)).collect()
}

/// The small results, which must be the same on the global pool and on the others.
fn results_on_every_pool() -> Vec<String> {
    let global = results(1);
    POOLS.iter().for_each(|pool| assert_eq!(pool.install(|| results(1)), global));
    global
}

/// Waits until the process has at most so many threads. The kernel lists one for a moment after
/// it has been joined.
#[track_caller]
fn expect_threads(most: usize) {
    let count = || std::fs::read_dir("/proc/self/task").unwrap().count();
    for _ in (0..30_000).take_while(|_| count() > most) {
        thread::sleep(Duration::from_millis(1));
    }
    assert!(count() <= most, "{} threads, and not at most {most}", count());
}

/// Repeats a loop until all of the pool's threads have taken part, and returns those.
fn participants(run_loop: impl Fn(&(dyn Fn(usize) + Sync))) -> HashSet<ThreadId> {
    let seen = Mutex::new(HashSet::new());
    while seen.lock().unwrap().len() < rayon::current_num_threads() {
        run_loop(&|_| {
            seen.lock().unwrap().insert(thread::current().id());
            thread::sleep(Duration::from_millis(1));
        });
    }
    seen.into_inner().unwrap()
}

fn threads() {
    expect_threads(1);
    let (count, mut openmp) = (rayon::current_num_threads(), 0);
    let of_rayon = participants(|body| (0..64).into_par_iter().for_each(body));
    assert!(of_rayon.contains(&thread::current().id()), "the caller takes part");
    #[cfg(feature = "parallel")]
    {
        assert!(parallel::info().rayon_patched);
        assert_eq!(participants(|body| parallel::for_each(0..64, body)), of_rayon);
        if parallel::BACKEND == parallel::BackendKind::System {
            assert_eq!(parallel::info().live_threads, 0, "the threads are OpenMP's");
            openmp = count - 1;
        }
    }
    expect_threads(count);
    if count == 1 {
        results_on_every_pool();
        assert_eq!(std::fs::read_dir("/proc/self/task").unwrap().count(), 1);
    } else {
        // `spawn` and `broadcast` need a thread for the caller's place too, and none of OpenMP's.
        // A thread that leads a team has one of its own.
        results(1);
        openmp *= count + 1;
        expect_threads(1 + count + openmp);
    }
}

/// Forks while another thread keeps every pool busy.
fn fork() {
    let sum = || (0..10_000_u64).into_par_iter().sum::<u64>();
    // The first fork finds a global pool that callers take part in, and the others one that has
    // broadcast.
    let stop = AtomicBool::new(false);
    LazyLock::force(&POOLS);
    thread::scope(|threads| {
        threads.spawn(|| {
            while !stop.load(Relaxed) {
                rayon::spawn(|| ());
                assert_eq!(POOLS.each_ref().map(|pool| pool.install(sum)), [sum(); 2]);
            }
        });
        for _ in 0..20 {
            // SAFETY: the child only takes locks that survive a fork, and never returns.
            let child = unsafe { libc::fork() };
            if child == 0 {
                let passed = std::panic::catch_unwind(|| {
                    assert_eq!(sum(), 49_995_000);
                    let starts = STARTS.load(Relaxed);
                    results_on_every_pool();
                    assert!(STARTS.load(Relaxed) > starts || rayon::current_num_threads() == 1);
                });
                // SAFETY: ends the child.
                unsafe { libc::_exit(passed.is_err().into()) };
            }
            let mut status = 0;
            // SAFETY: the pointer is valid.
            unsafe { libc::waitpid(child, &mut status, 0) };
            stop.fetch_or(status != 0, Relaxed);
            assert_eq!(status, 0, "the child failed");
            results(1);
        }
        stop.store(true, Relaxed);
    });
}

#[cfg(feature = "parallel")]
fn terminate() {
    static SPAWNED: AtomicUsize = AtomicUsize::new(0);
    let job = || {
        thread::sleep(Duration::from_millis(5));
        (0..100).into_par_iter().for_each(|_| _ = SPAWNED.fetch_add(1, Relaxed));
    };
    let terminate = || {
        rayon::spawn(job);
        POOLS.iter().for_each(|pool| pool.spawn(job));
        let terminated = parallel::ExecutorManager::shared().blocking_terminate().unwrap();
        assert_eq!(SPAWNED.swap(0, Relaxed), 300, "jobs that were accepted run first");
        assert_eq!(parallel::info().live_threads, 0);
        expect_threads(1 + terminated.kept);
    };
    terminate();
    let first = results_on_every_pool();
    for _ in 0..3 {
        terminate();
        assert_eq!(results_on_every_pool(), first);
    }
}

fn main() {
    match std::env::args().nth(1).unwrap_or_default().as_str() {
        "results" => results(2).iter().for_each(|line| println!("{line}")),
        "threads" => threads(),
        "fork" => fork(),
        #[cfg(feature = "parallel")]
        "terminate" => terminate(),
        other => panic!("no check is called `{other}`"),
    }
}
