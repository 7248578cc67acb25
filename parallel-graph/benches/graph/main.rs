//! The figures of `docs/graph.md`. Name some sections to run only those.
//!
//! The models come from the folder in `PARALLEL_GRAPH_DATA`, which `tests/prepare.py` and
//! `tests/decoder.py` write. Every request has new inputs, so no result is reused.

mod changing;
#[path = "../../tests/support/mod.rs"]
mod support;

use parallel::{ExecutorConfig, ExecutorManager};
use parallel_graph::{DType, Graph, GraphBuilder, Model, ModelBuilder, Registry, Request, Tensor};
use std::hint::black_box;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Instant;
use tract_linalg::multithread::{Executor, multithread_tract_scope};
use tract_onnx::prelude::{self as tract, Framework, InferenceModelExt, IntoRunnable, ToDim};

const INPUTS: [&str; 3] = ["input_ids", "attention_mask", "token_type_ids"];

fn data(model: &str) -> PathBuf {
    let folder = std::env::var_os("PARALLEL_GRAPH_DATA").expect("PARALLEL_GRAPH_DATA is set");
    PathBuf::from(folder).join(model).join("model.onnx")
}

fn minilm() -> ModelBuilder {
    Model::builder(Graph::load(data("minilm")).unwrap())
}

fn tokens(len: usize) -> [Vec<i64>; 3] {
    [(0..len).map(|_| fastrand::i64(1000..30000)).collect(), vec![1; len], vec![0; len]]
}

fn request(batch: usize, len: usize) -> Request<'static> {
    let inputs = INPUTS.iter().zip(tokens(batch * len));
    inputs.fold(Request::new(), |request, (name, values)| {
        request.input(name, Tensor::new(&[batch, len], &values).unwrap())
    })
}

fn executor(threads: usize) -> parallel::Executor {
    let config = ExecutorConfig::latency().streams(1).threads_per_stream(threads);
    ExecutorManager::shared()
        .executor_with(&format!("bench {}", fastrand::u64(..)), config)
        .unwrap()
}

fn millis<T>(work: impl FnOnce() -> T) -> f64 {
    let start = Instant::now();
    black_box(work());
    start.elapsed().as_secs_f64() * 1e3
}

fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    let mut samples = Vec::from_iter(samples);
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// Times two things in pairs, taking turns to go first, and prints the medians and median ratio.
fn compare<A, B>(label: &str, pairs: usize, a: impl Fn() -> A, b: impl Fn() -> B) {
    let pair = |i: usize| {
        let first = i.is_multiple_of(2).then(|| millis(&a));
        let b = millis(&b);
        (first.unwrap_or_else(|| millis(&a)), b)
    };
    let times: Vec<_> = (0..pairs + 2).map(pair).skip(2).collect();
    let (a, b) = (median(times.iter().map(|t| t.0)), median(times.iter().map(|t| t.1)));
    println!(
        "{label}: {a:.2} ms against {b:.2} ms, ratio {:.3}",
        median(times.iter().map(|t| t.0 / t.1))
    );
}

fn resident_mib() -> f64 {
    status_mib("VmRSS")
}

fn status_mib(field: &str) -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("memory is measured on Linux");
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}

fn against_tract() {
    let dynamic = tract_onnx::onnx().model_for_path(data("minilm")).unwrap();
    let mut fixed = dynamic.clone();
    let lengths = [("batch_size", 1), ("sequence_length", 128)];
    fixed
        .set_symbols(&lengths.map(|(name, len)| (fixed.symbols.sym(name), len.to_dim())).into())
        .unwrap();
    let plans = [("fixed", fixed), ("dynamic", dynamic)];
    let plans =
        plans.map(|(kind, model)| (kind, model.into_optimized().unwrap().into_runnable().unwrap()));
    for threads in [1, 2] {
        let model = minilm().executor("tract", executor(threads)).build(&Registry::new()).unwrap();
        let pool =
            if threads == 1 { Executor::SingleThread } else { Executor::multithread(threads) };
        for (kind, plan) in &plans {
            let inputs =
                || tokens(128).map(|v| tract::Tensor::from_shape(&[1, 128], &v).unwrap().into());
            let bare = || {
                multithread_tract_scope(pool.clone(), || {
                    plan.run(inputs().into_iter().collect()).unwrap()
                })
            };
            let label = format!("MiniLM 1x128, {threads} threads, against tract's {kind} plan");
            compare(&label, 100, || model.run(request(1, 128)).unwrap(), bare);
        }
    }
}

