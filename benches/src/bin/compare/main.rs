//! Times `parallel` beside other threading runtimes, and holds it to its targets.
//!
//! Every runtime runs in a process of its own, since one's spinning threads would slow the next.
//! The runtimes take turns on a few rows at a time, so that all meet the same state of the machine.

mod baseline;
mod chart;
mod curves;
mod ping_pong;
mod results;
mod summary;
mod svg;
mod table;
mod targets;
mod workers;

use std::fs;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use benches::contender::{CONTENDERS, Contender, Engine};
use benches::plan::{Class, Plan, Row};
use clap::Parser;
use clap::builder::PossibleValuesParser;

use crate::results::{Line, Results};
use crate::workers::Workers;

/// The most rows that one process times.
const BATCH: usize = 13;

/// Times `parallel` beside other threading runtimes, and prints a Markdown report.
#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    plan: Plan,
    /// Only the rows whose name contains this; may be repeated
    #[arg(long, value_name = "TEXT")]
    only: Vec<String>,
    /// Not the rows whose name contains this; may be repeated
    #[arg(long, value_name = "TEXT")]
    skip: Vec<String>,
    /// Only these, separated by commas. `serial` always runs, to check the results
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(CONTENDERS.map(|c| c.name)))]
    runtimes: Vec<String>,
    /// Add a column for `bundled` as it was at this commit
    #[arg(long, value_name = "REV")]
    baseline: Option<String>,
    /// Seconds after which an irregular row is stopped. A batch of other rows gets 100 times as long
    #[arg(long, default_value = "3", value_name = "SECONDS")]
    timeout: NonZero<u32>,
    /// Interleaved rounds to take the median of
    #[arg(long, default_value = "5")]
    rounds: NonZero<usize>,
    /// Show microseconds instead of ratios
    #[arg(long)]
    times: bool,
    /// Where to write the chart [default: beside the workers, in the target folder]
    #[arg(long, value_name = "FILE.svg")]
    chart: Option<PathBuf>,
    /// Where to write the sweep's speed-up curves [default: beside the workers]
    #[arg(long, value_name = "FILE.svg")]
    curves: Option<PathBuf>,
    /// List the rows and stop
    #[arg(long)]
    list: bool,
    /// Build the workers and stop
    #[arg(long, conflicts_with = "no_build")]
    build_only: bool,
    /// Use the workers that were built last
    #[arg(long)]
    no_build: bool,
}

impl Arguments {
    /// The chosen rows, with their positions in the plan.
    fn rows(&self) -> Vec<(usize, Row)> {
        let named = |row: &Row| {
            let name = row.to_string().to_lowercase();
            let has = |texts: &[String]| texts.iter().any(|t| name.contains(&t.to_lowercase()));
            (self.only.is_empty() || has(&self.only)) && !has(&self.skip)
        };
        let rows = self.plan.rows();
        // The idle row tells which peers had gone to sleep.
        let cold = rows.iter().any(|row| row.class == Class::Cold && named(row));
        let chosen = |row: &Row| named(row) || cold && row.class == Class::Idle;
        rows.into_iter().enumerate().filter(|(_, row)| chosen(row)).collect()
    }

    fn contenders(&self) -> Vec<Contender> {
        let named = |c: &Contender| self.runtimes.iter().any(|name| name == c.name);
        let chosen = |c: &Contender| match c.engine {
            Engine::Serial => true,
            Engine::Baseline => self.baseline.is_some(),
            _ => self.runtimes.is_empty() || named(c),
        };
        CONTENDERS.into_iter().filter(chosen).collect()
    }
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let rows = arguments.rows();
    ensure!(!rows.is_empty(), "no row's name contains that text; --list shows them all");
    if arguments.list {
        rows.iter().for_each(|(_, row)| println!("{row}"));
        return Ok(());
    }
    for path in &arguments.plan.matrix {
        examples::read_matrix_market(path)
            .and_then(|matrix| examples::solve(&examples::Serial, &matrix, &matrix.row_sums()))
            .map_err(|error| anyhow::anyhow!("{}: {error}", path.display()))?;
    }

