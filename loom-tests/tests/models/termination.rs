//! Ending threads: on request, and when the last handle goes.

use crate::backends::Bundled;
use crate::hand_off::checked_loop;
use crate::harness::{Data, Meeting, model, race};
use crate::wake_ups::join_at;
use loom_tests::{Executor, ExecutorConfig, TerminateError, for_each, info};
use std::sync::Arc;
use std::time::Duration;

type Manager = loom_tests::Manager<Bundled>;

/// An executor of the shared manager, and a count of its threads' exits. Reading the count is a race
/// unless they have been joined.
fn watched() -> (Arc<Manager>, Executor, Data) {
    let (manager, exits) = (Manager::shared(), Data::default());
    let exit = exits.adder();
    let config = ExecutorConfig::latency().on_thread_exit(move |_| exit());
    let executor = manager.executor("model", Some(&config)).unwrap();
    (manager, executor, exits)
}

/// Terminates the shared manager, and returns how many threads that joined.
fn stop() -> usize {
    Manager::shared().blocking_terminate(None).unwrap().joined
}

/// Fails if `Spawner::start` starts a stream of a retired group.
#[test]
fn spawn_against_terminate() {
    let accepted = model::<Bundled, _>(1, 3, || {
        let ((_manager, executor, exits), ran) = (watched(), Data::default());
        let tasks = [ran.adder(), ran.adder()];
        let spawn_two = move || tasks.into_iter().flat_map(|task| executor.spawn(task)).count();
        let (accepted, (ran, exits)) = race(spawn_two, || {
            stop();
            (ran.get(), exits.get())
        });
        assert_eq!((ran, exits), (accepted, accepted.min(1)));
        accepted
    });
    assert_eq!(accepted, [0, 1, 2]);
}

/// Fails if `threads::join` does not notify `JOINED`.
#[test]
fn two_terminators() {
    let joined = model::<Bundled, _>(1, 2, || {
        let (_manager, executor, exits) = watched();
        executor.spawn(|| ()).unwrap();
        let terminator = move || {
            let joined = stop();
            assert_eq!(exits.get(), 1);
            joined
        };
        race(terminator.clone(), terminator)
    });
    assert_eq!(joined, [(0, 1), (1, 0)]);
}

/// Fails if `Queue::close` does not take the lock, or does not notify `work`.
#[test]
fn blocking_after_non_blocking() {
    model::<Bundled, _>(1, 4, || {
        let ((manager, executor, exits), ran) = (watched(), Data::default());
        executor.spawn(ran.adder()).unwrap();
        manager.terminate();
        assert!(executor.spawn(|| ()).is_err());
        assert_eq!((stop(), ran.get(), exits.get()), (1, 1, 1));
    });
}

/// Fails if `threads::join` does not put a running thread back.
#[test]
fn a_terminator_that_times_out_leaves_the_thread_to_another() {
    let timed_out = model::<Bundled, _>(1, 2, || {
        let (_manager, executor, exits) = watched();
        executor.spawn(|| ()).unwrap();
        let (_, result) = race(stop, || {
            executor.blocking_terminate_timeout(Duration::ZERO).map(|_| assert_eq!(exits.get(), 1))
        });
        assert_eq!(exits.get(), 1);
        let running = vec!["model".into()];
        result.map_err(|error| assert_eq!(error, TerminateError::TimedOut { running })).is_err()
    });
    assert_eq!(timed_out, [false, true]);
}

/// Fails if `terminate_and_join` does not ask `is_inside`.
#[test]
fn terminate_from_inside_a_task() {
    model::<Bundled, _>(1, 3, || {
        let (manager, executor, exits) = watched();
        let inside = || {
            assert_eq!(manager.blocking_terminate(None), Err(TerminateError::Inside));
            assert!(!executor.is_terminated());
            manager.terminate();
        };
        executor.run(inside).unwrap();
        assert!(executor.is_terminated());
        assert_eq!((stop(), exits.get()), (1, 1));
    });
}

/// Fails if `is_inside` holds for workers only.
#[test]
fn terminate_from_inside_a_loop() {
    model::<Bundled, _>(2, 2, || {
        let manager = Manager::shared();
        for_each::<Bundled, _>(0..2, |_| {
            assert_eq!(manager.blocking_terminate(None), Err(TerminateError::Inside));
            manager.terminate();
        });
        assert!(stop() > 0);
    });
}

/// Leaves the last handle of the shared manager to a task, unless that finishes first.
fn drop_on_a_worker<const FORCE: bool>() {
    let (manager, executor, exits) = watched();
    manager.set_force_terminate(FORCE);
    // Loom does not see an `Arc`'s count, but it sees the lock that is taken just before the drop.
    executor.spawn(move || manager.count()).unwrap();
    drop(executor);
    stop();
    assert_eq!(exits.get(), 1);
}

