use crate::support::*;
use crate::{PATIENCE, has_threads};
use parallel_graph::{BoxError, Device, Kernels, Model, Node, Program, Registry, Subgraph};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, mpsc};

fn run(model: &Model, len: usize) {
    assert_eq!(floats(&model.run(with_x(&vec![1.0; len])).unwrap(), "y"), vec![-1.0; len]);
}

#[test]
fn the_least_recently_used_plan_goes_first() {
    let model = on(chain(&["Neg"]), "host").max_plans(2).build(&registry().0).unwrap();
    [1, 2, 1, 3, 1, 2].into_iter().for_each(|len| run(&model, len));
    let stats = model.cache_stats();
    assert_eq!((stats.hits, stats.misses, stats.evictions, stats.plans), (2, 4, 2, 2));
}

#[test]
fn a_thousand_shapes_stay_within_the_bytes() {
    let (registry, counts) = registry();
    let model = on(chain(&["Neg"]), "remote").max_cache_bytes(7 << 19).build(&registry).unwrap();
    for len in 1..=1000 {
        run(&model, len);
        assert!(model.cache_stats().bytes <= 7 << 19);
    }
    assert_eq!(model.cache_stats().plans, 3);
    // Each plan has its program and its retained result.
    assert_eq!(counts.live.load(SeqCst), 6);
}

#[test]
fn retained_results_count_but_never_cost_the_plan_its_place() {
    let model = on(chain(&["Neg"]), "host").max_cache_bytes(1 << 20).build(&registry().0).unwrap();
    run(&model, 150_000);
    assert!(model.cache_stats().bytes > 600_000);
    run(&model, 150_001);
    assert_eq!(model.cache_stats().plans, 1);
    (0..2).for_each(|_| run(&model, 300_000));
    assert_eq!((model.cache_stats().hits, model.cache_stats().plans), (1, 2));
}

/// Says when it starts to compile for two elements, and waits for leave to finish.
struct Slow {
    kernels: Kernels,
    started: mpsc::Sender<()>,
    leave: Mutex<mpsc::Receiver<()>>,
}

impl Device for Slow {
    fn supports(&self, node: &Node) -> bool {
        self.kernels.supports(node)
    }

    fn compile(&self, subgraph: &Subgraph) -> Result<Box<dyn Program>, BoxError> {
        if subgraph.inputs()[0].fact().shape() == Some(&[2]) {
            self.started.send(())?;
            self.leave.lock().unwrap().recv_timeout(PATIENCE)?;
        }
        self.kernels.compile(subgraph)
    }

    fn is_thread_safe(&self) -> bool {
        true
    }
}

#[test]
fn concurrent_misses_compile_once_and_block_no_hit() {
    let ((started, has_started), (let_go, leave)) = (mpsc::channel(), mpsc::channel());
    let mut registry = Registry::new();
    registry.insert("slow", Slow { kernels: kernels(&["Neg"]), started, leave: Mutex::new(leave) });
    let model = on(chain(&["Neg"]), "slow").build(&registry).unwrap();
    run(&model, 1);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| run(&model, 2));
        }
        has_started.recv_timeout(PATIENCE).unwrap();
        let queued = has_threads().then(|| model.submit(with_x(&[1.0; 2])));
        run(&model, 1);
        model.submit(with_x(&[1.0])).wait().unwrap();
        let_go.send(()).unwrap();
        queued.map(|pending| pending.wait().unwrap());
    });
    assert!(has_started.try_recv().is_err());
    assert_eq!(model.cache_stats().misses, 2);
}
