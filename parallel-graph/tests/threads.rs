//! A process of its own, so that every thread in it is accounted for.

mod support;

use parallel::ExecutorManager;
use parallel_graph::{DType, GraphBuilder, Model, Registry, Request, Tensor};
use std::time::{Duration, Instant};

fn threads() -> usize {
    std::fs::read_dir("/proc/self/task").unwrap().count()
}

/// Attention is among the ops for which tract would start rayon's global pool.
fn run_and_stop(devices: &str) {
    let graph = GraphBuilder::new(23).input("x", DType::F32, &["1", "4", "n", "64"]);
    let graph = graph.node("Attention", &["x", "x", "x"], &["a"]).node("Neg", &["a"], &["y"]);
    let (manager, first) = (ExecutorManager::new(), devices.split(',').next().unwrap());
    let builder = Model::builder(graph.output("y", DType::F32).build().unwrap());
    let builder = builder.devices(devices).pin_op("Attention", "tract").pin_op("Neg", first);
    let model = builder.manager(manager.clone()).build(&Registry::new()).unwrap();
    let request =
        |len| Request::new().input("x", Tensor::zeros(DType::F32, &[1, 4, len, 64]).unwrap());

    let outputs = [model.run(request(2048)).unwrap(), model.submit(request(64)).wait().unwrap()];
    manager.blocking_terminate().unwrap();
    drop(model);
    // The kernel lists a joined thread for a moment longer.
    let deadline = Instant::now() + Duration::from_secs(30);
    while threads() > 1 && Instant::now() < deadline {
        std::thread::yield_now();
    }
    assert_eq!(threads(), 1, "on {devices}");
    assert!(outputs.iter().all(|outputs| support::floats(outputs, "y")[0] == 0.0));
    println!("no thread remains after {devices}");
}

fn main() {
    if !cfg!(target_os = "linux") {
        return;
    }
    run_and_stop("tract");
    if std::env::args().any(|argument| argument == "--include-ignored") {
        ["ort", "webgpu", "webgpu,ort"].into_iter().for_each(run_and_stop);
    }
}
