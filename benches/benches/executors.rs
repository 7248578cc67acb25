//! Tasks and termination, beside rayon, tokio and bare threads. Every pool has its default size.

mod common;

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use criterion::{BatchSize, Criterion, Throughput};
use parallel::ExecutorManager;

/// Long enough for threads that have nothing to do to fall asleep.
const SETTLE: Duration = Duration::from_millis(2);

fn main() {
    common::run(1500, &[round_trip, throughput, termination]);
}

fn round_trip(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("spawn and join");
    group.bench_function("rayon", |bencher| {
        let (sender, receiver) = mpsc::channel();
        bencher.iter(|| {
            let sender = sender.clone();
            rayon::spawn(move || sender.send(1).unwrap());
            receiver.recv().unwrap()
        });
    });
    let tokio = tokio();
    group.bench_function("tokio", |bencher| {
        bencher.iter(|| tokio.block_on(tokio.spawn_blocking(|| 1)).unwrap());
    });
    let executor = ExecutorManager::shared().executor("round trip").unwrap();
    group.bench_function("parallel", |bencher| {
        bencher.iter(|| executor.spawn(|| 1).unwrap().join().unwrap());
    });
}

fn throughput(criterion: &mut Criterion) {
    const TASKS: u64 = 1000;
    let check = |sum: u64| assert_eq!(sum, (0..TASKS).sum::<u64>());
    let mut group = criterion.benchmark_group(format!("{TASKS} tasks"));
    group.throughput(Throughput::Elements(TASKS));
    group.bench_function("rayon", |bencher| {
        bencher.iter(|| {
            let (sender, receiver) = mpsc::channel();
            for (i, sender) in (0..TASKS).zip(std::iter::repeat(sender)) {
                rayon::spawn(move || sender.send(i).unwrap());
            }
            check(receiver.iter().sum());
        });
    });
    let tokio = tokio();
    group.bench_function("tokio", |bencher| {
        bencher.iter(|| {
            let tasks: Vec<_> = (0..TASKS).map(|i| tokio.spawn_blocking(move || i)).collect();
            check(tokio.block_on(async {
                let mut sum = 0;
                for task in tasks {
                    sum += task.await.unwrap();
                }
                sum
            }));
        });
    });
    let executor = ExecutorManager::shared().executor("throughput").unwrap();
    group.bench_function("parallel", |bencher| {
        bencher.iter(|| {
            let tasks: Vec<_> = (0..TASKS).map(|i| executor.spawn(move || i).unwrap()).collect();
            check(tasks.into_iter().map(|task| task.join().unwrap()).sum());
        });
    });
}

/// Only the stopping is timed: waking threads that sleep, and joining them.
fn termination(criterion: &mut Criterion) {
    let manager = ExecutorManager::shared();
    for threads in [1, 8] {
        let mut group = criterion.benchmark_group(format!("stop {threads} idle threads"));
        group.bench_function("bare threads", |bencher| {
            let start = || settled(threads, |_| thread::spawn(thread::park));
            let stop = |threads: Vec<thread::JoinHandle<()>>| {
                threads.iter().for_each(|thread| thread.thread().unpark());
                threads.into_iter().for_each(|thread| thread.join().unwrap());
            };
            bencher.iter_batched(start, stop, BatchSize::PerIteration);
        });
        group.bench_function("parallel", |bencher| {
            // An executor has one stream by default, and no helper until a task runs a loop.
            let start = || {
                settled(threads, |i| {
                    let executor = manager.executor(&format!("idle {i}")).unwrap();
                    executor.spawn(|| ()).unwrap().join().unwrap();
                    executor
                })
            };
            bencher.iter_batched_ref(
                start,
                |_| manager.blocking_terminate().unwrap(),
                BatchSize::PerIteration,
            );
        });
    }
}

fn settled<T>(count: usize, start: impl Fn(usize) -> T) -> Vec<T> {
    let started = (0..count).map(start).collect();
    thread::sleep(SETTLE);
    started
}

fn tokio() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().build().unwrap()
}
