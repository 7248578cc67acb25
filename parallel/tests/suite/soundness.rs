//! Safe code that tries to break the `unsafe` blocks, at their best under a sanitizer.
//!
//! Attempts that must not compile are in `misuse/cases.rs`, and those on the sorts in `sorting`.

use crate::common::*;
use crate::executors::executor;
use parallel::{ExecutorConfig, ExecutorManager, chunks, for_each, map, reduce};
use parallel::{rows_mut, tiles_mut};
use std::sync::{Arc, Mutex};

/// Panics when dropped, and so does the payload of that panic, for ever. It has no size, so a payload
/// that the crate has to forget is no leak.
struct Bomb;

impl Drop for Bomb {
    fn drop(&mut self) {
        throw(Bomb)
    }
}

impl Bomb {
    fn defuse(self) {
        std::mem::forget(self);
    }
}

#[test]
fn items_that_outlive_their_loop_do_not_alias() {
    at_each_count(|_| {
        let mut cells = vec![0_u8; 600];
        map(&mut cells, |cell| cell).into_iter().for_each(|cell| *cell += 1);
        map(rows_mut(&mut cells, [20, 30], 30), |row| row)
            .into_iter()
            .flatten()
            .for_each(|c| *c += 1);
        let mut tiles = map(tiles_mut(&mut cells, [20, 30], 30, [7, 4]), |tile| tile);
        tiles.reverse();
        let rows: Vec<_> = tiles.iter_mut().flat_map(|tile| tile.rows_mut()).collect();
        rows.into_iter().flatten().for_each(|cell| *cell += 1);

        // A block that is an iterator, kept, partly used, and then used past its end.
        let blocks = Mutex::new(Vec::new());
        parallel::for_each_block(chunks(&mut cells, 7), |block| blocks.lock().unwrap().push(block));
        for mut block in blocks.into_inner().unwrap() {
            let first = block.next();
            first.into_iter().chain(&mut block).flatten().for_each(|cell| *cell += 1);
            assert!(block.next().is_none() && block.count() == 0);
        }
        assert_eq!(cells, [4; 600]);
    });
}

#[test]
fn a_strided_buffer_cannot_be_left_or_overlapped() {
    alone(|| {
        let mut cells = [0_u8; 12];
        assert_panics("overlap", || _ = rows_mut(&mut cells, [3, 4], 3));
        assert_panics("do not fit", || _ = rows_mut(&mut cells, [3, 4], 5));
        assert_panics("do not fit", || _ = rows_mut(&mut cells, [3, 1], usize::MAX / 2 + 1));
        assert_panics("do not fit", || {
            _ = tiles_mut(&mut cells, [2, usize::MAX], usize::MAX, [1, 1])
        });
        assert_panics("not in the tile", || {
            for_each(tiles_mut(&mut cells, [3, 4], 4, [1, 4]), |mut tile| {
                tile.row_mut(tile.rows().end).fill(1);
            });
        });
        for_each(tiles_mut(&mut cells, [0, 99], 99, [1, 1]), |_| unreachable!());
        assert_eq!(map(rows_mut(&mut cells, [99, 0], 0), |row| row.len()), [0; 99]);
        assert_eq!(cells, [0; 12]);
    });
}

#[test]
fn zero_sized_items_are_counted_right() {
    static DROPS: std::sync::LazyLock<Count> = std::sync::LazyLock::new(Count::default);
    struct Nothing;
    impl Drop for Nothing {
        fn drop(&mut self) {
            DROPS.add();
        }
    }
    at_each_count(|_| {
        let mut all = [(); usize::MAX];
        assert_eq!(reduce(&mut all, |block| block.len(), |a, b| a + b), Some(usize::MAX));
        let lengths = map(chunks(&mut all, usize::MAX / 2), |chunk| chunk.len());
        assert_eq!(lengths, [usize::MAX / 2, usize::MAX / 2, 1]);
        assert_eq!(map(rows_mut(&mut all, [3, 2], usize::MAX / 3), |row| row.len()), [2; 3]);

        let before = DROPS.get();
        let mut nothings = map(0..5000, |_| Nothing);
        parallel::sort_by(&mut nothings, |_, _| std::cmp::Ordering::Less);
        parallel::sort_unstable_by(&mut nothings, |_, _| std::cmp::Ordering::Less);
        assert_eq!((nothings.len(), DROPS.get()), (5000, before));
        drop(nothings);
        assert_eq!(DROPS.get(), before + 5000);
        assert_panics("capacity overflow", || map(0..usize::MAX, |index| index));
    });
}

