//! The chart of the sweep: speed-up against the number of threads, with a panel for each workload.

use benches::contender::Engine;
use benches::plan::Class;

use crate::results::{Line, Results};
use crate::svg::{BOLD, OURS, RIGHT_ALIGNED, picture, text};

const COLUMNS: usize = 3;
const PANEL: (usize, usize) = (320, 240);
const PLOT: (usize, usize) = (250, 170);
const TOP: usize = 104;
const GRID: &str = "#d8dee4";
const IDEAL: &str = r##"stroke="#8c959f" stroke-dasharray="4 4""##;
const CURVES: [(&str, Engine, &str); 4] = [
    ("rayon", Engine::Rayon, "#bc4c00"),
    ("rayon, from inside its pool", Engine::RayonInside, "#d4a72c"),
    ("baseline", Engine::Baseline, "#8250df"),
    ("parallel", Engine::Bundled, OURS),
];

type Point = (usize, usize);

/// The SVG text, unless no row of the sweep ran.
pub fn draw(results: &Results) -> Option<String> {
    let mut panels: Vec<(String, Vec<&Line>)> = Vec::new();
    for line in results.lines(&[Class::Sweep]) {
        let title = line.row.task.to_string();
        match panels.iter_mut().find(|panel| panel.0 == title) {
            Some((_, lines)) => lines.push(line),
            None => panels.push((title, vec![line])),
        }
    }
    if panels.is_empty() {
        return None;
    }
    let mut body = legend(results);
    for (index, (title, lines)) in panels.iter().enumerate() {
        let corner = (48 + PANEL.0 * (index % COLUMNS), TOP + PANEL.1 * (index / COLUMNS));
        body += &text(corner.0 - 32, corner.1 - 12, &format!(r#"{BOLD} font-size="11""#), title);
        body += &panel(corner, lines);
    }
    Some(picture(
        PANEL.0 * COLUMNS,
        TOP + PANEL.1 * panels.len().div_ceil(COLUMNS) - 24,
        "Speed-up over serial code (higher is better)",
        "Against the number of threads; both scales are logarithmic",
        &body,
    ))
}

fn legend(results: &Results) -> String {
    let ran = |engine| results.contenders.iter().any(|c| c.engine == engine);
    let curves = CURVES.into_iter().rev().filter(|curve| ran(curve.1));
    let keys = curves.map(|(name, _, colour)| (name, pen(colour)));
    let (mut svg, mut x) = (String::new(), 16);
    for (name, pen) in keys.chain([("ideal", IDEAL.to_owned())]) {
        svg += &(path(&[(x, 62), (x + 22, 62)], &pen) + &text(x + 28, 66, "", name));
        x += 52 + 7 * name.len();
    }
    svg
}

/// The axes and curves of one workload, whose `lines` are in order of threads.
fn panel((left, top): Point, lines: &[&Line]) -> String {
    let speed_up = |line: &Line, engine| {
        Some(line.time(Engine::Serial)? / line.time(engine)?).filter(|ratio| ratio.is_normal())
    };
    let most = lines.last().map_or(2, |line| line.row.threads.max(2)) as f64;
    let all = lines.iter().flat_map(|line| CURVES.map(|curve| speed_up(line, curve.1))).flatten();
    let (low, high) = all.fold((1.0, most), |(low, high), y| (y.min(low), y.max(high)));
    let (low, high) = (low.log2().floor(), high.log2().max(low.log2().floor() + 1.0));
    let at = |threads: f64, speed_up: f64| {
        let x = PLOT.0 as f64 * threads.log2() / most.log2();
        let y = PLOT.1 as f64 * (high - speed_up.log2()) / (high - low);
        (left + x.round() as usize, top + y.round() as usize)
    };

    let (mut svg, grid) = (String::new(), format!(r#"stroke="{GRID}""#));
    for tick in (low as i32..=high as i32).map(|power| 2_f64.powi(power)) {
        let label = if tick < 1.0 { format!("1/{}", tick.recip()) } else { format!("{tick}×") };
        svg += &path(&[at(1.0, tick), at(most, tick)], &grid);
        svg += &text(left - 8, at(1.0, tick).1 + 4, RIGHT_ALIGNED, &label);
    }
    for threads in lines.iter().map(|line| line.row.threads) {
        let (x, bottom) = (at(threads as f64, 1.0).0, top + PLOT.1);
        svg += &path(&[(x, top), (x, bottom)], &grid);
        svg += &text(x, bottom + 18, r#"text-anchor="middle""#, &threads.to_string());
    }
    svg += &path(&[at(1.0, 1.0), at(most, most)], IDEAL);
    for (_, engine, colour) in CURVES {
        let point = |line: &&Line| Some(at(line.row.threads as f64, speed_up(line, engine)?));
        let points: Vec<Point> = lines.iter().filter_map(point).collect();
        svg += &path(&points, &pen(colour));
        for (x, y) in points {
            svg += &format!("<circle cx=\"{x}\" cy=\"{y}\" r=\"3\" fill=\"{colour}\"/>\n");
        }
    }
    svg
}

fn pen(colour: &str) -> String {
    format!(r#"stroke="{colour}" stroke-width="2""#)
}

fn path(points: &[Point], pen: &str) -> String {
    let points: Vec<String> = points.iter().map(|(x, y)| format!("{x},{y}")).collect();
    if points.is_empty() {
        return String::new();
    }
    format!("<polyline points=\"{}\" fill=\"none\" {pen}/>\n", points.join(" "))
}
