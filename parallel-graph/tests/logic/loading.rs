use crate::assert_fails;
use crate::support::*;
use parallel_graph::{DType, Graph, Tensor};
use prost::Message;
use std::path::Path;

#[allow(dead_code)]
#[path = "../../src/onnx/proto.rs"]
mod proto;

/// `y = x + w`, with `w` changed as the file stores it.
fn with_weight(change: impl FnOnce(&mut proto::Tensor)) -> Vec<u8> {
    let graph = from_x().constant("w", &vector(&[1.0, 2.0])).node("Add", &["x", "w"], &["y"]);
    let mut model = proto::Model::decode(&*graph.output("y", DType::F32).into_onnx()).unwrap();
    change(&mut model.graph.as_mut().unwrap().initializer[0]);
    model.encode_to_vec()
}

fn load_external(
    folder: &Path,
    location: &str,
    offset: &str,
) -> Result<Graph, parallel_graph::Error> {
    let entry = |(key, value): (&str, &str)| proto::Entry { key: key.into(), value: value.into() };
    let model = with_weight(|weight| {
        (weight.raw_data, weight.data_location) = (None, proto::EXTERNAL);
        weight.external_data = [("location", location), ("offset", offset)].map(entry).into();
    });
    std::fs::write(folder.join("model.onnx"), model).unwrap();
    Graph::load(folder.join("model.onnx"))
}

#[test]
fn every_truncation_is_refused() {
    let bytes = with_weight(|_| {});
    Graph::from_bytes(&bytes).unwrap();
    for len in 0..bytes.len() {
        assert_fails(Graph::from_bytes(&bytes[..len]), &["truncated"]);
    }
}

#[test]
fn a_corrupt_model_never_panics() {
    let (bytes, (registry, _)) = (with_weight(|_| {}), registry());
    let mut rng = fastrand::Rng::with_seed(3);
    let mut loaded = 0;
    for _ in 0..5000 {
        let mut bytes = bytes.clone();
        let at = rng.usize(..bytes.len());
        bytes[at] = rng.u8(..);
        if let Ok(graph) = Graph::from_bytes(&bytes) {
            loaded += 1;
            drop(on(graph, "host").build(&registry).unwrap().prepare(with_x(&[1.0, 2.0])));
        }
    }
    assert!(loaded > 100);
}

#[test]
fn a_cycle_is_refused_by_a_node_on_it() {
    let graph = from_x().node("Neg", &["a"], &["after"]).node("Add", &["x", "a"], &["a"]);
    assert_fails(graph.build(), &["cycle", "`a`"]);
}

#[test]
fn undefined_and_redefined_values_are_refused() {
    assert_fails(from_x().node("Neg", &["z"], &["y"]).build(), &["`y`", "`z`", "undefined"]);
    assert_fails(from_x().node("Neg", &["x"], &["x"]).build(), &["`x`", "twice"]);
    assert_fails(from_x().output("y", DType::F32).build(), &["`y`"]);
}

#[test]
fn oversized_models_are_refused_unread() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(3 << 30).unwrap();
    assert_fails(Graph::load(file.path()), &["2 GiB"]);
    for dims in [vec![1 << 40], vec![1 << 40, 1 << 40], vec![-1]] {
        assert_fails(Graph::from_bytes(&with_weight(|w| w.dims = dims)), &["tensor `w`"]);
    }
    assert!(Tensor::zeros(DType::F32, &[1 << 55]).is_err());
}

#[test]
fn external_data_is_read_only_from_the_models_folder() {
    let root = tempfile::tempdir().unwrap();
    let (folder, outside) = (root.path().join("model"), root.path().join("outside"));
    std::fs::create_dir(&folder).unwrap();
    for path in [&folder.join("weights"), &outside] {
        std::fs::write(path, vector(&[0.0, 10.0, 20.0]).as_bytes()).unwrap();
    }
    let model = on(load_external(&folder, "weights", "4").unwrap(), "host").build(&registry().0);
    assert_eq!(floats(&model.unwrap().run(with_x(&[1.0, 2.0])).unwrap(), "y"), [11.0, 22.0]);

    assert_fails(load_external(&folder, "weights", "8"), &["takes 8 bytes", "gives it 4"]);
    assert_fails(load_external(&folder, "missing", "0"), &["`missing`"]);
    for location in ["../outside", outside.to_str().unwrap()] {
        assert_fails(load_external(&folder, location, "0"), &["outside the model's folder"]);
    }
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(&outside, folder.join("link")).unwrap();
        assert_fails(load_external(&folder, "link", "0"), &["outside the model's folder"]);
    }
    assert_fails(
        Graph::from_bytes(&std::fs::read(folder.join("model.onnx")).unwrap()),
        &["by path"],
    );
}

#[test]
fn an_opset_newer_than_the_known_ones_is_refused() {
    parallel_graph::GraphBuilder::new(28).build().unwrap();
    assert_fails(
        parallel_graph::GraphBuilder::new(29).build(),
        &["opset 29 of ai.onnx", "newest known is 28"],
    );
}

#[test]
fn a_graph_gives_its_nodes_and_the_types_and_shapes_of_its_outputs() {
    // A saved subgraph declares the shapes of its outputs.
    let model = on(chain(&["Neg", "Abs"]), "host").build(&registry().0).unwrap();
    let saved = model.placement(with_x(&[0.0; 3])).unwrap().subgraphs()[0].to_onnx();
    let graph = Graph::from_bytes(&saved).unwrap();
    let [y] = graph.declared_outputs() else { panic!() };
    let shape = [parallel_graph::Dim::Fixed(3)];
    assert_eq!((y.name(), y.dtype(), y.shape()), ("y", Some(DType::F32), Some(&shape[..])));
    let nodes = Vec::from_iter(graph.nodes().map(|node| format!("{node:?}")));
    assert_eq!(nodes, ["v0 = Neg(f32[..])", "y = Abs(?[..])"]);
}
