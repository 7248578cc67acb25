//! Random graphs of element-wise ops, and their results worked out without the crate.

use super::{OPS, apply, floats, on, vector};
use fastrand::Rng;
use parallel_graph::{DType, GraphBuilder, Registry, Request, Tensor};

/// Above what is folded, so that nodes of constants alone reach a device too.
const LEN: usize = 300;
const INPUTS: usize = 3;

/// Its values are `v0`, `v1` and so on: the inputs, one weight, then the nodes.
pub struct RandomGraph {
    weight: Tensor,
    /// An index into [`OPS`], and two earlier values.
    nodes: Vec<(usize, usize, usize)>,
}

fn name(value: usize) -> String {
    format!("v{value}")
}

/// Signs and zeros keep every sum and product exact, however an engine orders them.
fn noise(rng: &mut Rng) -> Vec<f32> {
    (0..LEN).map(|_| rng.i8(-1..=1).into()).collect()
}

impl RandomGraph {
    fn new(rng: &mut Rng) -> Self {
        let mut bounds = vec![1u32; INPUTS + 1];
        let mut nodes = Vec::new();
        for _ in 0..rng.usize(1..25) {
            let (op, a, b) =
                (rng.usize(..OPS.len()), rng.usize(..bounds.len()), rng.usize(..bounds.len()));
            let bound = (bounds[a] + bounds[b]).max(bounds[a] * bounds[b]);
            if bound < 1 << 12 {
                nodes.push((op, a, b));
                bounds.push(bound);
            }
        }
        Self { weight: vector(&noise(rng)), nodes }
    }

    /// The file lists the nodes in any order.
    fn builder(&self, rng: &mut Rng) -> GraphBuilder {
        let mut graph = GraphBuilder::new(17).constant(&name(INPUTS), &self.weight);
        for input in 0..INPUTS {
            graph = graph.input(&name(input), DType::F32, &["n"]);
        }
        let mut nodes: Vec<_> = self.nodes.iter().zip(INPUTS + 1..).collect();
        rng.shuffle(&mut nodes);
        for (&(op, a, b), value) in nodes {
            let operands = [&*name(a), &*name(b)];
            graph = graph.node(OPS[op].0, &operands[..1 + op / 3], &[&name(value)]);
        }
        graph
    }

    fn evaluate(&self, inputs: &[Tensor]) -> Vec<Vec<f32>> {
        let given = inputs.iter().chain([&self.weight]);
        let mut values: Vec<_> = given.map(|t| t.as_slice().unwrap().to_vec()).collect();
        for &(op, a, b) in &self.nodes {
            values.push(apply(OPS[op].1, &values[a], &values[b]));
        }
        values
    }

    /// Pins each node to one of `devices`, then makes requests in which each input is kept,
    /// overwritten, replaced or borrowed.
    pub fn check(
        seed: u64,
        registry: &Registry,
        devices: &[&str],
        manager: &parallel::ExecutorManager,
    ) {
        let rng = &mut Rng::with_seed(seed);
        let graph = Self::new(rng);
        let values = INPUTS + 1 + graph.nodes.len();
        let mut builder =
            on(graph.builder(rng).build().unwrap(), devices[0]).manager(manager.clone());
        for node in INPUTS + 1..values {
            builder = builder.pin_node(&name(node), rng.choice(devices).unwrap());
        }
        let model = builder.build(registry).unwrap();

        let wanted: Vec<_> = (0..values).filter(|_| rng.f32() < 0.3).chain([values - 1]).collect();
        let buffered = rng.usize(..values);
        let mut inputs: Vec<_> = (0..INPUTS).map(|_| vector(&noise(rng))).collect();
        for _ in 0..6 {
            for input in &mut inputs {
                match rng.u8(..6) {
                    0 => input.as_mut_slice().unwrap().copy_from_slice(&noise(rng)),
                    1 => *input = vector(&noise(rng)),
                    _ => {}
                }
            }
            let mut request = Request::new().outputs(wanted.iter().copied().map(name));
            for (index, input) in inputs.iter().enumerate() {
                let borrowed =
                    parallel_graph::TensorView::new(&[LEN], input.as_slice::<f32>().unwrap());
                let view = if rng.u8(..8) == 0 { borrowed.unwrap() } else { input.view() };
                request = request.input_view(&name(index), view);
            }
            let mut buffer = [f32::NAN; LEN];
            let outputs = model.run(request.output_buffer(&name(buffered), &mut buffer)).unwrap();
            let expected = graph.evaluate(&inputs);
            assert_eq!(buffer[..], expected[buffered], "seed {seed}");
            for &value in wanted.iter().filter(|&&value| value != buffered) {
                assert_eq!(floats(&outputs, &name(value)), expected[value], "seed {seed}");
            }
        }
    }
}
