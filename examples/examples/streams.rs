//! Serves requests on an executor under each preset, and then ends every thread.
//!
//! `cargo run --release --example streams`

use std::error::Error;
use std::time::{Duration, Instant};

use parallel::{Executor, ExecutorConfig, ExecutorManager};

const REQUESTS: usize = 400;
const WIDTH: usize = 512;

fn main() -> Result<(), Box<dyn Error>> {
    let manager = ExecutorManager::shared();
    let layer = Layer::new(WIDTH);
    println!("backend: {}", parallel::BACKEND);

    let presets =
        [("latency", ExecutorConfig::latency()), ("throughput", ExecutorConfig::throughput())];
    for (name, config) in presets {
        let executor = manager.executor_with(name, config)?;
        let start = Instant::now();
        let replies = serve(&executor, &layer, REQUESTS)?;
        let rate = REQUESTS as f64 / start.elapsed().as_secs_f64();
        let mut times: Vec<Duration> = replies.iter().map(|reply| reply.time).collect();
        times.sort();
        println!(
            "{name}: {} x {} threads, {:.0?} for a request (median), {rate:.0} a second, total {}",
            executor.streams(),
            executor.threads_per_stream(),
            times[REQUESTS / 2],
            replies.iter().map(|reply| reply.score).sum::<f32>(),
        );
    }

    println!("threads before terminating: {}", parallel::info().live_threads);
    let ended = manager.blocking_terminate()?;
    println!("joined: {}, kept by the runtime: {}", ended.joined, ended.kept);
    println!("threads after: {}", parallel::info().live_threads);
    Ok(())
}

struct Reply {
    score: f32,
    /// From the start of the task, so without the time in the queue.
    time: Duration,
}

/// Queues all the requests, and then waits for each.
fn serve(
    executor: &Executor,
    layer: &Layer,
    requests: usize,
) -> Result<Vec<Reply>, Box<dyn Error>> {
    let mut tasks = Vec::new();
    for request in 0..requests {
        let layer = layer.clone();
        tasks.push(executor.spawn(move || {
            let start = Instant::now();
            Reply { score: layer.score(request), time: start.elapsed() }
        })?);
    }
    tasks.into_iter().map(|task| Ok(task.join()?)).collect()
}

/// A square, dense layer of a neural network. Clones share the weights.
#[derive(Clone)]
struct Layer {
    weights: std::sync::Arc<[f32]>,
    width: usize,
}

impl Layer {
    fn new(width: usize) -> Self {
        let mut rng = fastrand::Rng::with_seed(1);
        Self { weights: (0..width * width).map(|_| rng.f32() - 0.5).collect(), width }
    }

    /// The sum of the layer's activations. Its loop uses the threads of whichever stream calls it.
    fn score(&self, request: usize) -> f32 {
        let input: Vec<f32> = (0..self.width).map(|i| ((request + i) % 17) as f32 / 17.0).collect();
        let activation =
            |row: &[f32]| row.iter().zip(&input).map(|(w, x)| w * x).sum::<f32>().max(0.0);
        let rows = parallel::chunks(&self.weights[..], self.width);
        parallel::reduce(rows, |rows| rows.map(activation).sum(), |a, b| a + b).unwrap_or(0.0)
    }
}

#[test]
fn both_presets_give_the_same_replies_and_no_thread_is_left() {
    let (manager, layer) = (ExecutorManager::shared(), Layer::new(40));
    let expected: Vec<f32> = (0..30).map(|request| layer.score(request)).collect();
    assert_ne!(expected[0], expected[1]);
    for config in [ExecutorConfig::latency(), ExecutorConfig::throughput()] {
        let replies = serve(&manager.idle_executor(config).unwrap(), &layer, 30).unwrap();
        assert_eq!(replies.iter().map(|reply| reply.score).collect::<Vec<_>>(), expected);
    }
    manager.blocking_terminate().unwrap();
    assert_eq!(parallel::info().live_threads, 0);
}
