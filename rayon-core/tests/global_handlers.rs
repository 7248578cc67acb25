//! A global pool that is built with handlers, on the thread that builds it.

use rayon::prelude::*;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[test]
fn a_termination_runs_the_exit_handlers_and_the_next_call_the_start_handlers() {
    static STARTS: AtomicUsize = AtomicUsize::new(0);
    static EXITS: AtomicUsize = AtomicUsize::new(0);
    if parallel::BACKEND == parallel::BackendKind::Off {
        return;
    }
    // These threads are there before the pool is configured, and must not do its work.
    parallel::for_each(0..1000, |_| ());
    rayon::ThreadPoolBuilder::new()
        .num_threads(4)
        .use_current_thread()
        .thread_name(|index| format!("global-{index}"))
        .start_handler(|_| _ = STARTS.fetch_add(1, Relaxed))
        .exit_handler(|_| _ = EXITS.fetch_add(1, Relaxed))
        .build_global()
        .unwrap();

    let name = || std::thread::current().name().unwrap().to_owned();
    let expected = [name(), "global-1".into(), "global-2".into(), "global-3".into()];
    for round in 1..4 {
        assert_eq!(rayon::broadcast(|_| name()), expected);
        let own = |_| name() == expected[rayon::current_thread_index().unwrap()];
        assert!((0..10_000).into_par_iter().all(own));
        parallel::ExecutorManager::shared().blocking_terminate().unwrap();
        assert_eq!(parallel::info().live_threads, 0);
        assert_eq!([&STARTS, &EXITS].map(|count| count.load(Relaxed)), [3 * round; 2]);
    }
}
