//! Steps in dependency order, and the values that pass between them.

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;
use std::hash::Hash;
use tract_onnx::prelude::{TValue, TVec, TractResult};
use tract_onnx::tract_core::internal::{TractErrorContext, ensure};

/// A step's operands. `None` is one that is left out or built in.
pub(super) type Operands = TVec<Option<TValue>>;
pub(super) type Results = TVec<TValue>;

pub(super) struct Flow<S> {
    steps: Vec<Step<S>>,
    constants: Vec<TValue>,
    inputs: usize,
    outputs: Vec<Source>,
    slots: usize,
}

struct Step<S> {
    work: S,
    reads: Vec<Source>,
    /// `None` for a result that nothing reads.
    writes: Vec<Option<usize>>,
}

#[derive(Clone, Copy)]
enum Source {
    Absent,
    Constant(usize),
    Slot(usize),
    /// The last read, which takes the value, so that the step can work on it in place.
    Last(usize),
}

/// Builds a flow whose values are known by keys of type `K`.
pub(super) struct Builder<K, S> {
    flow: Flow<S>,
    sources: HashMap<K, Source>,
}

impl<K: Hash + Eq, S> Builder<K, S> {
    pub fn new(inputs: impl IntoIterator<Item = K>) -> Self {
        let inputs = Vec::from_iter(inputs.into_iter().zip((0..).map(Source::Slot)));
        let (steps, constants, outputs, slots) = (Vec::new(), Vec::new(), Vec::new(), inputs.len());
        let flow = Flow { steps, constants, inputs: slots, outputs, slots };
        Self { flow, sources: inputs.into_iter().collect() }
    }

    pub fn has(&self, key: &K) -> bool {
        self.sources.contains_key(key)
    }

    pub fn constant(&mut self, key: K, value: TValue) {
        self.sources.insert(key, Source::Constant(self.flow.constants.len()));
        self.flow.constants.push(value);
    }

    pub fn step(
        &mut self,
        work: S,
        reads: impl IntoIterator<Item = Option<K>>,
        writes: impl IntoIterator<Item = Option<K>>,
    ) -> TractResult<()> {
        let reads = reads.into_iter().map(|key| key.map_or(Ok(Source::Absent), |k| self.find(&k)));
        let reads = reads.collect::<TractResult<_>>()?;
        let write = |key: Option<K>| {
            self.sources.insert(key?, Source::Slot(self.flow.slots));
            self.flow.slots += 1;
            Some(self.flow.slots - 1)
        };
        let writes = writes.into_iter().map(write).collect();
        self.flow.steps.push(Step { work, reads, writes });
        Ok(())
    }

    fn find(&self, key: &K) -> TractResult<Source> {
        self.sources.get(key).copied().context("a value is read before it is computed")
    }

    pub fn finish(self, outputs: impl IntoIterator<Item = K>) -> TractResult<Flow<S>> {
        let outputs = outputs.into_iter().map(|key| self.find(&key)).collect::<TractResult<_>>()?;
        let mut flow = Flow { outputs, ..self.flow };
        let mut read = HashSet::default();
        let mark = |sources: &mut [Source], read: &mut HashSet<usize>| {
            for source in sources.iter_mut().rev() {
                if let Source::Slot(slot) = *source
                    && read.insert(slot)
                {
                    *source = Source::Last(slot);
                }
            }
        };
        mark(&mut flow.outputs, &mut read);
        for step in flow.steps.iter_mut().rev() {
            step.writes.iter_mut().for_each(|write| *write = write.filter(|at| read.contains(at)));
            mark(&mut step.reads, &mut read);
        }
        Ok(flow)
    }
}

impl<S> Flow<S> {
    pub fn run(
        &self,
        inputs: Results,
        mut eval: impl FnMut(&S, Operands) -> TractResult<Results>,
    ) -> TractResult<Results> {
        ensure!(
            inputs.len() == self.inputs,
            "{} inputs where {} are due",
            inputs.len(),
            self.inputs
        );
        let mut slots: SmallVec<Option<TValue>, 8> =
            std::iter::repeat_n(None, self.slots).collect();
        slots.iter_mut().zip(inputs).for_each(|(slot, input)| *slot = Some(input));
        let read = |slots: &mut [Option<TValue>], source: Source| match source {
            Source::Absent => None,
            Source::Constant(index) => Some(self.constants[index].clone()),
            Source::Slot(slot) => slots[slot].clone(),
            Source::Last(slot) => slots[slot].take(),
        };
        for Step { work, reads, writes } in &self.steps {
            let operands = reads.iter().map(|&source| read(&mut slots, source)).collect();
            let mut results = eval(work, operands)?.into_iter();
            for write in writes {
                let result = results.next();
                if let Some(slot) = *write {
                    slots[slot] = Some(result.context("a result is missing")?);
                }
            }
        }
        let output = |&source| read(&mut slots, source).context("an output is missing");
        self.outputs.iter().map(output).collect()
    }
}
