//! The speed targets, and the verdict on each.

use benches::contender::Engine::{self, Balanced, Baseline, Bundled, Off, Rayon, Serial, Static};
use benches::measure::SLEEP;
use benches::plan::Class::{self, *};
use benches::plan::Task;
use benches::work::Work;

use crate::results::{Line, Results, TIMED, geometric_mean};
use crate::table::{figure, markdown};

/// The verdicts, then the rows that miss. A target that nothing was measured for is left out.
pub fn report(results: &Results) -> String {
    let mut report = Report { results, verdicts: Vec::new(), misses: Vec::new() };
    report.bundled();
    report.baseline();
    report.other_backends();
    let table = |header: &[&str], rows: Vec<Vec<String>>, text_columns| {
        if rows.is_empty() {
            return String::new();
        }
        let header = header.iter().map(|&heading| heading.to_owned()).collect();
        markdown(&[vec![header], rows].concat(), text_columns) + "\n"
    };
    table(&["target", "verdict", "detail"], report.verdicts, 3)
        + &table(&["row that misses", "target", "µs", "limit µs", "over by"], report.misses, 2)
}

struct Report<'a> {
    results: &'a Results,
    verdicts: Vec<Vec<String>>,
    misses: Vec<Vec<String>>,
}

/// A limit of `factor` times the best peer's time.
fn best_peer(factor: f64) -> impl Fn(&Line) -> Option<f64> {
    move |line| Some(factor * line.best(Engine::is_peer)?)
}

/// A limit of `factor` times `engine`'s time.
fn times(factor: f64, engine: Engine) -> impl Fn(&Line) -> Option<f64> {
    move |line| Some(factor * line.time(engine)?)
}

/// A limit of `factor` times the time of rayon, called in the better way.
fn rayon(factor: f64) -> impl Fn(&Line) -> Option<f64> {
    move |line| Some(factor * line.best(Engine::is_rayon)?)
}

fn is_empty_loop(line: &Line) -> bool {
    matches!(line.row.task, Task::Loop(Work::Empty(_)))
}

