//! Finds the node at which two placements of a model start to disagree.

use crate::graph::ValueId;
use crate::model::Shared;
use crate::run::Bound;
use crate::{DType, Element, Error, Model, Node, Outputs, Request, Tensor, bf16, f16};
use foldhash::HashSet;
use std::fmt;

/// The first value that two placements disagree on, from [`Model::compare`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Disagreement {
    /// The node that computes it.
    pub node: Node,
    /// The value's name.
    pub value: String,
    /// The device that ran the node: in this model, and in the other placement.
    pub devices: [String; 2],
    /// What each of them gave.
    pub tensors: [Tensor; 2],
    /// How they differ, in words.
    pub difference: String,
}

impl fmt::Display for Disagreement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { node, value, devices: [ours, theirs], difference, .. } = self;
        let (name, op) = (node.name(), node.op());
        write!(f, "node `{name}` ({op}) gives another `{value}` on `{ours}` than on `{theirs}`: ")?;
        f.write_str(difference)
    }
}

impl Model {
    /// Runs a request on this model's devices and on another list of them, and returns the first
    /// node whose results differ by more than rounding. Pins do not apply to the other list.
    ///
    /// Floats may differ by a thousandth of their size plus a thousandth of that of the tensor's
    /// larger elements; ten and fifty times that if the model has f16 or bf16 values. What follows from a
    /// random op must agree only in type and shape. Every value of the model is in memory at once,
    /// and nothing is written to the request's output buffers. Rounding grows from node to node, so
    /// a few elements that differ a little, deep in a model, are no fault.
    ///
    /// ```no_run
    /// # fn check(model: parallel_graph::Model, request: parallel_graph::Request) {
    /// match model.compare(request, "ort").unwrap() {
    ///     Some(disagreement) => println!("{disagreement}"),
    ///     None => println!("the placements agree"),
    /// }
    /// # }
    /// ```
    pub fn compare(
        &self,
        request: Request<'_>,
        other_devices: &str,
    ) -> Result<Option<Disagreement>, Error> {
        let graph = &self.0.planner.graph.0;
        let request = request.bind(graph)?;
        let layout = self.layout(&request)?;
        let mut nodes: Vec<_> = layout.stages.iter().flat_map(|stage| &stage.nodes).collect();
        nodes.sort();
        let all: Vec<_> = self.graph().nodes().collect();
        let nodes: Vec<_> = nodes.into_iter().map(|&index| &all[index]).collect();
        let planned = layout.stages.iter().flat_map(|stage| &stage.subgraph.nodes);
        let tensors = planned.flat_map(Node::writes).filter(|value| !value.fact.container);

        let models = [self.0.twin(None)?, self.0.twin(Some(other_devices))?];
        // Asking for every value stops an engine from fusing nodes, so a wrong fusion shows only
        // in a second run, for the outputs alone.
        for outputs in [tensors.map(|value| value.id).collect(), request.outputs.clone()] {
            let run = |model: &Model| {
                let (inputs, outputs) = (request.inputs.clone(), Clone::clone(&outputs));
                model.run_bound(Bound { inputs, outputs, buffers: Vec::new() })
            };
            if let Some(found) = first_disagreement(&nodes, &[run(&models[0])?, run(&models[1])?]) {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }
}

impl Shared {
    /// A model with a cache of its own, on the same devices or on those of another list.
    fn twin(&self, devices: Option<&str>) -> Result<Model, Error> {
        let own = &self.planner.policy;
        let builder = Model::builder(self.planner.graph.clone()).manager(self.manager.clone());
        let policy = match devices {
            Some(list) => builder.clone().devices(list).policy(|name| {
                let known = own.devices.iter().find(|device| *device.name == *name);
                known.cloned().map_or_else(|| self.recipes.instance(name), Ok)
            })?,
            None => own.clone(),
        };
        Ok(builder.finish(policy, self.recipes.clone()))
    }
}

fn first_disagreement(nodes: &[&Node], runs: &[Outputs; 2]) -> Option<Disagreement> {
    let has = |dtype| runs[0].iter().any(|(_, tensor)| tensor.dtype() == dtype);
    let coarse =
        [(DType::BF16, 5e-2), (DType::F16, 1e-2)].into_iter().find(|(dtype, _)| has(*dtype));
    let tolerance = coarse.map_or(1e-3, |(_, tolerance)| tolerance);
    let mut random = HashSet::<ValueId>::default();
    for &node in nodes {
        if crate::node::is_random(&node.proto) || node.reads().any(|v| random.contains(&v.id)) {
            random.extend(node.writes().map(|value| value.id));
        }
        for value in node.writes() {
            let [Some(a), Some(b)] = runs.each_ref().map(|run| run.get(value.name())) else {
                continue;
            };
            let difference = if (a.dtype(), a.shape()) != (b.dtype(), b.shape()) {
                Some(format!("{a:?} against {b:?}"))
            } else {
                difference(a, b, tolerance).filter(|_| !random.contains(&value.id))
            };
            let Some(difference) = difference else { continue };
            let device = |run: &Outputs| {
                let mut subgraphs = run.reports().iter().map(|report| &report.subgraph);
                let writes = |node: &Node| node.writes().any(|own| own.id == value.id);
                subgraphs.find(|s| s.nodes.iter().any(writes)).map_or("", |s| s.device()).into()
            };
            return Some(Disagreement {
                node: node.clone(),
                value: value.name().into(),
                devices: runs.each_ref().map(device),
                tensors: [a.clone(), b.clone()],
                difference,
            });
        }
    }
    None
}

/// For tensors of one type and shape.
fn difference(a: &Tensor, b: &Tensor, tolerance: f64) -> Option<String> {
    let tolerance =
        if matches!(a.dtype(), DType::U8 | DType::I8 | DType::I32) { 0.0 } else { tolerance };
    let Some((a, b)) = numbers(a).zip(numbers(b)) else {
        return (a != b).then(|| format!("the elements of {a:?} are not all equal"));
    };
    // Masks stand for infinity with huge numbers, which say nothing of the others' size.
    let mut sizes: Vec<_> =
        b.iter().map(|x| x.abs()).filter(|x| x.is_normal() && *x < 1e8).collect();
    let rank = sizes.len() * 9 / 10;
    let large = match sizes.is_empty() {
        true => 0.0,
        false => *sizes.select_nth_unstable_by(rank, f64::total_cmp).1,
    };
    // The last term is for results that cancel to zero.
    let agree = |a: f64, b: f64| {
        a == b
            || a.is_nan() && b.is_nan()
            || b.is_finite() && (a - b).abs() <= tolerance * (b.abs() + large + 1e-3)
    };
    let mut wrong = (0..a.len()).filter(|&i| !agree(a[i], b[i]));
    let first = wrong.next()?;
    let (count, len, a, b) = (1 + wrong.count(), a.len(), a[first] as f32, b[first] as f32);
    Some(format!("{count} of {len} elements differ, first at {first}: {a} against {b}"))
}

fn numbers(tensor: &Tensor) -> Option<Vec<f64>> {
    fn read<T: Element + Into<f64>>(tensor: &Tensor) -> Option<Vec<f64>> {
        Some(tensor.as_slice::<T>().ok()?.iter().map(|&x| x.into()).collect())
    }
    [read::<f32>, read::<f64>, read::<f16>, read::<bf16>, read::<u8>, read::<i8>, read::<i32>]
        .iter()
        .find_map(|read| read(tensor))
}
