//! The comparison's check of results passes right runtimes and fails wrong ones.

use std::num::NonZero;
use std::ops::Range;

use benches::plan::{Class, Plan, Row, Task};
use benches::profile::Profile;
use benches::runtime::{Paralight, Parallel, Rayon, Runtime, Serial};
use benches::work::{Pass, Work};
use examples::Sums;

fn plan(threads: usize, seed: u64) -> Plan {
    let threads = NonZero::new(threads).unwrap();
    Plan { threads, seed, matrix: Vec::new() }
}

/// Work of every kind that is quick without optimisation.
fn quick_work() -> impl Iterator<Item = Work> {
    plan(2, 1).rows().into_iter().filter_map(|row| match row.task {
        Task::Loop(work @ Work::Changing(..)) => Some(work),
        Task::Loop(work) if row.class == Class::Fine => Some(work),
        _ => None,
    })
}

fn digest(work: &Work, runtime: &impl Runtime, nesting: bool) -> u64 {
    let mut job = work.prepare(runtime, nesting);
    job(Pass::Timed);
    job(Pass::Checked)
}

#[test]
fn runtimes_agree_with_serial_code() {
    let paralight = Paralight::start(3).unwrap();
    assert_eq!(digest(&Work::Poisson(12), &Serial, true), 1);
    for work in quick_work().chain([Work::Poisson(12)]) {
        let expected = digest(&work, &Serial, true);
        assert_eq!(digest(&work, &Parallel, true), expected, "{work}");
        assert_eq!(digest(&work, &Rayon { inside: false }, true), expected, "{work}");
        assert_eq!(digest(&work, &paralight, false), expected, "{work}");
    }
}

/// Forgets the last quarter of every loop.
struct Forgetful;

// SAFETY: the only range is within `0..len`.
unsafe impl Runtime for Forgetful {
    fn items(&self, len: usize, body: impl Fn(usize) + Sync) {
        Serial.items(len * 3 / 4, body);
    }

    fn blocks(&self, len: usize, body: impl Fn(Range<usize>) + Sync) {
        body(0..len * 3 / 4);
    }

    fn sum(&self, len: usize, body: impl Fn(Range<usize>) -> Sums + Sync) -> Sums {
        body(0..len * 3 / 4)
    }
}

#[test]
fn forgotten_items_change_every_digest() {
    for work in quick_work() {
        assert_ne!(digest(&work, &Forgetful, true), digest(&work, &Serial, true), "{work}");
    }
}

#[test]
fn the_seed_alone_decides_the_random_rows() {
    let names = |threads, seed| -> Vec<String> {
        let rows = plan(threads, seed).rows();
        // These are sized for the machine's threads.
        let sized = |row: &Row| matches!(&row.task, Task::Irregular(work) if !work.sleeps);
        rows.iter().filter(|row| row.random && !sized(row)).map(ToString::to_string).collect()
    };
    assert_eq!(names(1, 5), names(128, 5));
    assert_ne!(names(2, 5), names(2, 6));
}

#[test]
fn the_sweep_doubles_up_to_the_thread_count() {
    for (threads, expected) in [(1, &[1][..]), (8, &[1, 2, 4, 8]), (12, &[1, 2, 4, 8, 12])] {
        let rows = plan(threads, 1).rows();
        let sweep = rows.iter().filter(|row| row.class == Class::Sweep);
        let mut counts: Vec<usize> = sweep.map(|row| row.threads).collect();
        counts.dedup();
        assert_eq!(counts, expected);
    }
}

#[test]
fn random_profiles_cost_what_they_say() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..500 {
        let profile = Profile::random(&mut random, 0.3..=1500.0);
        let steps = profile.steps();
        assert_eq!(steps.len(), profile.len);
        let total = f64::from(steps.iter().sum::<u32>());
        assert!((total - profile.micros * 1e3).abs() <= profile.len as f64 / 2.0, "{profile}");
    }
}
