//! Kinds of model that an engine by itself gets wrong or refuses.

use crate::support::*;
use parallel_graph::{Attribute, DType, GraphBuilder, Model, Outputs, Registry, Request, Tensor};

fn model(graph: GraphBuilder, devices: &str) -> Model {
    on(graph.output("y", DType::F32).build().unwrap(), devices).build(&Registry::new()).unwrap()
}

fn shaped(shape: &[usize], values: &[f32]) -> Tensor {
    Tensor::new(shape, values).unwrap()
}

/// The output for `x`, which the plan for all shapes and a specialised one must agree on.
fn on_tract(graph: impl FnOnce(GraphBuilder) -> GraphBuilder, x: Tensor) -> Vec<f32> {
    let axes = vec!["?"; x.shape().len()];
    let model = model(graph(GraphBuilder::new(17).input("x", DType::F32, &axes)), "tract");
    let request = || Request::new().input("x", &x);
    let general = model.run(request()).unwrap();
    model.prepare(request()).unwrap();
    assert_eq!(model.run(request()).unwrap()["y"], general["y"]);
    floats(&general, "y").into()
}

fn devices(outputs: &Outputs) -> Vec<&str> {
    outputs.reports().iter().map(|report| report.subgraph.device()).collect()
}

#[test]
fn pairs_of_ops_are_not_rewritten() {
    let conv = |graph: GraphBuilder| {
        let graph = graph.constant("w", &shaped(&[2, 1, 2], &[1.0, 1.0, 2.0, 2.0]));
        let graph = graph
            .constant("b", &vector(&[1.0, 2.0]))
            .constant("c", &shaped(&[2, 1], &[10.0, 20.0]));
        graph.node("Conv", &["x", "w", "b"], &["t"]).node("Sub", &["c", "t"], &["y"])
    };
    assert_eq!(on_tract(conv, shaped(&[1, 1, 3], &[1.0, 2.0, 3.0])), [6.0, 4.0, 12.0, 8.0]);

    let strided = |graph: GraphBuilder| {
        let graph =
            graph.constant("0", &ints(&[0])).constant("2", &ints(&[2])).constant("4", &ints(&[4]));
        graph.node("Softmax", &["x"], &["t"]).node("Slice", &["t", "0", "4", "0", "2"], &["y"])
    };
    assert_eq!(on_tract(strided, vector(&[0.0; 4])), [0.25; 2]);

    let expanded = |graph: GraphBuilder| {
        let graph =
            graph.constant("to", &ints(&[2, 3])).constant("w", &shaped(&[3, 1], &[1.0, 2.0, 3.0]));
        graph.node("Expand", &["x", "to"], &["t"]).node("MatMul", &["t", "w"], &["y"])
    };
    assert_eq!(on_tract(expanded, shaped(&[2, 1], &[1.0, 2.0])), [6.0, 12.0]);
}

#[test]
fn small_constants_and_special_values_count() {
    let with = |op, constant: f32, x| {
        on_tract(
            |g| g.constant("c", &vector(&[constant])).node(op, &["x", "c"], &["y"]),
            vector(&[x]),
        )[0]
    };
    assert_eq!([with("Add", 1e-12, 0.0), with("Mul", 1e-8, 1.0)], [1e-12, 1e-8]);
    assert!(with("Mul", 0.0, f32::NAN).is_nan() && with("Max", 0.0, f32::NAN).is_nan());
    let alone = |op, x: &[f32]| on_tract(|g| g.node(op, &["x"], &["y"]), vector(x))[0];
    assert!(
        ["Tanh", "Sigmoid", "Relu", "Softmax"].iter().all(|op| alone(op, &[f32::NAN]).is_nan())
    );
    assert_eq!([alone("ReduceLogSumExp", &[100.0, 1.0]), alone("Softplus", &[100.0])], [100.0; 2]);
    assert_eq!(alone("ReduceMax", &[]), f32::NEG_INFINITY);
}

