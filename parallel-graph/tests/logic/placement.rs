use crate::assert_fails;
use crate::support::*;
use parallel_graph::{DType, Graph, GraphBuilder, Registry, Request, Tensor, f16};
use std::sync::{Arc, Mutex};

fn partial() -> Registry {
    let (mut registry, _) = registry();
    registry.insert("neg", kernels(&["Neg"]));
    registry
}

#[test]
fn each_node_goes_to_the_first_device_that_supports_it() {
    let model = on(chain(&["Neg", "Abs", "Neg"]), " NEG , host,").build(&partial()).unwrap();
    let placement = model.placement(with_x(&[1.0])).unwrap();
    assert_eq!(
        ["v0", "v1", "y"].map(|node| placement.device_of(node).unwrap()),
        ["neg", "host", "neg"]
    );
    assert_eq!(floats(&model.run(with_x(&[-2.0, 3.0])).unwrap(), "y"), [-2.0, -3.0]);
}

#[test]
fn a_pin_by_name_beats_one_by_op_which_beats_the_list() {
    let builder =
        on(chain(&["Neg", "Abs", "Neg"]), "host").pin_node("y", "remote").pin_op("Neg", "neg");
    let placement = builder.build(&partial()).unwrap().placement(with_x(&[1.0])).unwrap();
    assert_eq!(
        ["v0", "v1", "y"].map(|node| placement.device_of(node).unwrap()),
        ["neg", "host", "remote"]
    );
}

#[test]
fn a_node_without_a_device_is_named() {
    let run =
        |builder: parallel_graph::ModelBuilder| builder.build(&partial())?.run(with_x(&[1.0]));
    assert_fails(run(on(chain(&["Neg", "Erf"]), "neg,host")), &["`y`", "Erf", "neg, host"]);
    let builder = on(chain(&["Abs"]), "host");
    assert_fails(run(builder.clone().pin_op("Abs", "neg")), &["`y`", "Abs", "pinned", "neg"]);
    assert_fails(run(builder.clone().pin_node("z", "neg")), &["`z`"]);
    assert_fails(run(builder.clone().pin_op("Erf", "neg")), &["`Erf`"]);
    assert_fails(run(builder.clone().devices("gpu")), &["`gpu`", "host, neg"]);
    assert_fails(run(builder.devices(" ")), &["empty"]);
}

#[test]
fn interleaved_branches_make_two_subgraphs() {
    let mut graph = from_x();
    for i in 0..10 {
        graph = graph.node("Neg", &["x"], &[&format!("a{i}")]);
        graph = graph.node("Abs", &[&format!("a{i}")], &[&format!("b{i}")]);
        graph = graph.output(&format!("b{i}"), DType::F32);
    }
    let model = on(graph.build().unwrap(), "neg,host").build(&partial()).unwrap();
    assert_eq!(model.placement(with_x(&[1.0])).unwrap().subgraphs().len(), 2);
}

#[test]
fn any_value_can_be_an_output_and_only_its_sources_run() {
    let model = on(chain(&["Neg", "Relu", "Erf"]), "host").build(&partial()).unwrap();
    let outputs = model.run(with_x(&[1.0, -2.0]).outputs(["v1", "x", "v0"])).unwrap();
    assert_eq!(outputs.iter().map(|(name, _)| name).collect::<Vec<_>>(), ["v1", "x", "v0"]);
    assert_eq!([floats(&outputs, "v0"), floats(&outputs, "v1")], [[-1.0, 2.0], [0.0, 2.0]]);
    assert_fails(model.run(with_x(&[1.0]).outputs(["z"])), &["`z`"]);
}

#[test]
fn an_f16_model_runs_on_f32_devices_and_stays_f16() {
    let half = |values: [f32; 2]| Tensor::new(&[2], &values.map(f16::from_f32)).unwrap();
    let graph =
        GraphBuilder::new(17).input("x", DType::F16, &["2"]).constant("w", &half([0.5, 4.0]));
    let graph = graph.node("Mul", &["x", "w"], &["a"]).node("Neg", &["a"], &["b"]).node(
        "Add",
        &["a", "b"],
        &["c"],
    );
    let graph = graph.node("Add", &["c", "a"], &["y"]).output("y", DType::F16).build().unwrap();
    for devices in ["host", "remote", "neg,host", "neg,remote"] {
        let model = on(graph.clone(), devices).build(&partial()).unwrap();
        let mut buffer = [f16::ZERO; 2];
        let request = Request::new().input("x", half([3.0, -1.5])).outputs(["y", "w"]);
        let outputs = model.run(request.output_buffer("b", &mut buffer)).unwrap();
        assert_eq!((&outputs["y"], &outputs["w"]), (&half([1.5, -6.0]), &half([0.5, 4.0])));
        assert_eq!(buffer.map(f16::to_f32), [-1.5, 6.0]);
    }
}

