//! A process of its own, so that every thread in it is accounted for.

mod support;

use parallel::ExecutorManager;
use parallel_graph::{DType, GraphBuilder, Model, Registry, Request, Tensor};
use std::time::{Duration, Instant};

fn threads() -> usize {
    std::fs::read_dir("/proc/self/task").unwrap().count()
}

fn assert_at_most(count: usize, devices: &str) {
    // The kernel lists a joined thread for a moment longer.
    let deadline = Instant::now() + Duration::from_secs(30);
    while threads() > count && Instant::now() < deadline {
        std::thread::yield_now();
    }
    assert!(threads() <= count, "{} threads on {devices}", threads());
}

/// Each pool of ONNX Runtime's has one thread less than the option says.
fn many_shapes_stay_within(pools: usize) {
    let (mut registry, manager) = (Registry::new(), ExecutorManager::new());
    registry.set_option("ort", "threads", "8").unwrap();
    let builder = Model::builder(support::chain(&["Neg"])).devices("ort").max_plans(200);
    let model = builder.manager(manager.clone()).build(&registry).unwrap();
    for len in 1..=100 {
        let request = || support::with_x(&vec![1.0; len]);
        model.run(request()).unwrap();
        model.prepare(request()).unwrap();
        assert_eq!(support::floats(&model.run(request()).unwrap(), "y"), vec![-1.0; len]);
    }
    manager.blocking_terminate().unwrap();
    assert_at_most(1 + pools * 7, "ort with 100 shapes");
    drop((model, registry));
    assert_at_most(1, "ort after 100 shapes");
}

/// tract's own `Attention` would start rayon's global pool.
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
    assert_at_most(1, devices);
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
        many_shapes_stay_within(3);
        // The host's environment has no pool for sessions to share.
        let _environment = ort::init().with_telemetry(false).build().unwrap();
        many_shapes_stay_within(2);
    }
}