#[test]
fn what_is_not_tested_is_declined_with_the_reason() {
    let relu = || from_x().node("Relu", &["x"], &["y"]);
    let pad = from_x().constant("p", &ints(&[1, 1])).node("Pad", &["x", "p"], &["y"]);
    let cases = [
        (relu().attribute("leak", Attribute::Int(1)), "attribute `leak` is not tested"),
        (pad.attribute("mode", Attribute::String("mirror".into())), "not tested as `mirror`"),
        (from_x().node("Relu", &["x", "x"], &["y"]), "input 1 is not tested"),
        (from_x().node("Relu", &["x"], &["y", "z"]), "output 1 is not tested"),
        (from_x().node("com.microsoft.Relu", &["x"], &["y"]), "the op is missing"),
        (
            GraphBuilder::new(5).input("x", DType::F32, &["n"]).node("Relu", &["x"], &["y"]),
            "opset 5",
        ),
    ];
    for (graph, reason) in cases {
        let message = model(graph, "tract").run(with_x(&[1.0])).unwrap_err().to_string();
        assert!(message.contains("tract: ") && message.contains(reason), "{message}");
    }
}

#[test]
fn forms_that_the_engines_disagree_on_are_declined() {
    let text = |text: &str| Attribute::String(text.into());
    let image = || GraphBuilder::new(19).input("x", DType::F32, &["?"; 3]);
    let pool = |stride| {
        let graph =
            image().node("AveragePool", &["x"], &["y"]).attribute("auto_pad", text("SAME_UPPER"));
        let graph = graph.attribute("kernel_shape", Attribute::Ints(vec![1]));
        graph.attribute("strides", Attribute::Ints(vec![stride]))
    };
    let resize = |roi: &[f32], scale| {
        let graph =
            image().constant("roi", &vector(roi)).constant("by", &vector(&[1.0, 1.0, scale]));
        graph.node("Resize", &["x", "roi", "by"], &["y"]).attribute("mode", text("linear"))
    };
    let crop = resize(&[0.0, 0.0, 0.5, 1.0, 1.0, 1.0], 1.0)
        .attribute("coordinate_transformation_mode", text("tf_crop_and_resize"));
    let product = image().constant("w", &shaped(&[4, 4], &[1.0; 16]));
    let product = product.node("Einsum", &["x", "w"], &["y"]);
    let run = |graph| {
        let x = shaped(&[1, 1, 4], &[1.0, 2.0, 3.0, 4.0]);
        model(graph, "tract").run(Request::new().input("x", x))
    };
    assert_eq!(floats(&run(pool(2)).unwrap(), "y"), [1.0, 3.0]);
    for (graph, reason) in [
        (pool(4), "negative padding"),
        (product.attribute("equation", text("abj,jj->ab")), "a diagonal in a product"),
        (crop, "keeps its length"),
        (resize(&[], 1.1).attribute("antialias", Attribute::Int(1)), "keeps its length"),
    ] {
        let message = run(graph).unwrap_err().to_string();
        assert!(message.contains(reason), "{message}");
    }
}

#[test]
fn a_cast_to_f16_rounds_even_beside_widened_nodes() {
    let cast = |graph: GraphBuilder, from, name, to: DType| {
        graph.node("Cast", &[from], &[name]).attribute("to", Attribute::Int(to as i64))
    };
    let graph = |graph| {
        cast(cast(graph, "x", "a", DType::F16).node("Neg", &["a"], &["b"]), "b", "y", DType::F32)
    };
    assert_eq!(on_tract(graph, vector(&[2049.0, 1e9])), [-2048.0, f32::NEG_INFINITY]);
}

fn draws(device: &str) -> Vec<f32> {
    let graph = from_x().node("RandomUniformLike", &["x"], &["y"]);
    let model = model(graph.attribute("seed", Attribute::Float(1.0)), device);
    model.prepare(with_x(&[0.0; 3])).unwrap();
    let first = |len| floats(&model.run(with_x(&vec![0.0; len])).unwrap(), "y")[0];
    [2, 2, 3, 3, 4, 2].map(first).into()
}

