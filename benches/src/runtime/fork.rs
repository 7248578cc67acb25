//! `join`, `scope` and tasks, on the runtimes that have them.

use std::sync::mpsc;

use parallel::ExecutorManager;

use super::{Parallel, Rayon, Runtime};

/// A runtime that has more than loops.
pub trait Fork: Runtime + Copy + Send + 'static {
    /// Runs both.
    fn join(self, a: impl FnOnce() + Send, b: impl FnOnce() + Send);

    /// Runs `task` on `first` as the body of a scope. Its second argument spawns it on another value.
    fn scope<T: Send>(self, first: T, task: impl Fn(T, &dyn Fn(T)) + Sync);

    /// Runs `task` as a detached task would be, and waits for it.
    fn in_task<T: Send + 'static>(self, task: impl FnOnce() -> T + Send + 'static) -> T;

    /// Tells the threads to exit, if the runtime can.
    fn terminate(self) {}

    /// Sets the thread count of later work, if the runtime can.
    fn set_threads(self, _threads: usize) {}
}

impl Fork for Parallel {
    fn join(self, a: impl FnOnce() + Send, b: impl FnOnce() + Send) {
        parallel::join(a, b);
    }

    fn scope<T: Send>(self, first: T, task: impl Fn(T, &dyn Fn(T)) + Sync) {
        fn run<'a, T: Send + 'a>(
            scope: &parallel::Scope<'_, 'a>,
            value: T,
            task: &'a (impl Fn(T, &dyn Fn(T)) + Sync),
        ) {
            task(value, &|next| scope.spawn(move |scope| run(scope, next, task)));
        }
        parallel::scope(|scope| run(scope, first, &task));
    }

    fn in_task<T: Send + 'static>(self, task: impl FnOnce() -> T + Send + 'static) -> T {
        let executor = ExecutorManager::shared().executor("compare").expect("the name is good");
        executor.spawn(task).expect("the executor is new").join().expect("the task does not panic")
    }

    fn terminate(self) {
        ExecutorManager::shared().terminate();
    }

    fn set_threads(self, threads: usize) {
        parallel::set_threads(threads).expect("a row has few enough threads");
    }
}

impl Fork for Rayon {
    fn join(self, a: impl FnOnce() + Send, b: impl FnOnce() + Send) {
        rayon::join(a, b);
    }

    fn scope<T: Send>(self, first: T, task: impl Fn(T, &dyn Fn(T)) + Sync) {
        fn run<'a, T, F>(scope: &rayon::Scope<'a>, value: T, task: &'a F)
        where
            T: Send + 'a,
            F: Fn(T, &dyn Fn(T)) + Sync,
        {
            task(value, &|next| scope.spawn(move |scope| run(scope, next, task)));
        }
        rayon::scope(|scope| run(scope, first, &task));
    }

    fn in_task<T: Send + 'static>(self, task: impl FnOnce() -> T + Send + 'static) -> T {
        let (sender, receiver) = mpsc::channel();
        rayon::spawn(move || drop(sender.send(task())));
        receiver.recv().expect("the task does not panic")
    }
}