#[test]
fn partials_of_any_size_and_alignment_are_stored_soundly() {
    #[repr(align(128))]
    struct Aligned(usize);
    fn sum_as<const N: usize>() {
        let sum = reduce(0..40_000, |block| [block.len(); N], |a, b| [a[0] + b[N - 1]; N]);
        assert_eq!(sum, Some([40_000; N]));
    }
    at_each_count(|_| {
        // On the stack, just too large for that, and boxed.
        [sum_as::<1>, sum_as::<8>, sum_as::<16>, sum_as::<32>, sum_as::<33>]
            .iter()
            .for_each(|sum| sum());
        let sum = reduce(0..9_usize, |block| Aligned(block.len()), |a, b| Aligned(a.0 + b.0));
        assert_eq!(sum.unwrap().0, 9);
        let never = || reduce(0..99, |_| -> std::convert::Infallible { throw(()) }, |a, _| a);
        payload::<(), _>(never);
    });
}

#[test]
fn payloads_that_panic_when_dropped_harm_no_loop() {
    at_each_count(|_| {
        payload::<Bomb, _>(|| on_every_thread(|| throw(Bomb))).defuse();
        payload::<Bomb, _>(|| parallel::join(|| throw(Bomb), || throw(Bomb))).defuse();
        on_every_thread(assert_loops_work);
    });
}

#[test]
fn payloads_that_panic_when_dropped_harm_no_batch() {
    at_each_count(|_| {
        let executor = executor(ExecutorConfig::throughput());
        payload::<Bomb, _>(|| executor.run_all([|| throw(Bomb); 4]).map(|_: Vec<()>| ())).defuse();
        executor.run(assert_loops_work).unwrap();
    });
}

#[test]
fn results_and_payloads_that_nobody_takes_harm_no_stream() {
    if !THREADED {
        return;
    }
    alone(|| {
        let executor = executor(ExecutorConfig::latency());
        let release = occupy(&executor);
        drop(executor.spawn(|| Bomb).unwrap());
        drop(executor.spawn::<_, ()>(|| throw(Bomb)).unwrap());
        let bomb = Bomb;
        let task = executor.spawn(move || bomb.defuse()).unwrap();
        payload::<Bomb, _>(|| task.cancel()).defuse();
        assert!(task.join().unwrap_err().is_cancelled());
        release.raise();
        executor.run(assert_loops_work).unwrap();
        assert!(executor.blocking_terminate().unwrap().joined > 0);
    });
}

#[test]
fn a_value_that_panics_when_dropped_is_dropped_once() {
    at_each_count(|threads| {
        let (values, drops) = (Count::default(), Count::default());
        let value = || {
            let fuse = || assert!(drops.add() > 0 || std::thread::panicking(), "the first drop");
            (OnDrop(fuse), values.live())
        };
        assert_panics("the first drop", || reduce(0..5000, |_| value(), |a, b| (drop(b), a).1));
        assert_eq!(values.get(), 0);

        // Every thread finds one, and all but the lowest are dropped within the loop.
        let (meeting, drops) = (Meeting::of(threads), Count::default());
        let error = || (OnDrop(|| assert!(drops.add() > 0, "the first drop")), values.live());
        let search = || parallel::try_for_each(0..threads, |_| Err((meeting.attend(), error())));
        assert_panics("the first drop", || drop(search()));
        assert_eq!(values.get(), 0);
    });
}

#[test]
fn destructors_may_call_back_into_the_crate() {
    fn reenter() {
        assert_loops_work();
        let manager = ExecutorManager::shared();
        manager.executor("other").unwrap().terminate();
        assert!(parallel::info().threads > 0);
    }
    at_each_count(|_| {
        let hook = OnDrop(reenter);
        let config = ExecutorConfig::latency().on_thread_exit(move |_| _ = &hook);
        let executor = ExecutorManager::shared().executor_with("hooked", config).unwrap();
        let (again, value) = (executor.clone(), OnDrop(reenter));
        let spawn_more = OnDrop(move || drop(again.spawn(|| ())));
        let task = executor.spawn(move || (value, spawn_more)).unwrap();
        task.cancel();
        drop(task);
        executor.run(|| at_thread_exit(reenter)).unwrap();
        drop(catch(|| parallel::for_each(0..4, |_| throw(OnDrop(reenter)))));
        parallel::find_first(0..4, |_| Some(OnDrop(reenter)));
        std::thread::spawn(|| at_thread_exit(reenter)).join().unwrap();
        drop(executor);
        ExecutorManager::shared().blocking_terminate().unwrap();
    });
}

#[test]
fn a_waker_may_panic_or_poll_again() {
    use std::task::{Context, Wake, Waker};
    struct Rude(Mutex<parallel::Task<u8>>, Flag);
    impl Wake for Rude {
        fn wake(self: Arc<Self>) {
            let result = futures_lite::future::block_on(&mut *self.0.lock().unwrap());
            assert_eq!(result.unwrap(), 7);
            self.1.raise();
            throw(Bomb);
        }
    }
    if !THREADED {
        return;
    }
    alone(|| {
        let executor = executor(ExecutorConfig::latency());
        let release = occupy(&executor);
        let rude = Arc::new(Rude(Mutex::new(executor.spawn(|| 7).unwrap()), Flag::default()));
        let waker = Waker::from(Arc::clone(&rude));
        let poll = || {
            std::pin::Pin::new(&mut *rude.0.lock().unwrap()).poll(&mut Context::from_waker(&waker))
        };
        assert!(poll().is_pending());
        release.raise();
        rude.1.wait();
        executor.run(assert_loops_work).unwrap();
        assert_panics("taken already", poll);
    });
}

