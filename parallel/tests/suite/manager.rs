//! The manager: finding executors, and how long everything lives.

use crate::common::*;
use parallel::{ExecutorConfig, ExecutorError, ExecutorManager};
use std::any::Any;
use std::sync::{Arc, Mutex};
use std::thread;

fn live_threads() -> usize {
    parallel::info().live_threads
}

#[test]
fn executors_are_found_by_name() {
    alone(|| {
        let (manager, two) = (ExecutorManager::new(), ExecutorConfig::latency().streams(2));
        let first = manager.executor_with("a", two.clone()).unwrap();
        let again = [manager.executor("a").unwrap(), manager.executor_with("a", two).unwrap()];
        let mismatch = manager.executor_with("a", ExecutorConfig::latency()).unwrap_err();
        assert_eq!(mismatch, ExecutorError::ConfigMismatch("a".into()));
        let others =
            [manager.executor("b").unwrap(), ExecutorManager::new().executor("a").unwrap()];
        assert_eq!((first.name(), manager.executor_count()), ("a", 2));

        first.terminate();
        assert!(again.iter().all(|same| same.is_terminated()));
        assert!(others.iter().all(|other| !other.is_terminated()));
        assert_eq!(manager.executor_count(), 1);
    });
}

#[test]
fn an_idle_executor_is_handed_out_before_another_is_made() {
    alone(|| {
        let (manager, config) = (ExecutorManager::new(), ExecutorConfig::latency);
        let worker = || {
            let executor = manager.idle_executor(config()).unwrap();
            executor.run(|| std::thread::current().id()).unwrap()
        };
        let first = worker();
        assert!((0..100).all(|_| worker() == first));
        assert_eq!(manager.executor_count(), 1);
        drop(manager.idle_executor(config().streams(2)).unwrap());
        assert_eq!(manager.executor_count(), 2);

        let held = manager.idle_executor(config()).unwrap();
        let _second = manager.idle_executor(config()).unwrap();
        assert_eq!(manager.executor_count(), 3);
        if THREADED {
            let release = occupy(&held);
            drop(held);
            assert_ne!(worker(), first);
            release.raise();
        }
    });
}

#[test]
fn a_cleared_executor_works_until_its_last_handle_goes() {
    alone(|| {
        let manager = ExecutorManager::new();
        let held = manager.executor("held").unwrap();
        manager.executor("unheld").unwrap().run(|| ()).unwrap();
        assert!(manager.clear("held") && !manager.clear("held"));
        assert_eq!(manager.executor_count(), 1);
        manager.clear_all();
        assert_eq!(manager.executor_count(), 0);
        assert_eq!(held.run(|| 1).unwrap(), 1);
        drop(held);
        eventually("the threads to end", || live_threads() == 0);

        let held = manager.executor("held").unwrap();
        manager.clear_all();
        manager.terminate();
        assert!(held.is_terminated());
    });
}

#[test]
fn the_shared_manager_lives_while_anything_of_it_does() {
    alone(|| {
        let count = || ExecutorManager::shared().executor_count();
        let manager = ExecutorManager::shared();
        let executor = manager.executor("kept").unwrap();
        let task = executor.spawn(|| ()).unwrap();
        eventually("the task to finish", || task.is_finished());
        for handle in [Box::new(manager) as Box<dyn Any>, Box::new(executor), Box::new(task)] {
            assert_eq!(count(), 1);
            drop(handle);
        }
        assert_eq!(count(), 0);
        eventually("the threads to end", || live_threads() == 0);
    });
}

#[test]
fn handles_may_be_dropped_in_any_order_on_any_thread() {
    property(25, |rng| {
        let manager = if rng.bool() { ExecutorManager::shared() } else { ExecutorManager::new() };
        manager.set_force_terminate(rng.bool());
        let executor = manager.executor("dropped").unwrap();
        let ran = Count::default();
        let task = executor.spawn(assert_loops_work).unwrap();
        let mut handles: [Box<dyn Send>; 3] =
            [Box::new(manager), Box::new(executor.clone()), Box::new(task)];
        rng.shuffle(&mut handles);
        for handle in handles {
            let ran = ran.clone();
            let drop_it = move || (drop(handle), ran.add());
            match rng.u8(..3) {
                0 => _ = drop_it(),
                1 => _ = std::thread::spawn(drop_it),
                _ => _ = executor.spawn(drop_it).unwrap(),
            }
        }
        drop(executor);
        eventually("every drop", || ran.get() == 3);
        eventually("the threads to end", || live_threads() == 0);
    });
}

#[test]
fn a_drop_does_not_wait_for_a_task() {
    if !THREADED {
        return;
    }
    alone(|| {
        let (executor, ran) =
            (ExecutorManager::shared().executor("busy").unwrap(), Flag::default());
        let (release, flag) = (occupy(&executor), ran.clone());
        executor.spawn(move || flag.raise()).unwrap();
        drop(executor);
        assert!(!ran.is_raised());
        release.raise();
        ran.wait();
    });
}

