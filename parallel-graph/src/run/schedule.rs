//! Starts each stage of a request when its sources are done.
//!
//! No stage waits for a result. Each task holds the [`Run`], records its stage's result and starts
//! the stages that this makes ready. The request completes when the last holder lets go, so by then
//! nothing is left that could touch the caller's memory, whether the stages succeeded, failed or
//! panicked. If a device failed and the planner has another plan, the request starts again on that.

use super::completion::{Completion, abandoned};
use super::handoff::{Joiner, spawn};
use super::held::{Held, Host};
use super::outputs::{self, Outputs, Report};
use super::request::Bound;
use super::stage::StageRun;
use crate::call::Output;
use crate::model::Shared;
use crate::plan::Plan;
use crate::planner::{Choice, Meter};
use crate::sync::lock;
use crate::{DType, Error, TensorMut};
use parallel::Executor;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

/// A request that has not started.
pub(crate) struct Job {
    pub request: Bound<'static>,
    pub model: Arc<Shared>,
    /// By device. If empty, stages run on the thread that starts them.
    pub executors: Vec<Executor>,
    /// A blocked caller that wants to join each task.
    pub joiner: Option<Joiner>,
    /// Last, so that it fires after the borrowed memory above is let go.
    pub completion: Completion,
}

struct Run {
    plan: Arc<Plan>,
    meter: Option<Meter>,
    /// Kept for another try. Its buffers are in the state.
    request: Bound<'static>,
    model: Arc<Shared>,
    executors: Vec<Executor>,
    joiner: Option<Joiner>,
    state: Mutex<State>,
    /// Last, as in [`Job`].
    completion: Mutex<Option<Completion>>,
}

struct State {
    /// By slot: the value, how many stages have yet to take it, and the caller's buffer for it.
    values: Vec<Option<Held>>,
    readers: Vec<usize>,
    buffers: Vec<Option<TensorMut<'static>>>,
    /// By stage: how many sources it still waits for, and its report once it is done.
    waits: Vec<usize>,
    reports: Vec<Option<Report>>,
    ready: VecDeque<usize>,
    /// Whether some thread is draining `ready`. An executor may run a task inside `spawn`, and
    /// without this the stack would grow with the number of stages.
    draining: bool,
    /// The first error, and whether it came from compiling.
    error: Option<(Error, bool)>,
}

impl Job {
    pub fn start(self, mut choice: Choice) {
        self.model.specialise(&mut choice);
        let Self { completion, mut request, model, executors, joiner } = self;
        let Choice { plan, meter, .. } = choice;
        let layout = &plan.layout;
        let values = layout.slots.iter().map(|slot| {
            let constant = slot.value.constant.clone().map(Host::Owned);
            let supplied = || {
                let mut inputs = model.planner.graph.0.inputs.iter().zip(&request.inputs);
                inputs.find(|(input, _)| input.id == slot.value.id)?.1.clone()
            };
            slot.producer.is_none().then(|| constant.or_else(supplied))?.map(Held::on_host)
        });
        let mut state = State {
            values: values.collect(),
            readers: layout.slots.iter().map(|slot| slot.readers).collect(),
            buffers: layout.slots.iter().map(|_| None).collect(),
            waits: layout.stages.iter().map(|stage| stage.sources).collect(),
            reports: vec![None; layout.stages.len()],
            ready: (0..layout.stages.len()).filter(|&i| layout.stages[i].sources == 0).collect(),
            draining: false,
            error: None,
        };
        for (id, buffer) in request.buffers.drain(..) {
            let slot = layout.outputs.iter().find(|&&slot| layout.slots[slot].value.id == id);
            state.buffers[*slot.expect("a value with a buffer is an output")] = Some(buffer);
        }
        let (state, completion) = (Mutex::new(state), Mutex::new(Some(completion)));
        Arc::new(Run { plan, meter, request, model, executors, joiner, state, completion })
            .advance();
    }
}

impl Run {
    fn advance(self: &Arc<Self>) {
        let mut state = lock(&self.state);
        if std::mem::replace(&mut state.draining, true) {
            return;
        }
        while let Some(index) = state.ready.pop_front().filter(|_| state.error.is_none()) {
            let inputs = self.take_inputs(&mut state, index);
            drop(state);
            self.launch(index, inputs);
            state = lock(&self.state);
        }
        state.draining = false;
    }

    /// The last reader takes a value away, so that its memory is freed as early as it can be.
    fn take_inputs(&self, state: &mut State, index: usize) -> Vec<Held> {
        let layout = &self.plan.layout;
        let take = |&slot: &usize| {
            state.readers[slot] -= 1;
            let keep = state.readers[slot] > 0 || layout.slots[slot].is_output;
            let value = &mut state.values[slot];
            (if keep { value.clone() } else { value.take() }).expect("its source is done")
        };
        layout.stages[index].inputs.iter().map(take).collect()
    }

