//! Gives each node to a device.

use crate::graph::Topology;
use crate::instance::Instance;
use crate::widen::{has_f16, rounds_to_f16, widen};
use crate::{Device, Error, Fact, Node};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

/// Where a model's nodes may go.
#[derive(Clone)]
pub(crate) struct Policy {
    /// The priority list, then the devices that only pins name.
    pub devices: Vec<Arc<Instance>>,
    pub listed: usize,
    /// By node, an index into `devices`.
    pub pins: Vec<Option<usize>>,
}

/// The nodes that a device accepted and then failed on, each with the last device that did.
pub(crate) type Failures = BTreeMap<usize, usize>;

/// The kind of plan that nodes are placed for.
#[derive(Clone, Copy)]
pub(crate) enum Goal<'a> {
    /// One for all shapes. Placing gives up at the first device that needs to know them.
    General,
    /// One for a signature, which avoids these failures.
    Specialised(&'a Failures),
}

pub(crate) struct Placed {
    /// As the device sees it: widened, if it is.
    pub node: Node,
    /// Its index in the graph.
    pub index: usize,
    /// Neighbouring nodes with the same number must stay in one subgraph.
    pub group: usize,
    pub device: usize,
    pub widened: bool,
    /// Whether it has to get f16 values as they are.
    pub narrow: bool,
    pub deterministic: bool,
}

impl Policy {
    pub fn ask<T>(
        &self,
        device: usize,
        question: impl FnOnce(&dyn Device) -> T,
    ) -> Result<T, Error> {
        let instance = &self.devices[device];
        instance.call(|device| Ok(question(device))).map_err(Error::device(&instance.name))
    }

    fn candidates(&self, pin: Option<usize>) -> Range<usize> {
        pin.map_or(0..self.listed, |device| device..device + 1)
    }

    /// What the first device with an opinion says of the results of the graph's node `index`.
    pub fn infer(&self, index: usize, node: &Node) -> Result<Vec<Fact>, Error> {
        let mut opinions =
            self.candidates(self.pins[index]).map(|d| self.ask(d, |d| d.infer(node)));
        opinions.find_map(Result::transpose).unwrap_or(Ok(Vec::new()))
    }

    /// Places nodes, each given with its index in the graph.
    pub fn place(
        &self,
        graph: &Topology,
        nodes: Vec<(usize, Node)>,
        goal: Goal<'_>,
    ) -> Result<Vec<Placed>, Error> {
        let mut placed = Vec::with_capacity(nodes.len());
        for group in crate::groups::groups(nodes) {
            self.place_group(graph, group, goal, &mut placed)?;
        }
        // A device that needs one node widened gets all widened, or each change of type is a cut.
        let widens = self.widens(&placed);
        for group in placed.chunk_by_mut(|a, b| a.group == b.group) {
            if let [one] = group
                && widens[one.device]
                && !rounds_to_f16(&one.node)
                && let Some(wide) = self.widened_for(one.device, &one.node, graph)?
            {
                (one.node, one.widened) = (wide, true);
            }
            let narrow = group.iter().any(|placed| has_f16(&placed.node));
            group.iter_mut().for_each(|placed| placed.narrow = narrow);
        }
        Ok(placed)
    }

    /// By device, whether it got a widened node.
    pub fn widens(&self, placed: &[Placed]) -> Vec<bool> {
        let widens = |device| placed.iter().any(|p| p.widened && p.device == device);
        (0..self.devices.len()).map(widens).collect()
    }

    fn place_group(
        &self,
        graph: &Topology,
        mut group: Vec<(usize, Node)>,
        goal: Goal<'_>,
        placed: &mut Vec<Placed>,
    ) -> Result<(), Error> {
        let (device, wide) = self.choose(graph, &group, goal)?;
        let (number, widened) = (placed.len(), wide.is_some());
        wide.into_iter().for_each(|wide| group[0].1 = wide);
        for (index, node) in group {
            let deterministic = self.ask(device, |d| d.is_deterministic(&node))?;
            let (group, narrow) = (number, false);
            placed.push(Placed { node, index, group, device, widened, narrow, deterministic });
        }
        Ok(())
    }

    /// The device for a group, and the widened form of a lone node if the device takes only that.
    fn choose(
        &self,
        graph: &Topology,
        group: &[(usize, Node)],
        goal: Goal<'_>,
    ) -> Result<(usize, Option<Node>), Error> {
        let pin = self.pin(group)?;
        let all = self.candidates(pin);
        let failed = match goal {
            Goal::General => None,
            Goal::Specialised(failures) => group.iter().filter_map(|(i, _)| failures.get(i)).max(),
        };
        // Nodes that no later device takes stay where they failed: the cause may have moved on.
        let next = failed.map_or(0, |device| device + 1).clamp(all.start, all.end);
        let mut refused = &group[0].1;
        for device in (next..all.end).chain((all.start..next).rev()) {
            if let Goal::General = goal {
                self.require_any_shape(device, group)?;
            }
            let declined = |d: &dyn Device| group.iter().find(|(_, node)| !d.supports(node));
            match self.ask(device, declined)? {
                Some((_, node)) => refused = node,
                None => return Ok((device, None)),
            }
            if group.len() == 1
                && let Some(wide) = self.widened_for(device, refused, graph)?
            {
                return Ok((device, Some(wide)));
            }
        }
        Err(self.unplaced(refused, pin))
    }

    fn require_any_shape(&self, device: usize, group: &[(usize, Node)]) -> Result<(), Error> {
        let needs_shapes = |d: &dyn Device| group.iter().find(|(_, node)| !d.runs_any_shape(node));
        self.ask(device, needs_shapes)?.map_or(Ok(()), |(_, node)| {
            let cause = format!("it needs the shapes of node `{}`", node.name());
            Err(Error::device(&self.devices[device].name)(cause.into()))
        })
    }

    /// A pin on one node of a group holds for all of it.
    fn pin(&self, group: &[(usize, Node)]) -> Result<Option<usize>, Error> {
        let mut pinned = group.iter().filter_map(|(index, node)| Some((self.pins[*index]?, node)));
        let Some((device, first)) = pinned.next() else { return Ok(None) };
        pinned.find(|(other, _)| *other != device).map_or(Ok(Some(device)), |(_, second)| {
            Err(Error::Name(format!(
                "nodes `{}` and `{}` are pinned to different devices, but a sequence, map or \
                 optional ties them together",
                first.name(),
                second.name()
            )))
        })
    }

    fn unplaced(&self, node: &Node, pin: Option<usize>) -> Error {
        let name = |device: usize| self.devices[device].name.to_string();
        let reason = |device| {
            let reason = self.ask(device, |d| d.objection(node)).ok()??;
            Some(format!("{}: {reason}", name(device)))
        };
        Error::Unplaced {
            node: node.name().into(),
            op: node.op().into(),
            operands: node.operands(),
            devices: self.candidates(pin).map(name).collect(),
            reasons: self.candidates(pin).filter_map(reason).collect(),
            pinned: pin.is_some(),
        }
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