#[test]
fn a_batch_whose_iterator_panics_or_lies_leaves_no_borrow_behind() {
    struct Liar<I>(I);
    impl<I: Iterator> Iterator for Liar<I> {
        type Item = I::Item;
        fn next(&mut self) -> Option<I::Item> {
            self.0.next()
        }
        fn size_hint(&self) -> (usize, Option<usize>) {
            (1, Some(1))
        }
    }
    at_each_count(|_| {
        let (executor, ran) = (executor(ExecutorConfig::throughput()), Box::new(Count::default()));
        let batch = |bad| (0..9).map(move |index| assert_ne!(index, bad)).map(|()| || ran.add());
        assert!(catch(|| executor.run_all(batch(5))).is_err());
        assert_eq!(executor.run_all(Liar(batch(9))).unwrap().len(), 9);
        executor.blocking_terminate().unwrap();
        assert_eq!(ran.get(), 9);
    });
}

#[test]
fn forgotten_handles_hold_up_no_termination() {
    at_each_count(|_| {
        let manager = ExecutorManager::shared();
        let (executor, ran) = (manager.executor("forgotten").unwrap(), Flag::default());
        let flag = ran.clone();
        let task = executor.spawn(move || flag.raise()).unwrap();
        // As good as `forget`, and a leak checker has nothing to say.
        static KEPT: Mutex<Vec<Box<dyn Send>>> = Mutex::new(Vec::new());
        KEPT.lock().unwrap().push(Box::new((task, executor, manager.clone())));
        manager.blocking_terminate().unwrap();
        assert!(ran.is_raised() && parallel::info().live_threads == 0);
    });
}

#[test]
fn other_threads_may_spawn_into_a_scope() {
    at_each_count(|_| {
        let visits = &Visits::new(400);
        parallel::scope(|scope| {
            let spawn = |index| scope.spawn(move |_| visits.visit(index));
            std::thread::scope(|threads| _ = threads.spawn(|| for_each(0..200, spawn)));
            for_each(200..400, spawn);
        });
        visits.assert_each_once();
    });
}

#[test]
fn nesting_may_go_deeper_and_wider_than_the_engines_tables() {
    fn descend(levels: usize, bottom: &(dyn Fn() + Sync)) {
        for_each(0..2, |half| match (half, levels) {
            (0, 0) => bottom(),
            (0, _) => descend(levels - 1, bottom),
            _ => {}
        });
    }
    alone(|| {
        parallel::set_threads(2).unwrap();
        let meeting = Meeting::of(10);
        let caller = || descend(280, &|| (meeting.attend(), assert_loops_work()).1);
        std::thread::scope(|scope| {
            for _ in 0..10 {
                std::thread::Builder::new()
                    .stack_size(16 << 20)
                    .spawn_scoped(scope, caller)
                    .unwrap();
            }
        });
    });
}

#[test]
fn the_thread_count_may_change_inside_a_loop() {
    property(8, |rng| {
        let (visits, seed) = (Visits::new(500), rng.u64(..));
        crate::nesting::visit_somehow(0..500, seed, &|index| {
            if index % 50 == 0 {
                parallel::set_threads(1 + (seed as usize ^ index) % 70).unwrap();
            }
            spin(5000);
            visits.visit(index);
        });
        visits.assert_each_once();
    });
}

#[test]
fn rayon_code_in_a_body_does_not_enter_a_second_body() {
    at_each_count(|_| {
        thread_local!(static IN_BODY: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
        let other = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
        let caller = || {
            for_each(0..100, |_| {
                assert!(!IN_BODY.replace(true));
                other.install(|| spin(20_000));
                rayon::yield_now();
                IN_BODY.set(false);
            });
        };
        std::thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(caller)));
    });
}

/// Handles and errors cross threads on every backend.
const _: () = {
    fn handle<T: Clone + Send + Sync + 'static>() {}
    fn error<T: std::error::Error + Send + Sync + 'static>() {}
    let _compiles = [
        handle::<ExecutorManager>,
        handle::<parallel::Executor>,
        handle::<ExecutorConfig>,
        handle::<parallel::CancelToken>,
        error::<parallel::Cancelled>,
        error::<parallel::ExecutorError>,
        error::<parallel::InitError>,
        error::<parallel::JoinError>,
        error::<parallel::SpawnError<fn()>>,
        error::<parallel::TerminateError>,
        error::<parallel::TooManyThreads>,
    ];
};
