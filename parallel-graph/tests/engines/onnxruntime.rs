//! The `ort` and `webgpu` devices.

use crate::support::*;
use parallel_graph::{Attribute, DType, GraphBuilder, Registry, Request, Tensor};

#[test]
fn a_missing_library_is_a_clear_error() {
    for device in ["ort", "webgpu"] {
        let mut registry = Registry::new();
        registry.set_option(device, "library", "./no-such-library").unwrap();
        let message = on(chain(&["Neg"]), device).build(&registry).unwrap_err().to_string();
        assert!(
            [device, "no-such-library", "ORT_DYLIB_PATH"].iter().all(|part| message.contains(part)),
            "{message}"
        );
    }
}

#[test]
fn telemetry_is_off_before_the_library_loads() {
    assert_eq!(std::env::var("ORT_DISABLE_TELEMETRY").as_deref(), Ok("1"));
}

#[test]
#[ignore = "needs WebGPU"]
fn random_graphs_split_among_the_engines_give_the_unsplit_result() {
    let (registry, manager) = (Registry::new(), parallel::ExecutorManager::new());
    (0..60).for_each(|seed| {
        RandomGraph::check(seed, &registry, &["tract", "ort", "webgpu"], &manager)
    });
}

#[test]
#[ignore = "needs WebGPU"]
fn webgpu_gets_only_what_changed() {
    let graph = from_x().input("z", DType::F32, &["n"]).node("Add", &["x", "z"], &["y"]);
    let model = on(graph.output("y", DType::F32).build().unwrap(), "webgpu")
        .build(&Registry::new())
        .unwrap();
    let x = vector(&[1.0; 100]);
    for (z, uploaded) in [(1.0, 800), (2.0, 400), (3.0, 400)] {
        let outputs =
            model.run(Request::new().input("x", &x).input("z", vector(&[z; 100]))).unwrap();
        assert_eq!(
            (floats(&outputs, "y")[99], total(&outputs, |r| r.uploaded)),
            (1.0 + z, uploaded)
        );
    }
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn ort_writes_straight_to_the_callers_buffer() {
    let (model, mut y) = (on(chain(&["Neg"]), "ort").build(&Registry::new()).unwrap(), [0.0f32; 2]);
    model.prepare(with_x(&[0.0; 2])).unwrap();
    let outputs = model.run(with_x(&[1.0, 2.0]).output_buffer("y", &mut y)).unwrap();
    assert_eq!((y, total(&outputs, |r| r.copied)), ([-1.0, -2.0], 0));
}

/// Random operands for the ops that have shape rules, mostly valid. ONNX Runtime's result is
/// also checked against the planned shape.
#[test]
#[ignore = "needs ONNX Runtime"]
fn folding_agrees_with_onnxruntime() {
    let ((mut registry, _), manager) = (registry(), parallel::ExecutorManager::new());
    registry.set_option("ort", "threads", "1").unwrap();
    let rng = &mut fastrand::Rng::with_seed(9);
    let mut folded = 0;
    for _ in 0..3000 {
        let mut list = |len: usize, range: std::ops::Range<i64>| {
            ints(&Vec::from_iter((0..len).map(|_| rng.i64(range.clone()))))
        };
        let mut data = |rank| {
            let shape: Vec<_> = list(rank, 1..4)
                .as_slice::<i64>()
                .unwrap()
                .iter()
                .map(|&len| len as usize)
                .collect();
            Tensor::new(&shape, list(shape.iter().product(), -9..10).as_slice::<i64>().unwrap())
                .unwrap()
        };
        let (a, b, scalars) = (data(3), data(2), [(); 3].map(|()| data(0)));
        let axis = ("axis", Attribute::Int(list(1, -2..2).as_slice().unwrap()[0]));
        let cases = [
            (
                "Slice",
                vec![a.clone(), list(2, -5..5), list(2, -5..5), list(2, -3..3), list(2, -2..3)],
                None,
            ),
            ("Gather", vec![a.clone(), list(2, -2..2)], Some(axis.clone())),
            ("Concat", vec![b.clone(), b.clone()], Some(axis.clone())),
            ("Flatten", vec![a.clone()], Some(axis)),
            ("Reshape", vec![a.clone(), list(2, -1..4)], None),
            ("Expand", vec![b.clone(), list(3, 1..4)], None),
            ("Squeeze", vec![a.clone(), list(1, -3..3)], None),
            ("Unsqueeze", vec![b.clone(), list(2, -4..4)], None),
            ("Transpose", vec![a.clone()], Some(("perm", Attribute::Ints(vec![1, 2, 0])))),
            ("Range", scalars.into(), None),
            ("Div", vec![a.clone(), list(1, -4..0)], None),
            ("Mod", vec![a.clone(), list(1, 1..5)], None),
            ("Min", vec![a.clone(), b.clone()], None),
            ("Sub", vec![b, a], None),
        ];
        let (op, operands, attribute) = rng.choice(cases).unwrap();
        let run = |devices: &str| {
            let mut graph = GraphBuilder::new(17);
            let names = &["a", "b", "c", "d", "e"][..operands.len()];
            for (name, operand) in names.iter().zip(&operands) {
                graph = graph.constant(name, operand);
            }
            // The first operand passes through an op that is never folded, or through one that is.
            graph =
                graph.node(if devices == "ort" { "Clip" } else { "Identity" }, &["a"], &["first"]);
            graph = graph.node(op, &[&["first"], &names[1..]].concat(), &["y"]);
            graph = attribute
                .iter()
                .fold(graph, |graph, (name, value)| graph.attribute(name, value.clone()));
            on(graph.build()?, devices)
                .manager(manager.clone())
                .build(&registry)?
                .run(Request::new().outputs(["y"]))
        };
        if let Some(outputs) = run("host").ok().filter(|outputs| outputs.reports().is_empty()) {
            folded += 1;
            assert_eq!(outputs["y"], run("ort").unwrap()["y"], "{op} {operands:?}");
        }
    }
    assert!(folded > 2000, "{folded}");
}

/// What PyTorch exports for `x.squeeze(0)` on an axis that varies.
#[test]
#[ignore = "needs ONNX Runtime"]
fn a_branch_that_is_not_taken_may_be_invalid_for_the_shape() {
    let branch = |op, inputs| {
        Attribute::Graph(GraphBuilder::new(17).node(op, inputs, &[op]).output(op, DType::F32))
    };
    let graph = from_x().constant("zero", &ints(&[0])).constant("one", &ints(&[1])).node(
        "Shape",
        &["x"],
        &["len"],
    );
    let graph = graph.node("Equal", &["len", "one"], &["single"]).node("If", &["single"], &["y"]);
    let graph = graph
        .attribute("then_branch", branch("Squeeze", &["x", "zero"]))
        .attribute("else_branch", branch("Identity", &["x"]));
    let graph = graph.output("y", DType::F32).build().unwrap();
    for device in ["tract", "ort"] {
        let model = on(graph.clone(), device).build(&Registry::new()).unwrap();
        assert_eq!(model.run(with_x(&[1.0])).unwrap()["y"].shape(), [0; 0]);
        assert_eq!(model.run(with_x(&[1.0, 2.0])).unwrap()["y"].shape(), [2]);
    }
}