    let asked = arguments.runtimes.iter().any(|name| name == "baseline");
    ensure!(!asked || arguments.baseline.is_some(), "that column needs --baseline REV");
    let workers = Workers::new(arguments.baseline.as_deref())?;
    let mut contenders = arguments.contenders();
    if !arguments.no_build {
        workers.build(&contenders)?;
    }
    let mut absent = Vec::new();
    contenders.retain(|contender| {
        let reason = workers.why_absent(contender.engine);
        absent.extend(reason.iter().map(|reason| format!("{}: {reason}", contender.name)));
        reason.is_none()
    });
    absent.iter().for_each(|note| eprintln!("not installed: {note}"));
    ensure!(contenders.iter().any(|c| c.engine == Engine::Serial), "build the workers first");
    if arguments.build_only {
        return Ok(());
    }

    let (results, faults) = run(&arguments, &workers, contenders, &rows);
    let Plan { threads, seed, .. } = arguments.plan;
    println!(
        "{threads} threads, medians of {} interleaved rounds, seed {seed}.\n",
        arguments.rounds
    );
    println!("{}", table::timings(&results, arguments.times));
    println!("{}", summary::tables(&results));
    println!("{}", targets::report(&results));
    absent.iter().for_each(|note| println!("- Not installed: {note}"));
    for (svg, path, name) in [
        (chart::draw(&results, threads.get()), arguments.chart, "chart.svg"),
        (curves::draw(&results), arguments.curves, "curves.svg"),
    ] {
        let Some(svg) = svg else { continue };
        let path = path.unwrap_or_else(|| workers.folder().join(name));
        fs::write(&path, svg).with_context(|| format!("cannot write {}", path.display()))?;
        eprintln!("chart: {}", path.display());
    }
    ensure!(faults.is_empty(), "some runs failed:\n{}", faults.join("\n"));
    Ok(())
}

/// Times every row, and lists the runs that crashed, hung or gave a wrong result.
fn run(
    arguments: &Arguments,
    workers: &Workers,
    contenders: Vec<Contender>,
    rows: &[(usize, Row)],
) -> (Results, Vec<String>) {
    let start = Instant::now();
    let (mut all, mut faults) = (Vec::new(), Vec::new());
    let alike = rows.chunk_by(|(_, a), (_, b)| (a.class, a.threads) == (b.class, b.threads));
    let size = |class: Class| if class.is_isolated() { 1 } else { BATCH };
    for batch in alike.flat_map(|rows| rows.chunks(size(rows[0].1.class))) {
        let first = &batch[0].1;
        let timeout = Duration::from_secs(arguments.timeout.get().into());
        let limit = timeout * if first.class.is_isolated() { 1 } else { 100 };
        eprint!(
            "[{:3} s] {:3} of {} rows, {} ",
            start.elapsed().as_secs(),
            all.len(),
            rows.len(),
            first.class
        );
        let mut lines: Vec<Line> = batch.iter().map(|(_, row)| Line::new(row.clone())).collect();
        let mut order = contenders.clone();
        order.retain(|contender| contender.engine.runs(first));
        for _ in 0..arguments.rounds.get() {
            let hand_off = ping_pong::round_trip();
            lines.iter_mut().for_each(|line| line.ping_pongs.extend(hand_off));
            order.retain(|contender| !lines[0].timed_out(contender.engine));
            fastrand::shuffle(&mut order);
            for &contender in &order {
                match workers.run(contender, &arguments.plan, batch, limit) {
                    Ok(samples) => {
                        for (line, sample) in lines.iter_mut().zip(samples) {
                            line.samples.push((contender, sample));
                        }
                    }
                    Err(error) => {
                        faults.push(format!("{} from `{first}` on: {error:#}", contender.name))
                    }
                }
            }
            eprint!(".");
        }
        eprintln!();
        // An old commit may be known to hang.
        let judged = contenders.iter().filter(|c| c.engine != Engine::Baseline);
        let hung = judged.filter(|c| lines[0].timed_out(c.engine));
        faults.extend(hung.map(|c| format!("{} from `{first}` on: timed out", c.name)));
        for line in &lines {
            faults.extend(
                line.wrong().map(|c| format!("{}: wrong result on `{}`", c.name, line.row)),
            );
        }
        all.extend(lines);
    }
    faults.sort();
    faults.dedup();
    eprintln!("[{:3} s] done", start.elapsed().as_secs());
    (Results { contenders, lines: all }, faults)
}
