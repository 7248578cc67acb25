//! Finds out whether an engine takes a node by giving it a model of that node alone.

use crate::sync::lock;
use crate::{Node, Subgraph, Value};
use foldhash::HashMap;
use prost::Message;
use std::sync::Mutex;

/// The domains whose ops the engines implement.
pub(super) const ENGINE_DOMAINS: [&str; 4] = ["", "ai.onnx", "ai.onnx.ml", "com.microsoft"];

/// The answers so far, by the kind of node: all but its names, lengths and constants' contents.
#[derive(Default)]
pub(super) struct Probes(Mutex<HashMap<Vec<u8>, bool>>);

impl Probes {
    /// `probe` gives `None` for a refusal that may not hold for other nodes of the kind.
    pub fn ask(&self, node: &Node, probe: impl FnOnce(Subgraph) -> Option<bool>) -> bool {
        let kind = kind(node);
        if let Some(&answer) = lock(&self.0).get(&kind) {
            return answer;
        }
        let answer = probe(Subgraph::new(vec![node.clone()], |_| true, |_| true));
        // What a body needs depends on the values that it reads.
        let general = answer.filter(|_| node.proto.bodies().next().is_none());
        lock(&self.0).extend(general.map(|answer| (kind, answer)));
        answer == Some(true)
    }
}

fn kind(node: &Node) -> Vec<u8> {
    let describe = |value: Option<&Value>| {
        value.map_or([0; 3], |Value { fact, constant, .. }| {
            let rank = fact.shape().map_or(0, |shape| shape.len() + 1);
            [1 + usize::from(constant.is_some()), fact.dtype.map_or(0, |t| t as usize), rank]
        })
    };
    let counts = [node.inputs.len(), node.outputs.len(), node.captures.len()];
    let operands = node.inputs.iter().chain(&node.outputs).map(Option::as_ref);
    let operands = operands.chain(node.captures.iter().map(Some)).flat_map(describe);
    // Only a function's own model says what it does.
    let functions = if node.domain().is_empty() { &[] } else { &*node.header.functions };

    let mut kind = format!("{:?}{:?}{}:", node.domain(), node.op(), node.opset()).into_bytes();
    kind.extend(counts.into_iter().chain(operands).flat_map(usize::to_ne_bytes));
    kind.extend(node.proto.attribute.iter().flat_map(Message::encode_length_delimited_to_vec));
    kind.extend(functions.iter().flat_map(Message::encode_length_delimited_to_vec));
    kind
}
