use crate::assert_fails;
use crate::support::*;
use parallel_graph::{Kernel, Kernels, Registry};

fn with_abs(abs: Op) -> Registry {
    let mut registry = registry().0;
    registry.insert("odd", Kernels::new().op("Abs", kernel(abs, |_| {})));
    registry
}

#[test]
fn the_first_node_that_disagrees_is_named() {
    // The registry is gone by then, and `remote` was never created.
    let model = on(chain(&["Neg", "Abs", "Neg"]), "odd,host").build(&with_abs(|x, _| x)).unwrap();
    let found = model.compare(with_x(&[-1.0, 2.0]), "remote").unwrap().unwrap();
    assert_eq!(
        found.to_string(),
        "node `v1` (Abs) gives another `v1` on `odd` than on `remote`: \
         1 of 2 elements differ, first at 1: -2 against 2"
    );
    assert_eq!(found.tensors, [vector(&[1.0, -2.0]), vector(&[1.0, 2.0])]);
    assert!(model.compare(with_x(&[-1.0]), "host").unwrap().is_none());
    assert_fails(model.compare(with_x(&[1.0]), "gpu"), &["`gpu`"]);
    assert_eq!(model.cache_stats().plans, 0);
}

#[test]
fn rounding_is_no_disagreement_but_a_lost_nan_is() {
    let differs = |abs: Op, x: f32| {
        let model = on(chain(&["Abs"]), "odd").build(&with_abs(abs)).unwrap();
        model.compare(with_x(&[x, 1e30, 1.0]), "host").unwrap().is_some()
    };
    assert!(!differs(|x, _| x.abs() * 1.00001, f32::NAN));
    assert!(differs(|x, _| x.abs().max(0.0), f32::NAN));
    assert!(differs(|x, _| x.abs() + 0.1, 1.0));
}

#[test]
fn a_random_op_excuses_its_values_but_not_its_shape() {
    let mut registry = registry().0;
    for (name, values) in [("a", &[1.0f32][..]), ("b", &[2.0]), ("c", &[1.0, 1.0])] {
        let draw = Kernel::new(move |_, call| call.set_output(0, vector(values)));
        registry.insert(name, Kernels::new().op("Multinomial", draw.clone()).op("Neg", draw));
    }
    let graph = from_x().node("test.Multinomial", &["x"], &["a"]).node("Neg", &["a"], &["y"]);
    let model = on(graph.build().unwrap(), "a").build(&registry).unwrap();
    let compare = |other| model.compare(with_x(&[0.0]).outputs(["y"]), other).unwrap();
    assert!(compare("b").is_none());
    assert_eq!(compare("c").unwrap().difference, "f32[1] against f32[2]");
}
