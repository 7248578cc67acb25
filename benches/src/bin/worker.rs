//! Times some rows on one runtime, for `compare`. Prints nanoseconds and a digest for each.

use std::hint::black_box;
use std::path::PathBuf;
use std::process;

use anyhow::{Context, Result, bail, ensure};
use benches::contender::{CONTENDERS, Engine};
use benches::irregular::Irregular;
use benches::measure::{Sample, measure, spread_threads};
use benches::plan::{Plan, Row, Task};
use benches::runtime::{self, Fork, Runtime};
use benches::tree::{self, Node, Summer};
use benches::work::Job;
use clap::Parser;

/// Only the worker of `bundled` runs the peers. Leaving them out makes the others quick to build.
const WITH_PEERS: bool = !cfg!(any(feature = "system", feature = "off"));

/// Started by `compare`, which is the command to use.
#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    plan: Plan,
    /// The library built from `native/`, for a C or C++ runtime
    #[arg(long)]
    shim: Option<PathBuf>,
    /// The name of a column
    runtime: String,
    /// The positions of rows in the plan, all with the same number of threads
    #[arg(required = true)]
    rows: Vec<usize>,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let contender = CONTENDERS.iter().find(|c| c.name == arguments.runtime);
    let engine = contender.context("no such runtime")?.engine;
    let backend = parallel::BACKEND.to_string();
    ensure!(engine.backend() == backend, "this worker was built for `{backend}`");
    let plan = arguments.plan.rows();
    let rows = arguments.rows.iter().map(|&index| plan.get(index));
    let rows: Vec<&Row> = rows.collect::<Option<_>>().context("no such row")?;

    match engine {
        Engine::Bundled | Engine::Baseline | Engine::System(_) | Engine::Off => {
            serve_all(runtime::Parallel, engine, &rows)
        }
        _ if WITH_PEERS => serve_other(engine, arguments.shim, &rows),
        _ => unreachable!("the backend was checked"),
    }
}

fn serve_other(engine: Engine, shim: Option<PathBuf>, rows: &[&Row]) -> Result<()> {
    let threads = rows[0].threads;
    match engine {
        Engine::Serial | Engine::Chili => serve(&runtime::Serial, engine, rows),
        Engine::Rayon | Engine::RayonInside => {
            rayon::ThreadPoolBuilder::new().num_threads(threads).build_global()?;
            let inside = engine == Engine::RayonInside;
            serve_all(runtime::Rayon { inside }, engine, rows)
        }
        Engine::Static(_) | Engine::Balanced(_) => {
            let shim = shim.context("this runtime needs --shim")?;
            let balanced = matches!(engine, Engine::Balanced(_));
            // SAFETY: `compare` passes the library that it built, and this is the only start.
            let native = unsafe { runtime::Native::start(&shim, threads, balanced) }?;
            serve(&native, engine, rows)
        }
        Engine::Paralight => serve(&runtime::Paralight::start(threads)?, engine, rows),
        #[cfg(feature = "forkunion")]
        Engine::ForkUnion => serve(&runtime::ForkUnion::start(threads)?, engine, rows),
        _ => bail!("this worker was built without {engine:?}"),
    }
}

/// Times `rows` on a runtime that has only loops.
fn serve(runtime: &impl Runtime, engine: Engine, rows: &[&Row]) -> ! {
    serve_with(runtime, engine, rows, |_| panic!("{engine:?} has no `scope`"))
}

fn serve_all(runtime: impl Fork, engine: Engine, rows: &[&Row]) -> ! {
    serve_with(&runtime, engine, rows, |work| work.measure(runtime))
}

fn serve_with(
    runtime: &impl Runtime,
    engine: Engine,
    rows: &[&Row],
    irregular: impl Fn(&Irregular) -> Sample,
) -> ! {
    if !matches!(engine, Engine::Serial | Engine::Off | Engine::Chili) {
        spread_threads(runtime, rows[0].threads);
    }
    for row in rows {
        let sample = match row.task {
            Task::Loop(ref work) => measure(runtime, row, || work.prepare(runtime, engine.nests())),
            Task::Tree(levels) => measure(runtime, row, || sum_tree(engine, levels, row.threads)),
            Task::Irregular(ref work) => irregular(work),
        };
        println!("{} {}", sample.nanos, sample.digest);
    }
    process::exit(0)
}

fn sum_tree(engine: Engine, levels: u32, threads: usize) -> Job<'static> {
    let mut sum: Summer = match engine {
        Engine::Serial => Box::new(tree::serial),
        Engine::Rayon | Engine::RayonInside => Box::new(tree::rayon),
        Engine::Chili => tree::chili(threads),
        _ if !engine.is_peer() => Box::new(tree::parallel),
        _ => panic!("{engine:?} has no `join`"),
    };
    let tree = Node::tree(levels);
    Box::new(move |_| sum(black_box(&tree)))
}
