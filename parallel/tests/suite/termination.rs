//! `terminate` and `blocking_terminate`.

use crate::common::*;
use parallel::{ExecutorConfig, ExecutorManager, Refusal, TerminateError};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

#[test]
fn accepted_tasks_run_and_later_ones_come_back() {
    at_each_count(|_| {
        let manager = ExecutorManager::shared();
        let executor = manager.executor("ending").unwrap();
        let release = THREADED.then(|| occupy(&executor));
        let spawn = |n| executor.spawn(move || (assert_loops_work(), n).1);
        let tasks: Vec<_> = (0..20).map(|n| spawn(n).unwrap()).collect();
        manager.terminate();
        manager.terminate();

        let refused = spawn(77).unwrap_err();
        assert!(matches!(refused.reason(), Refusal::Terminated));
        assert!(matches!(
            executor.run(|| unreachable!()).unwrap_err().reason(),
            Refusal::Terminated
        ));
        let closures = Count::default();
        let batch =
            [(); 3].map(|()| closures.live()).map(|live| move || unreachable!("{:p}", &live));
        assert!(executor.run_all(batch).is_err());
        assert_eq!(closures.get(), 0);
        release.inspect(Flag::raise);
        assert!(tasks.into_iter().map(|task| task.join().unwrap()).eq(0..20));
        eventually("the threads to exit by themselves", || parallel::info().live_threads == 0);
        assert_eq!(refused.into_inner()(), 77);

        assert_eq!(manager.executor("ending").unwrap().run(|| 3).unwrap(), 3);
        assert!(executor.is_terminated() && spawn(0).is_err());
        manager.terminate();
    });
}

#[test]
fn thread_local_destructors_have_finished_on_return() {
    at_each_count(|_| {
        for earlier in ["nothing", "terminate", "drop"] {
            let (locals, caller) = (Count::default(), thread::current().id());
            let plant = || {
                if thread::current().id() != caller {
                    let local = locals.live();
                    at_thread_exit(move || _ = (&local, nap(2)));
                }
            };
            let manager = ExecutorManager::shared();
            let executor = manager.executor("planted").unwrap();
            if on_libomp() {
                executor.run(plant).unwrap();
            } else {
                executor.run(|| on_every_thread(plant)).unwrap();
                on_every_thread(plant);
            }
            assert_eq!(locals.get() > 0, THREADED);
            match earlier {
                "terminate" => manager.terminate(),
                "drop" => drop((manager, executor)),
                _ => {}
            }
            ExecutorManager::shared().blocking_terminate().unwrap();
            assert_eq!((locals.get(), parallel::info().live_threads), (0, 0));
        }
    });
}

#[test]
fn blocking_from_inside_is_an_error_and_changes_nothing() {
    at_each_count(|_| {
        let manager = ExecutorManager::shared();
        let executor = manager.executor("inside").unwrap();
        let refused = || {
            assert_eq!(manager.blocking_terminate(), Err(TerminateError::Inside));
            assert_eq!(executor.blocking_terminate(), Err(TerminateError::Inside));
            let timed = ExecutorManager::new().blocking_terminate_timeout(Duration::ZERO);
            assert_eq!(timed, Err(TerminateError::Inside));
        };
        on_every_thread(refused);
        parallel::for_each(0..1, |_| refused());
        parallel::join(refused, refused);
        parallel::scope(|scope| scope.spawn(|_| refused()));
        parallel::reduce(0..9, |_| refused(), |(), ()| refused());
        parallel::inclusive_scan(&mut [(); 3], |(), ()| refused());
        parallel::sort_by_key(&mut [2, 1], |_| refused());
        executor.run(|| (refused(), on_every_thread(refused))).unwrap();
        assert!(!executor.is_terminated());
        manager.blocking_terminate().unwrap();
    });
}

#[test]
fn blocking_from_a_hook_or_a_workers_destructor_is_an_error() {
    if !THREADED {
        return;
    }
    alone(|| {
        let (sender, outcomes) = mpsc::channel();
        let attempt = move || sender.send(ExecutorManager::shared().blocking_terminate()).unwrap();
        let [start, exit] = [attempt.clone(), attempt.clone()].map(|attempt| move |_| attempt());
        let config = ExecutorConfig::throughput().on_thread_start(start).on_thread_exit(exit);
        let executor = ExecutorManager::new().executor_with("hooked", config).unwrap();
        executor.run(|| at_thread_exit(attempt)).unwrap();
        executor.blocking_terminate().unwrap();
        assert_eq!(
            outcomes.try_iter().collect::<Vec<_>>(),
            [const { Err(TerminateError::Inside) }; 3]
        );
    });
}

#[test]
fn terminate_may_be_called_anywhere() {
    at_each_count(|_| {
        let manager = ExecutorManager::shared();
        on_every_thread(|| (manager.terminate(), assert_loops_work()).1);
        let executor = manager.executor("self").unwrap();
        executor.run(|| on_every_thread(|| (executor.terminate(), manager.terminate()).1)).unwrap();
        assert!(executor.is_terminated());
        eventually("the threads to end", || parallel::info().live_threads == 0);
    });
}