#[test]
fn force_terminate_decides_what_the_last_drop_does() {
    at_each_count(|_| {
        assert!(!ExecutorManager::shared().force_terminate());
        on_every_thread(|| ());
        let behind_loops = live_threads();
        drop(ExecutorManager::shared());
        nap(5);
        assert_eq!(live_threads(), behind_loops);

        ExecutorManager::shared().set_force_terminate(true);
        on_every_thread(|| ());
        let (manager, ran) = (ExecutorManager::shared(), Flag::default());
        assert!(manager.force_terminate());
        let flag = ran.clone();
        manager.executor("slow").unwrap().spawn(move || (nap(10), flag.raise())).unwrap();
        drop(manager);
        assert!(ran.is_raised());
        assert_eq!(live_threads(), 0);

        // Where blocking would be an error, the threads are still told to exit.
        on_every_thread(|| drop(ExecutorManager::shared()));
        eventually("the threads to end", || live_threads() == 0);
        ExecutorManager::shared().set_force_terminate(false);
    });
}

/// Sends `task` to a name, and keeps no handle.
fn send(name: &str, task: impl FnOnce() + Send + 'static) {
    ExecutorManager::shared().executor(name).unwrap().spawn(task).unwrap();
}

#[test]
fn a_name_is_one_queue_though_no_handle_is_kept() {
    alone(|| {
        for force in [false, true] {
            ExecutorManager::shared().set_force_terminate(force);
            let (log, running) = (Arc::new(Mutex::new(Vec::new())), Count::default());
            let sender = |sender| {
                for index in 0..300 {
                    let (log, running) = (Arc::clone(&log), running.clone());
                    send("log", move || {
                        let _running = running.live();
                        nap(u64::from(index % 20 == 0));
                        log.lock().unwrap().push((sender, index, running.get()));
                    });
                }
            };
            thread::scope(|scope| {
                // On `off` a task runs on its sender, so two senders would run two at once.
                THREADED.then(|| scope.spawn(|| sender(1)));
                sender(0);
            });
            eventually("the threads to end by themselves", || live_threads() == 0);
            assert!(parallel::info().executors.is_empty());
            for sender in 0..=u8::from(THREADED) {
                let log = log.lock().unwrap();
                let own = log.iter().filter(|entry| entry.0 == sender).copied();
                assert!(own.eq((0..300).map(|index| (sender, index, 1))), "{log:?}");
            }
        }
    });
}

#[test]
fn a_name_keeps_its_config_while_a_task_is_unfinished() {
    if !THREADED {
        return;
    }
    alone(|| {
        let streams = || ExecutorManager::shared().executor("log").unwrap().streams();
        let config = ExecutorConfig::latency().streams(3);
        let release = occupy(&ExecutorManager::shared().executor_with("log", config).unwrap());
        assert_eq!((streams(), streams()), (3, 3));
        release.raise();
        eventually("the thread to end", || live_threads() == 0);
        assert_eq!(streams(), 1);
    });
}

#[test]
fn a_forced_drop_waits_for_earlier_tasks_and_not_for_later_ones() {
    if !THREADED {
        return;
    }
    alone(|| {
        let [returned, first_ran, second_ran] = [(); 3].map(|()| Flag::default());
        let manager = ExecutorManager::shared();
        manager.set_force_terminate(true);
        manager.executor("unused").unwrap();
        let flags = [&returned, &first_ran, &second_ran].map(Flag::clone);
        send("log", move || {
            let [returned, first_ran, second_ran] = flags;
            eventually("the drop to begin", || parallel::info().executors == ["log"]);
            send("log", move || (returned.wait(), second_ran.raise()).1);
            first_ran.raise();
        });
        drop(manager);
        assert!(first_ran.is_raised());
        returned.raise();
        second_ran.wait();
        eventually("the thread to end", || live_threads() == 0);
    });
}

#[test]
fn an_exit_hook_is_not_taken_for_a_thread_of_a_later_executor() {
    if !THREADED {
        return;
    }
    alone(|| {
        let (sender, ran_inline) = std::sync::mpsc::channel();
        let hook = move |_| {
            let here = thread::current().id();
            let later = ExecutorManager::shared().executor("log").unwrap();
            sender.send(later.run(|| thread::current().id() == here).unwrap()).unwrap();
        };
        let config = ExecutorConfig::latency().on_thread_exit(hook);
        for _ in 0..20 {
            let first = ExecutorManager::new().executor_with("first", config.clone()).unwrap();
            let release = occupy(&first);
            drop(first);
            release.raise();
            assert!(!ran_inline.recv().unwrap());
        }
    });
}