#[test]
fn values_stay_f32_between_widened_subgraphs() {
    let half = |x| Tensor::new(&[1], &[f16::from_f32(x)]).unwrap();
    // The square is too large for f16, and so is the result of the other device.
    let graph =
        GraphBuilder::new(17).input("x", DType::F16, &["1"]).node("Mul", &["x", "x"], &["a"]);
    let graph = graph.node("Neg", &["a"], &["b"]).node("Add", &["a", "b"], &["y"]).build().unwrap();
    for devices in ["neg,host", "neg,remote"] {
        let model = on(graph.clone(), devices).build(&partial()).unwrap();
        let outputs =
            model.run(Request::new().input("x", half(300.0)).outputs(["y", "a"])).unwrap();
        assert_eq!((&outputs["y"], &outputs["a"]), (&half(0.0), &half(f32::INFINITY)));
    }
}

#[test]
fn dot_colours_by_device_and_keeps_names_as_text() {
    let odd = "a\"];\n\\N&lt;";
    let graph =
        from_x().node("Neg", &["x"], &[odd]).node("Abs", &[odd], &["y"]).output("y", DType::F32);
    let model = on(graph.build().unwrap(), "neg,host").build(&partial()).unwrap();
    let dot = model.placement(with_x(&[1.0])).unwrap().to_dot();
    assert!(dot.contains(r#"[label="Neg\na\"];\\n\\N&amp;lt;"];"#), "{dot}");
    let colours: Vec<_> = dot.lines().filter(|line| line.contains("fillcolor")).collect();
    assert!(matches!(colours[..], [a, b] if a != b));
    assert_eq!(dot.matches(" -> ").count(), 3);
}

#[test]
fn saved_subgraphs_are_models_that_run() {
    let graph = from_x().constant("w", &vector(&[1.0, 2.0])).node("Neg", &["x"], &["a"]);
    let graph = graph.node("Add", &["a", "w"], &["y"]).output("y", DType::F32).build().unwrap();
    let (registry, folder) = (partial(), tempfile::tempdir().unwrap());
    let model = on(graph, "neg,remote").build(&registry).unwrap();
    model.placement(with_x(&[0.0; 2])).unwrap().save_subgraphs(folder.path()).unwrap();
    let second = on(Graph::load(folder.path().join("subgraph_1.onnx")).unwrap(), "host");
    let outputs =
        second.build(&registry).unwrap().run(Request::new().input("a", vector(&[5.0; 2])));
    assert_eq!(floats(&outputs.unwrap(), "y"), [6.0, 7.0]);
}

#[test]
fn placements_and_misses_are_logged() {
    struct Log(Arc<Mutex<Vec<u8>>>);
    impl std::io::Write for Log {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0.lock().unwrap().write(bytes)
        }
        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let log = Arc::new(Mutex::new(Vec::new()));
    let (sink, this_thread) = (log.clone(), std::thread::current().id());
    // Global, since a scoped subscriber races with the other tests over each event's cached interest.
    let writer = move || {
        Log(if std::thread::current().id() == this_thread { sink.clone() } else { Arc::default() })
    };
    tracing_subscriber::fmt()
        .with_max_level(tracing::Level::DEBUG)
        .with_ansi(false)
        .with_writer(writer)
        .init();
    let model = on(chain(&["Abs"]), "remote").build(&partial()).unwrap();
    (0..2).for_each(|_| model.prepare(with_x(&[1.0])).unwrap());
    let log = String::from_utf8(log.lock().unwrap().clone()).unwrap();
    assert_eq!(log.matches("plan cache miss inputs=\"f32[1]\"").count(), 1, "{log}");
    assert!(log.contains("placed subgraph=0 device=\"remote\""), "{log}");
}

#[test]
fn a_chain_of_100_000_nodes_needs_no_deep_stack() {
    let work = || {
        let ops: Vec<_> = (0..100_000).map(|i| if i % 20 == 0 { "Abs" } else { "Neg" }).collect();
        let model = on(chain(&ops), "neg,host").build(&partial()).unwrap();
        let outputs = model.run(with_x(&[7.0])).unwrap();
        assert_eq!((floats(&outputs, "y"), outputs.reports().len()), (&[-7.0][..], 10_000));
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(work).unwrap().join().unwrap();
}

#[test]
fn random_graphs_under_random_placements_give_the_unsplit_result() {
    let ((mut registry, counts), manager) = (registry(), parallel::ExecutorManager::new());
    registry.insert("other", Remote::default());
    for seed in 0..500 {
        RandomGraph::check(seed, &registry, &["host", "remote", "other"], &manager);
    }
    assert_eq!(counts.violations.load(std::sync::atomic::Ordering::SeqCst), 0);
}
