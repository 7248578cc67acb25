use crate::assert_fails;
use crate::support::*;
use parallel_graph::{DType, Graph, Kernel, Kernels, Outputs, Registry, Request, TensorView};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

/// `y = x + w`. The shape of `z` only makes for more plans.
fn weighted() -> Graph {
    let graph = from_x().input("z", DType::F32, &["m", "2"]).constant("w", &vector(&[2.0, 3.0]));
    let graph = graph.node("Add", &["x", "w"], &["y"]);
    graph.output("y", DType::F32).build().unwrap()
}

fn reused(outputs: &Outputs) -> Vec<bool> {
    outputs.reports().iter().map(|report| report.reused).collect()
}

#[test]
fn host_devices_read_and_write_the_callers_memory() {
    let addresses = Arc::new(Mutex::new(Vec::new()));
    let seen = addresses.clone();
    let copy = Kernel::new(move |_, call| {
        let x = call.input(0)?.as_slice::<f32>()?;
        let y = call.output(0, DType::F32, &[x.len()])?.into_slice()?;
        y.copy_from_slice(x);
        *seen.lock().unwrap() = vec![x.as_ptr().addr(), y.as_ptr().addr()];
        Ok(())
    });
    let mut registry = Registry::new();
    let model = on(chain(&["Relu"]), "k")
        .build(registry.insert("k", Kernels::new().op("Relu", copy)))
        .unwrap();

    let x = vector(&[1.0, 2.0]);
    let outputs = model.run(Request::new().input("x", &x)).unwrap();
    assert_eq!(
        *addresses.lock().unwrap(),
        [&x, &outputs["y"]].map(|t| t.as_bytes().as_ptr().addr())
    );

    let (x, mut y) = ([3.0f32, 4.0], [0.0f32; 2]);
    let request = || Request::new().input_view("x", TensorView::new(&[2], &x).unwrap());
    let outputs = model.run(request().output_buffer("y", &mut y)).unwrap();
    assert_eq!(*addresses.lock().unwrap(), [x.as_ptr().addr(), y.as_ptr().addr()]);
    assert_eq!((y, total(&outputs, |r| r.copied)), (x, 0));

    assert_fails(
        model.run(request().output_buffer("y", &mut [0.0f32])),
        &["`y`", "1 elements of f32", "f32[2]"],
    );
    assert_fails(model.run(request().output_buffer("y", &mut [0i32; 2])), &["`y`", "i32"]);
}

#[test]
fn a_device_receives_only_what_has_changed() {
    let graph = from_x().input("z", DType::F32, &["n"]).node("Add", &["x", "z"], &["y"]);
    let model =
        on(graph.output("y", DType::F32).build().unwrap(), "remote").build(&registry().0).unwrap();
    let run = |x: &_, z: &_| {
        let outputs = model.run(Request::new().input("x", x).input("z", z)).unwrap();
        (floats(&outputs, "y")[0], total(&outputs, |report| report.uploaded))
    };
    let (mut x, z, other) = (vector(&[1.0]), vector(&[10.0]), vector(&[20.0]));
    assert_eq!(run(&x, &z), (11.0, 8));
    assert_eq!(run(&x, &z.clone()), (11.0, 0));
    assert_eq!(run(&x, &other), (21.0, 4));
    assert_eq!(run(&x, &z), (11.0, 0));
    x.as_mut_slice::<f32>().unwrap()[0] = 2.0;
    assert_eq!(run(&x, &z), (12.0, 4));
}

#[test]
fn weights_go_once_for_all_plans() {
    let model = on(weighted(), "remote").build(&registry().0).unwrap();
    let x = vector(&[1.0; 2]);
    let uploads = [1, 2, 3].map(|m| {
        let z = parallel_graph::Tensor::zeros(DType::F32, &[m, 2]).unwrap();
        total(&model.run(Request::new().input("x", &x).input("z", z)).unwrap(), |r| r.uploaded)
    });
    assert_eq!((uploads, model.cache_stats().misses), ([16, 0, 0], 3));
}