/// Fails if a new shared manager does not answer for the executors of a dying one.
#[test]
fn last_drop_on_a_worker() {
    model::<Bundled, _>(1, 4, drop_on_a_worker::<false>);
}

/// Fails if `terminate_and_join` does not ask `is_inside`.
#[test]
fn last_drop_on_a_worker_with_force_terminate() {
    model::<Bundled, _>(1, 3, drop_on_a_worker::<true>);
}

/// Fails if a manager's drop terminates none of its executors.
#[test]
fn lookup_against_last_drop() {
    let same = model::<Bundled, _>(1, 3, || {
        let (manager, executor, exits) = watched();
        executor.run(|| ()).unwrap();
        let first = Arc::downgrade(&manager);
        let ((), same) = race(
            move || drop((executor, manager)),
            || {
                let manager = Manager::shared();
                manager.executor("model", None).unwrap().run(|| ()).unwrap();
                std::ptr::eq(first.as_ptr(), &*manager)
            },
        );
        loom::skip_branch();
        stop();
        assert_eq!(exits.get(), 1);
        same
    });
    assert_eq!(same, [false, true]);
}

/// Fails if `Manager::clear` or the drop of a handle leaves the termination to the other.
#[test]
fn clear_against_the_last_handle() {
    model::<Bundled, _>(1, 4, || {
        let (manager, executor, _) = watched();
        let last = move || executor.is_terminated();
        let (terminated_while_held, _) = race(last, || manager.clear(None));
        assert!(
            !terminated_while_held
                && info::<Bundled>(loom_tests::BackendKind::Bundled).executors.is_empty()
        );
    });
}

/// Fails if `IdleSet::unlock` does not retire the group.
#[test]
fn a_loop_against_terminate() {
    model::<Bundled, _>(2, 2, || {
        race(stop, checked_loop::<Bundled, 2>);
        loom::skip_branch();
        stop();
        assert_eq!(info::<Bundled>(loom_tests::BackendKind::Bundled).live_threads, 0);
    });
}

/// The helper that was awake leaves, while the caller is blocked in the first half.
///
/// Fails if a helper that finds work in its last look does not come back.
#[test]
fn work_that_has_begun_keeps_its_helpers_through_a_termination() {
    model::<Bundled, _>(2, 2, || {
        let meeting = Meeting::of(2);
        let first = || (Manager::shared().terminate(), meeting.attend());
        loom_tests::join::<Bundled, _, _>(first, || meeting.attend());
    });
}

/// Fails if nested work takes the current epoch, and not that of its region.
#[test]
fn work_that_has_begun_keeps_its_thread_count() {
    model::<Bundled, _>(2, 1, || {
        loom_tests::scope::<Bundled, _>(|_| {
            loom_tests::set_threads::<Bundled>(1).unwrap();
            join_at::<Bundled>(&Meeting::of(2));
        });
    });
}

/// Fails if `threads::join` also waits for groups that are not retired.
#[test]
fn work_that_starts_later_does_not_hold_a_terminator_up() {
    model::<Bundled, _>(1, 2, || {
        let ((manager, executor, _), meeting) = (watched(), Meeting::of(2));
        let (blocker, later) = (meeting.clone(), Arc::clone(&manager));
        // The task runs until the terminator is past its first step, and then starts more.
        let task = move || {
            while later.count() > 0 {
                loom::thread::yield_now();
            }
            later.executor("later", None).unwrap().spawn(move || blocker.attend()).unwrap();
        };
        executor.spawn(task).unwrap();
        manager.blocking_terminate(None).unwrap();
        meeting.attend();
    });
}

/// Fails if `IdleSet::retire` starts no new epoch.
#[test]
fn restart_of_plain_loops() {
    model::<Bundled, _>(2, 1, || {
        checked_loop::<Bundled, 2>();
        Manager::shared().terminate();
        join_at::<Bundled>(&Meeting::of(2));
    });
}

/// Fails if `terminate` leaves the executor in the directory.
#[test]
fn restart_of_an_executor() {
    model::<Bundled, _>(1, 2, || {
        let ((manager, old, exits), ran) = (watched(), Data::default());
        old.spawn(|| ()).unwrap();
        manager.terminate();
        manager.executor("model", None).unwrap().spawn(ran.adder()).unwrap();
        assert!(old.spawn(|| ()).is_err());
        stop();
        assert_eq!((ran.get(), exits.get()), (1, 1));
    });
}

/// Fails if a stream exits without retiring its helpers.
#[test]
fn a_terminator_joins_helpers_that_an_accepted_task_starts_later() {
    model::<Bundled, _>(2, 1, || {
        let executor = Manager::shared().executor("model", None).unwrap();
        let task = executor.spawn(|| join_at::<Bundled>(&Meeting::of(2))).unwrap();
        assert_eq!(executor.blocking_terminate().unwrap().joined, 2);
        task.join().unwrap();
    });
}