fn resnet() {
    let (shape, pixels) = ([1, 3, 224, 224], vec![0.5f32; 3 * 224 * 224]);
    let mut fixed = tract_onnx::onnx().model_for_path(data("resnet")).unwrap();
    let lengths = [("n", 1), ("h", 224), ("w", 224)];
    fixed
        .set_symbols(&lengths.map(|(name, len)| (fixed.symbols.sym(name), len.to_dim())).into())
        .unwrap();
    let plan = fixed.into_optimized().unwrap().into_runnable().unwrap();
    let bare = || {
        plan.run([tract::Tensor::from_shape(&shape, &pixels).unwrap().into()].into_iter().collect())
    };
    let builder =
        Model::builder(Graph::load(data("resnet")).unwrap()).executor("tract", executor(1));
    let model = builder.build(&Registry::new()).unwrap();
    let ours = || model.run(Request::new().input("image", Tensor::new(&shape, &pixels).unwrap()));
    let label = "ResNet-18 224x224, 1 thread, against tract's fixed plan";
    compare(label, 30, || ours().unwrap(), || bare().unwrap());
}

fn bare_session(model: &str, threads: usize) -> ort::session::Session {
    static ENVIRONMENT: OnceLock<ort::environment::Environment> = OnceLock::new();
    let environment =
        ENVIRONMENT.get_or_init(|| ort::init().with_telemetry(false).build().unwrap());
    let session = ort::session::Session::builder(environment).unwrap();
    // Its threads would otherwise spin on into the other half of a pair.
    let session = session.with_config_entry("session.force_spinning_stop", "1").unwrap();
    session.with_intra_threads(threads).unwrap().commit_from_file(data(model)).unwrap()
}

fn against_ort() {
    let builder = minilm().devices("ort");
    let all_threads = builder.clone().build(&Registry::new()).unwrap();
    let one_thread =
        builder.build(Registry::new().set_option("ort", "threads", "1").unwrap()).unwrap();
    for (threads, model) in [(1, one_thread), (parallel::threads(), all_threads)] {
        let session = std::cell::RefCell::new(bare_session("minilm", threads));
        let bare = || {
            let inputs = tokens(128)
                .map(|values| ort::value::Tensor::from_array(([1, 128], values)).unwrap());
            drop(session.borrow_mut().run(inputs.map(Into::into)).unwrap());
        };
        let label = format!("MiniLM 1x128, {threads} threads, against ONNX Runtime");
        compare(&label, 100, || model.run(request(1, 128)).unwrap(), bare);
    }
}

fn cache() {
    let model = minilm().build(&Registry::new()).unwrap();
    println!("first shape: {:.0} ms", millis(|| model.prepare(request(1, 128)).unwrap()));
    let hits = (0..10_000)
        .map(|_| request(1, 128))
        .map(|request| millis(|| model.prepare(request).unwrap()));
    println!("cache hit: {:.2} µs", median(hits) * 1e3);

    let general = minilm().build(&Registry::new()).unwrap();
    general.run(request(1, 1)).unwrap();
    let extra = |len| {
        let [first, again] = [(); 2].map(|()| millis(|| general.run(request(1, len)).unwrap()));
        first - again
    };
    println!("a new length costs {:.2} ms more than a known one", median((6..=60).map(extra)));
    let prepare = |len| millis(|| model.prepare(request(1, len)).unwrap());
    println!("specialising a further shape: {:.1} ms", median((1..=15).map(|i| prepare(i * 17))));

    let tiny = Model::builder(support::chain(&["Neg"])).build(&Registry::new()).unwrap();
    let runs = (0..2000).map(|i| millis(|| tiny.run(support::with_x(&[i as f32])).unwrap()));
    println!("a whole request of one node: {:.1} µs", median(runs) * 1e3);
}

