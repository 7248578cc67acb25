//! Executors: their tasks, queues, streams and configs.

use crate::common::*;
use parallel::{Executor, ExecutorConfig, ExecutorError, ExecutorManager};
use std::error::Error;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

/// An executor with a manager of its own.
pub fn executor(config: ExecutorConfig) -> Executor {
    ExecutorManager::new().executor_with("tested", config).unwrap()
}

#[test]
fn one_stream_runs_tasks_in_order_even_if_they_are_dropped() {
    at_each_count(|_| {
        let (executor, order) = (executor(ExecutorConfig::latency()), Arc::new(Mutex::new(vec![])));
        for index in 0..500 {
            let order = Arc::clone(&order);
            drop(executor.spawn(move || order.lock().unwrap().push(index)).unwrap());
        }
        assert_eq!(executor.spawn(|| "last").unwrap().join().unwrap(), "last");
        assert!(order.lock().unwrap().iter().copied().eq(0..500));
    });
}

#[test]
fn presets_share_out_the_threads() {
    at_each_count(|threads| {
        assert_eq!(ExecutorConfig::default(), ExecutorConfig::latency());
        let (latency, throughput) = (ExecutorConfig::latency, ExecutorConfig::throughput);
        for (config, layout) in [
            (latency(), (1, threads)),
            (throughput(), (threads, 1)),
            (latency().streams(3), (3, (threads / 3).max(1))),
            (throughput().threads_per_stream(2), ((threads / 2).max(1), 2)),
            (latency().streams(2).threads_per_stream(3), (2, 3)),
        ] {
            let (streams, share) = if THREADED { layout } else { (1, 1) };
            let executor = executor(config);
            assert_eq!((executor.streams(), executor.threads_per_stream()), (streams, share));
            let meeting = Meeting::of(streams * share);
            let task = || {
                on_every_thread(|| meeting.attend());
                parallel::threads()
            };
            assert_eq!(executor.run_all(vec![task; streams]).unwrap(), vec![share; streams]);
        }
    });
}

#[test]
fn no_more_tasks_run_at_once_than_there_are_streams() {
    alone(|| {
        let (executor, running) =
            (executor(ExecutorConfig::latency().streams(3)), Count::default());
        let task = || {
            let _running = running.live();
            nap(1);
            running.get()
        };
        assert!(executor.run_all([task; 50]).unwrap().into_iter().all(|running| running <= 3));
    });
}

#[test]
fn a_bad_config_is_a_typed_error() {
    alone(|| {
        let (manager, config) = (ExecutorManager::new(), ExecutorConfig::default);
        let small = |setting, least| ExecutorError::TooSmall { setting, least };
        let (streams, threads_per_stream) = (usize::MAX, 2);
        for (config, error) in [
            (config().streams(0), small("streams", 1)),
            (config().threads_per_stream(0), small("threads_per_stream", 1)),
            (config().queue_bound(0), small("queue_bound", 1)),
            (config().stack_size(1), small("stack_size", 128 << 10)),
            (
                config().streams(streams).threads_per_stream(threads_per_stream),
                ExecutorError::TooManyThreads { streams, threads_per_stream },
            ),
        ] {
            assert_eq!(manager.executor_with("bad", config.clone()).unwrap_err(), error);
            assert_eq!(manager.idle_executor(config).unwrap_err(), error);
        }
        assert_eq!(manager.executor("a\0b").unwrap_err(), ExecutorError::BadName("a\0b".into()));
        assert_eq!(manager.executor_count(), 0);
    });
}

#[test]
fn a_panic_comes_back_from_join_and_harms_nothing() {
    at_each_count(|_| {
        let executor = executor(ExecutorConfig::latency());
        let task = executor.spawn(|| on_every_thread(|| throw("bad input"))).unwrap();
        let error = task.join().unwrap_err();
        assert!(error.is_panic() && !error.is_cancelled());
        assert_eq!(error.to_string(), "the task panicked: bad input");
        assert_eq!(error.into_panic().unwrap().downcast_ref(), Some(&"bad input"));
        executor.run(|| on_every_thread(assert_loops_work)).unwrap();
    });
}

#[test]
fn a_task_can_be_awaited() {
    at_each_count(|_| {
        let executor = executor(ExecutorConfig::throughput());
        futures_lite::future::block_on(async {
            for index in 0..100 {
                let task = move || {
                    nap(u64::from(index % 50 == 0));
                    index
                };
                assert_eq!(executor.spawn(task).unwrap().await.unwrap(), index);
            }
            assert!(executor.spawn::<_, ()>(|| throw(())).unwrap().await.unwrap_err().is_panic());
        });
    });
}

