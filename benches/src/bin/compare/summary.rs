//! A short table for each class, for the manual.

use benches::contender::Engine;
use benches::plan::Class;

use crate::results::{Line, Results, geometric_mean};
use crate::table::{amount, figure, markdown};

/// The most rows that a table shows.
const SHOWN: usize = 5;

/// Which engines a column takes the best of.
type Among = fn(Engine) -> bool;

const COLUMNS: [(&str, Among); 4] = [
    ("baseline", |engine| engine == Engine::Baseline),
    ("rayon", Engine::is_rayon),
    ("best OpenMP", Engine::is_openmp),
    ("best peer", Engine::is_peer),
];

/// The tables of the classes in which `bundled` met a peer.
pub fn tables(results: &Results) -> String {
    let classes = results.classes().into_iter().filter(|&class| class != Class::Sweep);
    let tables: Vec<String> = classes.filter_map(|class| table(results, class)).collect();
    if tables.is_empty() {
        return String::new();
    }
    format!(
        "Each class in short: up to {SHOWN} rows, evenly spaced from our best to our worst against the \
         best peer. The others are multiples of ours, so above 1 is slower. rayon is the better of \
         calls from outside and from inside its pool.\n\n{}",
        tables.join("\n")
    )
}

fn ratio(line: &Line, among: Among) -> Option<f64> {
    Some(line.best(among)? / line.time(Engine::Bundled)?)
}

fn table(results: &Results, class: Class) -> Option<String> {
    let classes = [class];
    let rank = |line| Some((ratio(line, Engine::is_peer)?, line));
    let mut ranked: Vec<(f64, &Line)> = results.lines(&classes).filter_map(rank).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let last = ranked.len().checked_sub(1)?;
    let ratios = |among| ranked.iter().filter_map(move |(_, line)| ratio(line, among));
    let columns = || COLUMNS.into_iter().filter(|column| ratios(column.1).next().is_some());
    let row = |name: String, ours: String, cell: &dyn Fn(Among) -> Option<f64>, peer: &str| {
        let cells = columns().map(|column| cell(column.1).map(figure).unwrap_or_default());
        [name, ours].into_iter().chain(cells).chain([peer.to_owned()]).collect::<Vec<_>>()
    };

    let headings = columns().map(|column| column.0);
    let header = ["row", "parallel"].into_iter().chain(headings).chain(["which is"]);
    let mut rows = vec![header.map(str::to_owned).collect()];
    let steps = last.min(SHOWN - 1);
    for place in (0..=steps).map(|step| step * last / steps.max(1)) {
        let line = ranked[place].1;
        let note = if place == last && last > 0 { " (our worst)" } else { "" };
        let ours = amount(class, line.time(Engine::Bundled)?);
        let peer = line.fastest(Engine::is_peer)?.0.name;
        rows.push(row(format!("{}{note}", line.row), ours, &|among| ratio(line, among), peer));
    }
    if last > 0 {
        let name = format!("geometric mean of all {}", ranked.len());
        rows.push(row(name, String::new(), &|among| geometric_mean(ratios(among)), ""));
    }
    Some(markdown(&rows, 1))
}
