//! What needs only the embedded engine.

use crate::support::*;
use parallel_graph::{Attribute, DType, GraphBuilder, Request, Tensor, TensorView};

#[test]
fn random_graphs_split_with_tract_give_the_unsplit_result() {
    let ((registry, _), manager) = (registry(), parallel::ExecutorManager::new());
    (0..150).for_each(|seed| {
        RandomGraph::check(seed, &registry, &["tract", "host", "remote"], &manager)
    });
}

#[test]
fn only_a_borrowed_slice_is_copied_in() {
    let model = on(chain(&["Neg"]), "tract").build(&registry().0).unwrap();
    assert_eq!(total(&model.run(with_x(&[1.0; 8])).unwrap(), |r| r.copied), 0);
    let view = TensorView::new(&[8], &[1.0f32; 8]).unwrap();
    assert_eq!(total(&model.run(Request::new().input_view("x", view)).unwrap(), |r| r.copied), 32);
}

#[test]
fn a_data_dependent_shape_crosses_a_cut() {
    let graph = from_x().node("NonZero", &["x"], &["at"]).node("Gather", &["x", "at"], &["kept"]);
    let graph =
        graph.node("Neg", &["kept"], &["a"]).node("Abs", &["a"], &["y"]).output("y", DType::F32);
    let model =
        on(graph.build().unwrap(), "tract").pin_op("Neg", "host").build(&registry().0).unwrap();
    for (x, y) in
        [([0.0, -2.0, 3.0], &[2.0f32, 3.0][..]), ([4.0, 0.0, 0.0], &[4.0]), ([0.0; 3], &[])]
    {
        assert_eq!(model.run(with_x(&x)).unwrap()["y"], Tensor::new(&[1, y.len()], y).unwrap());
    }
}

#[test]
fn a_body_reads_a_value_from_another_device() {
    let branch =
        |op| Attribute::Graph(GraphBuilder::new(17).node(op, &["a"], &[op]).output(op, DType::F32));
    let graph = from_x().input("flag", DType::Bool, &[]).node("Neg", &["x"], &["a"]).node(
        "If",
        &["flag"],
        &["y"],
    );
    let graph =
        graph.attribute("then_branch", branch("Abs")).attribute("else_branch", branch("Relu"));
    let model = on(graph.output("y", DType::F32).build().unwrap(), "remote,tract")
        .build(&registry().0)
        .unwrap();
    for (flag, y) in [(true, [2.0]), (false, [0.0])] {
        let outputs = model.run(with_x(&[2.0]).input("flag", Tensor::new(&[], &[flag]).unwrap()));
        assert_eq!(floats(&outputs.unwrap(), "y"), y);
    }
}

#[test]
fn random_ops_are_never_reused() {
    let (model, x) = (on(chain(&["RandomUniformLike"]), "tract"), vector(&[0.0; 16]));
    let model = model.build(&registry().0).unwrap();
    let [a, b] = [(); 2].map(|()| model.run(Request::new().input("x", &x)).unwrap());
    assert_ne!(a["y"], b["y"]);
}

#[test]
fn integers_from_a_cast_divide_towards_zero() {
    let graph = from_x().constant("two", &ints(&[2])).node("Cast", &["x"], &["whole"]);
    let graph = graph.attribute("to", Attribute::Int(DType::I64 as i64)).node(
        "Div",
        &["whole", "two"],
        &["y"],
    );
    let model =
        on(graph.output("y", DType::I64).build().unwrap(), "tract").build(&registry().0).unwrap();
    assert_eq!(model.run(with_x(&[-3.5, 3.5])).unwrap()["y"], ints(&[-1, 1]));
}

#[test]
fn an_index_out_of_range_is_an_error_and_the_model_goes_on() {
    let graph = from_x().input("at", DType::I64, &["1"]).node("Gather", &["x", "at"], &["y"]);
    let model =
        on(graph.output("y", DType::F32).build().unwrap(), "tract").build(&registry().0).unwrap();
    let run = |at| model.run(with_x(&[5.0, 6.0]).input("at", ints(&[at])));
    assert!(run(9).unwrap_err().to_string().contains("subgraph 0 on device `tract`"));
    assert_eq!(floats(&run(1).unwrap(), "y"), [6.0]);
}

