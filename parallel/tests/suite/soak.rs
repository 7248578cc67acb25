//! Loops, executors and terminations against one another, for `PARALLEL_SOAK_SECONDS` (600).
//!
//! `cargo test --release -p parallel --test suite -- --ignored soak`

use crate::common::*;
use crate::nesting::visit_somehow;
use parallel::{ExecutorConfig, ExecutorManager, WaitPolicy};
use std::time::{Duration, Instant};

fn loops(seed: u64) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let len = 1 + length(&mut rng, 11);
    let (bad, cost) = (rng.usize(..10 * len), length(&mut rng, 14) as u64);
    let visits = Visits::new(len);
    let visit = |index| if index == bad { throw(()) } else { (spin(cost), visits.visit(index)).1 };
    match catch(|| visit_somehow(0..len, seed, &visit)) {
        Ok(()) => visits.assert_each_once(),
        Err(payload) => assert!(bad < len && payload.is::<()>()),
    }
}

fn tasks(rng: &mut fastrand::Rng, manager: &ExecutorManager) {
    let config = ExecutorConfig::latency().streams([1, 4, 64][rng.usize(..3)]).queue_bound(8);
    let (executor, ran) = (manager.idle_executor(config).unwrap(), Count::default());
    let spawn = |_| {
        let (seed, ran) = (rng.u64(..), ran.clone());
        executor.spawn(move || (loops(seed), ran.add())).ok()
    };
    let tasks: Vec<_> = (0..12).filter_map(spawn).collect();
    let kept: Vec<_> = tasks.into_iter().filter(|task| rng.u8(..4) > 0 || !task.cancel()).collect();
    let results: Vec<_> = kept.into_iter().map(|task| task.join().unwrap()).collect();
    assert_eq!(results.len(), ran.get());
}

#[test]
#[ignore = "runs for ten minutes"]
fn soak() {
    let seconds = std::env::var("PARALLEL_SOAK_SECONDS")
        .map_or(600, |text| text.trim().parse().expect("PARALLEL_SOAK_SECONDS is a whole number"));
    alone_for(Duration::from_secs(seconds + 300), || {
        parallel::set_threads(64).unwrap();
        let start = Instant::now();
        let caller = |seed| {
            let mut rng = fastrand::Rng::with_seed(seed);
            while start.elapsed().as_secs() < seconds {
                let manager = ExecutorManager::shared();
                match rng.u8(..100) {
                    0 => _ = manager.blocking_terminate().unwrap(),
                    1 => manager.terminate(),
                    2 => manager.set_force_terminate(rng.bool()),
                    3 => parallel::set_wait_policy(WaitPolicy::Passive),
                    4..8 => parallel::set_wait_policy(WaitPolicy::Adaptive),
                    8..12 => nap(rng.u64(..5)),
                    12..16 => parallel::hot(|| loops(rng.u64(..))),
                    16..24 => tasks(&mut rng, &manager),
                    24..26 => tasks(&mut rng, &ExecutorManager::new()),
                    _ => loops(rng.u64(..)),
                }
            }
        };
        std::thread::scope(|scope| (0..4).for_each(|seed| _ = scope.spawn(move || caller(seed))));
        ExecutorManager::shared().blocking_terminate().unwrap();
        assert_eq!(parallel::info().live_threads, 0);
    });
}
