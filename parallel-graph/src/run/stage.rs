//! Runs one stage: brings its inputs to the device, calls the program, and takes its outputs to
//! where they are needed.

use super::held::{Held, Host};
use super::outputs::Report;
use crate::call::{Argument, Output, Produced};
use crate::instance::{Instance, Resident};
use crate::layout::{Slot, Stage};
use crate::plan::{Compiled, Plan};
use crate::{BoxError, Call, DType, Device, Error, Memory, Tensor, TensorMut, Value};
use std::sync::Arc;
use std::time::Instant;

pub(super) struct StageRun<'a> {
    plan: &'a Plan,
    stage: &'a Stage,
    device: &'a Arc<Instance>,
    pub report: Report,
    /// Whether the plan now holds more memory.
    pub grew: bool,
}

/// An input in the form the device takes.
enum Staged {
    Host(Host<'static>),
    Device(Arc<Resident>),
}

impl<'a> StageRun<'a> {
    pub fn new(plan: &'a Plan, index: usize) -> Self {
        let stage = &plan.layout.stages[index];
        Self {
            plan,
            stage,
            device: plan.device(index),
            report: Report::new(&stage.subgraph),
            grew: false,
        }
    }

    /// `outputs` carry the caller's buffers, for the outputs that can be written straight to one.
    pub fn run(
        &mut self,
        compiled: &Compiled,
        inputs: &[Held],
        outputs: &mut [Output<'static>],
    ) -> Result<Vec<Held>, Error> {
        let (index, start) = (self.stage.subgraph.index, Instant::now());
        let results = crate::error::catch(|| self.execute(compiled, inputs, outputs));
        let mut results = results.map_err(Error::subgraph(&compiled.subgraph))?;
        self.report.time = start.elapsed();

        let repeatable = self.stage.deterministic
            && inputs.iter().all(|input| input.repeatable)
            && results.iter().all(|held| held.host.is_some() || held.resident.is_some());
        results.iter_mut().for_each(|held| held.repeatable = repeatable);
        if repeatable {
            self.plan.retain(index, inputs, &results, &mut self.grew);
        }
        Ok(results)
    }

    fn execute(
        &mut self,
        compiled: &Compiled,
        inputs: &[Held],
        outputs: &mut [Output<'static>],
    ) -> Result<Vec<Held>, BoxError> {
        let (stage, slots) = (self.stage, &self.plan.layout.slots);
        let staged = inputs.iter().zip(&stage.inputs);
        let staged =
            staged.map(|(input, &at)| self.bring(input, stage.takes(&slots[at], input.dtype)));
        let staged = staged.collect::<Result<Vec<_>, _>>()?;
        let arguments = staged.iter().map(|staged| match staged {
            Staged::Host(host) => Argument::Host(host.view()),
            Staged::Device(resident) => Argument::Device(&resident.buffer),
        });
        let (results, copied) = self.device.call(|_| {
            let lent = outputs.iter_mut().map(Output::reborrow);
            let mut call = Call::new(arguments.collect(), lent.collect());
            compiled.program.run(&mut call)?;
            let results = call.outputs.into_iter().map(|output| self.adopt(output.result));
            Ok((results.collect::<Vec<_>>(), call.copied))
        })?;
        self.report.copied += copied;

        let slots = stage.outputs.iter().map(|&slot| &slots[slot]);
        let each = results.into_iter().zip(&compiled.subgraph.outputs).zip(slots).zip(outputs);
        each.map(|(((result, value), slot), output)| {
            self.deliver(checked(result, value)?, slot, output)
        })
        .collect()
    }

    fn bring(&mut self, input: &Held, dtype: DType) -> Result<Staged, BoxError> {
        let here = |resident: &&Arc<Resident>| {
            self.device.made(&resident.buffer) && resident.dtype == dtype
        };
        if let Some(resident) = input.resident.as_ref().filter(here) {
            return Ok(Staged::Device(resident.clone()));
        }
        let host = input.host.as_ref().ok_or("an input never reached host memory")?;
        let (device, report) = (self.device, &mut self.report);
        let mut convert = || -> Result<_, BoxError> {
            if dtype == input.dtype {
                return Ok(host.clone());
            }
            let view = host.view();
            let converted = if dtype == DType::F32 { view.widen() } else { view.narrow() }?;
            report.copied += converted.size();
            Ok(Host::Owned(converted))
        };
        if !device.has_memory {
            return convert().map(Staged::Host);
        }
        let resident = device.resident(&input.version, dtype != input.dtype, || {
            let host = convert()?;
            // A buffer that shared the tensor would keep its version, and so itself, for ever.
            let strings = (dtype == DType::String)
                .then(|| Tensor::from_strings(&input.shape, host.view().strings().into()))
                .transpose()?;
            let view = strings.as_ref().map_or_else(|| host.view().unowned(), Tensor::view);
            let buffer = device.call(|d| memory(d)?.upload(view))?;
            report.uploaded += host.view().as_bytes().len();
            Ok(Arc::new(Resident {
                dtype,
                shape: input.shape.clone(),
                buffer: device.adopt(buffer),
            }))
        });
        resident.map(Staged::Device)
    }

    fn adopt(&self, result: Option<Produced>) -> Option<Held> {
        Some(match result? {
            Produced::Host(tensor) => Held::on_host(Host::Owned(tensor)),
            Produced::InPlace(dtype, shape) => Held::elsewhere(dtype, shape),
            Produced::Device(dtype, shape, buffer) => {
                let held = Held::elsewhere(dtype, shape.clone());
                let resident = Resident { dtype, shape, buffer: self.device.adopt(buffer) };
                Held { resident: Some(Arc::new(resident)), ..held }
            }
        })
    }

    /// Downloads a result if the host needs it. A widened one stays f32 for its readers.
    fn deliver(
        &mut self,
        mut held: Held,
        slot: &Slot,
        output: &mut Output<'_>,
    ) -> Result<Held, BoxError> {
        if let Some(resident) = held.resident.clone().filter(|_| slot.needed_on_host) {
            let download =
                |to: TensorMut<'_>| self.device.call(|d| memory(d)?.download(&resident.buffer, to));
            match output.lent.as_mut().and_then(|lent| lent.prefix(held.dtype, &held.shape)) {
                Some(lent) => {
                    download(lent)?;
                    held.resident = None;
                }
                None => {
                    let mut tensor = Tensor::zeros(held.dtype, &held.shape)?;
                    download(tensor.view_mut()?)?;
                    held = held.with_host(tensor);
                }
            }
            self.report.downloaded += resident.size();
        }
        // An output that comes back as an input, a decoder's state say, is then already there.
        if let Some(resident) =
            held.resident.as_ref().filter(|_| slot.is_output && !self.stage.converts(slot))
        {
            self.device.resident(&held.version, false, || Ok(resident.clone()))?;
        }
        Ok(held)
    }
}

fn memory(device: &dyn Device) -> Result<&dyn Memory, BoxError> {
    Ok(device.memory().ok_or("the device has no memory of its own")?)
}

/// Later programs were compiled for the planned shape, so nothing else may get through.
fn checked(result: Option<Held>, planned: &Value) -> Result<Held, BoxError> {
    let (name, fact) = (planned.name(), planned.fact());
    let held = result.ok_or_else(|| format!("it did not set output `{name}`"))?;
    if !fact.allows(held.dtype, &held.shape) {
        let (dtype, shape) = (held.dtype, held.shape);
        return Err(format!("output `{name}` should be {fact} but is {dtype}{shape:?}").into());
    }
    Ok(held)
}
