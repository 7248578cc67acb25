//! A layout with its compiled programs and the last result of each stage.

use crate::cache::{Cache, Weigh};
use crate::instance::{Instance, Made};
use crate::layout::Layout;
use crate::planner::Planner;
use crate::run::Held;
use crate::seeds::Seeds;
use crate::signature::{Key, can_key_by_value, extend_key};
use crate::sync::lock;
use crate::{Device, Error, Fact, Node, Program, Subgraph, Value};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// How many programs a stage keeps when its inputs take their shapes from the run.
const MAX_VARIANTS: usize = 16;

pub(crate) struct Plan {
    pub layout: Arc<Layout>,
    pub compile_time: Duration,
    seeds: Arc<Seeds>,
    stages: Vec<StageState>,
    variants: Vec<Cache<Compiled>>,
    /// The memory of the layout and the fixed programs.
    fixed_bytes: usize,
    shared: Vec<(usize, usize)>,
    /// A tally for the cache; it guards no data.
    retained_bytes: AtomicUsize,
    max_bytes: usize,
}

struct StageState {
    device: Arc<Instance>,
    programs: Programs,
    memo: Mutex<Option<Memo>>,
}

enum Programs {
    Fixed(Arc<Compiled>),
    /// An index into [`Plan::variants`].
    ByShape(usize),
    /// The same, for a device that runs any shape and lacks only an input's type.
    ByType(usize),
}

pub(crate) struct Compiled {
    pub program: Made<Box<dyn Program>>,
    pub subgraph: Arc<Subgraph>,
    /// Includes the shared blocks.
    bytes: usize,
    shared: Vec<(usize, usize)>,
}

/// What a stage gave for the inputs with these version numbers.
struct Memo {
    inputs: Vec<u64>,
    outputs: Vec<Held>,
    bytes: usize,
}

impl Compiled {
    fn new(device: &Instance, subgraph: Arc<Subgraph>, seeds: &Seeds) -> Result<Self, Error> {
        let subgraph = seeds.advance(subgraph);
        let compiled = device.call(|d| {
            d.compile(&subgraph).map(|program| (program.bytes(), program.shared_blocks(), program))
        });
        let (own, shared, program) = compiled.map_err(Error::subgraph(&subgraph))?;
        let bytes = own + shared.iter().map(|(_, size)| size).sum::<usize>();
        Ok(Self { program: device.adopt(program), subgraph, bytes, shared })
    }
}

impl Weigh for Compiled {
    fn bytes(&self) -> usize {
        self.bytes
    }

    fn shared_blocks(&self) -> &[(usize, usize)] {
        &self.shared
    }
}

impl Weigh for Plan {
    fn bytes(&self) -> usize {
        let variants = self.variants.iter().map(|cache| cache.stats().bytes);
        self.fixed_bytes + self.retained_bytes.load(Relaxed) + variants.sum::<usize>()
    }

    fn shared_blocks(&self) -> &[(usize, usize)] {
        &self.shared
    }
}

impl Plan {
    pub fn compile(layout: Arc<Layout>, planner: &Planner) -> Result<Self, Error> {
        let (Planner { policy, seeds, max_bytes, .. }, start) = (planner, Instant::now());
        let (mut fixed_bytes, mut shared) = (0, Vec::new());
        let (mut stages, mut variants) = (Vec::new(), Vec::new());
        let mut passed = layout.slots.iter().filter_map(|slot| slot.value.constant());
        passed.try_for_each(|weight| weight.kept().map(drop))?;
        for stage in &layout.stages {
            let (device, subgraph) = (policy.devices[stage.device].clone(), &stage.subgraph);
            tracing::debug!(
                subgraph = subgraph.index,
                device = &*device.name,
                nodes = subgraph.nodes.len(),
                "placed"
            );
            for node in &subgraph.nodes {
                tracing::trace!(
                    node = node.name(),
                    op = node.op(),
                    device = &*device.name,
                    "placed"
                );
                fixed_bytes += size_of::<Node>() + node.values().count() * size_of::<Value>();
            }
            let shapes_known = subgraph.inputs.iter().all(|input| input.fact.known().is_some());
            let types_known = subgraph.inputs.iter().all(|input| input.fact.dtype.is_some());
            let fixed = shapes_known && stage.deciding.is_empty();
            let any_shape = |d: &dyn Device| subgraph.nodes.iter().all(|n| d.runs_any_shape(n));
            let any_shape =
                !fixed && stage.deciding.is_empty() && policy.ask(stage.device, any_shape)?;
            let programs = if fixed || any_shape && types_known {
                let compiled = Compiled::new(&device, subgraph.clone(), seeds)?;
                fixed_bytes += compiled.bytes;
                shared.extend(&compiled.shared);
                Programs::Fixed(Arc::new(compiled))
            } else {
                variants.push(Cache::new(MAX_VARIANTS, max_bytes / 2));
                (if any_shape { Programs::ByType } else { Programs::ByShape })(variants.len() - 1)
            };
            stages.push(StageState { device, programs, memo: Mutex::default() });
        }
        Ok(Self {
            layout,
            compile_time: start.elapsed(),
            seeds: seeds.clone(),
            stages,
            variants,
            fixed_bytes,
            shared,
            retained_bytes: AtomicUsize::new(0),
            max_bytes: *max_bytes,
        })
    }

