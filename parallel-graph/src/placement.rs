//! The outcome of placing and splitting, for people to look at.

use crate::layout::Layout;
use crate::{Error, Node, Subgraph, Value};
use std::fmt;
use std::path::Path;
use std::sync::Arc;

/// Which nodes run where for one set of input types and shapes, from
/// [`Model::placement`](crate::Model::placement).
/// Nodes that were folded, or that no requested output needs, are in no subgraph.
#[derive(Clone, Debug)]
pub struct Placement {
    subgraphs: Vec<Arc<Subgraph>>,
    ends: Vec<End>,
}

/// An input or output of the request.
#[derive(Clone, Debug)]
struct End {
    value: Value,
    is_output: bool,
}

impl Placement {
    pub(crate) fn new(layout: Layout) -> Self {
        let slots = layout.slots.into_iter();
        let ends =
            slots.filter(|s| s.is_output || s.producer.is_none() && s.value.constant.is_none());
        Self {
            subgraphs: layout.stages.into_iter().map(|stage| stage.subgraph).collect(),
            ends: ends.map(|slot| End { value: slot.value, is_output: slot.is_output }).collect(),
        }
    }

    /// The subgraphs, in dependency order.
    pub fn subgraphs(&self) -> &[Arc<Subgraph>] {
        &self.subgraphs
    }

    /// The device that runs the node of this name, if it runs at all.
    pub fn device_of(&self, node: &str) -> Option<&str> {
        let mut subgraphs = self.subgraphs.iter();
        let subgraph = subgraphs.find(|subgraph| subgraph.nodes.iter().any(|n| n.name() == node));
        Some(subgraph?.device())
    }

    /// The placement in Graphviz's DOT: a box per subgraph, a colour per device.
    pub fn to_dot(&self) -> String {
        Dot(self).to_string()
    }

    /// Writes each subgraph as `subgraph_N.onnx` into a folder, which is created if need be.
    pub fn save_subgraphs(&self, folder: impl AsRef<Path>) -> Result<(), Error> {
        let folder = folder.as_ref();
        std::fs::create_dir_all(folder).map_err(Error::io(folder))?;
        let save = |s: &Arc<Subgraph>| s.save(folder.join(format!("subgraph_{}.onnx", s.index)));
        self.subgraphs.iter().try_for_each(save)
    }
}

struct Dot<'a>(&'a Placement);

impl fmt::Display for Dot<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Placement { subgraphs, ends } = self.0;
        // Vertices are named by number, so the model's own names appear only in quoted labels.
        let id = |node: &Node| format!("n{}", node.writes().next().map_or(0, |value| value.id));
        let mut source = foldhash::HashMap::default();
        writeln!(f, "digraph placement {{\n  node [shape=box];")?;
        for End { value, .. } in ends {
            writeln!(f, "  v{} [shape=ellipse, label=\"{}\"];", value.id, Text(&value.name))?;
            source.insert(value.id, format!("v{}", value.id));
        }
        let mut devices = Vec::new();
        for subgraph in subgraphs {
            let (index, device) = (subgraph.index, subgraph.device());
            if !devices.contains(&device) {
                devices.push(device);
            }
            // Steps of the golden ratio keep any number of hues apart.
            let rank = devices.iter().take_while(|&&other| other != device).count();
            let hue = (0.58 + 0.618 * rank as f64).fract();
            writeln!(f, "  subgraph cluster_{index} {{\n    label=\"{index}: {}\";", Text(device))?;
            writeln!(f, "    node [style=filled, fillcolor=\"{hue:.3} 0.35 1\"];")?;
            for node in &subgraph.nodes {
                let (name, op) = (Text(node.name()), Text(node.op()));
                writeln!(f, "    {} [label=\"{op}\\n{name}\"];", id(node))?;
                source.extend(node.writes().map(|value| (value.id, id(node))));
            }
            writeln!(f, "  }}")?;
        }
        let nodes = subgraphs.iter().flat_map(|subgraph| &subgraph.nodes);
        let reads = nodes.flat_map(|node| node.reads().map(move |value| (value, id(node))));
        let outputs = ends.iter().filter(|end| end.is_output);
        for (value, to) in
            reads.chain(outputs.map(|end| (&end.value, format!("v{}", end.value.id))))
        {
            if let Some(from) = source.get(&value.id).filter(|from| **from != to) {
                writeln!(f, "  {from} -> {to} [label=\"{}\"];", value.fact)?;
            }
        }
        writeln!(f, "}}")
    }
}

/// Text inside a quoted DOT label, where backslashes and `&` would otherwise be interpreted.
struct Text<'a>(&'a str);

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '"' | '\\' => write!(f, "\\{c}"),
            '&' => f.write_str("&amp;"),
            _ if c.is_control() => write!(f, "\\{}", c.escape_debug()),
            _ => write!(f, "{c}"),
        })
    }
}
