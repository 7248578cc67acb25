//! Seeing which threads exist and which run loops, however fast the machine is.

use crate::thread_id;
use std::collections::BTreeSet;
use std::sync::{Mutex, OnceLock};
use std::thread::sleep;
use std::time::Duration;

const TICK: Duration = Duration::from_millis(2);

/// Polls `done`. Only time spent polling counts towards `limit`, not time spent suspended.
pub(crate) fn wait_until(limit: Duration, mut done: impl FnMut() -> bool) -> bool {
    (0..limit.as_millis() / TICK.as_millis()).any(|_| {
        done() || {
            sleep(TICK);
            false
        }
    })
}

/// Waits for `done`, and fails if it never comes.
#[track_caller]
pub fn eventually(what: &str, done: impl FnMut() -> bool) {
    assert!(wait_until(Duration::from_secs(60), done), "never happened: {what}");
}

/// The thread in which the test harness waits for the test's own.
static HARNESS: OnceLock<i32> = OnceLock::new();

pub(crate) fn ignore_the_harness() {
    HARNESS.get_or_init(|| std::process::id() as i32);
}

/// The threads of this process, but for the harness's. One that has just been joined may be among
/// them for a moment.
pub fn thread_ids() -> BTreeSet<i32> {
    let tasks = std::fs::read_dir("/proc/self/task").expect("/proc");
    let ids = tasks.flatten().filter_map(|task| task.file_name().to_str()?.parse().ok());
    ids.filter(|id| HARNESS.get() != Some(id)).collect()
}

/// Runs loops of `body` until at least `threads` threads have taken part, and returns those.
#[track_caller]
pub fn spread(threads: usize, body: impl Fn() + Sync) -> BTreeSet<i32> {
    let seen = Mutex::new(BTreeSet::new());
    for _ in 0..2000 {
        parallel::for_each(0..4 * threads.max(parallel::threads()), |_| {
            body();
            seen.lock().expect("no panic").insert(thread_id());
            sleep(TICK);
        });
        if seen.lock().expect("no panic").len() >= threads {
            return seen.into_inner().expect("no panic");
        }
    }
    panic!("loops never reached {threads} threads: {seen:?}");
}

/// Runs loops until every thread that they may use has taken part, and returns those.
#[track_caller]
pub fn crowd() -> BTreeSet<i32> {
    spread(parallel::threads(), || ())
}

/// Runs nested loops and a `join`, and checks their results.
pub fn check_loops() {
    let sum = |end: u64| parallel::reduce(0..end, Iterator::sum::<u64>, |a, b| a + b);
    let sums = parallel::map(1..9_u64, |row| sum(row * 2000));
    assert!((1..9).map(|row| Some((0..row * 2000).sum())).eq(sums));
    assert_eq!(parallel::join(|| sum(5000), || sum(0)), (Some(12_497_500), None));
}
