//! Specialises, places and splits a graph for one signature or for all shapes, and works out what
//! crosses each cut.

use crate::graph::{Topology, ValueId};
use crate::place::{Failures, Goal, Placed, Policy};
use crate::shapes::{Specialised, measured_values, specialise};
use crate::split::{Edge, split};
use crate::{DType, Error, Input, Node, Subgraph, Value};
use foldhash::{HashMap, HashSet};
use std::sync::Arc;

/// Everything about a plan but its compiled programs.
#[derive(Default)]
pub(crate) struct Layout {
    pub stages: Vec<Stage>,
    /// The values that pass between the caller and stages, or between stages.
    pub slots: Vec<Slot>,
    /// The slot of each output that was asked for.
    pub outputs: Vec<usize>,
    /// Whether it is for all shapes.
    pub is_general: bool,
    /// The failures that it avoids.
    pub failures: Failures,
}

pub(crate) struct Stage {
    pub subgraph: Arc<Subgraph>,
    /// The index in the graph of each of the subgraph's nodes.
    pub nodes: Vec<usize>,
    pub device: usize,
    /// Whether it gets and gives f32 where the model has f16.
    widened: bool,
    pub deterministic: bool,
    /// The positions of the inputs whose values its programs are compiled for.
    pub deciding: Vec<usize>,
    /// The slots of the subgraph's inputs and outputs.
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
    /// The stages that read from this one, and how many this one reads from.
    pub readers: Vec<usize>,
    pub sources: usize,
}

pub(crate) struct Slot {
    /// With the model's own type, unless it is a constant.
    pub value: Value,
    pub producer: Option<usize>,
    /// How many stages read it.
    pub readers: usize,
    pub is_output: bool,
    /// Whether it must leave its producer's memory.
    pub needed_on_host: bool,
    /// At most how many copies are uploaded. They live as long as the value does.
    pub uploads: usize,
}

impl Stage {
    /// The type in which its device gets a value of this type.
    pub fn seen_as(&self, dtype: DType) -> DType {
        if self.widened && dtype == DType::F16 { DType::F32 } else { dtype }
    }

    /// The type in which its device gets a slot's value, which has come as `held`.
    pub fn takes(&self, slot: &Slot, held: DType) -> DType {
        self.seen_as(slot.value.fact.dtype.unwrap_or(held))
    }

    pub fn converts(&self, slot: &Slot) -> bool {
        slot.value.fact.dtype.is_some_and(|dtype| self.seen_as(dtype) != dtype)
    }
}

impl Layout {
    pub fn new(
        graph: &Topology,
        policy: &Policy,
        inputs: &[Value],
        outputs: &[ValueId],
        goal: Goal<'_>,
    ) -> Result<Self, Error> {
        let Specialised { values, nodes } =
            specialise(graph, inputs, outputs, |index, node| policy.infer(index, node))?;
        let placed = policy.place(graph, nodes, goal)?;
        let layout = match goal {
            Goal::General => Self { is_general: true, ..Self::default() },
            Goal::Specialised(failures) => Self { failures: failures.clone(), ..Self::default() },
        };
        let mut wiring = Wiring {
            policy,
            values: &values,
            widens: policy.widens(&placed),
            measured: measured_values(placed.iter().map(|placed| &placed.node)),
            exported: outputs.iter().copied().collect(),
            slot_of: HashMap::default(),
            is_variant: !layout.is_general && graph.inputs.iter().any(Input::varies),
            layout,
        };
        let groups = wiring.split(placed);
        if let Some(&id) = wiring.exported.iter().filter(|&&id| values[id].fact.container).min() {
            return Err(Error::Model(format!(
                "`{}` is a sequence, map or optional, so it cannot be an output",
                values[id].name
            )));
        }
        groups.into_iter().for_each(|group| wiring.add_stage(group));
        outputs.iter().for_each(|&id| wiring.add_output(id));
        Ok(wiring.layout)
    }

    /// Whether each node that runs in both layouts runs on the same device.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let theirs: HashMap<_, _> = other.devices().collect();
        self.devices().all(|(node, device)| theirs.get(&node).is_none_or(|&other| other == device))
    }

    fn devices(&self) -> impl Iterator<Item = (usize, usize)> {
        self.stages.iter().flat_map(|stage| stage.nodes.iter().map(|&node| (node, stage.device)))
    }
}

struct Wiring<'a> {
    policy: &'a Policy,
    values: &'a [Value],
    /// By device, whether it got a widened node.
    widens: Vec<bool>,
    measured: HashSet<ValueId>,
    /// The values that leave their stage.
    exported: HashSet<ValueId>,
    /// A constant has a slot for each type it is read as.
    slot_of: HashMap<(ValueId, Option<DType>), usize>,
    is_variant: bool,
    layout: Layout,
}