#[test]
fn values_between_subgraphs_of_one_device_stay_there() {
    let graph = from_x().node("Neg", &["x"], &["stays"]).node("Abs", &["stays"], &["leaves"]);
    let graph =
        graph.node("Relu", &["leaves"], &["returns"]).node("Mul", &["stays", "returns"], &["y"]);
    let (registry, counts) = registry();
    let model = on(graph.output("y", DType::F32).build().unwrap(), "remote").pin_op("Relu", "host");
    let model = model.build(&registry).unwrap();
    let outputs = model.run(with_x(&[3.0])).unwrap();
    assert_eq!(floats(&outputs, "y"), [-9.0]);
    let moved: Vec<_> = outputs.reports().iter().map(|r| (r.uploaded, r.downloaded)).collect();
    assert_eq!(moved, [(4, 4), (0, 0), (4, 4)]);
    assert_eq!((counts.uploads.load(SeqCst), counts.downloads.load(SeqCst)), (2, 2));

    let fed_back = model.run(Request::new().input("x", &outputs["y"])).unwrap();
    assert_eq!((floats(&fed_back, "y"), fed_back.reports()[0].uploaded), (&[81.0][..], 0));
}

#[test]
fn only_subgraphs_with_a_changed_input_run_again() {
    let graph = from_x().input("z", DType::F32, &["n"]).node("Neg", &["x"], &["a"]).node(
        "Add",
        &["a", "z"],
        &["y"],
    );
    let (registry, counts) = registry();
    let model = on(graph.output("y", DType::F32).build().unwrap(), "host").pin_op("Neg", "remote");
    let model = model.build(&registry).unwrap();
    let (x, z) = (vector(&[1.0]), vector(&[5.0]));
    let run = |z: &_| model.run(Request::new().input("x", &x).input("z", z)).unwrap();
    assert_eq!(reused(&run(&z)), [false, false]);

    // Writing to an output must not reach the retained copy.
    let mut y = run(&z)["y"].clone();
    y.as_mut_slice::<f32>().unwrap()[0] = 99.0;
    let again = run(&z);
    assert_eq!((reused(&again), floats(&again, "y")), (vec![true, true], &[4.0][..]));

    let changed = run(&y);
    assert_eq!((reused(&changed), floats(&changed, "y")), (vec![true, false], &[98.0][..]));
    assert_eq!(counts.runs.load(SeqCst), 1);
}

#[test]
fn a_kernel_that_promises_nothing_always_runs() {
    let runs = AtomicUsize::new(0);
    let counter =
        Kernel::new(move |_, call| call.set_output(0, vector(&[runs.fetch_add(1, SeqCst) as f32])));
    let (mut registry, x) = (registry().0, vector(&[0.0]));
    registry.insert("counter", Kernels::new().node("v0", counter));
    let model = on(chain(&["Abs", "Neg"]), "counter,remote").build(&registry).unwrap();
    for count in 0..3 {
        assert_eq!(
            floats(&model.run(Request::new().input("x", &x)).unwrap(), "y"),
            [-count as f32]
        );
    }
}

#[test]
fn a_reused_address_is_never_mistaken_for_the_old_tensor() {
    let (registry, counts) = registry();
    let model = on(chain(&["Neg"]), "remote").build(&registry).unwrap();
    let mut borrowed = [0.0f32];
    for i in 1..100 {
        assert_eq!(floats(&model.run(with_x(&[i as f32])).unwrap(), "y"), [-i as f32]);
        borrowed[0] = (i / 2) as f32;
        let view = TensorView::new(&[1], &borrowed).unwrap();
        let outputs = model.run(Request::new().input_view("x", view)).unwrap();
        assert_eq!(
            (floats(&outputs, "y"), total(&outputs, |r| r.uploaded)),
            (&[-borrowed[0]][..], 4)
        );
    }
    // The copies of dropped tensors went with them: what is left is a program and its last result.
    assert_eq!(counts.live.load(SeqCst), 2);
}
