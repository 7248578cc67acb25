//! The chart for the README: how long each peer takes, beside `bundled`.

use benches::contender::Engine;
use benches::plan::Class;

use crate::results::{Results, TIMED};
use crate::svg::{BOLD, OURS, RIGHT_ALIGNED, picture, text};
use crate::table::figure;

const PANELS: [(&str, &[Class]); 2] =
    [("Loops of up to 50 µs", &[Class::Fine]), ("All timed rows", TIMED)];
const LABELS: usize = 150;
const PANEL: usize = 320;
const LONGEST_BAR: f64 = 260.0;
const TOP: usize = 84;
const STEP: usize = 24;

/// The SVG text, unless `bundled` ran no loop. It holds no text from the user.
pub fn draw(results: &Results, threads: usize) -> Option<String> {
    let shown = results
        .contenders
        .iter()
        .filter(|c| matches!(c.engine, Engine::Bundled | Engine::Serial) || c.engine.is_peer());
    let mut shown: Vec<_> =
        shown.filter_map(|c| Some((results.speed_up(TIMED, c.engine)?, c))).collect();
    shown.sort_by(|a, b| a.0.total_cmp(&b.0));
    if shown.is_empty() {
        return None;
    }

    let (width, height) = (LABELS + PANEL * PANELS.len(), TOP + STEP * shown.len() + 8);
    let mut svg = String::new();
    let top = |index| TOP + STEP * index;
    for (index, (_, contender)) in shown.iter().enumerate() {
        let name = if contender.engine == Engine::Bundled { "parallel" } else { contender.name };
        svg += &text(LABELS - 10, top(index) + 13, RIGHT_ALIGNED, name);
    }
    for (panel, (title, classes)) in PANELS.into_iter().enumerate() {
        let left = LABELS + PANEL * panel;
        let means: Vec<_> =
            shown.iter().map(|(_, c)| results.speed_up(classes, c.engine)).collect();
        let longest = means.iter().flatten().copied().fold(1.0, f64::max);
        svg += &text(left, TOP - 10, BOLD, title);
        for (index, ((_, contender), mean)) in shown.iter().zip(means).enumerate() {
            let Some(mean) = mean else { continue };
            let (y, length) = (top(index), (LONGEST_BAR * mean / longest).ceil() as usize);
            let colour = if contender.engine == Engine::Bundled { OURS } else { "#afb8c1" };
            svg += &format!(
                "<rect x=\"{left}\" y=\"{y}\" width=\"{length}\" height=\"17\" fill=\"{colour}\"/>\n"
            );
            svg += &text(left + length + 6, y + 13, "", &format!("{}×", figure(mean)));
        }
    }
    let title = "Time as a multiple of parallel's (shorter is better)";
    let subtitle = format!("Geometric mean over the rows, {threads} threads, default settings");
    Some(picture(width, height, title, &subtitle, &svg))
}
