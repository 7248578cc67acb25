//! Thread indexes, and so the limit that a pool is.

use crate::common::{Indexes, callers, pools};
use parallel::{ExecutorConfig, ExecutorManager};
use rayon::prelude::*;
use std::sync::{Arc, mpsc};

#[test]
fn outside_callers_never_share_an_index_of_the_global_pool() {
    let indexes = Indexes::new(rayon::current_num_threads());
    callers(8, || {
        indexes.visit_nested();
        assert_eq!(rayon::current_thread_index(), None);
    });
    indexes.assert_visits(8 * 40);
}

#[test]
fn callers_and_spawned_jobs_never_share_an_index_of_a_pool() {
    for pool in [1, 3].into_iter().flat_map(pools) {
        let indexes = Arc::new(Indexes::new(pool.current_num_threads()));
        callers(6, || {
            let ((done, wait), shared) = (mpsc::channel(), Arc::clone(&indexes));
            pool.spawn(move || (shared.visit_nested(), done.send(()).unwrap()).1);
            pool.install(|| indexes.visit_nested());
            pool.in_place_scope(|scope| (0..5).for_each(|_| scope.spawn(|_| indexes.visit())));
            wait.recv().unwrap();
        });
        indexes.assert_visits(6 * 85);
    }
}

#[test]
fn indexes_stay_apart_while_a_broadcast_takes_the_pool_from_its_callers() {
    for _ in 0..10 {
        let pool = crate::common::pool(3);
        let indexes = Indexes::new(pool.current_num_threads());
        callers(4, || {
            pool.install(|| {
                indexes.visit_nested();
                rayon::join(|| indexes.visit(), || rayon::broadcast(|_| indexes.visit()));
                indexes.visit_nested();
            });
        });
        indexes.assert_visits(4 * (81 + pool.current_num_threads()));
    }
}

#[test]
fn with_threads_narrows_the_count_and_the_indexes() {
    for (pool, cap) in pools(5).iter().zip([2, 3]) {
        let threads = cap.min(pool.current_num_threads());
        callers(3, || {
            let indexes = Indexes::new(threads);
            pool.install(|| parallel::with_threads(cap, || indexes.visit_nested()));
            indexes.assert_visits(40);
        });
    }
    let caller = std::thread::current().id();
    parallel::with_threads(1, || {
        assert_eq!((rayon::current_num_threads(), rayon::current_thread_index()), (1, None));
        Indexes::new(1).visit_nested();
        assert!((0..1000).into_par_iter().all(|_| std::thread::current().id() == caller));
    });
}

#[test]
fn an_executors_task_uses_the_threads_of_its_stream() {
    let config = ExecutorConfig::latency().threads_per_stream(5);
    let executor = ExecutorManager::new().executor_with("stream", config).unwrap();
    let task = || {
        let indexes = Indexes::new(parallel::threads());
        indexes.visit_nested();
        parallel::for_each(0..3, |_| indexes.visit_nested());
        indexes.assert_visits(160);
        let is_inside = parallel::in_executor();
        assert!((0..1000).into_par_iter().all(|_| parallel::in_executor() == is_inside));
    };
    assert!(executor.run(task).is_ok());
}

#[test]
fn a_pool_only_gives_an_index_to_its_own_work() {
    let [one, other] = pools(2);
    one.install(|| {
        assert!(one.current_thread_index().is_some() && other.current_thread_index().is_none());
        other.install(|| {
            assert!(one.current_thread_index().is_none() && one.yield_now().is_none());
            assert_eq!(other.current_thread_index(), rayon::current_thread_index());
        });
    });
}
