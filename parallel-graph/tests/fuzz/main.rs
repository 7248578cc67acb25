//! Random models of several nodes, on each device against ONNX Runtime.
//!
//! `FUZZ_SEEDS=FIRST..END` chooses the models. The folder `FUZZ_SAVE` gets the wrong ones and the
//! latest.
//! The reference goes through the `ort` crate, so this is also a host that made the environment.

mod case;
mod generator;
mod judge;
mod recipes;
mod reference;

use case::{Case, numbers, tensor};
use fastrand::Rng;
use judge::{Verdict, judge};
use parallel_graph::{Dim, Error, Model, Registry};
use reference::Reference;
use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Debug, Default)]
struct Tally {
    agree: usize,
    drift: usize,
    declined: usize,
    /// `tract` alone accepted the nodes, and then gave an error.
    failed: usize,
    wrong: usize,
}

struct Fuzzer {
    reference: Reference,
    registry: Registry,
    manager: parallel::ExecutorManager,
    tallies: BTreeMap<&'static str, Tally>,
    /// How often each device has run each op, in a request that agreed.
    ran: BTreeMap<(String, String), usize>,
}

impl Fuzzer {
    fn new(special: bool) -> Self {
        let (reference, mut registry) = (Reference::new(special), Registry::new());
        registry.set_option("ort", "threads", "1").unwrap();
        let (manager, tallies, ran) =
            (parallel::ExecutorManager::new(), BTreeMap::new(), BTreeMap::new());
        Self { reference, registry, manager, tallies, ran }
    }

    /// The same model with every input axis of one length made another, if that is still valid.
    fn reshaped(&self, case: &Case, rng: &mut Rng) -> Option<Case> {
        let mut case = case.clone();
        let lens = Vec::from_iter(case.inputs.iter().flat_map(|x| case.values[x].shape().to_vec()));
        let (old, new) = (rng.choice(lens)?, rng.usize(1..=7));
        for name in &case.inputs {
            let x = &case.values[name];
            let shape =
                Vec::from_iter(x.shape().iter().map(|&len| if len == old { new } else { len }));
            let len = shape.iter().product();
            let elements = Vec::from_iter(numbers(x).into_iter().cycle().take(len));
            (elements.len() == len && recipes::may_reshape(&case, name)).then_some(())?;
            case.values.insert(name.clone(), tensor(x.dtype(), &shape, &elements));
        }
        for node in &case.nodes {
            let results = self.reference.evaluate(case.opset, node, &case.values)?;
            case.values.extend(node.writes().cloned().zip(results));
        }
        Some(case)
    }

