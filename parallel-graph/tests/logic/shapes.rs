use crate::assert_fails;
use crate::support::*;
use parallel_graph::{
    Attribute, DType, Fact, GraphBuilder, Kernel, Kernels, Registry, Request, Tensor,
};
use std::sync::atomic::Ordering::SeqCst;

/// `Reshape` and `Positive`, which keeps the elements above zero, beside `host` and `remote`.
fn with_shaping(positive: impl FnOnce(Kernel) -> Kernel) -> (Registry, std::sync::Arc<Counts>) {
    let reshape = Kernel::new(|node, call| {
        let shape = node.outputs()[0].as_ref().and_then(|y| y.fact().shape()).ok_or("no shape")?;
        call.set_output(0, Tensor::new(shape, call.input(0)?.as_slice::<f32>()?)?)
    });
    let keep = Kernel::new(|_, call| {
        let kept: Vec<f32> =
            call.input(0)?.as_slice()?.iter().copied().filter(|&x| x > 0.0).collect();
        call.set_output(0, vector(&kept))
    });
    let (mut registry, counts) = registry();
    registry.insert(
        "shaping",
        Kernels::new().op("Reshape", reshape).op("test.Positive", positive(keep)),
    );
    (registry, counts)
}

#[test]
fn inputs_that_decide_shapes_are_found_and_keyed_by_value() {
    let graph = from_x().input("rows", DType::I64, &["1"]).input("mask", DType::I64, &["m"]);
    let graph = graph.node("Shape", &["x"], &["len"]).node("Div", &["len", "rows"], &["columns"]);
    let graph =
        graph.node("Concat", &["rows", "columns"], &["shape"]).attribute("axis", Attribute::Int(0));
    let graph = graph.node("Reshape", &["x", "shape"], &["y"]).output("y", DType::F32);
    let graph =
        graph.node("ReduceSum", &["mask"], &["count"]).node("Expand", &["x", "count"], &["z"]);
    let graph = graph.build().unwrap();
    let deciding: Vec<_> = graph.inputs().iter().map(|input| input.decides_shapes()).collect();
    assert_eq!(deciding, [false, true, false]);

    // No device has `Shape`, `Div` or `Concat`, so they must have been folded.
    let model = on(graph, "shaping").build(&with_shaping(|k| k).0).unwrap();
    let request =
        |rows| with_x(&[0.0; 6]).input("rows", ints(&[rows])).input("mask", ints(&[rows]));
    for (rows, shape) in [(2, [2, 3]), (3, [3, 2]), (2, [2, 3])] {
        assert_eq!(model.run(request(rows)).unwrap()["y"].shape(), shape);
    }
    assert_eq!((model.cache_stats().misses, model.cache_stats().hits), (2, 1));
    assert_fails(model.run(request(4)), &["node `y` (Reshape)", "`x` f32[6]"]);
}

#[test]
fn no_two_signatures_share_a_plan() {
    // `GraphBuilder` declares ranks, so the axes are shifted between two inputs of rank 2.
    let graph = GraphBuilder::new(17).input("a", DType::F32, &["?", "?"]).input(
        "b",
        DType::F32,
        &["?", "?"],
    );
    let graph =
        graph.node("Shape", &["a"], &["sa"]).node("Shape", &["b"], &["sb"]).build().unwrap();
    let model = on(graph, "host").max_plans(1000).build(&registry().0).unwrap();
    let lens = [0, 1, 11, 256];
    for code in 0..256 {
        let [a0, a1, b0, b1] = [0, 2, 4, 6].map(|shift| lens[code >> shift & 3]);
        let zeros = |shape: [usize; 2]| Tensor::zeros(DType::F32, &shape).unwrap();
        let request = Request::new().input("a", zeros([a0, a1])).input("b", zeros([b0, b1]));
        let outputs = model.run(request.outputs(["sa", "sb"])).unwrap();
        assert_eq!(
            [&outputs["sa"], &outputs["sb"]],
            [&ints(&[a0 as _, a1 as _]), &ints(&[b0 as _, b1 as _])]
        );
    }
    assert_eq!(model.cache_stats().hits, 0);
}

#[test]
fn a_data_dependent_shape_comes_from_the_run() {
    let typed = |kernel: Kernel| kernel.infers(|_| Some(vec![Fact::new(Some(DType::F32), None)]));
    let (registry, counts) = with_shaping(typed);
    let model = on(chain(&["test.Positive", "Neg"]), "shaping,remote").build(&registry).unwrap();
    for (x, y) in [
        ([1.0, -2.0], &[-1.0][..]),
        ([3.0, 4.0], &[-3.0, -4.0]),
        ([0.0; 2], &[]),
        ([0.0, 5.0], &[-5.0]),
    ] {
        let mut buffer = [0.0f32; 2];
        let outputs = model.run(with_x(&x).output_buffer("y", &mut buffer)).unwrap();
        assert_eq!((outputs.shape("y").unwrap(), &buffer[..y.len()]), (&[y.len()][..], y));
    }
    assert_eq!((model.cache_stats().misses, counts.compiles.load(SeqCst)), (1, 3));
}

#[test]
fn an_output_that_breaks_its_promised_shape_is_an_error() {
    let same = |kernel: Kernel| kernel.infers(|node| Some(vec![node.input(0)?.fact().clone()]));
    let model = on(chain(&["test.Positive"]), "shaping").build(&with_shaping(same).0).unwrap();
    assert_fails(model.run(with_x(&[1.0, -1.0])), &["`y` should be f32[2] but is f32[1]"]);
}

#[test]
fn inputs_that_contradict_the_model_are_named() {
    let graph = from_x().input("z", DType::F32, &["n", "2"]).node("Neg", &["x"], &["y"]);
    let model =
        on(graph.output("y", DType::F32).build().unwrap(), "host").build(&registry().0).unwrap();
    let run = |dtype, shape: &[usize]| {
        model.run(with_x(&[0.0; 3]).input("z", Tensor::zeros(dtype, shape)?))
    };
    run(DType::F32, &[3, 2]).unwrap();
    // Exporters give one name to axes that have nothing to do with each other.
    run(DType::F32, &[4, 2]).unwrap();
    assert_fails(run(DType::I32, &[3, 2]), &["input `z`: expected f32[n, 2], got i32[3, 2]"]);
    assert_fails(run(DType::F32, &[3, 5]), &["`z`", "f32[n, 2]", "f32[3, 5]"]);
    assert_fails(run(DType::F32, &[6]), &["`z`", "f32[n, 2]", "f32[6]"]);
    assert_fails(model.run(with_x(&[0.0])), &["`z`", "got nothing"]);
    assert_fails(model.run(with_x(&[0.0]).input("q", vector(&[]))), &["`q`", "x, z"]);
    assert_fails(model.run(with_x(&[0.0]).input("x", vector(&[]))), &["`x`", "twice"]);
}

#[test]
fn an_input_with_a_default_may_be_left_out() {
    let graph = from_x().input("w", DType::F32, &["1"]).constant("w", &vector(&[10.0]));
    let graph = graph.node("Add", &["x", "w"], &["y"]).output("y", DType::F32).build().unwrap();
    let model = on(graph, "host").build(&registry().0).unwrap();
    assert_eq!(floats(&model.run(with_x(&[1.0])).unwrap(), "y"), [11.0]);
    assert_eq!(floats(&model.run(with_x(&[1.0]).input("w", vector(&[2.0]))).unwrap(), "y"), [3.0]);
}