fn assert_advances(device: &str) {
    let mut all = draws(device);
    assert_eq!(all, draws(device));
    all.sort_by(f32::total_cmp);
    assert!(all.windows(2).all(|pair| pair[0] < pair[1]), "{all:?}");
}

#[test]
fn a_seeded_op_advances_and_repeats_only_in_a_new_model_on_tract() {
    assert_advances("tract");
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn a_seeded_op_advances_and_repeats_only_in_a_new_model_on_ort() {
    assert_advances("ort");
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn no_cut_goes_through_a_sequence() {
    let graph =
        from_x().constant("at", &Tensor::new(&[], &[0i64]).unwrap()).node("Neg", &["x"], &["n"]);
    let graph =
        graph.node("SplitToSequence", &["n"], &["s"]).node("SequenceAt", &["s", "at"], &["a"]);
    let graph = graph.node("Abs", &["a"], &["b"]).node("SequenceInsert", &["s", "b"], &["t"]);
    let graph =
        graph.node("ConcatFromSequence", &["t"], &["c"]).attribute("axis", Attribute::Int(0));
    let graph = graph.node("Neg", &["c"], &["y"]);
    let outputs = model(graph.clone(), "tract,ort").run(with_x(&[1.0, 2.0])).unwrap();
    assert_eq!(
        (floats(&outputs, "y"), devices(&outputs)),
        (&[1.0, 2.0, -1.0][..], vec!["tract", "ort", "tract"])
    );

    let builder = on(graph.output("y", DType::F32).build().unwrap(), "ort").pin_node("s", "ort");
    let torn = builder.pin_node("b", "tract").build(&Registry::new()).unwrap();
    assert!(torn.run(with_x(&[1.0])).unwrap_err().to_string().contains("a sequence"));
}

/// Only a request's values tell whether tract can run this node.
#[test]
#[ignore = "needs ONNX Runtime"]
fn a_node_that_fails_in_the_run_moves_alone_and_for_that_request_alone() {
    let graph = GraphBuilder::new(17).input("x", DType::F32, &["t", "1", "1"]).input(
        "lens",
        DType::I32,
        &["1"],
    );
    let graph = graph.constant("w", &shaped(&[1, 1, 1], &[0.5])).node("Neg", &["x"], &["n"]);
    let graph = graph
        .node("RNN", &["n", "w", "w", "", "lens"], &["", "y"])
        .attribute("hidden_size", Attribute::Int(1));
    for lens in [[1, 2, 1], [2, 1, 2]] {
        let model = model(graph.clone(), "tract,ort");
        for len in lens {
            let request = || {
                let lens = Tensor::new(&[1], &[len]).unwrap();
                Request::new().input("x", shaped(&[2, 1, 1], &[1.0, 2.0])).input("lens", lens)
            };
            assert_eq!(
                devices(&model.run(request()).unwrap()),
                ["tract", "ort"][..3 - len as usize]
            );
            assert!(model.compare(request(), "ort").unwrap().is_none());
        }
    }
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn one_axis_name_may_have_two_lengths() {
    let graph = from_x().input("z", DType::F32, &["n"]).node("Neg", &["x"], &["a"]).node(
        "Abs",
        &["z"],
        &["b"],
    );
    let graph = graph.node("Concat", &["a", "b"], &["y"]).attribute("axis", Attribute::Int(0));
    for device in ["tract", "ort"] {
        let outputs =
            model(graph.clone(), device).run(with_x(&[1.0]).input("z", vector(&[-2.0; 2])));
        assert_eq!(floats(&outputs.unwrap(), "y"), [-1.0, 2.0, 2.0]);
    }
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn attention_runs_after_an_op_of_unknown_shape() {
    let graph = GraphBuilder::new(17).input("x", DType::F32, &["1", "2", "1"]);
    let graph = graph.constant("m", &shaped(&[1, 1], &[2.0])).constant("b", &vector(&[0.0; 3]));
    // With no queries or keys, each token gets the mean of the values.
    let graph = graph.constant("w", &shaped(&[1, 3], &[0.0, 0.0, 1.0]));
    let graph = graph.node("com.microsoft.FusedMatMul", &["x", "m"], &["t"]);
    let graph = graph.node("com.microsoft.Attention", &["t", "w", "b"], &["y"]);
    let model = model(graph.attribute("num_heads", Attribute::Int(1)), "tract,ort");
    let outputs = model.run(Request::new().input("x", shaped(&[1, 2, 1], &[1.0, 3.0]))).unwrap();
    assert_eq!(floats(&outputs, "y"), [4.0, 4.0]);
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn a_type_that_comes_from_the_run_needs_no_plan_for_each_shape() {
    let graph = GraphBuilder::new(17).input("x", DType::F32, &["n", "1", "1"]);
    let graph = graph.node("com.microsoft.Inverse", &["x"], &["a"]).node("Neg", &["a"], &["y"]);
    let model = model(graph, "tract,ort");
    for len in 1..5 {
        let outputs =
            model.run(Request::new().input("x", shaped(&[len, 1, 1], &vec![4.0; len]))).unwrap();
        assert_eq!(
            (floats(&outputs, "y"), devices(&outputs)),
            (&vec![-0.25; len][..], vec!["ort", "tract"])
        );
    }
    assert_eq!(model.cache_stats().misses, 1);
}

#[test]
fn each_row_of_a_batch_meets_its_own_matrix() {
    let product = |graph: GraphBuilder| {
        let rows = graph.constant("rows", &shaped(&[2, 1, 2], &[1.0, 10.0, 2.0, 20.0]));
        rows.node("MatMul", &["rows", "x"], &["y"])
    };
    let matrices = shaped(&[2, 2, 3], &Vec::from_iter((1..=12u8).map(f32::from)));
    assert_eq!(on_tract(product, matrices), [41.0, 52.0, 63.0, 214.0, 236.0, 258.0]);
}

#[test]
fn a_product_of_no_terms_is_zero() {
    let graph = |graph: GraphBuilder| {
        graph.constant("w", &shaped(&[2, 0], &[])).node("MatMul", &["w", "x"], &["y"])
    };
    assert_eq!(on_tract(graph, shaped(&[2, 0, 1], &[])), [0.0; 4]);
}

#[test]
fn a_bin_that_cancels_has_a_phase_and_silence_stays_zero() {
    let graph = |graph: GraphBuilder| {
        let graph = graph.constant("4", &Tensor::new(&[], &[4i64]).unwrap());
        graph.node("STFT", &["x", "4", "", "4"], &["y"])
    };
    let y = on_tract(graph, shaped(&[1, 8, 1], &[[1.0; 4], [0.0; 4]].concat()));
    assert!(y[..6].chunks(2).all(|bin| bin[1] / bin[0] == 0.0), "{y:?}");
    assert!(y[0] == 4.0 && y[2] < 1e-30 && y[6..] == [0.0; 6], "{y:?}");
}

#[test]
fn a_window_of_negative_infinities_is_refused() {
    let graph = GraphBuilder::new(17).input("x", DType::F32, &["1", "1", "2"]);
    let graph = graph.node("MaxPool", &["x"], &["y"]);
    let model = model(graph.attribute("kernel_shape", Attribute::Ints(vec![2])), "tract");
    let run = |x| model.run(Request::new().input("x", shaped(&[1, 1, 2], &[f32::NEG_INFINITY, x])));
    assert_eq!(floats(&run(-1.0).unwrap(), "y"), [-1.0]);
    assert!(run(f32::NEG_INFINITY).unwrap_err().to_string().contains("only the least numbers"));
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn ort_fuses_no_transpose_into_a_product_with_a_vector() {
    let graph = from_x().input("m", DType::F32, &["?", "?"]).node("Neg", &["x"], &["v"]);
    let graph =
        graph.node("Transpose", &["m"], &["t"]).attribute("perm", Attribute::Ints(vec![1, 0]));
    let model = model(graph.node("MatMul", &["t", "v"], &["y"]), "ort");
    let request = with_x(&[-1.0, -10.0]).input("m", shaped(&[2, 2], &[1.0, 2.0, 3.0, 4.0]));
    assert_eq!(floats(&model.run(request).unwrap(), "y"), [31.0, 42.0]);
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn ort_folds_no_shape_that_it_has_inferred_wrongly() {
    let graph = GraphBuilder::new(13).input("x", DType::F32, &["1", "1", "3"]);
    let graph = (graph.node("ConvTranspose", &["x", "x"], &["t"]))
        .attribute("auto_pad", Attribute::String("SAME_LOWER".into()))
        .attribute("strides", Attribute::Ints(vec![2]))
        .attribute("output_padding", Attribute::Ints(vec![1]));
    let graph = graph.node("Shape", &["t"], &["s"]).node("Cast", &["s"], &["y"]);
    let model = model(graph.attribute("to", Attribute::Int(DType::F32 as i64)), "ort");
    let outputs = model.run(Request::new().input("x", shaped(&[1, 1, 3], &[1.0; 3]))).unwrap();
    assert_eq!(floats(&outputs, "y"), [1.0, 1.0, 6.0]);
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn ort_survives_a_window_larger_than_the_image() {
    let graph = GraphBuilder::new(17).input("x", DType::F32, &["1", "16", "2", "5"]);
    let graph = graph.node("AveragePool", &["x"], &["y"]);
    let graph = graph.attribute("kernel_shape", Attribute::Ints(vec![4, 3]));
    let model = model(graph.attribute("strides", Attribute::Ints(vec![2, 3])), "ort");
    let x = Tensor::zeros(DType::F32, &[1, 16, 2, 5]).unwrap();
    assert_eq!(model.run(Request::new().input("x", x)).unwrap()["y"].shape(), [1, 16, 0, 1]);
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn ort_refuses_no_model_for_a_shape_that_it_has_inferred_wrongly() {
    // It counts a third window, which would start in the padding.
    let list = |values: &[i64]| Attribute::Ints(values.into());
    let graph = GraphBuilder::new(17).input("x", DType::F32, &["1", "1", "4"]);
    let graph = graph.node("MaxPool", &["x"], &["p"]).attribute("ceil_mode", Attribute::Int(1));
    let graph = graph.attribute("kernel_shape", list(&[2])).attribute("strides", list(&[2]));
    let graph = graph.attribute("pads", list(&[0, 1])).constant("c", &vector(&[10.0, 20.0]));
    let model = model(graph.node("Add", &["p", "c"], &["y"]), "ort");
    let request = Request::new().input("x", shaped(&[1, 1, 4], &[1.0, 2.0, 3.0, 4.0]));
    assert_eq!(floats(&model.run(request).unwrap(), "y"), [12.0, 24.0]);
}

#[test]
#[ignore = "needs WebGPU"]
fn webgpu_is_not_given_a_tensor_that_turns_out_empty() {
    let graph = from_x().input("keep", DType::Bool, &["?"]);
    let graph = graph.node("Compress", &["x", "keep"], &["t"]).node("Softmax", &["t"], &["y"]);
    let model = model(graph, "webgpu,ort");
    for (keep, expected) in [(true, &[1.0][..]), (false, &[])] {
        let request = with_x(&[3.0]).input("keep", Tensor::new(&[1], &[keep]).unwrap());
        assert_eq!(floats(&model.run(request).unwrap(), "y"), expected);
    }
}
