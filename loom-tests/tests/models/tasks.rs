//! An executor's queue and its tasks.

use crate::backends::Bundled;
use crate::harness::{Data, Meeting, model, race};
use loom_tests::{Executor, ExecutorConfig, Manager};
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

fn executor(config: ExecutorConfig) -> Executor {
    Manager::<Bundled>::shared().executor("model", Some(&config)).unwrap()
}

fn bounded() -> Executor {
    executor(ExecutorConfig::latency().queue_bound(1))
}

/// Fails if `Task::cancel` reports success for a task that has started, or stores no result.
#[test]
fn cancel_against_start() {
    let cancelled = model::<Bundled, _>(1, 4, || {
        let ran = Data::default();
        let task = executor(ExecutorConfig::latency()).spawn(ran.adder()).unwrap();
        let cancelled = task.cancel();
        assert_eq!(task.join().is_err_and(|error| error.is_cancelled()), cancelled);
        assert_eq!(ran.get(), usize::from(!cancelled));
        cancelled
    });
    assert_eq!(cancelled, [false, true]);
}

/// Fails if `Queue::push` does not notify `work`.
#[test]
fn a_stream_that_is_falling_asleep_misses_no_task() {
    model::<Bundled, _>(1, 4, || {
        let (executor, ran) = (executor(ExecutorConfig::latency()), Data::default());
        (0..2).for_each(|_| executor.run(|| ran.add(1)).unwrap());
        assert_eq!(ran.get(), 2);
    });
}

/// Fails if `Queue::push` wakes one stream at most.
#[test]
fn no_task_waits_beside_a_sleeping_stream() {
    model::<Bundled, _>(2, 2, || {
        let executor = executor(ExecutorConfig::throughput());
        executor.run_all([|| (); 2]).unwrap();
        let meeting = Meeting::of(2);
        executor.run_all([|| meeting.attend(); 2]).unwrap();
    });
}

/// Fails if `Queue::remove` does not notify `room`.
#[test]
fn a_full_queue_holds_spawners_until_there_is_room() {
    model::<Bundled, _>(1, 3, || {
        let executor = bounded();
        let first = executor.spawn(|| ()).unwrap();
        let second = executor.spawn(|| ()).unwrap();
        assert!(!first.cancel(), "two tasks were queued");
        second.join().unwrap();
    });
}

/// Fails if `run_all` pushes an empty batch like any other.
#[test]
fn an_empty_batch_takes_no_spawners_turn() {
    model::<Bundled, _>(1, 2, || {
        let (executor, other) = (bounded(), bounded());
        executor.spawn(|| ()).unwrap();
        race(move || other.run(|| ()).unwrap(), || executor.run_all::<fn(), _>([]).unwrap());
    });
}

/// Fails if `Queue::close` does not notify `room`.
#[test]
fn termination_frees_a_spawner_that_waits_for_room() {
    model::<Bundled, _>(1, 2, || {
        let (executor, other, meeting) = (bounded(), bounded(), Meeting::of(2));
        let blocker = meeting.clone();
        executor.spawn(move || blocker.attend()).unwrap();
        executor.spawn(|| ()).unwrap();
        race(move || other.terminate(), || executor.spawn(|| ()).unwrap_err());
        meeting.attend();
    });
}

/// Fails if `run_if_own` runs nothing, or the bound holds on the executor's own threads.
#[test]
fn a_task_that_waits_on_its_own_executor_does_not_deadlock() {
    model::<Bundled, _>(1, 3, || {
        let (executor, ran) = (bounded(), Data::default());
        let spawn = || executor.spawn(ran.adder()).unwrap();
        executor.run(|| [spawn(), spawn()].map(|task| task.join().unwrap())).unwrap();
        assert_eq!(ran.get(), 2);
    });
}

/// Fails if `Completion::announce` sets `done` with `Relaxed`.
#[test]
fn a_task_that_is_seen_to_be_finished_shows_its_writes() {
    let seen = model::<Bundled, _>(1, 4, || {
        let ran = Data::default();
        let task = executor(ExecutorConfig::latency()).spawn(ran.adder()).unwrap();
        task.is_finished().then(|| ran.get())
    });
    assert_eq!(seen, [None, Some(1)]);
}

/// Fails if `Cell::run` counts `running` down only after it has announced the result.
#[test]
fn an_executor_is_idle_once_its_task_has_been_joined() {
    model::<Bundled, _>(1, 4, || {
        let manager = Manager::<Bundled>::shared();
        let idle = || manager.idle_executor(&ExecutorConfig::latency()).unwrap();
        (0..2).for_each(|_| idle().run(|| ()).unwrap());
        assert_eq!(manager.count(), 1);
    });
}

struct Unpark(loom::thread::Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Fails if `Task::poll` keeps its first waker.
#[test]
fn a_task_wakes_the_waker_of_its_latest_poll() {
    let polls = model::<Bundled, _>(1, 4, || {
        let mut task = pin!(executor(ExecutorConfig::latency()).spawn(|| 7).unwrap());
        let unpark = Waker::from(Arc::new(Unpark(loom::thread::current())));
        let mut poll =
            |waker| task.as_mut().poll(&mut Context::from_waker(waker)).map(Result::unwrap);
        let (mut polls, mut result) = (1, poll(Waker::noop()));
        while result.is_pending() {
            if polls > 1 {
                loom::thread::park();
            }
            (polls, result) = (polls + 1, poll(&unpark));
        }
        assert_eq!(result, Poll::Ready(7));
        polls
    });
    assert_eq!(polls, [1, 2, 3]);
}
