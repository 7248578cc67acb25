//! A device made of the user's closures.

use crate::call::{Argument, Output, Produced};
use crate::graph::ValueId;
use crate::node::has_op;
use crate::{
    BoxError, Call, DType, Device, Fact, Node, Program, Subgraph, Tensor, TensorView, Value,
};
use foldhash::HashMap;
use std::fmt;
use std::sync::Arc;

type Body = dyn Fn(&Node, &mut Call<'_>) -> Result<(), BoxError> + Send + Sync;
type Accepts = dyn Fn(&Node) -> bool + Send + Sync;
type Infers = dyn Fn(&Node) -> Option<Vec<Fact>> + Send + Sync;

/// A closure that computes a node. The call's inputs and outputs are the node's, in order.
///
/// It runs on its device's executor, so `parallel` loops inside it use that executor's threads.
#[derive(Clone)]
#[must_use]
pub struct Kernel {
    body: Arc<Body>,
    accepts: Arc<Accepts>,
    infers: Arc<Infers>,
    deterministic: bool,
    any_shape: bool,
}

impl Kernel {
    /// A kernel for operands of any type but f16, which it gets as f32.
    pub fn new(
        body: impl Fn(&Node, &mut Call<'_>) -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> Self {
        Self {
            body: Arc::new(body),
            accepts: Arc::new(|node| !crate::widen::has_f16(node)),
            infers: Arc::new(|_| None),
            deterministic: false,
            any_shape: false,
        }
    }

    /// Takes exactly the nodes that pass this test, leaving the rest to other devices.
    pub fn accepts(mut self, test: impl Fn(&Node) -> bool + Send + Sync + 'static) -> Self {
        self.accepts = Arc::new(test);
        self
    }

    /// Tells the types and shapes of a custom op's results; see [`Device::infer`]. Without it they
    /// come from the run, except that an f16 first operand is taken to mean f16 results.
    pub fn infers(
        mut self,
        rule: impl Fn(&Node) -> Option<Vec<Fact>> + Send + Sync + 'static,
    ) -> Self {
        self.infers = Arc::new(rule);
        self
    }

    /// Promises that the results depend on the node and its inputs alone, so they can be reused.
    pub fn deterministic(mut self) -> Self {
        self.deterministic = true;
        self
    }

    /// Promises that the kernel and its rules take shapes from the call, never from the node, so
    /// that one plan can serve every shape. A kernel for a standard op may then also be offered the
    /// integer arithmetic on shapes that a specialised plan folds away.
    pub fn any_shape(mut self) -> Self {
        self.any_shape = true;
        self
    }
}

/// A host device made of [`Kernel`]s. See the [crate's example](crate).
#[derive(Clone, Default)]
#[must_use]
pub struct Kernels {
    by_op: Vec<(String, Kernel)>,
    by_node: HashMap<String, Kernel>,
}

impl Kernels {
    /// A device that supports nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a kernel for an op type, with or without its domain: `Relu`, `com.example.Scale`.
    pub fn op(mut self, op: &str, kernel: Kernel) -> Self {
        self.by_op.push((op.into(), kernel));
        self
    }

    /// Adds a kernel for the node of this name. It comes before any for the node's op type.
    pub fn node(mut self, name: &str, kernel: Kernel) -> Self {
        self.by_node.insert(name.into(), kernel);
        self
    }

    fn candidates(&self, node: &Node) -> impl Iterator<Item = &Kernel> {
        let by_op = self.by_op.iter().filter(|(op, _)| has_op(&node.proto, op));
        self.by_node.get(node.name()).into_iter().chain(by_op.map(|(_, kernel)| kernel))
    }

    fn find(&self, node: &Node) -> Option<&Kernel> {
        self.candidates(node).find(|kernel| (kernel.accepts)(node))
    }
}

impl Device for Kernels {
    fn supports(&self, node: &Node) -> bool {
        self.find(node).is_some()
    }

    fn runs_any_shape(&self, node: &Node) -> bool {
        self.candidates(node).all(|kernel| kernel.any_shape)
    }

    fn compile(&self, subgraph: &Subgraph) -> Result<Box<dyn Program>, BoxError> {
        let mut last_read = HashMap::default();
        let mut steps = Vec::new();
        for (index, node) in subgraph.nodes.iter().enumerate() {
            let kernel = self.find(node).ok_or_else(|| format!("no kernel takes {node:?}"))?;
            last_read.extend(node.values().map(|value| (value.id, index)));
            steps.push((node.clone(), kernel.body.clone()));
        }
        let positions = |values: &[Value]| values.iter().map(|v| v.id).zip(0..).collect();
        Ok(Box::new(Steps {
            steps,
            last_read,
            inputs: positions(&subgraph.inputs),
            outputs: positions(&subgraph.outputs),
        }))
    }

    fn is_thread_safe(&self) -> bool {
        true
    }

    fn is_deterministic(&self, node: &Node) -> bool {
        self.find(node).is_some_and(|kernel| kernel.deterministic)
    }

    fn infer(&self, node: &Node) -> Option<Vec<Fact>> {
        // A kernel that gets f16 as f32 answers in f32, which would otherwise pass for the type.
        let assume_f16 = || {
            self.candidates(node).next()?;
            let half = node.input(0)?.fact.dtype.filter(|&dtype| dtype == DType::F16)?;
            let dtype = |output: &Option<Value>| output.as_ref()?.fact.dtype.or(Some(half));
            Some(node.outputs.iter().map(|output| Fact::new(dtype(output), None)).collect())
        };
        self.candidates(node).find_map(|kernel| (kernel.infers)(node)).or_else(assume_f16)
    }
}

struct Steps {
    steps: Vec<(Node, Arc<Body>)>,
    /// The last step that touches each value.
    last_read: HashMap<ValueId, usize>,
    /// The position of each of the subgraph's inputs and outputs.
    inputs: HashMap<ValueId, usize>,
    outputs: HashMap<ValueId, usize>,
}

impl Program for Steps {
    fn run(&self, call: &mut Call<'_>) -> Result<(), BoxError> {
        let mut live = HashMap::default();
        for (index, (node, _)) in self.steps.iter().enumerate() {
            let failed = |cause| format!("node `{}` ({}): {cause}", node.name(), node.op());
            crate::error::catch(|| self.step(index, call, &mut live)).map_err(failed)?;
            for value in node.values().filter(|value| self.last_read[&value.id] == index) {
                live.remove(&value.id);
            }
        }
        Ok(())
    }
}

impl Steps {
    fn step(
        &self,
        index: usize,
        call: &mut Call<'_>,
        live: &mut HashMap<ValueId, Tensor>,
    ) -> Result<(), BoxError> {
        let (node, body) = &self.steps[index];
        let mut inputs = Vec::new();
        for value in &node.inputs {
            let Some(value) = value else {
                inputs.push(Argument::Absent);
                continue;
            };
            inputs.push(Argument::Host(match value.constant().or(live.get(&value.id)) {
                Some(tensor) => TensorView::from(tensor),
                None => call.input(self.inputs[&value.id])?,
            }));
        }
        // A result that no later step reads may go straight to the caller's buffer.
        let direct = |value: &Option<Value>| {
            let id = value.as_ref()?.id;
            self.outputs.get(&id).copied().filter(|_| self.last_read[&id] == index)
        };
        let take = |value| direct(value).map(|i| std::mem::take(&mut call.outputs[i]));
        let mut taken: Vec<_> =
            node.outputs.iter().map(take).map(Option::unwrap_or_default).collect();
        let mut inner = Call::new(inputs, taken.iter_mut().map(Output::reborrow).collect());
        body(node, &mut inner)?;

        let results: Vec<_> = inner.outputs.into_iter().map(|output| output.result).collect();
        drop(inner.inputs);
        for (value, result) in node.outputs.iter().zip(results) {
            let Some(value) = value else { continue };
            let result = result.ok_or_else(|| format!("it did not set output `{}`", value.name))?;
            match &result {
                Produced::Host(tensor) => drop(live.insert(value.id, tensor.clone())),
                Produced::InPlace(..) => {}
                Produced::Device(..) => return Err("a kernel's outputs must be on the host".into()),
            }
            if let Some(&position) = self.outputs.get(&value.id) {
                call.outputs[position].result = Some(result);
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kernel").field("deterministic", &self.deterministic).finish_non_exhaustive()
    }
}

impl fmt::Debug for Kernels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ops = self.by_op.iter().map(|(op, _)| op);
        f.debug_set().entries(ops).entries(self.by_node.keys()).finish()
    }
}
