//! Prints what loops cost on 2 to 128 simulated processors: the table of `docs/scaling.md`.
//!
//! Arguments choose loops by name, and thread counts by number.

mod barrier;
mod loops;
#[cfg(test)]
mod tests;

use loops::Costs;
use std::process::ExitCode;

const THREADS: [usize; 7] = [2, 4, 8, 16, 32, 64, 128];

fn main() -> ExitCode {
    let (counts, chosen): (Vec<String>, Vec<String>) =
        std::env::args().skip(1).partition(|argument| argument.parse::<usize>().is_ok());
    let names = loops::ALL.map(|each| each.name);
    if let Some(unknown) = chosen.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("no loop is called {unknown:?}: choose from {names:?}");
        return ExitCode::FAILURE;
    }
    println!("A model, not a measurement. Means for one loop, as engine / central barrier.\n");
    println!(
        "| loop | threads | caller's misses | busiest line | caller's wake-ups | all wake-ups \
         | time, µs | ideal, µs |\n|---|--:|--:|--:|--:|--:|--:|--:|"
    );
    for each in loops::ALL {
        if !chosen.is_empty() && !chosen.iter().any(|name| name == each.name) {
            continue;
        }
        for threads in
            THREADS.into_iter().filter(|n| counts.is_empty() || counts.contains(&n.to_string()))
        {
            let (engine, barrier) = (each.on_engine(threads), each.on_barrier(threads));
            let pair = |figure: fn(Costs) -> f64| {
                format!("{} / {}", short(figure(engine)), short(figure(barrier)))
            };
            println!(
                "| {} | {threads} | {} | {} | {} | {} | {} | {} |",
                each.name,
                pair(|costs| costs.caller_misses),
                pair(|costs| costs.busiest_line),
                pair(|costs| costs.caller_wake_ups),
                pair(|costs| costs.wake_ups),
                pair(|costs| costs.time / 1000.0),
                short(each.ideal(threads) / 1000.0),
            );
        }
    }
    ExitCode::SUCCESS
}

/// One decimal below 100, and none from there on.
fn short(value: f64) -> String {
    let text = format!("{value:.0$}", usize::from(value < 100.0));
    text.trim_end_matches(".0").into()
}