#[test]
fn a_task_wakes_the_waker_that_polled_it_last() {
    if !THREADED {
        return;
    }
    alone(|| {
        let executor = executor(ExecutorConfig::latency());
        let release = occupy(&executor);
        let mut task = executor.spawn(|| 5).unwrap();
        let mut first = std::task::Context::from_waker(std::task::Waker::noop());
        assert!(std::pin::Pin::new(&mut task).poll(&mut first).is_pending());
        assert!(!task.is_finished());
        let releaser = thread::spawn(move || (nap(10), release.raise()));
        assert_eq!(futures_lite::future::block_on(task).unwrap(), 5);
        releaser.join().unwrap();
    });
}

#[test]
fn only_a_task_that_has_not_started_is_cancelled() {
    alone(|| {
        let (executor, closures) = (executor(ExecutorConfig::latency()), Count::default());
        let release = THREADED.then(|| occupy(&executor));
        let tasks = [0, 1, 2].map(|index| {
            let closure = closures.live();
            executor.spawn(move || (drop(closure), index).1).unwrap()
        });
        assert_eq!(tasks[1].cancel(), THREADED);
        assert!(!tasks[1].cancel() && tasks[1].is_finished());
        assert_eq!(closures.get(), if THREADED { 2 } else { 0 });
        release.inspect(Flag::raise);
        eventually("the last task", || tasks[2].is_finished());
        assert!(!tasks[2].cancel());
        let results = tasks.map(|task| task.join().map_err(|error| error.is_cancelled()));
        assert_eq!(results, [Ok(0), if THREADED { Err(true) } else { Ok(1) }, Ok(2)]);
    });
}

#[test]
fn blocking_calls_borrow_and_keep_order() {
    at_each_count(|_| {
        let executor = executor(ExecutorConfig::throughput().queue_bound(2));
        let mut cells = [1; 100];
        assert_eq!(executor.run(|| std::mem::replace(&mut cells[0], 1)).unwrap(), 1);
        let batch = cells.iter_mut().zip(0..).map(|(cell, n)| move || (*cell += n, n).1);
        assert!(executor.run_all(batch).unwrap().into_iter().eq(0..100));
        assert!(cells.into_iter().eq(1..101));
        assert!(executor.run_all(Vec::<fn()>::new()).unwrap().is_empty());

        let visits = &Visits::new(20);
        let batch = (0..20_usize).map(|index| {
            move || {
                visits.visit(index);
                if index % 10 == 3 {
                    throw(index);
                }
            }
        });
        assert_eq!(payload::<usize, _>(|| executor.run_all(batch)), 3);
        visits.assert_each_once();
    });
}

#[test]
fn waiting_on_an_executor_from_its_own_threads_does_not_deadlock() {
    at_each_count(|_| {
        let executor = executor(ExecutorConfig::latency().queue_bound(1));
        let wait = || {
            let tasks = [1, 2, 3].map(|n| executor.spawn(move || n).unwrap());
            let [a, b, c] = tasks;
            assert_eq!((c.join().unwrap(), a.join().unwrap()), (3, 1));
            assert_eq!(futures_lite::future::block_on(b).unwrap(), 2);
            executor.run(|| executor.run_all([assert_loops_work; 3]).unwrap()).unwrap();
        };
        executor.run(wait).unwrap();
        executor.run(|| on_every_thread(wait)).unwrap();
        executor.run(|| parallel::with_threads(2, || parallel::join(wait, wait))).unwrap();
    });
}

#[test]
fn loop_bodies_may_wait_on_an_executor() {
    at_each_count(|_| {
        let executor = executor(ExecutorConfig::latency().threads_per_stream(2));
        on_every_thread(|| executor.run(assert_loops_work).unwrap());
    });
}

#[test]
fn a_full_queue_holds_spawn_until_there_is_room_or_a_termination() {
    if !THREADED {
        return;
    }
    alone(|| {
        for way in ["run", "cancel", "terminate"] {
            let executor = executor(ExecutorConfig::latency().queue_bound(2));
            let release = occupy(&executor);
            let queued = [(); 2].map(|()| executor.spawn(|| ()).unwrap());
            thread::scope(|scope| {
                let spawner = scope.spawn(|| executor.spawn(|| ()).is_ok());
                nap(20);
                assert!(!spawner.is_finished());
                match way {
                    "run" => release.raise(),
                    "cancel" => assert!(queued[0].cancel()),
                    _ => executor.terminate(),
                }
                assert_eq!(spawner.join().unwrap(), way != "terminate");
            });
            release.raise();
        }
    });
}

