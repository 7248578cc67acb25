//! Ways in which requests could wait for one another for ever.

use crate::PATIENCE;
use crate::support::*;
use parallel::{ExecutorConfig, ExecutorManager};
use parallel_graph::{Kernels, Model, Registry, Request, Tensor};
use std::sync::mpsc;

fn finishes(test: impl FnOnce() + Send + 'static) {
    let (done, finished) = mpsc::channel();
    std::thread::spawn(move || {
        test();
        done.send(())
    });
    finished.recv_timeout(PATIENCE).expect("it hung or failed");
}

/// Floods each chain of ops at once. Each op has a device with room for one task in its queue.
fn flood(chains: &'static [&[&str]]) {
    let (manager, mut registry) = (ExecutorManager::new(), Registry::new());
    for op in ["Neg", "Abs", "Relu"] {
        registry.insert(op, kernels(&[op]));
        let name = format!("graph/{}", op.to_lowercase());
        manager.executor_with(&name, ExecutorConfig::latency().queue_bound(1)).unwrap();
    }
    let flood_one = |ops: &[&str]| {
        let model = on(chain(ops), "neg,abs,relu").manager(manager.clone());
        let model = model.build(&registry).unwrap();
        let expected = model.run(with_x(&[-1.0])).unwrap();
        for pending in Vec::from_iter((0..500).map(|_| model.submit(with_x(&[-1.0])))) {
            assert_eq!(pending.wait().unwrap()["y"], expected["y"]);
        }
    };
    std::thread::scope(|scope| {
        chains.iter().for_each(|ops| drop(scope.spawn(|| flood_one(ops))));
    });
}

#[test]
fn two_full_queues_never_wait_for_each_other() {
    finishes(|| flood(&[&["Neg", "Abs", "Neg", "Abs"]]));
}

#[test]
fn nor_does_a_ring_of_queues_that_several_models_close() {
    finishes(|| flood(&[&["Neg", "Abs"], &["Abs", "Relu"], &["Relu", "Neg"]]));
}

#[test]
fn a_blocking_run_works_from_a_kernels_loop_body() {
    finishes(|| {
        let manager = ExecutorManager::new();
        let config = ExecutorConfig::latency().threads_per_stream(2);
        manager.executor_with("graph/host", config).unwrap();
        let build = |op, registry: &Registry| {
            on(chain(&[op]), "host").manager(manager.clone()).build(registry).unwrap()
        };
        let inner = build("Neg", &registry().0);
        let nested = move |_: &[f32]| {
            let run = || assert_eq!(floats(&inner.run(with_x(&[1.0])).unwrap(), "y"), [-1.0]);
            // Gives a worker the time to take one half, without relying on it.
            let (started, other) = mpsc::channel();
            let first = move || other.recv_timeout(std::time::Duration::from_secs(1)).ok();
            parallel::join(first, || (started.send(()).ok(), run()));
        };
        let mut registry = Registry::new();
        registry.insert("host", Kernels::new().op("Abs", kernel(|x, _| x.abs(), nested)));
        assert_eq!(floats(&build("Abs", &registry).run(with_x(&[-2.0])).unwrap(), "y"), [2.0]);
    });
}

#[test]
fn a_blocking_run_works_from_a_task_of_an_executor_that_the_model_finds_by_name() {
    finishes(|| {
        let manager = ExecutorManager::new();
        let model = on(chain(&["Neg"]), "host").manager(manager.clone()).build(&registry().0);
        let run = || model.unwrap().run(with_x(&[1.0])).unwrap();
        assert_eq!(floats(&manager.executor("graph/host").unwrap().run(run).unwrap(), "y"), [-1.0]);
    });
}

#[test]
fn each_callback_may_submit_the_next_request() {
    // The input is unchanged, so every request but the first ends inside `submit_with`.
    fn next(model: Model, x: Tensor, left: usize, end: mpsc::Sender<()>) {
        model.clone().submit_with(Request::new().input("x", &x), move |outputs| {
            assert_eq!(floats(&outputs.unwrap(), "y"), [-1.0]);
            match left {
                0 => end.send(()).unwrap(),
                _ => next(model, x, left - 1, end),
            }
        });
    }
    finishes(|| {
        let (end, ended) = mpsc::channel();
        let model = on(chain(&["Neg"]), "host").build(&registry().0).unwrap();
        next(model, vector(&[1.0]), 50_000, end);
        ended.recv().unwrap();
    });
}

#[test]
fn tasks_on_two_executors_may_each_run_a_model_that_needs_the_other() {
    finishes(|| {
        let (manager, both) = (ExecutorManager::new(), std::sync::Barrier::new(2));
        let model = on(chain(&["Neg", "Abs"]), "host").pin_op("Abs", "remote");
        let model = model.manager(manager.clone()).build(&registry().0).unwrap();
        let run = || {
            both.wait();
            assert_eq!(floats(&model.run(with_x(&[1.0])).unwrap(), "y"), [1.0]);
        };
        std::thread::scope(|scope| {
            for name in ["graph/host", "graph/remote"] {
                let executor = manager.executor(name).unwrap();
                scope.spawn(move || executor.run(run).unwrap());
            }
        });
    });
}
