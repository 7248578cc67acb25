//! One plan for all shapes, and specialised ones beside it.

use crate::support::*;
use crate::{PATIENCE, assert_fails};
use parallel_graph::{DType, Kernel, Kernels, Model, Outputs, Registry};
use std::time::{Duration, Instant};

/// `any` runs `Neg` on any shape, and takes `delay` longer where its plan does not know the shape.
fn model(devices: &str, ops: &[&str], delay: Duration) -> Model {
    let neg = Kernel::new(move |node, call| {
        if node.input(0).is_some_and(|x| x.fact().shape().is_none()) {
            std::thread::sleep(delay);
        }
        call.set_output(0, vector(&apply(|x, _| -x, call.input(0)?.as_slice()?, &[0.0])))
    });
    let mut registry: Registry = registry().0;
    registry.insert("any", Kernels::new().op("Neg", neg.deterministic().any_shape()));
    on(chain(ops), devices).build(&registry).unwrap()
}

fn run(model: &Model, len: usize) -> Outputs {
    let outputs = model.run(with_x(&vec![1.0; len])).unwrap();
    assert_eq!(floats(&outputs, "y"), vec![-1.0; len]);
    outputs
}

fn is_specialised(outputs: &Outputs) -> bool {
    outputs.reports()[0].subgraph.inputs()[0].fact().shape().is_some()
}

#[test]
fn new_shapes_compile_nothing_and_are_still_checked() {
    let model = model("any,host", &["Neg"], Duration::ZERO);
    assert!((0..200).all(|len| !is_specialised(&run(&model, len))));
    assert_eq!(floats(&model.submit(with_x(&[2.0])).wait().unwrap(), "y"), [-2.0]);
    let stats = model.cache_stats();
    assert_eq!((stats.misses, stats.hits, stats.plans), (1, 200, 1));
    let wrong = parallel_graph::Tensor::zeros(DType::F32, &[1, 1]).unwrap();
    assert_fails(model.run(parallel_graph::Request::new().input("x", wrong)), &["f32[n]"]);
}

#[test]
fn a_device_that_needs_shapes_gets_a_plan_for_each() {
    let model = model("any,host", &["Abs", "Neg"], Duration::ZERO);
    assert!((1..=3).all(|len| is_specialised(&run(&model, len))));
    assert_eq!(model.cache_stats().misses, 3);
}

#[test]
fn prepare_specialises_that_shape_alone() {
    let model = model("any", &["Neg"], Duration::ZERO);
    model.prepare(with_x(&[0.0; 2])).unwrap();
    assert_eq!([1, 2, 3].map(|len| is_specialised(&run(&model, len))), [false, true, false]);
}

#[test]
fn a_shape_that_recurs_is_specialised_where_that_is_faster() {
    let (model, start) = (model("any", &["Neg"], Duration::from_millis(50)), Instant::now());
    while model.cache_stats().plans < 2 {
        assert!(start.elapsed() < PATIENCE);
        run(&model, 4);
    }
    assert_eq!([4, 4, 5].map(|len| is_specialised(&run(&model, len))), [true, true, false]);
    assert_eq!(model.cache_stats().misses, 1);
}
