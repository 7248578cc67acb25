//! Real models agree with ONNX Runtime, however they are split.

use crate::cases::{DataSet, compare, data, sorted_entries};
use parallel_graph::{Graph, Model, Outputs, Registry};

/// Runs every data set of a model, with `pinned` ops on `other`, as it comes and then prepared.
/// Returns the outputs of the second runs, or of the first where those were specialised already.
fn check(name: &str, devices: &str, other: &str, pinned: &[&str]) -> Vec<Outputs> {
    let graph = Graph::load(data(name).join("model.onnx")).unwrap();
    let builder = Model::builder(graph.clone()).devices(devices);
    let builder = pinned.iter().fold(builder, |builder, op| builder.pin_op(op, other));
    let model = builder.build(&Registry::new()).unwrap();
    let sets = sorted_entries(&data(name), "test_data_set_");
    assert!(sets.len() >= 2);
    let run = |folder: &std::path::PathBuf| {
        let set = DataSet::load(&graph, folder).unwrap();
        let checked_run = || {
            let outputs = model.run(set.request()).unwrap();
            for (name, want) in &set.outputs {
                assert_eq!(compare(&outputs[name.as_str()], want, 1e-4, 0.0), Ok(()), "{folder:?}");
            }
            outputs
        };
        let (first, misses) = (checked_run(), model.cache_stats().misses);
        model.prepare(set.request()).unwrap();
        let outputs = if model.cache_stats().misses > misses { checked_run() } else { first };
        for device in devices.split(',').take(1).chain([other]) {
            assert!(outputs.reports().iter().any(|report| report.subgraph.device() == device));
        }
        outputs
    };
    sets.iter().map(run).collect()
}

#[test]
#[ignore = "needs the models"]
fn minilm_on_tract_has_no_shape_arithmetic_left() {
    for outputs in check("minilm", "tract", "tract", &[]) {
        let [report] = outputs.reports() else { panic!("one device makes one subgraph") };
        let nodes = report.subgraph.nodes();
        assert!(nodes.iter().all(|node| !matches!(node.op(), "Shape" | "Concat")));
        assert!(
            nodes.iter().flat_map(|node| node.values()).all(|value| value.fact().shape().is_some())
        );
    }
}

#[test]
#[ignore = "needs the models and ONNX Runtime"]
fn minilm_between_tract_and_ort_copies_nothing() {
    for outputs in check("minilm", "tract", "ort", &["Softmax"]) {
        assert_eq!(outputs.reports().len(), 13);
        assert!(outputs.reports().iter().all(|report| report.copied == 0));
    }
}

#[test]
#[ignore = "needs the models and WebGPU"]
fn minilm_on_webgpu_uploads_its_weights_once_for_all_shapes() {
    let runs = check("minilm", "webgpu,tract", "tract", &["Softmax"]);
    let uploaded = |outputs: &Outputs| outputs.reports().iter().map(|r| r.uploaded).sum::<usize>();
    assert!(uploaded(&runs[0]) > 80 << 20);
    assert!(uploaded(&runs[2]) < 1 << 20);
}

#[test]
#[ignore = "needs the models"]
fn resnet_on_tract() {
    check("resnet", "tract", "tract", &[]);
}

#[test]
#[ignore = "needs the models and ONNX Runtime"]
fn resnet_between_tract_and_ort() {
    check("resnet", "ort", "tract", &["MaxPool", "Add"]);
}

#[test]
#[ignore = "needs the models and WebGPU"]
fn resnet_between_webgpu_and_tract() {
    check("resnet", "webgpu,tract", "tract", &["MaxPool", "Gemm"]);
}