#[test]
fn data_that_decides_a_shape_needs_no_plan_for_each_value() {
    let graph = from_x().input("mask", DType::I64, &["n"]).constant("zero", &ints(&[0]));
    let graph = graph.node("ReduceSum", &["mask"], &["len"]).node(
        "Slice",
        &["x", "zero", "len"],
        &["kept"],
    );
    // The shape is measured on one side of another device's node and used on the other.
    let graph = graph.node("Shape", &["kept"], &["shape"]).node("Neg", &["kept"], &["negated"]);
    let graph =
        graph.node("Concat", &["shape", "shape"], &["square"]).attribute("axis", Attribute::Int(0));
    let graph = graph.node("Expand", &["negated", "square"], &["y"]).output("y", DType::F32);
    let model = on(graph.build().unwrap(), "host,tract").build(&registry().0).unwrap();
    for (mask, len) in [([1, 1, 0], 2), ([1, 0, 0], 1), ([1, 1, 1], 3), ([0, 1, 1], 2)] {
        let outputs = model.run(with_x(&[1.0, 2.0, 3.0]).input("mask", ints(&mask))).unwrap();
        assert_eq!(
            outputs["y"],
            Tensor::new(&[len, len], &[-1.0f32, -2.0, -3.0][..len].repeat(len)).unwrap()
        );
    }
    assert_eq!(model.cache_stats().misses, 1);
}

#[test]
fn plans_share_their_packed_weights() {
    let weight =
        Tensor::new(&[512, 512], &Vec::from_iter((0..512 * 512).map(|i| i as f32))).unwrap();
    let graph = GraphBuilder::new(17).input("x", DType::F32, &["n", "512"]).constant("w", &weight);
    let graph = graph.node("MatMul", &["x", "w"], &["y"]).output("y", DType::F32);
    let model = on(graph.build().unwrap(), "tract").build(&registry().0).unwrap();
    for rows in (1..=16).map(|i| i * 384) {
        model
            .prepare(Request::new().input("x", Tensor::zeros(DType::F32, &[rows, 512]).unwrap()))
            .unwrap();
    }
    let stats = model.cache_stats();
    assert!(stats.plans == 16 && (1 << 20..2 << 20).contains(&stats.bytes), "{stats:?}");
}

#[test]
fn a_slice_may_reach_outside_its_axis() {
    let bounds = [
        ([-3, i64::MIN, 2], &[][..]),
        ([-9, i64::MIN, -2], &[1.0]),
        ([9, -9, -1], &[3.0, 2.0, 1.0]),
        ([-9, 9, 2], &[1.0, 3.0]),
    ];
    let graph =
        ["start", "end", "step"].iter().fold(from_x(), |g, name| g.input(name, DType::I64, &["1"]));
    let graph =
        graph.node("Slice", &["x", "start", "end", "", "step"], &["y"]).output("y", DType::F32);
    let model = on(graph.build().unwrap(), "tract").build(&registry().0).unwrap();
    for ([start, end, step], y) in bounds {
        let request =
            with_x(&[1.0, 2.0, 3.0]).input("start", ints(&[start])).input("end", ints(&[end]));
        assert_eq!(floats(&model.run(request.input("step", ints(&[step]))).unwrap(), "y"), y);
    }
}

#[test]
fn a_custom_op_in_an_f16_model_gives_f16() {
    let half = |x| Tensor::new(&[1], &[parallel_graph::f16::from_f32(x)]).unwrap();
    let graph =
        GraphBuilder::new(17).input("x", DType::F16, &["1"]).node("test.Triple", &["x"], &["a"]);
    let graph = graph.node("Add", &["a", "x"], &["y"]).output("y", DType::F16).build().unwrap();
    let mut registry = registry().0;
    registry.insert(
        "mine",
        parallel_graph::Kernels::new().op("Triple", kernel(|x, _| 3.0 * x, |_| {})),
    );
    let model = on(graph, "mine,tract").build(&registry).unwrap();
    assert_eq!(model.run(Request::new().input("x", half(1.5))).unwrap()["y"], half(6.0));
}

#[test]
fn a_cast_after_a_shape_from_the_run_is_a_plain_integer() {
    let graph = from_x().constant("axis", &Tensor::new(&[], &[1i64]).unwrap()).node(
        "NonZero",
        &["x"],
        &["at"],
    );
    let graph = graph.node("Gather", &["x", "at"], &["kept"]).node("Cast", &["kept"], &["whole"]);
    let graph = graph.attribute("to", Attribute::Int(DType::I64 as i64)).node(
        "CumSum",
        &["whole", "axis"],
        &["y"],
    );
    let model =
        on(graph.output("y", DType::I64).build().unwrap(), "tract").build(&registry().0).unwrap();
    assert_eq!(
        model.run(with_x(&[2.0, 0.0, 3.0])).unwrap()["y"],
        Tensor::new(&[1, 2], &[2i64, 5]).unwrap()
    );
}
