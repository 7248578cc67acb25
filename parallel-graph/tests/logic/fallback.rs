//! A device that accepts nodes and then fails to compile them.

use crate::assert_fails;
use crate::support::*;
use parallel_graph::{
    BoxError, DType, Device, Fact, Graph, Kernel, Kernels, Node, Outputs, Program, Registry,
    Subgraph,
};

/// Fails to compile `Abs` for two elements.
struct Brittle(Kernels);

impl Device for Brittle {
    fn supports(&self, node: &Node) -> bool {
        self.0.supports(node)
    }

    fn compile(&self, subgraph: &Subgraph) -> Result<Box<dyn Program>, BoxError> {
        let has_abs = subgraph.nodes().iter().any(|node| node.op() == "Abs");
        if has_abs && subgraph.inputs()[0].fact().shape() == Some(&[2]) {
            return Err("not for two".into());
        }
        self.0.compile(subgraph)
    }
}

fn with_brittle() -> Registry {
    let positive = Kernel::new(|_, call| {
        let x = call.input(0)?.as_slice::<f32>()?;
        call.set_output(0, vector(&Vec::from_iter(x.iter().copied().filter(|&x| x > 0.0))))
    });
    let positive = positive.infers(|_| Some(vec![Fact::new(Some(DType::F32), None)]));
    let mut registry = registry().0;
    registry.insert("brittle", Brittle(kernels(&["Neg", "Abs"]))).insert("abs", kernels(&["Abs"]));
    registry.insert("filter", Kernels::new().op("Positive", positive));
    registry
}

fn devices(outputs: &Outputs) -> Vec<&str> {
    outputs.reports().iter().map(|report| report.subgraph.device()).collect()
}

#[test]
fn its_nodes_go_to_the_next_device_whatever_came_before() {
    for lens in [[1, 2, 1, 2], [2, 1, 2, 1]] {
        let model = on(chain(&["Neg", "Abs"]), "brittle,host").build(&with_brittle()).unwrap();
        for len in lens {
            let outputs = model.submit(with_x(&vec![3.0; len])).wait().unwrap();
            assert_eq!(floats(&outputs, "y"), vec![3.0; len]);
            assert_eq!(devices(&outputs), [["brittle", "host"][len - 1]]);
        }
        assert_eq!(model.cache_stats().misses, 2);
    }
}

#[test]
fn nodes_that_no_later_device_takes_stay() {
    let model = on(chain(&["Neg", "Abs"]), "brittle,abs").build(&with_brittle()).unwrap();
    assert_eq!(devices(&model.run(with_x(&[1.0; 2])).unwrap()), ["brittle", "abs"]);
}

#[test]
fn the_error_stands_where_the_nodes_cannot_move() {
    let pinned = on(chain(&["Abs"]), "brittle,host").pin_op("Abs", "brittle");
    for builder in [on(chain(&["Abs"]), "brittle"), on(chain(&["Abs"]), "brittle,filter"), pinned] {
        let model = builder.build(&with_brittle()).unwrap();
        assert_fails(model.run(with_x(&[1.0; 2])), &["`brittle`", "not for two"]);
    }
}

#[test]
fn a_failure_on_a_shape_from_the_run_moves_that_request_alone() {
    let graph = chain(&["test.Positive", "Abs"]);
    let model = on(graph, "filter,brittle,host").build(&with_brittle()).unwrap();
    for (x, device) in [([1.0, 2.0, 0.0], "host"), ([1.0, 0.0, 0.0], "brittle")].repeat(2) {
        let mut y = [0.0f32; 3];
        let outputs = model.run(with_x(&x).output_buffer("y", &mut y)).unwrap();
        assert_eq!((devices(&outputs), y), (vec!["filter", device], x));
    }
    assert_eq!(model.cache_stats().misses, 2);
}

#[test]
fn a_failing_subgraph_is_saved_once_even_if_the_next_device_runs_it() {
    for list in ["brittle", "brittle,host"] {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path().join("failures");
        let model = on(chain(&["Neg", "Abs"]), list).save_failures(&folder);
        let model = model.build(&with_brittle()).unwrap();
        model.run(with_x(&[1.0])).unwrap();
        assert!(!folder.exists());
        (0..2).for_each(|_| assert_eq!(model.run(with_x(&[1.0; 2])).is_ok(), list != "brittle"));
        let files = Vec::from_iter(folder.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        let [file] = &files[..] else { panic!("{files:?}") };
        assert_eq!(Graph::load(file).unwrap().nodes().len(), 2);
    }
}
