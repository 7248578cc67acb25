//! The ONNX project's backend node tests, at its own tolerances.

use crate::cases::{DataSet, compare, data, floats, sorted_entries};
use parallel_graph::{DType, Error, Graph, Model, Registry, Tensor};
use std::collections::BTreeMap;
use std::path::Path;

#[derive(Debug, PartialEq)]
enum Verdict {
    Passed,
    /// Outside the tolerance, but only by the rounding of the element type.
    Rounded,
    /// It drew other random numbers than the reference did.
    Random,
    /// Turned down before anything ran.
    Refused,
    Wrong(String),
}

fn judge_output(got: &Tensor, want: &Tensor) -> Verdict {
    let relative = if want.dtype() == DType::BF16 { 1.0 / 64.0 } else { 1e-3 };
    let Err(difference) = compare(got, want, 1e-7, relative) else {
        return Verdict::Passed;
    };
    let finite = floats(want).into_iter().flatten().filter(|x| x.is_finite());
    let scale = finite.fold(1.0, |largest, x| x.abs().max(largest));
    let epsilon = if want.dtype() == DType::F16 { 1e-3 } else { 2e-6 };
    compare(got, want, epsilon * scale, relative)
        .map_or(Verdict::Wrong(difference), |()| Verdict::Rounded)
}

fn judge(case: &Path, registry: &Registry, devices: &str) -> Result<Verdict, Error> {
    let graph = Graph::load(case.join("model.onnx"))?;
    let set = DataSet::load(&graph, &case.join("test_data_set_0"))?;
    let outputs = Model::builder(graph).devices(devices).build(registry)?.run(set.request())?;
    let mut nodes = outputs.reports().iter().flat_map(|report| report.subgraph.nodes());
    let random = nodes.any(|node| node.domain().is_empty() && !node.is_deterministic());
    let mut worst = Verdict::Passed;
    for (name, want) in &set.outputs {
        match judge_output(&outputs[name.as_str()], want) {
            Verdict::Passed => {}
            _ if random => return Ok(Verdict::Random),
            Verdict::Rounded => worst = Verdict::Rounded,
            wrong => return Ok(wrong),
        }
    }
    Ok(worst)
}

/// Runs every case. None that the devices claim may fail or give a wrong answer.
fn run_all(devices: &str) -> (usize, BTreeMap<String, Verdict>) {
    let registry = Registry::new();
    let verdict = |case: &std::path::PathBuf| {
        let verdict = judge(case, &registry, devices).unwrap_or_else(|error| match error {
            Error::Unplaced { .. } | Error::Model(_) => Verdict::Refused,
            error => Verdict::Wrong(error.to_string()),
        });
        (case.file_name().unwrap().to_str().unwrap().to_string(), verdict)
    };
    let all: BTreeMap<_, _> = sorted_entries(&data("node"), "test_").iter().map(verdict).collect();
    let count = |verdict| all.values().filter(|&other| *other == verdict).count();
    let [passed, rounded, random, refused] =
        [Verdict::Passed, Verdict::Rounded, Verdict::Random, Verdict::Refused].map(count);
    println!(
        "{devices}: {passed} pass, {rounded} round differently, {random} are random, {refused} are refused"
    );
    let wrong: Vec<_> = all.iter().filter(|(_, v)| matches!(v, Verdict::Wrong(_))).collect();
    assert!(wrong.is_empty(), "{devices} claimed {wrong:#?}");
    (passed, all)
}

fn assert_matches_onnxruntime(devices: &str) {
    let (passed, all) = run_all(devices);
    let reference = std::fs::read_to_string(data("onnxruntime-passes.txt")).unwrap();
    assert!((1000..=passed).contains(&reference.lines().count()));
    let refused: Vec<_> = reference.lines().filter(|&case| all[case] == Verdict::Refused).collect();
    assert!(refused.is_empty(), "ONNX Runtime alone passes {refused:?}");
}

#[test]
#[ignore = "needs the node cases"]
fn on_tract() {
    assert!(run_all("tract").0 >= 938);
}

#[test]
#[ignore = "needs the node cases and ONNX Runtime"]
fn on_ort() {
    assert_matches_onnxruntime("ort");
}

#[test]
#[ignore = "needs the node cases and ONNX Runtime"]
fn on_tract_then_ort() {
    assert_matches_onnxruntime("tract,ort");
}

#[test]
#[ignore = "needs the node cases and WebGPU"]
fn on_webgpu_then_ort() {
    assert_matches_onnxruntime("webgpu,ort");
}
