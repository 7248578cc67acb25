//! Keeps seeded random ops from repeating themselves.
//!
//! An engine starts each program from the node's seed, so every new plan would draw the numbers
//! that the first one drew. The first program keeps the model's seed, and later ones derive theirs.

use crate::graph::ValueId;
use crate::onnx::proto;
use crate::sync::lock;
use crate::{Node, Subgraph};
use foldhash::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex};

/// How often each seeded node has been compiled, by its first result.
#[derive(Default)]
pub(crate) struct Seeds(Mutex<HashMap<ValueId, u64>>);

impl Seeds {
    /// The subgraph to compile next.
    pub fn advance(&self, mut subgraph: Arc<Subgraph>) -> Arc<Subgraph> {
        let seeded = |node: &Node| has_seed(&node.proto);
        if subgraph.nodes.iter().any(seeded) {
            let mut counts = lock(&self.0);
            for node in Arc::make_mut(&mut subgraph).nodes.iter_mut().filter(|node| seeded(node)) {
                let count = counts.entry(node.writes().next().map_or(0, |v| v.id)).or_default();
                if *count > 0 {
                    reseed(Arc::make_mut(&mut node.proto), ("plan", *count));
                }
                *count += 1;
            }
        }
        subgraph
    }
}

fn has_seed(node: &proto::Node) -> bool {
    node.attribute("seed").is_some() || node.bodies().flat_map(|body| &body.node).any(has_seed)
}

/// Replaces the seeds of a node and its bodies by ones that follow from them and from `salt`.
pub(crate) fn reseed(node: &mut proto::Node, salt: impl Hash + Copy) {
    for attribute in &mut node.attribute {
        if attribute.name == "seed" {
            let mut hasher = DefaultHasher::new();
            (attribute.f.map(f32::to_bits), attribute.i, salt).hash(&mut hasher);
            // Whole and within an `i32` even once rounded, since ONNX Runtime casts it to that.
            let seed = hasher.finish() >> 34;
            match attribute.kind {
                proto::kind::INT => attribute.i = Some(seed as i64),
                _ => attribute.f = Some(seed as f32),
            }
        }
        let bodies = attribute.g.iter_mut().chain(&mut attribute.graphs);
        bodies.flat_map(|body| &mut body.node).for_each(|inner| reseed(inner, salt));
    }
}