fn pipeline() {
    let noise = || Vec::from_iter((0..512 * 512).map(|_| (fastrand::f32() - 0.5) / 8.0));
    let matrix = || Tensor::new(&[512, 512], &noise()).unwrap();
    let mut graph = GraphBuilder::new(17).input("v0", DType::F32, &["512", "512"]);
    for i in 1..=4 {
        let [from, weight, product, to] =
            [format!("v{}", i - 1), format!("w{i}"), format!("p{i}"), format!("v{i}")];
        graph = graph
            .constant(&weight, &matrix())
            .node("MatMul", &[&from, &weight], &[&product])
            .node("Tanh", &[&product], &[&to]);
    }
    let mut registry = Registry::new();
    registry.register_like("second", "tract").unwrap();
    let builder = Model::builder(graph.output("v4", DType::F32).build().unwrap());
    let builder =
        ["p3", "v3", "p4", "v4"].iter().fold(builder, |b, node| b.pin_node(node, "second"));
    let model = builder
        .executor("tract", executor(1))
        .executor("second", executor(1))
        .build(&registry)
        .unwrap();

    let inputs = Vec::from_iter((0..40).map(|_| matrix()));
    let requests = || inputs.iter().map(|input| Request::new().input("v0", input));
    let in_turn = || requests().for_each(|request| drop(model.run(request).unwrap()));
    let overlapped = || {
        let pending = Vec::from_iter(requests().map(|request| model.submit(request)));
        pending.into_iter().for_each(|pending| drop(pending.wait().unwrap()));
    };
    compare(
        "40 requests through two one-thread stages, in turn against overlapped",
        9,
        in_turn,
        overlapped,
    );
}

fn split() {
    let mut graph = support::from_x().node("Neg", &["x"], &["v0"]);
    for i in 1..100_000 {
        let [a, b, to] = [i - 1, fastrand::usize(..i), i].map(|value| format!("v{value}"));
        graph = graph.node(["Add", "Mul"][fastrand::usize(..2)], &[&a, &b], &[&to]);
    }
    let (bytes, mut registry) =
        (graph.output("v99999", DType::F32).into_onnx(), support::registry().0);
    println!("loading 100,000 nodes: {:.0} ms", millis(|| Graph::from_bytes(&bytes).unwrap()));
    let builder = Model::builder(Graph::from_bytes(&bytes).unwrap()).devices("add,host");
    let model = builder.build(registry.insert("add", support::kernels(&["Add"]))).unwrap();
    let place = || model.placement(support::with_x(&[1.0])).unwrap().subgraphs().len();
    println!(
        "specialising, placing and splitting them into {}: {:.0} ms",
        place(),
        median((0..3).map(|_| millis(place)))
    );
}

fn uploads() {
    let model = minilm().devices("webgpu,tract").build(&Registry::new()).unwrap();
    let same = [0, 1, 0].map(|value| Tensor::new(&[1, 16], &[value as i64; 16]).unwrap());
    let repeat = || {
        INPUTS.iter().zip(&same).fold(Request::new(), |request, (name, x)| request.input(name, x))
    };
    let requests = [
        ("first request", repeat()),
        ("same tensors", repeat()),
        ("new tensors", request(1, 16)),
        ("new shape", request(1, 32)),
    ];
    for (label, request) in requests {
        let outputs = model.run(request).unwrap();
        let uploaded = support::total(&outputs, |report| report.uploaded);
        println!(
            "MiniLM on webgpu,tract in {} subgraphs, {label}: {uploaded} bytes up",
            outputs.reports().len()
        );
    }
}

fn memory() {
    let model = minilm().build(&Registry::new()).unwrap();
    let mut shapes =
        Vec::from_iter((1..=256).flat_map(|batch| (1..=256 / batch).map(move |len| (batch, len))));
    fastrand::shuffle(&mut shapes);
    for (count, &(batch, len)) in (1..=1000).zip(&shapes) {
        model.run(request(batch, len)).unwrap();
        if count % 100 == 0 {
            let (resident, counted) = (resident_mib(), model.cache_stats().bytes >> 20);
            println!(
                "after {count} shapes: {resident:.0} MiB resident, {counted} MiB in the cache"
            );
        }
    }
}

fn main() {
    let sections: [(&str, fn()); 10] = [
        ("resnet", resnet),
        ("changing", changing::time),
        ("peak", changing::peak),
        ("cache", cache),
        ("tract", against_tract),
        ("ort", against_ort),
        ("pipeline", pipeline),
        ("split", split),
        ("memory", memory),
        ("uploads", uploads),
    ];
    let named =
        Vec::from_iter(std::env::args().skip(1).filter(|argument| !argument.starts_with('-')));
    fastrand::seed(1);
    for (name, section) in sections {
        if named.is_empty() || named.iter().any(|wanted| wanted == name) {
            section();
        }
    }
}
