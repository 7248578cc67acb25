//! Configuring a model.

use crate::instance::Instance;
use crate::model::{Shared, Source};
use crate::node::has_op;
use crate::place::Policy;
use crate::planner::Planner;
use crate::registry::{Recipes, normalise};
use crate::{Error, Graph, Model, Registry};
use parallel::{Executor, ExecutorManager};
use std::path::PathBuf;
use std::sync::Arc;

/// Chooses a model's devices, pins, cache bounds and executors. From [`Model::builder`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ModelBuilder {
    graph: Graph,
    devices: String,
    op_pins: Vec<(String, String)>,
    node_pins: Vec<(String, String)>,
    max_plans: usize,
    max_bytes: usize,
    failure_folder: Option<PathBuf>,
    manager: ExecutorManager,
    executors: Vec<(String, Executor)>,
}

impl ModelBuilder {
    pub(crate) fn new(graph: Graph) -> Self {
        Self {
            devices: "tract".into(),
            op_pins: Vec::new(),
            node_pins: Vec::new(),
            max_plans: 64,
            max_bytes: graph.0.weight_bytes().saturating_mul(4).max(1 << 30),
            failure_folder: None,
            manager: ExecutorManager::shared(),
            executors: Vec::new(),
            graph,
        }
    }

    /// The priority list, such as `"webgpu,tract"`: each node goes to the first device that
    /// supports it. The default is `"tract"`.
    pub fn devices(mut self, list: &str) -> Self {
        self.devices = list.into();
        self
    }

    /// Sends every node of this op type to a device, which need not be in the list.
    pub fn pin_op(mut self, op: &str, device: &str) -> Self {
        self.op_pins.push((op.into(), normalise(device)));
        self
    }

    /// Sends the node of this name to a device, whatever its op type is pinned to.
    pub fn pin_node(mut self, node: &str, device: &str) -> Self {
        self.node_pins.push((node.into(), normalise(device)));
        self
    }

    /// The most plans to cache. The default is 64.
    pub fn max_plans(mut self, plans: usize) -> Self {
        self.max_plans = plans;
        self
    }

    /// The most memory for plans and the results they retain. The default is 1 GiB, or four times
    /// the weights if that is more. A plan that alone exceeds it is run but not kept.
    pub fn max_cache_bytes(mut self, bytes: usize) -> Self {
        self.max_bytes = bytes;
        self
    }

    /// Saves each subgraph that a device fails on into this folder, as a model of its own, even if
    /// the next device then runs it. The folder is created if need be.
    pub fn save_failures(mut self, folder: impl Into<PathBuf>) -> Self {
        self.failure_folder = Some(folder.into());
        self
    }

    /// The manager of the model's executors: `graph/DEVICE` for each device's subgraphs, and `graph`
    /// for compiling in the background. The default is the shared one.
    pub fn manager(mut self, manager: ExecutorManager) -> Self {
        self.manager = manager;
        self
    }

    /// Runs a device's subgraphs on this executor in place of `graph/DEVICE`.
    pub fn executor(mut self, device: &str, executor: Executor) -> Self {
        self.executors.push((normalise(device), executor));
        self
    }

    /// Creates the devices that do not exist yet and checks the pins. Nothing is compiled until
    /// the first request.
    pub fn build(self, registry: &Registry) -> Result<Model, Error> {
        let policy = self.policy(|name| registry.instance(name))?;
        Ok(self.finish(policy, registry.recipes()))
    }

    pub(crate) fn policy(
        &self,
        instance: impl Fn(&str) -> Result<Arc<Instance>, Error>,
    ) -> Result<Policy, Error> {
        let mut names = Vec::new();
        for name in self.devices.split(',').map(normalise).filter(|name| !name.is_empty()) {
            index_of(&mut names, &name);
        }
        let listed = names.len();
        if listed == 0 {
            return Err(Error::Name("the list of devices is empty".into()));
        }
        let pins = self.pins(&mut names)?;
        if let Some((name, _)) = self.executors.iter().find(|(name, _)| !names.contains(name)) {
            return Err(Error::Name(format!(
                "`{name}` has an executor but is not a device of this model"
            )));
        }
        let devices = names.iter().map(|name| instance(name)).collect::<Result<_, _>>()?;
        Ok(Policy { devices, listed, pins })
    }

    pub(crate) fn finish(self, policy: Policy, recipes: Recipes) -> Model {
        let source = |device: &Arc<Instance>| match self
            .executors
            .iter()
            .rfind(|(name, _)| **name == *device.name)
        {
            Some((_, executor)) => Source::Given(executor.clone()),
            None => Source::Named(format!("graph/{}", device.name)),
        };
        let executors = policy.devices.iter().map(source).collect();
        let Self { graph, max_plans, max_bytes, failure_folder, manager, .. } = self;
        let planner = Planner::new(graph, policy, max_plans, max_bytes, failure_folder);
        Model(Arc::new(Shared { planner, recipes, manager, executors }))
    }

    /// By node, the device it is pinned to. A pin that matches nothing is a mistake.
    fn pins(&self, devices: &mut Vec<String>) -> Result<Vec<Option<usize>>, Error> {
        let nodes = &self.graph.0.nodes;
        let mut pins = vec![None; nodes.len()];
        // A constant runs nowhere, so there is nothing to pin.
        for (op, device) in self.op_pins.iter().filter(|(op, _)| op != "Constant") {
            let device = Some(index_of(devices, device));
            let matching = (0..nodes.len()).filter(|&i| has_op(&nodes[i].proto, op));
            if matching.map(|i| pins[i] = device).count() == 0 {
                return Err(Error::Name(format!("the model has no `{op}` node to pin")));
            }
        }
        let mut by_name = foldhash::HashMap::<&str, Vec<usize>>::default();
        for (index, node) in nodes.iter().enumerate().filter(|_| !self.node_pins.is_empty()) {
            by_name.entry(&node.proto.name).or_default().push(index);
        }
        for (name, device) in &self.node_pins {
            let device = Some(index_of(devices, device));
            match by_name.get(&**name) {
                Some(named) => named.iter().for_each(|&i| pins[i] = device),
                None if self.graph.0.constant_nodes.contains(name) => {}
                None => {
                    return Err(Error::Name(format!(
                        "the model has no node named `{name}` to pin"
                    )));
                }
            }
        }
        Ok(pins)
    }
}

/// Adds a name if it is new.
fn index_of(names: &mut Vec<String>, name: &str) -> usize {
    names.iter().position(|other| other == name).unwrap_or_else(|| {
        names.push(name.into());
        names.len() - 1
    })
}
