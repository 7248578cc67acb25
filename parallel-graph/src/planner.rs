//! Finds the plan for a request, and another when that one fails.
//!
//! A request runs on the plan specialised for its signature if there is one, and otherwise on the
//! general plan for all shapes. Where no general plan can be made, or it fails on a request, the
//! request gets a specialised plan. Where a device fails on that, its nodes go to the next device,
//! in a plan that is cached under the signature and the failures together. So where a request's
//! nodes run follows from that request alone.

use crate::cache::{Cache, Weigh};
use crate::error::{Unable, list};
use crate::layout::Layout;
use crate::place::{Failures, Goal, Policy};
use crate::plan::Plan;
use crate::seeds::Seeds;
use crate::signature::{Key, Signature};
use crate::sync::lock;
use crate::tiers::{Advice, Tiers};
use crate::{Error, Graph, Value};
use std::hash::BuildHasher;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

pub(crate) struct Planner {
    pub graph: Graph,
    pub policy: Policy,
    pub plans: Cache<Plan>,
    pub max_bytes: usize,
    pub seeds: Arc<Seeds>,
    /// Where failing subgraphs are saved.
    failure_folder: Option<PathBuf>,
    families: Cache<Family>,
    hasher: foldhash::quality::RandomState,
}

/// The requests that one general plan serves: those with the same inputs given and outputs wanted.
pub(crate) struct Family {
    /// `None` if a device needs shapes, or if none can vary.
    layout: Option<Arc<Layout>>,
    /// Set if the layout could not be compiled.
    broken: OnceLock<()>,
    tiers: Mutex<Tiers<(Key, Arc<Plan>)>>,
}

impl Weigh for Family {
    fn bytes(&self) -> usize {
        0
    }
}

/// The plan for a request.
pub(crate) struct Choice {
    pub plan: Arc<Plan>,
    /// Where to report the request's time, if that bears on specialising.
    pub meter: Option<Meter>,
    /// Work for the background.
    pub compile: Option<Candidate>,
}

impl From<Arc<Plan>> for Choice {
    fn from(plan: Arc<Plan>) -> Self {
        Self { plan, meter: None, compile: None }
    }
}

pub(crate) struct Meter {
    family: Arc<Family>,
    signature: u64,
    specialised: bool,
}

impl Meter {
    pub fn record(self, time: Duration) {
        lock(&self.family.tiers).record(self.signature, self.specialised, time);
    }
}

/// A signature to specialise. It reports back when dropped, so also if it was never compiled.
pub(crate) struct Candidate {
    family: Arc<Family>,
    key: Key,
    inputs: Vec<Value>,
    outputs: Vec<usize>,
    plan: Option<Arc<Plan>>,
}

impl Candidate {
    pub fn compile(mut self, planner: &Planner) {
        let plan = planner.compile(&self.inputs, &self.outputs, Failures::new());
        // Specialising is for speed alone: it must not move a node.
        let general = self.family.layout.as_ref();
        let agrees = |plan: &Plan| general.is_some_and(|layout| plan.layout.agrees_with(layout));
        self.plan = plan.ok().filter(agrees).map(Arc::new);
    }
}

impl Drop for Candidate {
    fn drop(&mut self) {
        let entry = self.plan.take().map(|plan| (std::mem::take(&mut self.key), plan));
        lock(&self.family.tiers).compiled(entry);
    }
}

impl Planner {
    pub fn new(
        graph: Graph,
        policy: Policy,
        max_plans: usize,
        max_bytes: usize,
        failure_folder: Option<PathBuf>,
    ) -> Self {
        Self {
            graph,
            policy,
            plans: Cache::new(max_plans, max_bytes),
            max_bytes,
            seeds: Arc::default(),
            failure_folder,
            families: Cache::new(max_plans.max(1), usize::MAX),
            hasher: Default::default(),
        }
    }

    /// The plan, if finding it takes no compiling.
    pub fn ready(&self, signature: &Signature<'_>) -> Option<Choice> {
        let key = signature.key();
        if let Some(plan) = self.plans.get(&key) {
            return Some(plan.into());
        }
        let general_key = signature.general_key();
        let family = self.families.get(&general_key).filter(|family| family.layout.is_some())?;
        signature.check().ok().filter(|_| signature.names_agree())?;
        let general = self.plans.get(&general_key)?;
        Some(self.advise(family, general, key, signature))
    }

    pub fn choose(&self, signature: &Signature<'_>) -> Result<Choice, Error> {
        if let Some(choice) = self.ready(signature) {
            return Ok(choice);
        }
        signature.check()?;
        match self.general(signature) {
            Some((family, plan)) => Ok(self.advise(family, plan, signature.key(), signature)),
            None => self.specialised(signature, Failures::new()).map(Choice::from),
        }
    }

    /// Engines may rely on axes of one name being equally long, so other requests get no such plan.
    fn general(&self, signature: &Signature<'_>) -> Option<(Arc<Family>, Arc<Plan>)> {
        let key = signature.names_agree().then(|| signature.general_key())?;
        let unavailable = |cause: &Error| tracing::debug!(%cause, "no plan for all shapes");
        let family = self.families.get_or_build(&key, || {
            let layout = signature.general_inputs().and_then(|inputs| {
                let layout = self.layout(&inputs, signature.outputs, Goal::General);
                layout.inspect_err(unavailable).ok().map(Arc::new)
            });
            Ok::<_, ()>(Family { layout, broken: OnceLock::new(), tiers: Mutex::new(Tiers::new()) })
        });
        let family = family.ok().filter(|family| family.broken.get().is_none())?;
        let layout = family.layout.clone()?;
        let plan = self.plans.get_or_build(&key, || {
            tracing::debug!("plan cache miss, for all shapes");
            Plan::compile(layout, self)
        });
        let plan = plan.inspect_err(unavailable).inspect_err(|_| _ = family.broken.set(()));
        Some((family, plan.ok()?))
    }