#[test]
fn a_timeout_names_what_still_runs_and_can_be_retried() {
    if !THREADED {
        return;
    }
    alone(|| {
        let manager = ExecutorManager::shared();
        let executor = manager.executor("stuck").unwrap();
        let release = occupy(&executor);
        let stuck = Err(TerminateError::TimedOut { running: vec!["stuck".into()] });
        for timeout in [Duration::ZERO, Duration::from_millis(5)] {
            assert_eq!(manager.blocking_terminate_timeout(timeout), stuck);
            assert_eq!(executor.blocking_terminate_timeout(timeout), stuck);
        }
        release.raise();
        assert_eq!(manager.blocking_terminate_timeout(Duration::MAX).unwrap().joined, 1);
    });
}

#[test]
fn an_executor_or_an_independent_manager_ends_only_its_own_threads() {
    at_each_count(|_| {
        let (shared, own) = (ExecutorManager::shared(), ExecutorManager::new());
        let [a, b, c] = [(&shared, "a"), (&shared, "b"), (&own, "c")];
        let [a, b, c] = [a, b, c].map(|(manager, name)| manager.executor(name).unwrap());
        let release = THREADED.then(|| occupy(&a));
        b.run(|| ()).unwrap();
        c.run(|| ()).unwrap();
        on_every_thread(|| ());
        assert_eq!(b.blocking_terminate().unwrap().joined, usize::from(THREADED));
        assert!(!c.is_terminated());
        assert_eq!(own.blocking_terminate().unwrap().joined, usize::from(THREADED));
        assert!(!a.is_terminated() && b.is_terminated() && c.is_terminated());
        release.inspect(Flag::raise);

        let other = own.executor("c").unwrap();
        other.run(|| ()).unwrap();
        shared.blocking_terminate().unwrap();
        assert_eq!(other.run(|| 1).unwrap(), 1);
    });
}

#[test]
fn many_threads_may_terminate_at_once() {
    at_each_count(|_| {
        let (manager, finished) = (ExecutorManager::shared(), Count::default());
        let executor = manager.executor_with("many", ExecutorConfig::throughput()).unwrap();
        for _ in 0..30 {
            let finished = finished.clone();
            executor.spawn(move || (nap(1), finished.add())).unwrap();
        }
        on_every_thread(|| ());
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    manager.blocking_terminate().unwrap();
                    assert_eq!((finished.get(), parallel::info().live_threads), (30, 0));
                });
            }
        });
        assert_eq!(manager.blocking_terminate().unwrap().joined, 0);
    });
}

#[test]
fn loops_elsewhere_finish_correctly() {
    at_each_count(|_| {
        thread::scope(|scope| {
            let callers = [0, 1].map(|caller| {
                scope.spawn(move || {
                    for seed in 0..40 {
                        let visits = Visits::new(300);
                        let visit = |index| (spin(1000), visits.visit(index)).1;
                        crate::nesting::visit_somehow(0..300, 100 * caller + seed, &visit);
                        visits.assert_each_once();
                    }
                })
            });
            while !callers.iter().all(|caller| caller.is_finished()) {
                ExecutorManager::shared().blocking_terminate().unwrap();
                nap(1);
            }
        });
        on_every_thread(|| ());
    });
}

#[test]
fn work_started_later_does_not_hold_it_up() {
    if !THREADED {
        return;
    }
    at_each_count(|_| {
        let (manager, returned) = (ExecutorManager::shared(), Flag::default());
        let old = manager.executor("name").unwrap();
        let release_old = occupy(&old);
        thread::scope(|scope| {
            scope.spawn(|| (manager.blocking_terminate().unwrap(), returned.raise()));
            eventually("the termination", || old.is_terminated());
            // Lets the call, which has begun, reach its wait.
            nap(50);
            let release_new = occupy(&manager.executor("name").unwrap());
            on_every_thread(|| (release_old.raise(), returned.wait()).1);
            release_new.raise();
        });
        manager.blocking_terminate().unwrap();
    });
}

#[test]
fn a_million_tasks_against_random_terminations_each_run_once() {
    const TASKS: usize = 1_000_000;
    alone(|| {
        let manager = ExecutorManager::shared();
        let (visits, refused) = (Arc::new(Visits::new(TASKS)), Mutex::new(Vec::new()));
        let spawner = |seed: usize| {
            let mut rng = fastrand::Rng::with_seed(seed as u64);
            let config = ExecutorConfig::latency().streams(1 + seed % 2 * 6).queue_bound(5000);
            let find = || manager.executor_with(["a", "b"][seed % 2], config.clone()).unwrap();
            let mut executor = find();
            for index in (seed..TASKS).step_by(4) {
                match rng.u32(..8000) {
                    0 => manager.terminate(),
                    1 => executor.terminate(),
                    2 => _ = manager.blocking_terminate().unwrap(),
                    3 => _ = executor.blocking_terminate().unwrap(),
                    4 => manager.clear_all(),
                    _ => {}
                }
                let counted = Arc::clone(&visits);
                match executor.spawn(move || counted.visit(index)) {
                    Ok(task) if rng.u32(..500) == 0 && task.cancel() => visits.visit(index),
                    Ok(_) => {}
                    Err(error) => {
                        refused.lock().unwrap().push(error.into_inner());
                        executor = find();
                    }
                }
            }
        };
        thread::scope(|scope| (0..4).for_each(|seed| _ = scope.spawn(move || spawner(seed))));
        manager.blocking_terminate().unwrap();
        let refused = refused.lock().unwrap().split_off(0);
        assert!(!refused.is_empty());
        refused.into_iter().for_each(|closure| closure());
        visits.assert_each_once();
    });
}