    pub fn device(&self, stage: usize) -> &Arc<Instance> {
        &self.stages[stage].device
    }

    /// The stage's program for these inputs. Sets `grew` if it had to compile.
    pub fn program(
        &self,
        stage: usize,
        inputs: &[Held],
        grew: &mut bool,
    ) -> Result<Arc<Compiled>, Error> {
        let (cache, by_shape) = match &self.stages[stage].programs {
            Programs::Fixed(compiled) => return Ok(compiled.clone()),
            Programs::ByShape(index) => (&self.variants[*index], true),
            Programs::ByType(index) => (&self.variants[*index], false),
        };
        let planned = &self.layout.stages[stage];
        let dtype = |position: usize| {
            planned.takes(&self.layout.slots[planned.inputs[position]], inputs[position].dtype)
        };
        let shape = |position: usize| by_shape.then_some(&*inputs[position].shape);
        let constant = |position: usize| {
            let view = inputs[position].host.as_ref()?.view();
            let fits = dtype(position) == view.dtype() && can_key_by_value(&view);
            (fits && planned.deciding.contains(&position)).then_some(view)
        };
        let mut key = Key::new();
        for position in 0..inputs.len() {
            let shape = shape(position).unwrap_or_default();
            extend_key(&mut key, dtype(position), shape, constant(position).as_ref());
        }
        cache.get_or_build(&key, || {
            tracing::debug!(subgraph = stage, "cache miss on a shape that came from the run");
            *grew = true;
            let mut subgraph = Subgraph::clone(&planned.subgraph);
            for (position, input) in subgraph.inputs.iter_mut().enumerate() {
                input.fact =
                    Fact::new(Some(dtype(position)), shape(position).or(input.fact.shape()));
                if let Some(view) = constant(position) {
                    input.constant = Some(view.to_tensor()?);
                }
            }
            subgraph.is_variant |= by_shape;
            crate::shapes::refine(&mut subgraph);
            Compiled::new(self.device(stage), Arc::new(subgraph), &self.seeds)
        })
    }

    /// The stage's last outputs, if none of its inputs has changed since.
    pub fn recall(&self, stage: usize, inputs: &[Held]) -> Option<Vec<Held>> {
        let memo = lock(&self.stages[stage].memo);
        let same = |memo: &&Memo| inputs.iter().map(Held::number).eq(memo.inputs.iter().copied());
        Some(memo.as_ref().filter(same)?.outputs.clone())
    }

    /// Keeps a stage's outputs for [`recall`](Self::recall), unless that would cost the plan its
    /// place in the cache. Sets `grew` if the plan now holds more than before.
    pub fn retain(&self, stage: usize, inputs: &[Held], outputs: &[Held], grew: &mut bool) {
        let slots = self.layout.stages[stage].outputs.iter().map(|&slot| &self.layout.slots[slot]);
        let bytes =
            outputs.iter().zip(slots).map(|(held, slot)| held.size() * (1 + slot.uploads)).sum();
        let mut memo = lock(&self.stages[stage].memo);
        let old = memo.take();
        let old_bytes = old.as_ref().map_or(0, |old| old.bytes);
        self.retained_bytes.fetch_sub(old_bytes, Relaxed);
        if bytes <= old_bytes || self.bytes() + bytes <= self.max_bytes {
            let inputs = inputs.iter().map(Held::number).collect();
            *memo = Some(Memo { inputs, outputs: outputs.to_vec(), bytes });
            self.retained_bytes.fetch_add(bytes, Relaxed);
            *grew |= bytes > old_bytes;
        }
    }
}
