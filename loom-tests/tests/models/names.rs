//! A name of the shared manager is one queue, though no handle is kept.

use crate::backends::Bundled;
use crate::harness::{Data, model, race};
use loom_tests::Manager;

fn send(task: impl FnOnce() + Send + 'static) {
    Manager::<Bundled>::shared().executor("log", None).unwrap().spawn(task).unwrap();
}

/// A task that must be the `index`th to touch `log`, which is a race unless they are ordered.
fn entry(log: &Data, index: usize) -> impl FnOnce() + Send + use<> {
    let log = log.clone();
    move || {
        assert_eq!(log.get(), index);
        log.add(1);
    }
}

/// Fails if `shared_manager_dropped` terminates a named executor that has a task, if
/// `terminate_if_unused` does not ask for a new manager, or if `running` is read `Relaxed`.
#[test]
fn tasks_sent_to_a_name_run_in_order() {
    model::<Bundled, _>(1, 3, || {
        let log = Data::default();
        (0..2).for_each(|index| send(entry(&log, index)));
        Manager::<Bundled>::shared().blocking_terminate(None).unwrap();
        assert_eq!(log.get(), 2);
    });
}

/// Fails if a stream does not call `when_idle`.
#[test]
fn an_executor_that_nobody_holds_ends_after_its_last_task() {
    model::<Bundled, _>(1, 3, || {
        let meeting = crate::harness::Meeting::of(2);
        let exit = meeting.clone();
        let config = loom_tests::ExecutorConfig::latency().on_thread_exit(move |_| exit.look_in());
        Manager::<Bundled>::shared().executor("log", Some(&config)).unwrap().spawn(|| ()).unwrap();
        meeting.attend();
    });
}

/// Fails if a forced drop does not wait for the accepted tasks, or a stream does not notify
/// `progress`.
#[test]
fn a_forced_drop_waits_for_the_task() {
    model::<Bundled, _>(1, 4, || {
        Manager::<Bundled>::shared().set_force_terminate(true);
        let log = Data::default();
        send(entry(&log, 0));
        assert_eq!(log.get(), 1);
    });
}

/// Fails if a forced drop terminates a named executor that has a task.
#[test]
fn two_senders_with_force_terminate_never_run_two_tasks_at_once() {
    model::<Bundled, _>(1, 2, || {
        Manager::<Bundled>::shared().set_force_terminate(true);
        let log = Data::default();
        let (first, second) = (log.adder(), log.adder());
        race(|| send(first), || send(second));
        loom::skip_branch();
        Manager::<Bundled>::shared().blocking_terminate(None).unwrap();
        assert_eq!(log.get(), 2);
    });
}
