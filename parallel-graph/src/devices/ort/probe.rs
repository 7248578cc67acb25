//! Finds out whether ONNX Runtime has a kernel for a node by giving it a model of that node alone.
//!
//! The model has none of the node's names or constants, and is itself the key of the answer.
//! So an answer holds for every node that it is reused for, whichever came first.

use crate::onnx::proto;
use crate::sync::lock;
use crate::{BoxError, Dim, Node, Subgraph};
use foldhash::HashMap;
use prost::Message;
use std::sync::{Arc, Mutex};

/// The answers are dropped when their models take this much memory.
const MAX_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(super) struct Probes(Mutex<(Answers, usize)>);

type Answers = HashMap<Vec<u8>, Result<(), String>>;

/// How much of the operands' shapes a probe shows.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Detail {
    Nothing,
    Ranks,
    Lengths,
}

/// Whether a model of this node alone can be written.
pub(super) fn can_probe(node: &Node) -> bool {
    node.reads().all(|value| value.fact.dtype.is_some())
        && node.values().all(|value| !value.fact.container)
}

impl Probes {
    /// `open` tries to load a model.
    pub fn ask(
        &self,
        node: &Node,
        detail: Detail,
        open: impl FnOnce(&[u8]) -> Result<(), BoxError>,
    ) -> Result<(), String> {
        let model = anonymous(node, detail).encode_to_vec();
        if let Some(answer) = lock(&self.0).0.get(&model) {
            return answer.clone();
        }
        let answer = open(&model).map_err(|cause| cause.to_string());
        let (answers, bytes) = &mut *lock(&self.0);
        if *bytes > MAX_BYTES {
            (*answers, *bytes) = Default::default();
        }
        *bytes += model.len();
        answers.insert(model, answer.clone());
        answer
    }
}

fn anonymous(node: &Node, detail: Detail) -> proto::Model {
    let mut node = node.clone();
    let proto = Arc::make_mut(&mut node.proto);
    proto.name.clear();
    let values = node.inputs.iter_mut().chain(&mut node.outputs);
    let names = proto.input.iter_mut().chain(&mut proto.output);
    for (position, (value, name)) in values.zip(names).enumerate() {
        let Some(value) = value else { continue };
        *name = format!("operand {position}");
        (value.id, value.name) = (usize::MAX - position, name.as_str().into());
    }
    let operands = node.inputs.iter_mut().chain(&mut node.outputs).flatten();
    for value in operands.chain(&mut node.captures) {
        let shape = value.fact.shape.take_if(|_| detail != Detail::Lengths);
        let rank = shape.map(|shape| shape.len()).filter(|_| detail == Detail::Ranks);
        (value.axes, value.constant) = (rank.map(|rank| vec![Dim::Any; rank].into()), None);
    }
    // Only a function's own model says what it does.
    let calls = |inner: &proto::Node| node.header.functions.iter().any(|f| f.name == inner.op_type);
    let needs_functions = calls(&node.proto) || node.proto.bodies().next().is_some();
    let mut model = Subgraph::new(vec![node], |_| false, |_| true).to_proto(std::iter::empty());
    model.functions.retain(|_| needs_functions);
    model
}
