//! Shapes that keep changing, against ONNX Runtime alone.

#[path = "../../examples/generate/decoder.rs"]
#[allow(dead_code)]
mod decoder;

use super::{INPUTS, bare_session, data, median, millis, status_mib, tokens};
use decoder::Decoder;
use ort::value::{DynValue, Tensor as OrtTensor};
use parallel_graph::{Graph, Model, Registry, Request, Tensor};
use std::process::Command;

const MODELS: [&str; 3] = ["minilm", "smol-plain", "smol-fused"];
const DEVICES: [&str; 2] = ["ort", "tract"];
const BARE: &str = "bare";

/// Runs one request of a workload, given its tokens.
type Runner = Box<dyn FnMut(&[i64])>;

/// For MiniLM, 150 sentences of 6 to 60 tokens. For a decoder, a prompt and then 100 single tokens.
fn workload(model: &str) -> Vec<Vec<i64>> {
    let mut rng = fastrand::Rng::with_seed(1);
    let lens = match model {
        "minilm" => (0..150).map(|_| rng.usize(6..=60)).collect(),
        _ => [vec![20], vec![1; 100]].concat(),
    };
    lens.into_iter().map(|len| tokens(len)[0].clone()).collect()
}

fn sentence(ids: &[i64]) -> [Vec<i64>; 3] {
    [ids.into(), vec![1; ids.len()], vec![0; ids.len()]]
}

fn ours(name: &str, device: &str) -> Runner {
    let builder = Model::builder(Graph::load(data(name)).unwrap()).devices(device);
    let model = builder.build(&Registry::new()).unwrap();
    if let Ok(mut decoder) = Decoder::new(model.graph()) {
        return Box::new(move |ids| drop(decoder.step(&model, ids).unwrap()));
    }
    Box::new(move |ids| {
        let inputs = sentence(ids).map(|values| Tensor::new(&[1, ids.len()], &values).unwrap());
        let request =
            INPUTS.iter().zip(inputs).fold(Request::new(), |r, (name, x)| r.input(name, x));
        model.run(request).unwrap();
    })
}

fn bare(name: &str) -> Runner {
    let mut session = bare_session(name, parallel::threads());
    let row = |values: Vec<i64>| OrtTensor::from_array(([1, values.len()], values)).unwrap();
    if name == "minilm" {
        return Box::new(move |ids| {
            drop(session.run(sentence(ids).map(|x| row(x).into())).unwrap())
        });
    }
    let empty = |input: &ort::value::Outlet| {
        let shape = input.dtype().tensor_shape().unwrap();
        let shape = [1, shape[1] as usize, 0, shape[3] as usize];
        OrtTensor::<f32>::from_array((shape, Vec::new())).unwrap().into_dyn()
    };
    let (mut cache, mut total) = (Vec::from_iter(session.inputs()[2..].iter().map(empty)), 0);
    Box::new(move |ids| {
        total += ids.len();
        let own = [ids.into(), vec![1; total]].map(|values| row(values).into_dyn());
        let inputs = Vec::from_iter(own.into_iter().chain(cache.drain(..)).map(DynValue::into));
        cache.extend(session.run(&inputs[..]).unwrap().into_iter().skip(1).map(|(_, value)| value));
    })
}

/// Each request runs on both, which take turns to go first. The first two do not count.
pub fn time() {
    for (model, device) in selected() {
        let mut runners = [ours(model, device), bare(model)];
        let pair = |(index, ids): (usize, Vec<i64>)| {
            let mut times = [0.0; 2];
            for side in [index % 2, 1 - index % 2] {
                times[side] = millis(|| runners[side](&ids));
            }
            times
        };
        let times = Vec::from_iter(workload(model).into_iter().enumerate().map(pair));
        let (first, rest) = (times[0], &times[2..]);
        let [ours, bare] =
            [0, 1].map(|i| rest.iter().map(|t| t[i]).sum::<f64>() / rest.len() as f64);
        println!(
            "{model} on {device}: mean {ours:.2} ms against {bare:.2}, ratio {:.3}, median ratio \
             {:.3}; the first request took {:.0} ms",
            ours / bare,
            median(rest.iter().map(|t| t[0] / t[1])),
            first[0],
        );
    }
}

/// Each workload runs in a process of its own, which is this program with `PEAK_OF` set.
pub fn peak() {
    if let Ok(task) = std::env::var("PEAK_OF") {
        let (model, device) = task.split_once(' ').unwrap();
        let mut runner = if device == BARE { bare(model) } else { ours(model, device) };
        workload(model).iter().for_each(|ids| runner(ids));
        return print!("{}", status_mib("VmHWM"));
    }
    let measure = |model: &str, device: &str| -> f64 {
        let mut child = Command::new(std::env::current_exe().unwrap());
        let output =
            child.arg("peak").env("PEAK_OF", format!("{model} {device}")).output().unwrap();
        String::from_utf8(output.stdout).unwrap().parse().unwrap()
    };
    for (model, device) in selected() {
        let [ours, bare] = [device, BARE].map(|device| measure(model, device));
        println!(
            "{model} on {device}: peak {ours:.0} MiB against {bare:.0}, ratio {:.2}",
            ours / bare
        );
    }
}

/// Those that contain the text in `ONLY`, as in `ONLY="minilm on ort"`.
fn selected() -> impl Iterator<Item = (&'static str, &'static str)> {
    let only = std::env::var("ONLY").unwrap_or_default();
    let all = MODELS.into_iter().flat_map(|model| DEVICES.map(|device| (model, device)));
    all.filter(move |(model, device)| format!("{model} on {device}").contains(&only))
}
