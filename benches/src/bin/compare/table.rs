//! The Markdown tables.

use benches::contender::Engine;
use benches::plan::Class;

use crate::results::{Line, Results, TIMED};

const NO_MEAN: [Class; 2] = [Class::Idle, Class::Sweep];

/// Three significant digits, or more before the point.
pub fn figure(value: f64) -> String {
    if !value.is_finite() {
        return "timeout".to_owned();
    }
    let decimals = [100.0, 10.0, 1.0].iter().filter(|&&limit| value < limit).count();
    format!("{value:.decimals$}")
}

/// What was measured in a row of `class`, with its unit.
pub fn amount(class: Class, nanos: f64) -> String {
    let unit = if class == Class::Trickle { "%" } else { " µs" };
    figure(nanos / 1e3) + if nanos.is_finite() { unit } else { "" }
}

/// A table with aligned columns, of which the first `text_columns` hold text and the rest figures.
pub fn markdown(rows: &[Vec<String>], text_columns: usize) -> String {
    let escaped = |row: &Vec<String>| row.iter().map(|cell| escape(cell)).collect();
    let mut rows: Vec<Vec<String>> = rows.iter().map(escaped).collect();
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).fold(3, usize::max);
    let widths: Vec<usize> = (0..rows[0].len()).map(width).collect();
    let rule = widths.iter().enumerate().map(|(column, width)| {
        "-".repeat(width - 1) + if column < text_columns { "-" } else { ":" }
    });
    rows.insert(1, rule.collect());

    let mut table = String::new();
    for row in rows {
        for (column, (cell, &width)) in row.iter().zip(&widths).enumerate() {
            table += &match column < text_columns {
                true => format!("| {cell:<width$} "),
                false => format!("| {cell:>width$} "),
            };
        }
        table += "|\n";
    }
    table
}

/// Keeps the name of a user's file from being read as markup.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for letter in text.chars() {
        if r"\|<[*`&".contains(letter) {
            escaped.push('\\');
        }
        escaped.push(if letter.is_control() { ' ' } else { letter });
    }
    escaped
}

/// Every row: the time of the first contender, and the others' as `times` or as multiples of it.
pub fn timings(results: &Results, times: bool) -> String {
    let base = results.contenders[0];
    let mut header = vec!["row".to_owned(), format!("{} µs", base.name)];
    header.extend(results.contenders[1..].iter().map(|c| c.name.to_owned()));
    header.push("ping-pong ns".to_owned());

    let mut rows = vec![header];
    for line in &results.lines {
        let cell = |engine| {
            let time = line.time(engine)?;
            Some(match line.row.class {
                Class::Trickle => amount(Class::Trickle, time),
                _ if times || engine == base.engine => figure(time / 1e3),
                Class::Idle => format!("{:.0} µs", time / 1e3),
                class if line.time(base.engine)?.is_infinite() => amount(class, time),
                _ => figure(time / line.time(base.engine)?),
            })
        };
        rows.push(row(results, line.row.to_string(), cell, ping_pong(line)));
    }
    let classes = results.classes().into_iter().filter(|class| !NO_MEAN.contains(class));
    let groups = classes.map(|class| (class.to_string(), vec![class]));
    for (name, classes) in groups.chain([("all timed".to_owned(), TIMED.to_vec())]) {
        if !times && results.speed_up(&classes, Engine::Bundled).is_some() {
            let cell = |engine| {
                results.speed_up(&classes, engine).filter(|_| engine != base.engine).map(figure)
            };
            rows.push(row(results, format!("geometric mean, {name}"), cell, String::new()));
        }
    }

    let legend = match times {
        true => "Times in microseconds.".to_owned(),
        false => format!("Times as multiples of `{}`'s: above 1 is slower.", base.name),
    };
    format!(
        "{legend} The idle row is CPU time used in the 100 ms after a loop, and the trickle \
         rows are a share of one core. Means leave out timeouts; \"all timed\" is fine to solve.\n\n{}",
        markdown(&rows, 1)
    )
}

fn row(
    results: &Results,
    name: String,
    cell: impl Fn(Engine) -> Option<String>,
    last: String,
) -> Vec<String> {
    let cells = results.contenders.iter().map(|c| cell(c.engine).unwrap_or_default());
    [name].into_iter().chain(cells).chain([last]).collect()
}

/// The least and the most over the rounds.
fn ping_pong(line: &Line) -> String {
    let trips = || line.ping_pongs.iter().copied();
    let range = trips().reduce(f64::min).zip(trips().reduce(f64::max));
    range.map(|(least, most)| format!("{least:.0}-{most:.0}")).unwrap_or_default()
}