#[test]
fn hooks_run_once_on_each_thread_of_ours_and_may_panic() {
    alone(|| {
        let visits = [(); 2].map(|()| Arc::new(Visits::new(6)));
        let [start, exit] = visits.clone().map(|visits| {
            move |index| {
                visits.visit(index);
                throw(())
            }
        });
        let config = ExecutorConfig::latency().streams(2).threads_per_stream(3);
        let executor = executor(config.on_thread_start(start).on_thread_exit(exit));
        let meeting = Meeting::of(if THREADED { 6 } else { 1 });
        executor.run_all([|| on_every_thread(|| meeting.attend()); 2]).unwrap();
        assert!((0..6).all(|index| visits[1].of(index) == 0));
        executor.blocking_terminate().unwrap();
        let expected = match parallel::BACKEND {
            parallel::BackendKind::Bundled => [1; 6],
            parallel::BackendKind::System => [1, 0, 0, 1, 0, 0],
            parallel::BackendKind::Off => [0; 6],
        };
        for visits in visits {
            assert_eq!([0, 1, 2, 3, 4, 5].map(|index| visits.of(index)), expected);
        }
    });
}

#[test]
fn a_task_runs_inside_spawn_only_on_off() {
    alone(|| {
        let task = executor(ExecutorConfig::latency()).spawn(|| thread::current().id()).unwrap();
        assert!(THREADED || task.is_finished());
        assert_eq!(task.join().unwrap() != thread::current().id(), THREADED);
    });
}

#[test]
fn the_stack_size_is_the_streams() {
    fn dig(levels: usize) -> usize {
        let room = std::hint::black_box([1_u8; 64 << 10]);
        if levels == 0 { 0 } else { dig(levels - 1) + usize::from(room[levels]) }
    }
    if !THREADED {
        return;
    }
    alone(|| {
        let deep = executor(ExecutorConfig::latency().stack_size(128 << 20));
        assert_eq!(deep.run(|| dig(256)).unwrap(), 256);
        let impossible = executor(ExecutorConfig::latency().stack_size(usize::MAX / 2));
        let refused = impossible.spawn(|| 4).unwrap_err();
        assert!(matches!(refused.reason(), parallel::Refusal::NoThread(_)));
        assert!(refused.source().unwrap().is::<std::io::Error>());
        assert!(refused.reason().source().unwrap().is::<std::io::Error>());
        assert_eq!(refused.into_inner()(), 4);
    });
}

#[test]
fn the_error_of_a_borrowing_call_borrows_nothing() {
    fn lengths(executor: &Executor, word: &str) -> Result<usize, Box<dyn Error + Send + Sync>> {
        Ok(executor.run(|| word.len())? + executor.run_all([|| word.len()])?[0])
    }
    alone(|| {
        let executor = executor(ExecutorConfig::latency());
        assert_eq!(lengths(&executor, "four").unwrap(), 8);
        executor.terminate();
        let error = lengths(&executor, "four").unwrap_err();
        assert_eq!(error.to_string(), "the executor has been terminated");
    });
}

#[test]
fn in_executor_holds_in_tasks_and_their_loops() {
    at_each_count(|_| {
        let executor = executor(ExecutorConfig::latency());
        let inside = || on_every_thread(|| assert!(parallel::in_executor()));
        executor.run(|| (inside(), executor.run(inside).unwrap(), inside())).unwrap();
        assert!(executor.spawn::<_, ()>(|| throw(())).unwrap().join().is_err());
        on_every_thread(|| assert!(!parallel::in_executor()));
    });
}

#[test]
fn a_timed_join_hands_an_unfinished_task_back() {
    alone(|| {
        let executor = executor(ExecutorConfig::latency());
        let release = THREADED.then(|| occupy(&executor));
        let mut task = executor.spawn(|| 5).unwrap();
        if let Some(release) = release {
            for timeout in [Duration::ZERO, Duration::from_millis(5)] {
                task = task.join_timeout(timeout).unwrap_err();
            }
            release.raise();
        }
        assert_eq!(task.join_timeout(Duration::MAX).unwrap().unwrap(), 5);
        let own = || executor.spawn(|| 6).unwrap().join_timeout(Duration::ZERO).unwrap().unwrap();
        assert_eq!(executor.run(own).unwrap(), 6);
    });
}