    fn advise(
        &self,
        family: Arc<Family>,
        general: Arc<Plan>,
        key: Key,
        signature: &Signature<'_>,
    ) -> Choice {
        // Seeded numbers would otherwise depend on when the background compile happens to end.
        if !general.layout.stages.iter().all(|stage| stage.deterministic) {
            return general.into();
        }
        let hash = self.hasher.hash_one(&key);
        let advice = lock(&family.tiers).advise(hash, general.compile_time);
        let meter =
            |specialised| Some(Meter { family: family.clone(), signature: hash, specialised });
        match advice {
            Advice::Keep((kept, plan)) if kept == key => {
                tracing::debug!("kept a specialised plan");
                self.plans.insert(&key, plan.clone());
                plan.into()
            }
            Advice::Try((tried, plan)) if tried == key => {
                Choice { plan, meter: meter(true), compile: None }
            }
            Advice::Compile => {
                let (inputs, outputs) = (Vec::new(), signature.outputs.into());
                let mut candidate = Candidate { family, key, inputs, outputs, plan: None };
                let compile = signature.inputs().ok().map(|inputs| {
                    candidate.inputs = inputs;
                    candidate
                });
                Choice { plan: general, meter: None, compile }
            }
            _ => Choice { plan: general, meter: meter(false), compile: None },
        }
    }

    pub fn layout(
        &self,
        inputs: &[Value],
        outputs: &[usize],
        goal: Goal<'_>,
    ) -> Result<Layout, Error> {
        Layout::new(&self.graph.0, &self.policy, inputs, outputs, goal)
    }

    pub fn specialised(
        &self,
        signature: &Signature<'_>,
        failures: Failures,
    ) -> Result<Arc<Plan>, Error> {
        let mut key = signature.key();
        key.extend(failures.iter().flat_map(|(&n, &d)| [n, d]).flat_map(usize::to_ne_bytes));
        self.plans.get_or_build(&key, || {
            let inputs = signature.inputs.iter().flatten().map(|view| format!("{view:?}"));
            tracing::debug!(inputs = list(inputs), "plan cache miss");
            signature.check()?;
            self.compile(&signature.inputs()?, signature.outputs, failures)
        })
    }

    /// Moves nodes down the list until every subgraph compiles, or none of one that fails can move.
    fn compile(
        &self,
        inputs: &[Value],
        outputs: &[usize],
        failures: Failures,
    ) -> Result<Plan, Error> {
        let mut layout = Arc::new(self.layout(inputs, outputs, Goal::Specialised(&failures))?);
        loop {
            let error = match Plan::compile(layout.clone(), self) {
                Ok(plan) => return Ok(plan),
                Err(error) => error,
            };
            self.save_failure(&error);
            let next = self.failures_after(&layout, &error).and_then(|failures| {
                self.layout(inputs, outputs, Goal::Specialised(&failures)).ok()
            });
            layout = Arc::new(next.filter(|next| !next.agrees_with(&layout)).ok_or(error)?);
        }
    }

    /// The plan to run a request on after `failed` gave `error`, or else the error to report.
    /// `compiling` tells that the error came from compiling, for shapes that came from the run.
    pub fn fall_back(
        &self,
        signature: &Signature<'_>,
        failed: &Plan,
        error: Error,
        compiling: bool,
    ) -> Result<Arc<Plan>, Error> {
        let may_pass = compiling || Unable::within(&error).is_some();
        if may_pass && failed.layout.is_general {
            return self.specialised(signature, Failures::new());
        }
        self.save_failure(&error);
        let failures = self.failures_after(&failed.layout, &error).filter(|_| may_pass);
        let next = failures.and_then(|failures| self.specialised(signature, failures).ok());
        next.filter(|next| !next.layout.agrees_with(&failed.layout)).ok_or(error)
    }

    /// `None` if the failing nodes are known to have nowhere else to go.
    fn failures_after(&self, layout: &Layout, error: &Error) -> Option<Failures> {
        let Error::Subgraph { subgraph, .. } = error else { return None };
        let stage = &layout.stages[subgraph.index];
        if stage.device + 1 >= self.policy.listed {
            return None;
        }
        tracing::debug!(%error, "trying the next device");
        let culprit = Unable::within(error).and_then(|unable| unable.value);
        let is_suspect = |&&index: &&usize| {
            culprit.is_none_or(|id| self.graph.0.nodes[index].writes().any(|own| own == id))
        };
        let mut failures = layout.failures.clone();
        failures.extend(stage.nodes.iter().filter(is_suspect).map(|&node| (node, stage.device)));
        Some(failures)
    }

    /// The file is named after the nodes, so that a failure which repeats is written once.
    fn save_failure(&self, error: &Error) {
        let (Some(folder), Error::Subgraph { subgraph, .. }) = (&self.failure_folder, error) else {
            return;
        };
        let names = Vec::from_iter(subgraph.nodes.iter().map(|node| node.name()));
        let hash = foldhash::quality::FixedState::default().hash_one((subgraph.device(), names));
        let path = folder.join(format!("subgraph_{}_{hash:016x}.onnx", subgraph.index));
        if path.exists() {
            return;
        }
        let created = std::fs::create_dir_all(folder).map_err(Error::io(folder));
        match created.and_then(|()| subgraph.save(&path)) {
            Ok(()) => tracing::warn!(?path, %error, "saved a failing subgraph"),
            Err(cause) => tracing::warn!(%cause, %error, "could not save a failing subgraph"),
        }
    }
}