    fn launch(self: &Arc<Self>, index: usize, inputs: Vec<Held>) {
        let stage = &self.plan.layout.stages[index];
        if let Some(outputs) = self.plan.recall(index, &inputs) {
            return self.record(
                index,
                outputs,
                Report { reused: true, ..Report::new(&stage.subgraph) },
            );
        }
        let run = self.clone();
        let work = move || {
            run.execute(index, inputs);
            run.advance();
        };
        match self.executors.get(stage.device) {
            Some(executor) => spawn(executor, self.joiner.clone(), work),
            None => work(),
        }
    }

    fn execute(&self, index: usize, inputs: Vec<Held>) {
        let layout = &self.plan.layout;
        let stage = &layout.stages[index];
        let mut state = lock(&self.state);
        // Booleans are always copied, which checks them: an engine might write other bytes.
        let lend = |&slot: &usize| {
            let direct = layout.slots[slot].readers == 0 && !stage.converts(&layout.slots[slot]);
            Output {
                lent: state.buffers[slot].take_if(|buffer| direct && buffer.dtype() != DType::Bool),
                result: None,
            }
        };
        let mut outputs: Vec<_> = stage.outputs.iter().map(lend).collect();
        drop(state);

        let mut run = StageRun::new(&self.plan, index);
        let compiled = self.plan.program(index, &inputs, &mut run.grew);
        let compiling = compiled.is_err();
        let results = compiled.and_then(|compiled| run.run(&compiled, &inputs, &mut outputs));
        if run.grew {
            self.model.planner.plans.trim();
        }
        for (&slot, output) in stage.outputs.iter().zip(outputs).filter(|(_, o)| o.lent.is_some()) {
            lock(&self.state).buffers[slot] = output.lent;
        }
        match results {
            Ok(results) => self.record(index, results, run.report),
            Err(error) => drop(lock(&self.state).error.get_or_insert((error, compiling))),
        }
    }

    fn record(&self, index: usize, results: Vec<Held>, report: Report) {
        let stage = &self.plan.layout.stages[index];
        let mut state = lock(&self.state);
        state.reports[index] = Some(report);
        for (&slot, held) in stage.outputs.iter().zip(results) {
            state.values[slot] = Some(held);
        }
        for &reader in &stage.readers {
            state.waits[reader] -= 1;
            if state.waits[reader] == 0 {
                state.ready.push_back(reader);
            }
        }
    }

    fn outcome(&self) -> Result<Outputs, Error> {
        let (layout, state) = (&self.plan.layout, &mut *lock(&self.state));
        let reports: Option<Vec<_>> = state.reports.drain(..).collect();
        let mut reports = reports.ok_or_else(abandoned)?;
        let mut values = Vec::new();
        for &index in &layout.outputs {
            // A value that was asked for twice is given once.
            let Some(held) = state.values[index].take() else {
                continue;
            };
            let slot = &layout.slots[index];
            let (output, copied) =
                outputs::Output::new(&slot.value, held, state.buffers[index].take())?;
            slot.producer.inspect(|&stage| reports[stage].copied += copied);
            values.push(output);
        }
        Ok(Outputs { values, reports })
    }

    /// Moves all that this run has borrowed back into a request.
    fn take_request(&mut self) -> Bound<'static> {
        let mut state = lock(&self.state);
        state.values.clear();
        let buffers = self.plan.layout.slots.iter().zip(state.buffers.drain(..));
        Bound {
            inputs: std::mem::take(&mut self.request.inputs),
            outputs: self.request.outputs.clone(),
            buffers: buffers.filter_map(|(slot, buffer)| Some((slot.value.id, buffer?))).collect(),
        }
    }

    fn fall_back(&mut self, error: Error, compiling: bool) -> Result<(), Error> {
        let planner = &self.model.planner;
        let signature = self.request.signature(&planner.graph.0);
        let plan = planner.fall_back(&signature, &self.plan, error, compiling)?;
        drop(signature);
        let job = Job {
            request: self.take_request(),
            model: self.model.clone(),
            executors: std::mem::take(&mut self.executors),
            joiner: self.joiner.take(),
            completion: lock(&self.completion).take().expect("a run ends once"),
        };
        job.start(plan.into());
        Ok(())
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        let failure = lock(&self.state).error.take();
        let outcome = match failure {
            Some((error, compiling)) => match self.fall_back(error, compiling) {
                Ok(()) => return,
                Err(error) => Err(error),
            },
            None => self.outcome(),
        };
        if let (Ok(Outputs { reports, .. }), Some(meter)) = (&outcome, self.meter.take())
            && !reports.iter().any(|report| report.reused)
        {
            meter.record(reports.iter().map(|report| report.time).sum());
        }
        if let Some(completion) = &mut *lock(&self.completion) {
            completion.set(outcome);
        }
    }
}