    /// Runs a model with fixed shapes, or else on the plan for all shapes and on a specialised one.
    fn run(&mut self, seed: u64, lists: &[&'static str]) {
        let (case, rng) = (generator::generate(&self.reference, seed), &mut Rng::with_seed(!seed));
        let any_shape = rng.bool();
        let reshaped = any_shape.then(|| self.reshaped(&case, rng)).flatten();
        // In case an engine ends the process.
        save("latest", &case, any_shape);
        let graph = case.model(any_shape).build().unwrap();
        for &devices in lists {
            let mut builder =
                Model::builder(graph.clone()).devices(devices).manager(self.manager.clone());
            for node in case.nodes.iter().filter(|_| devices.contains(',') && rng.u8(..5) == 0) {
                builder = builder.pin_node(&node.outputs[0], "ort");
            }
            let model = builder.build(&self.registry).unwrap();
            let mut right =
                [&case].into_iter().chain(&reshaped).all(|c| self.check(seed, devices, c, &model));
            if right && any_shape && model.prepare(case.request()).is_ok() {
                right = self.check(seed, devices, &case, &model);
            }
            if !right {
                save(&seed.to_string(), &case, any_shape);
            }
        }
    }

    fn check(&mut self, seed: u64, devices: &'static str, case: &Case, model: &Model) -> bool {
        let ops = Vec::from_iter(case.nodes.iter().map(|node| node.op));
        let tally = self.tallies.entry(devices).or_default();
        let fault = match judge(&self.reference, case, model) {
            Verdict::Agrees(outputs) => {
                tally.agree += 1;
                for subgraph in outputs.reports().iter().map(|report| &report.subgraph) {
                    for node in subgraph.nodes() {
                        *self
                            .ran
                            .entry((subgraph.device().into(), node.op().into()))
                            .or_default() += 1;
                    }
                }
                return true;
            }
            Verdict::Drifts => {
                tally.drift += 1;
                return true;
            }
            Verdict::Fails(error) if may_decline(devices, &error) => {
                tally.declined += 1;
                return true;
            }
            Verdict::Fails(error) if devices == "tract" => {
                println!("seed {seed} on {devices}: fails: {error}; in {ops:?}");
                tally.failed += 1;
                return true;
            }
            // Its checks and its optimiser refuse some models whose nodes it runs one by one.
            Verdict::Fails(_) if !self.reference.runs(case, is_open(model)) => {
                tally.declined += 1;
                return true;
            }
            Verdict::Fails(error) => format!("fails: {error}"),
            Verdict::Wrong(how) => how,
        };
        tally.wrong += 1;
        println!("seed {seed} on {devices}: {fault}; in {ops:?}");
        false
    }

    fn finish(self, device: &str, ops: usize) {
        let ran = Vec::from_iter(self.ran.iter().filter(|((own, _), _)| own == device));
        let counts = Vec::from_iter(ran.iter().map(|((_, op), count)| format!("{op} {count}")));
        println!("{device} ran {} ops: {}\n{:#?}", ran.len(), counts.join(", "), self.tallies);
        for tally in self.tallies.values() {
            assert_eq!(tally.wrong, 0);
            assert!(tally.agree > 3 * tally.declined && tally.agree > 10 * tally.drift);
            assert!(tally.agree > 500 * tally.failed);
        }
        assert!(ran.len() >= ops, "the models no longer cover the ops");
    }
}

fn save(name: &str, case: &Case, any_shape: bool) {
    if let Some(folder) = std::env::var_os("FUZZ_SAVE") {
        let path = std::path::Path::new(&folder).join(format!("{name}.onnx"));
        std::fs::write(path, case.model(any_shape).into_onnx()).unwrap();
    }
}

fn is_open(model: &Model) -> bool {
    let mut axes = model.graph().inputs().iter().flat_map(|input| input.shape().unwrap());
    axes.any(|axis| *axis == Dim::Any)
}

/// With `ort` in the list, only what that is known to get wrong may be declined.
fn may_decline(devices: &str, error: &Error) -> bool {
    let message = error.to_string();
    let is_declined = matches!(error, Error::Unplaced { .. }) || message.contains("is not tested");
    devices == "tract" && is_declined || message.contains("it resizes ")
}

fn seeds(default: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("FUZZ_SEEDS") else { return default };
    let (first, end) = text.split_once("..").expect("FUZZ_SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn on_the_cpu() {
    let mut fuzzer = Fuzzer::new(true);
    seeds(0..2500).for_each(|seed| fuzzer.run(seed, &["tract", "ort", "tract,ort"]));
    fuzzer.finish("tract", 150);
}

/// WebGPU leaves open what a NaN or an infinity does in a shader, so the models have none.
#[test]
#[ignore = "needs WebGPU"]
fn on_webgpu() {
    let mut fuzzer = Fuzzer::new(false);
    // Models that a longer run has caught an engine on.
    let caught =
        [3109, 6992, 10_248, 13_494, 17_388, 21_360, 24_402, 29_816, 39_531, 41_948, 47_923];
    seeds(0..200).chain(caught).for_each(|seed| fuzzer.run(seed, &["webgpu,ort"]));
    fuzzer.finish("webgpu", 40);
}