impl Wiring<'_> {
    /// Whether a node runs in its device's widened lane.
    fn is_widened(&self, placed: &Placed) -> bool {
        self.widens[placed.device] && !placed.narrow
    }

    /// Sorts the nodes into stages, keeping each group whole, and notes what crosses the cuts.
    fn split(&mut self, placed: Vec<Placed>) -> Vec<Vec<Placed>> {
        let mut producer = vec![None::<(usize, &Node)>; self.values.len()];
        let (mut lanes, mut edges, mut carried) = (Vec::new(), Vec::new(), Vec::new());
        let mut group_of = Vec::new();
        for (to, group) in placed.chunk_by(|a, b| a.group == b.group).enumerate() {
            // A device has a second lane, for true f16 nodes, when it has widened others.
            lanes.push(2 * group[0].device + usize::from(self.is_widened(&group[0])));
            for Placed { node, device, .. } in group {
                for id in node.reads().map(|value| value.id) {
                    let Some((from, source)) = producer[id].filter(|(from, _)| *from != to) else {
                        continue;
                    };
                    let decides = node.shape_operands().any(|operand| operand.id == id)
                        && (!self.measured.contains(&id) || node.standard_op() == "If");
                    let cut = self.policy.devices[*device].needs_static_shapes
                        && (decides || source.selects());
                    edges.push(Edge { from, to, cut });
                    carried.push(id);
                }
                node.writes().for_each(|value| producer[value.id] = Some((to, node)));
                group_of.push(to);
            }
        }
        let stage_of = split(&lanes, &edges);

        let crossing =
            edges.iter().zip(carried).filter(|(e, _)| stage_of[e.from] != stage_of[e.to]);
        self.exported.extend(crossing.map(|(_, id)| id));
        let mut stages = Vec::new();
        stages.resize_with(stage_of.iter().max().map_or(0, |last| last + 1), Vec::new);
        placed.into_iter().zip(group_of).for_each(|(node, at)| stages[stage_of[at]].push(node));
        stages
    }

    fn add_stage(&mut self, group: Vec<Placed>) {
        let (device, widened) = (group[0].device, self.is_widened(&group[0]));
        let (instance, index) = (&self.policy.devices[device], self.layout.stages.len());
        let indices = group.iter().map(|placed| placed.index).collect();
        let deterministic = group.iter().all(|placed| placed.deterministic);
        let nodes: Vec<_> = group.into_iter().map(|placed| placed.node).collect();
        let shapes: HashSet<_> =
            nodes.iter().flat_map(Node::shape_operands).map(|v| v.id).collect();
        // Scalars and shapes configure a program. Any other constant is a weight, to upload once.
        let built_in = |value: &Value| {
            let small =
                value.constant().is_some_and(|c| c.len() <= 1 || c.dtype() == DType::String);
            !instance.has_memory || small || shapes.contains(&value.id)
        };
        let subgraph = Subgraph::new(nodes, built_in, |value| self.exported.contains(&value.id));
        let subgraph = Arc::new(Subgraph {
            index,
            device: instance.name.clone(),
            is_variant: self.is_variant,
            ..subgraph
        });
        let decides = |&position: &usize| {
            let id = &subgraph.inputs[position].id;
            instance.needs_static_shapes && (shapes.contains(id) || self.measured.contains(id))
        };
        let stage = Stage {
            deciding: (0..subgraph.inputs.len()).filter(decides).collect(),
            inputs: subgraph.inputs.iter().map(|value| self.slot(value)).collect(),
            outputs: subgraph.outputs.iter().map(|value| self.slot(value)).collect(),
            subgraph,
            nodes: indices,
            device,
            widened,
            deterministic,
            readers: Vec::new(),
            sources: 0,
        };
        self.connect(stage);
    }

    fn connect(&mut self, mut stage: Stage) {
        let Layout { stages, slots, .. } = &mut self.layout;
        let (index, has_memory) = (stages.len(), self.policy.devices[stage.device].has_memory);
        for (position, &slot) in stage.inputs.iter().enumerate() {
            let slot = &mut slots[slot];
            slot.readers += 1;
            let Some(source) = slot.producer.map(|source| &mut stages[source]) else {
                continue;
            };
            slot.needed_on_host |= source.device != stage.device
                || source.converts(slot) != stage.converts(slot)
                || stage.deciding.contains(&position);
            slot.uploads += usize::from(has_memory && source.device != stage.device);
            if source.readers.last() != Some(&index) {
                source.readers.push(index);
                stage.sources += 1;
            }
        }
        stage.outputs.iter().for_each(|&slot| slots[slot].producer = Some(index));
        stages.push(stage);
    }

    fn slot(&mut self, seen: &Value) -> usize {
        let value = if seen.constant.is_some() { seen } else { &self.values[seen.id] };
        let slots = &mut self.layout.slots;
        *self.slot_of.entry((value.id, value.fact.dtype)).or_insert_with(|| {
            let value = value.clone();
            slots.push(Slot {
                value,
                producer: None,
                readers: 0,
                is_output: false,
                needed_on_host: false,
                uploads: 0,
            });
            slots.len() - 1
        })
    }

    fn add_output(&mut self, id: ValueId) {
        let index = self.slot(&self.values[id]);
        let slot = &mut self.layout.slots[index];
        (slot.is_output, slot.needed_on_host) = (true, true);
        self.layout.outputs.push(index);
    }
}
