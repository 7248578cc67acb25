//! Work meets what has been set up on a pool's threads.

use crate::common::{HAS_THREADS, callers, pause, pool};
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use std::cell::Cell;
use std::sync::mpsc;

thread_local!(static MARK: Cell<Option<usize>> = const { Cell::new(None) });

fn is_marked() -> bool {
    pause();
    MARK.get().is_some() && MARK.get() == rayon::current_thread_index()
}

fn check_marks() {
    assert!((0..20).into_par_iter().all(|_| is_marked()));
    rayon::scope(|scope| (0..10).for_each(|_| scope.spawn(|_| assert!(is_marked()))));
}

fn check_every_way_in(pool: &ThreadPool) {
    let (sender, receiver) = mpsc::channel();
    pool.spawn(move || sender.send(is_marked()).unwrap());
    assert_eq!(receiver.recv(), Ok(true));
    pool.install(|| {
        check_marks();
        parallel::for_each(0..20, |_| assert!(is_marked()));
    });
    pool.in_place_scope(|scope| (0..10).for_each(|_| scope.spawn(|_| assert!(is_marked()))));
}

#[test]
fn work_meets_the_thread_locals_of_the_start_handler() {
    let builder = ThreadPoolBuilder::new().start_handler(|index| MARK.set(Some(index)));
    let pool = builder.num_threads(3).build().unwrap();
    callers(if HAS_THREADS { 4 } else { 1 }, || check_every_way_in(&pool));
}

#[test]
fn work_meets_the_thread_locals_of_a_broadcast() {
    for from_inside in [false, true] {
        let pool = pool(3);
        let mark = || pool.broadcast(|thread| MARK.set(Some(thread.index())));
        match from_inside {
            false => drop((pool.install(pause), mark())),
            true => pool.scope(|scope| {
                mark();
                check_marks();
                (0..10).for_each(|_| scope.spawn(|_| assert!(is_marked())));
            }),
        }
        check_every_way_in(&pool);
        if HAS_THREADS {
            callers(4, || check_every_way_in(&pool));
        }
    }
}

#[test]
fn work_meets_the_stack_size() {
    fn use_stack(megabytes: usize) -> usize {
        let mut frame = [1_u8; 1 << 20];
        let frame = std::hint::black_box(&mut frame);
        (if megabytes > 1 { use_stack(megabytes - 1) } else { 0 }) + usize::from(frame[0])
    }
    let pool = ThreadPoolBuilder::new().num_threads(2).stack_size(64 << 20).build().unwrap();
    if HAS_THREADS {
        assert_eq!(pool.join(|| use_stack(20), || use_stack(20)), (20, 20));
    }
}

#[test]
fn parallels_loops_use_the_threads_of_the_pool_that_they_are_in() {
    let pool = crate::common::named_pool(3);
    let all = std::sync::Barrier::new(pool.current_num_threads());
    let names = pool.install(|| {
        parallel::map(0..parallel::threads(), |_| {
            all.wait();
            std::thread::current().name().is_some_and(|name| name.starts_with("named-"))
        })
    });
    assert_eq!(names, vec![HAS_THREADS; pool.current_num_threads()]);
}

#[test]
fn the_thread_that_builds_a_pool_may_be_its_first() {
    let builder = || ThreadPoolBuilder::new().num_threads(3).use_current_thread();
    callers(1, || {
        let (pool, me) = (builder().build().unwrap(), std::thread::current().id());
        assert_eq!(pool.current_thread_index(), Some(0));
        assert!(builder().build().is_err());
        assert_eq!(rayon::broadcast(|_| std::thread::current().id())[0], me);
        assert_eq!(rayon::join(|| std::thread::current().id(), || ()).0, me);
        drop(pool);
        assert_eq!((0..100).into_par_iter().sum::<u32>(), 4950);
    });
}

#[test]
fn a_spawn_handler_that_fails_is_reported() {
    let refuse = |_| Err(std::io::ErrorKind::Unsupported.into());
    let error = ThreadPoolBuilder::new().spawn_handler(refuse).build().unwrap_err();
    let source = std::error::Error::source(&error).unwrap().downcast_ref::<std::io::Error>();
    assert_eq!(source.unwrap().kind(), std::io::ErrorKind::Unsupported);
}