impl Report<'_> {
    fn bundled(&mut self) {
        let results = self.results;
        self.rows("irregular: at most 1.25x rayon", Bundled, &[Irregular], rayon(1.25));
        self.rows("scope: at least 1.5x as fast as rayon", Bundled, &[Scope], rayon(1.0 / 1.5));
        self.rows("trickle: no more CPU than rayon", Bundled, &[Trickle], rayon(1.0));
        self.mean("fine: over 2 µs, mean level with each row's best peer", &[Fine], 1.0, |line| {
            line.best(Engine::is_peer).filter(|_| line.time(Serial) > Some(2e3))
        });
        self.rows("fine: at most serial + 100 ns", Bundled, &[Fine], |line| {
            Some(line.time(Serial)? + 100.0)
        });
        self.rows("fine: empty loop at most 40 ns", Bundled, &[Fine], |line| {
            is_empty_loop(line).then_some(40.0)
        });
        self.rows("fine: empty loop under a tenth of libgomp", Bundled, &[Fine], |line| {
            let is_gomp = |engine| matches!(engine, Static(shim) if shim.name == "libgomp");
            Some(line.best(is_gomp).filter(|_| is_empty_loop(line))? / 10.0)
        });
        self.rows("large: within 3% of the best peer", Bundled, &[Large], best_peer(1.03));
        for (name, classes) in [
            ("skewed", &[Skewed][..]),
            ("shared", &[Shared]),
            ("fine, medium, solve", &[Fine, Medium, Solve]),
        ] {
            self.rows(
                &format!("{name}: within 15% of the best peer"),
                Bundled,
                classes,
                best_peer(1.15),
            );
        }
        self.rows("shared: at most 1.25x serial", Bundled, &[Shared], times(1.25, Serial));
        self.rows("cold: no slower than any sleeping peer", Bundled, &[Cold], |line| {
            line.best(|engine| engine.is_peer() && sleeps(results, engine))
        });
        self.rows("idle: at most 0.5 ms a thread", Bundled, &[Idle], |line| {
            Some(0.5e6 * line.row.threads as f64)
        });
        self.rows("solve: within 10% of serial", Bundled, &[Solve], times(1.1, Serial));
        self.rows("join: the large tree at least 3x as fast as rayon", Bundled, &[Join], |line| {
            rayon(1.0 / 3.0)(line).filter(|_| matches!(line.row.task, Task::Tree(17..)))
        });
        self.rows("join: within 2x of chili", Bundled, &[Join], times(2.0, Engine::Chili));
        self.mean("all timed: mean at least 4x rayon", TIMED, 4.0, times(1.0, Rayon));
    }

    fn baseline(&mut self) {
        for &class in TIMED.iter().chain(&[Join]) {
            let target = format!("{class}: mean within 5% of the baseline");
            self.mean(&target, &[class], 0.95, times(1.0, Baseline));
        }
    }

    fn other_backends(&mut self) {
        for contender in &self.results.contenders {
            if let Engine::System(shim) = contender.engine {
                let target = format!("{}: within 15% of C's better schedule", contender.name);
                self.rows(&target, contender.engine, TIMED, |line| {
                    Some(
                        1.15 * line
                            .best(|engine| [Static(shim), Balanced(shim)].contains(&engine))?,
                    )
                });
                let target = format!("{}: irregular at most 1.25x rayon + a block", contender.name);
                self.rows(&target, contender.engine, &[Irregular], |line| {
                    let Task::Irregular(work) = &line.row.task else { return None };
                    Some(rayon(1.25)(line)? + work.costliest_block())
                });
            }
        }
        // The two are different programs, so equal times differ by noise and by code alignment.
        self.rows("off: the plain loop's time, to 5% + 5 ns", Off, TIMED, |line| {
            Some(1.05 * line.time(Serial)? + 5.0)
        });
    }

    /// Holds `engine` to a `limit` in nanoseconds on each row of `classes`.
    fn rows(
        &mut self,
        target: &str,
        engine: Engine,
        classes: &[Class],
        limit: impl Fn(&Line) -> Option<f64>,
    ) {
        let judged = |line| Some((line, Line::time(line, engine)?, limit(line)?));
        let mut rows: Vec<_> = self.results.lines(classes).filter_map(judged).collect();
        rows.sort_by(|a, b| (b.1 / b.2).total_cmp(&(a.1 / a.2)));
        let Some(&(_, time, limit)) = rows.first() else {
            return;
        };
        let met = rows.iter().filter(|(_, time, limit)| time <= limit).count();
        let detail = format!(
            "{met} of {} rows; the worst is at {:.0}% of its limit",
            rows.len(),
            100.0 * time / limit
        );
        self.verdict(target, met == rows.len(), detail);
        for (line, time, limit) in &rows[..rows.len() - met] {
            self.misses.push(vec![
                line.row.to_string(),
                target.to_owned(),
                figure(time / 1e3),
                figure(limit / 1e3),
                format!("{:.0}%", 100.0 * (time / limit - 1.0)),
            ]);
        }
    }

    /// Holds `bundled` to a geometric mean of `least` times the speed of each row's `rival`.
    fn mean(
        &mut self,
        target: &str,
        classes: &[Class],
        least: f64,
        rival: impl Fn(&Line) -> Option<f64>,
    ) {
        let ratio = |line| Some(rival(line)? / Line::time(line, Bundled)?);
        if let Some(mean) = geometric_mean(self.results.lines(classes).filter_map(ratio)) {
            self.verdict(target, mean >= least, format!("{}x as fast", figure(mean)));
        }
    }

    fn verdict(&mut self, target: &str, met: bool, detail: String) {
        let verdict = if met { "met" } else { "MISSED" };
        self.verdicts.push(vec![target.to_owned(), verdict.to_owned(), detail]);
    }
}

