//! A small language model, whose cache grows with each token.

#[path = "../../examples/generate/decoder.rs"]
mod decoder;

use crate::cases::{compare, data};
use crate::support::{on, total};
use decoder::{Decoder, likeliest};
use parallel_graph::{Graph, Registry, Tensor};

const PROMPT: [i64; 5] = [11, 400, 7, 30_000, 2];
const STEPS: usize = 12;

/// The tokens fed, and each step's last logits.
fn decode(form: &str, devices: &str) -> (Vec<i64>, Vec<Tensor>) {
    let graph = Graph::load(data(form).join("model.onnx")).unwrap();
    let model = on(graph, devices).build(&Registry::new()).unwrap();
    let mut decoder = Decoder::new(model.graph()).unwrap();
    let (mut tokens, mut fed, mut all) = (Vec::from(PROMPT), 0, Vec::new());
    for _ in 0..STEPS {
        let outputs = decoder.step(&model, &tokens[fed..]).unwrap();
        assert_eq!(total(&outputs, |report| report.copied), 0, "{form} on {devices}");
        fed = tokens.len();
        tokens.push(likeliest(&outputs["logits"]).unwrap());
        all.push(last_row(&outputs["logits"]));
    }
    assert_eq!((model.cache_stats().misses, model.cache_stats().plans), (1, 1));

    // Without a cache, the whole text gives the last step's logits.
    let whole = Decoder::new(model.graph()).unwrap().step(&model, &tokens[..fed]).unwrap();
    assert_eq!(compare(&last_row(&whole["logits"]), &all[STEPS - 1], 1e-3, 0.0), Ok(()));
    (tokens, all)
}

fn last_row(logits: &Tensor) -> Tensor {
    let row = logits.as_slice::<f32>().unwrap().rchunks(logits.shape()[2]).next().unwrap();
    Tensor::new(&[row.len()], row).unwrap()
}

#[test]
#[ignore = "needs the models and ONNX Runtime"]
fn every_token_runs_on_one_plan_and_the_cache_is_never_copied() {
    let (tokens, logits) = decode("small-plain", "ort");
    for (form, devices) in
        [("small-plain", "tract"), ("small-fused", "tract"), ("small-fused", "ort")]
    {
        let (other_tokens, others) = decode(form, devices);
        assert_eq!(other_tokens, tokens);
        others
            .iter()
            .zip(&logits)
            .for_each(|(got, want)| assert_eq!(compare(got, want, 1e-3, 0.0), Ok(())));
    }
}

/// A file this large is read only as devices need its weights.
#[test]
#[ignore = "needs the models and ONNX Runtime"]
fn weights_left_on_disk_survive_deletion_but_not_a_write() {
    let logits = |graph: Graph, devices: &str| {
        let model = on(graph, devices).build(&Registry::new())?;
        Decoder::new(model.graph())?.step(&model, &PROMPT).map(|outputs| outputs["logits"].clone())
    };
    for devices in ["tract", "ort"] {
        let want = logits(Graph::load(data("small-plain/model.onnx")).unwrap(), devices).unwrap();
        let folder = tempfile::tempdir().unwrap();
        let [model, weights] = ["model.onnx", "weights"].map(|name| {
            std::fs::copy(data("small-plain").join(name), folder.path().join(name)).unwrap();
            folder.path().join(name)
        });
        let file = std::fs::File::options().write(true).open(&weights).unwrap();
        file.set_len(200 << 20).unwrap();
        let stale = Graph::load(&model).unwrap();
        file.set_len(201 << 20).unwrap();
        let message = logits(stale, devices).unwrap_err().to_string();
        assert!(message.contains("weights: it has changed"), "{message}");

        let [present, deleted] = [(); 2].map(|()| Graph::load(&model).unwrap());
        assert_eq!(logits(present, devices).unwrap(), want);
        drop(folder);
        assert_eq!(logits(deleted, devices).unwrap(), want);
    }
}
