//! Gives each node to a device.

use crate::graph::Topology;
use crate::instance::Instance;
use crate::widen::{has_f16, widen};
use crate::{Device, Error, Fact, Node};
use std::sync::Arc;

/// Where a model's nodes may go.
pub(crate) struct Policy {
    /// The priority list, then the devices that only pins name.
    pub devices: Vec<Arc<Instance>>,
    pub listed: usize,
    /// By node, an index into `devices`.
    pub pins: Vec<Option<usize>>,
}

pub(crate) struct Placed {
    /// As the device sees it: widened, if it is.
    pub node: Node,
    pub device: usize,
    pub widened: bool,
    pub deterministic: bool,
}

impl Policy {
    fn ask<T>(&self, device: usize, question: impl FnOnce(&dyn Device) -> T) -> Result<T, Error> {
        let instance = &self.devices[device];
        instance.call(|device| Ok(question(device))).map_err(Error::device(&instance.name))
    }

    fn candidates(&self, index: usize) -> std::ops::Range<usize> {
        self.pins[index].map_or(0..self.listed, |device| device..device + 1)
    }

    /// What the first device with an opinion says of the results of the graph's node `index`.
    pub fn infer(&self, index: usize, node: &Node) -> Result<Vec<Fact>, Error> {
        let mut opinions = self.candidates(index).map(|d| self.ask(d, |d| d.infer(node)));
        opinions.find_map(Result::transpose).unwrap_or(Ok(Vec::new()))
    }

    /// Places nodes, each given with its index in the graph.
    pub fn place(&self, graph: &Topology, nodes: Vec<(usize, Node)>) -> Result<Vec<Placed>, Error> {
        let placed = nodes.into_iter().map(|(index, node)| self.place_one(graph, index, node));
        let mut placed = placed.collect::<Result<Vec<_>, _>>()?;
        // A device that needs one node widened gets all widened, or each change of type is a cut.
        let widens = self.widens(&placed);
        for placed in placed.iter_mut().filter(|placed| widens[placed.device]) {
            if let Some(wide) = self.widened_for(placed.device, &placed.node, graph)? {
                (placed.node, placed.widened) = (wide, true);
            }
        }
        Ok(placed)
    }

    /// By device, whether it got a widened node.
    pub fn widens(&self, placed: &[Placed]) -> Vec<bool> {
        let widens = |device| placed.iter().any(|p| p.widened && p.device == device);
        (0..self.devices.len()).map(widens).collect()
    }

    fn place_one(&self, graph: &Topology, index: usize, node: Node) -> Result<Placed, Error> {
        for device in self.candidates(index) {
            let (node, widened) = if self.ask(device, |d| d.supports(&node))? {
                (node, false)
            } else if let Some(wide) = self.widened_for(device, &node, graph)? {
                (wide, true)
            } else {
                continue;
            };
            let deterministic = self.ask(device, |d| d.is_deterministic(&node))?;
            return Ok(Placed { node, device, widened, deterministic });
        }
        Err(Error::Unplaced {
            node: node.name().into(),
            op: node.op().into(),
            operands: node.operands(),
            devices: self.candidates(index).map(|d| self.devices[d].name.to_string()).collect(),
            pinned: self.pins[index].is_some(),
        })
    }

    fn widened_for(
        &self,
        device: usize,
        node: &Node,
        graph: &Topology,
    ) -> Result<Option<Node>, Error> {
        let wide = if has_f16(node) { widen(node, graph)? } else { None };
        let Some(wide) = wide else { return Ok(None) };
        Ok(self.ask(device, |d| d.supports(&wide))?.then_some(wide))
    }
}