/// Whether `engine`'s other threads stop spinning within the pause before a cold loop.
fn sleeps(results: &Results, engine: Engine) -> bool {
    results.lines(&[Idle]).any(|line| {
        let helpers = (line.row.threads - 1).max(1) as f64;
        line.time(engine).is_some_and(|cpu| cpu / helpers < SLEEP.as_secs_f64() * 1e9)
    })
}

#[cfg(test)]
mod tests {
    use benches::contender::CONTENDERS;
    use benches::measure::Sample;
    use benches::plan::{Row, Setting};

    use super::*;

    /// A row of `class` with these times in milliseconds, and digests that all agree.
    fn line(class: Class, times: &[(&str, f64)]) -> Line {
        let task = Task::Loop(Work::Axpy(1));
        let mut line =
            Line::new(Row { class, task, setting: Setting::Alone, threads: 2, random: false });
        for &(name, millis) in times {
            let contender = CONTENDERS.into_iter().find(|c| c.name == name).unwrap();
            line.samples.push((contender, Sample { nanos: millis * 1e6, digest: 1 }));
        }
        line
    }

    fn is_met(target: &str, lines: Vec<Line>) -> bool {
        let report = report(&Results { contenders: CONTENDERS.to_vec(), lines });
        report.lines().find(|line| line.contains(target)).unwrap().contains("| met")
    }

    #[test]
    fn a_row_is_held_to_its_best_peer_and_serial_code_is_none() {
        let large = |ours| {
            vec![line(
                Large,
                &[("bundled", ours), ("serial", 1.0), ("tbb", 100.0), ("rayon", 200.0)],
            )]
        };
        assert!(is_met("large:", large(102.0)));
        assert!(!is_met("large:", large(104.0)));
    }

    #[test]
    fn the_mean_is_geometric_and_against_the_best_peer_of_each_row() {
        let fine = |tbb| {
            let row = |tbb, rayon| {
                line(Fine, &[("bundled", 1.0), ("serial", 2.0), ("tbb", tbb), ("rayon", rayon)])
            };
            vec![row(tbb, 50.0), row(50.0, 0.5)]
        };
        assert!(is_met("fine: over 2", fine(2.1)));
        assert!(!is_met("fine: over 2", fine(1.9)));
    }

    #[test]
    fn an_irregular_row_is_held_to_the_better_rayon_and_a_timeout_misses() {
        let irregular = |ours| {
            vec![line(Irregular, &[("bundled", ours), ("rayon", 9.0), ("rayon-inside", 1.0)])]
        };
        assert!(is_met("irregular: at most", irregular(1.2)));
        assert!(!is_met("irregular: at most", irregular(1.3)));
        assert!(!is_met("irregular: at most", irregular(f64::INFINITY)));
    }

    #[test]
    fn the_mean_against_the_baseline_leaves_out_its_timeouts() {
        let large = |ours| {
            [1.0, f64::INFINITY].map(|old| line(Large, &[("bundled", ours), ("baseline", old)]))
        };
        assert!(is_met("large: mean within", large(1.04).into()));
        assert!(!is_met("large: mean within", large(1.07).into()));
    }

    #[test]
    fn a_cold_row_is_not_held_to_a_peer_that_never_sleeps() {
        let cold = |idle| {
            vec![
                line(Cold, &[("bundled", 2.0), ("tbb", 3.0), ("forkunion", 1.0)]),
                line(Idle, &[("tbb", 1.0), ("forkunion", idle)]),
            ]
        };
        assert!(is_met("cold:", cold(100.0)));
        assert!(!is_met("cold:", cold(1.0)));
    }

    #[test]
    fn a_digest_that_differs_from_serial_is_wrong() {
        let mut line = line(Fine, &[("serial", 1.0), ("bundled", 1.0), ("tbb", 1.0)]);
        line.samples[1].1.digest = 2;
        assert_eq!(line.wrong().map(|c| c.name).collect::<Vec<_>>(), ["bundled"]);
    }
}
