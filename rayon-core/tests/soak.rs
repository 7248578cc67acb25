//! rayon's work, `parallel`'s and terminations against one another at 64 threads, for
//! `PARALLEL_SOAK_SECONDS` (600).
//!
//! `cargo test --release --manifest-path rayon-core/Cargo.toml --test soak -- --ignored`

mod common;

use common::{Indexes, pause, pools};
use fastrand::Rng;
use parallel::{ExecutorConfig, ExecutorManager};
use rayon::ThreadPool;
use rayon::prelude::*;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Mutex, mpsc};
use std::time::Instant;

/// Visits each cell once, through a random nest of rayon's calls and `parallel`'s.
fn visit(cells: &[AtomicU8], seed: u64, pools: &[ThreadPool]) {
    let mut rng = Rng::with_seed(seed);
    if let [cell] = cells {
        cell.fetch_add(1, Relaxed);
        return (0..usize::from(rng.u8(..) == 0)).for_each(|_| pause());
    }
    let size = rng.usize(1..cells.len());
    let parts: Vec<_> = cells.chunks(size).map(|part| (part, rng.u64(..))).collect();
    let one = |&(part, seed): &(&[AtomicU8], u64)| visit(part, seed, pools);
    let all = || parts.par_iter().for_each(one);
    match rng.u8(..40) {
        0 => pools[rng.usize(..pools.len())].install(all),
        1 => parallel::with_threads(rng.usize(1..8), all),
        2..5 => rayon::scope(|scope| parts.iter().for_each(|part| scope.spawn(|_| one(part)))),
        5 => rayon::scope_fifo(|scope| parts.iter().for_each(|p| scope.spawn_fifo(|_| one(p)))),
        6 => rayon::in_place_scope(|scope| parts.iter().for_each(|p| scope.spawn(|_| one(p)))),
        7 => parts.iter().par_bridge().for_each(one),
        8..16 => _ = rayon::join(|| one(&parts[0]), || parts[1..].iter().for_each(one)),
        16..24 => parallel::for_each(&parts, one),
        _ => all(),
    }
}

fn work(seed: u64, pools: &[ThreadPool]) {
    let mut rng = Rng::with_seed(seed);
    let bits = rng.u8(1..11);
    let cells: Vec<_> = (0..rng.usize(1..1 << bits)).map(|_| AtomicU8::new(0)).collect();
    let (panics, seed) = (rng.u8(..10) == 0, rng.u64(..));
    let first = || panics.then(|| resume_unwind(Box::new(())));
    let both = AssertUnwindSafe(|| rayon::join(first, || visit(&cells, seed, pools)));
    assert_eq!(catch_unwind(both).is_err(), panics);
    assert!(cells.iter().all(|cell| cell.load(Relaxed) == 1), "seed {seed}");
}

fn step(rng: &mut Rng, kept: &'static [ThreadPool]) {
    let (manager, seed) = (ExecutorManager::shared(), rng.u64(..));
    match rng.u8(..100) {
        0 => _ = manager.blocking_terminate().unwrap(),
        1 => manager.terminate(),
        2..4 => work(seed, &pools(rng.usize(1..9))),
        4..6 => {
            let (pool, ran) = (&kept[rng.usize(..kept.len())], Mutex::new(Vec::new()));
            pool.broadcast(|context| ran.lock().unwrap().push(context.index()));
            assert_eq!(ran.into_inner().unwrap().len(), pool.current_num_threads());
        }
        6..8 => {
            let pool = &kept[rng.usize(..kept.len())];
            let indexes = Indexes::new(pool.current_num_threads());
            pool.install(|| indexes.visit_nested());
            indexes.assert_visits(40);
        }
        8..16 => {
            let (sender, ended) = mpsc::channel();
            rayon::spawn(move || (work(seed, kept), sender.send(()).unwrap()).0);
            ended.recv().unwrap();
        }
        16..24 => {
            let executor = manager.idle_executor(ExecutorConfig::latency()).unwrap();
            // A termination on another thread may have the task refused.
            if let Ok(task) = executor.spawn(move || work(seed, kept)) {
                task.join().unwrap();
            }
        }
        _ => work(seed, kept),
    }
}

#[test]
#[ignore = "runs for ten minutes"]
fn soak() {
    let seconds = std::env::var("PARALLEL_SOAK_SECONDS")
        .map_or(600, |text| text.trim().parse().expect("PARALLEL_SOAK_SECONDS is a whole number"));
    parallel::set_threads(64).unwrap();
    let (kept, start) = (&*Box::leak(Box::new(pools(16))), Instant::now());
    let caller = |seed| {
        let mut rng = Rng::with_seed(seed);
        let steps = (0..).take_while(|_| start.elapsed().as_secs() < seconds);
        println!("{} steps", steps.map(|_: u64| step(&mut rng, kept)).count());
    };
    std::thread::scope(|scope| (0..4).for_each(|seed| _ = scope.spawn(move || caller(seed))));
    ExecutorManager::shared().blocking_terminate().unwrap();
    assert_eq!(parallel::info().live_threads, 0);
}
