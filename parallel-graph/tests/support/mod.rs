//! Small graphs and devices that need no engine.
#![allow(dead_code, reason = "each test binary uses a part")]

mod random;
mod remote;

#[allow(unused_imports)]
pub use random::RandomGraph;
#[allow(unused_imports)]
pub use remote::{Counts, Remote};

use parallel_graph::{
    DType, Graph, GraphBuilder, Kernel, Kernels, Model, ModelBuilder, Outputs, Registry, Report,
    Request, Tensor,
};

pub fn vector(values: &[f32]) -> Tensor {
    Tensor::new(&[values.len()], values).unwrap()
}

pub fn ints(values: &[i64]) -> Tensor {
    Tensor::new(&[values.len()], values).unwrap()
}

pub fn floats<'a>(outputs: &'a Outputs, name: &str) -> &'a [f32] {
    outputs[name].as_slice().unwrap()
}

pub fn with_x(values: &[f32]) -> Request<'static> {
    Request::new().input("x", vector(values))
}

pub fn total(outputs: &Outputs, figure: fn(&Report) -> usize) -> usize {
    outputs.reports().iter().map(figure).sum()
}

/// A graph with the input `x`, a list of f32 of any length.
pub fn from_x() -> GraphBuilder {
    GraphBuilder::new(17).input("x", DType::F32, &["n"])
}

/// `x` through each op in turn. The results, and so the nodes, are `v0`, `v1` and so on to `y`.
pub fn chain(ops: &[&str]) -> Graph {
    let name = |i: usize| {
        if i + 1 == ops.len() { "y".into() } else { format!("v{i}") }
    };
    let link = |graph: GraphBuilder, (i, op): (usize, &&str)| {
        graph.node(op, &[&i.checked_sub(1).map_or("x".into(), name)], &[&name(i)])
    };
    ops.iter().enumerate().fold(from_x(), link).output("y", DType::F32).build().unwrap()
}

pub type Op = fn(f32, f32) -> f32;

/// The element-wise ops that the test devices have. A unary one ignores its second argument.
pub const OPS: [(&str, Op); 6] = [
    ("Neg", |a, _| -a),
    ("Abs", |a, _| a.abs()),
    ("Relu", |a, _| a.max(0.0)),
    ("Add", |a, b| a + b),
    ("Sub", |a, b| a - b),
    ("Mul", |a, b| a * b),
];

pub fn apply(op: Op, a: &[f32], b: &[f32]) -> Vec<f32> {
    a.iter().zip(b.iter().cycle()).map(|(&a, &b)| op(a, b)).collect()
}

/// An element-wise kernel that calls `before` with its first operand.
pub fn kernel(op: Op, before: impl Fn(&[f32]) + Send + Sync + 'static) -> Kernel {
    let kernel = Kernel::new(move |node, call| {
        let (a, b) = (call.input(0)?, call.input(node.inputs().len() - 1)?);
        before(a.as_slice()?);
        let result = apply(op, a.as_slice()?, b.as_slice()?);
        call.output(0, DType::F32, a.shape())?.into_slice()?.copy_from_slice(&result);
        Ok(())
    });
    kernel.deterministic()
}

/// A host device for these of [`OPS`].
pub fn kernels(ops: &[&str]) -> Kernels {
    let chosen = OPS.into_iter().filter(|(name, _)| ops.contains(name));
    chosen.fold(Kernels::new(), |all, (name, op)| all.op(name, kernel(op, |_| {})))
}

/// A registry with `host` and `remote`, which both have all of [`OPS`].
pub fn registry() -> (Registry, std::sync::Arc<Counts>) {
    let (mut registry, remote) = (Registry::new(), Remote::default());
    let counts = remote.counts.clone();
    registry.insert("host", kernels(&OPS.map(|(name, _)| name))).insert("remote", remote);
    (registry, counts)
}

/// A model on executors of its own, so that tests which block one do not meet.
pub fn on(graph: Graph, devices: &str) -> ModelBuilder {
    Model::builder(graph).devices(devices).manager(parallel::ExecutorManager::new())
}
