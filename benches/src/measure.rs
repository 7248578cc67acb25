//! Timing one row in its setting.

use std::hint::{black_box, spin_loop};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use cpu_time::ProcessTime;

use crate::plan::{Class, Row, Setting};
use crate::profile::{Profile, Shape};
use crate::runtime::{Runtime, Serial};
use crate::work::{Job, Pass, Work};

/// The pause before a cold loop.
pub const SLEEP: Duration = Duration::from_millis(25);

const WARM_UP: Duration = Duration::from_millis(2);
const IDLE: Duration = Duration::from_millis(100);
const TRICKLE: Duration = Duration::from_millis(40);
const COLD_RUNS: usize = 3;
const TINY_LOOPS: usize = 200;

/// The outcome of one row in one process.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    /// The time of one run, the idle CPU time, or the CPU time in each 100 µs of a trickle.
    pub nanos: f64,
    /// The digest of the result.
    pub digest: u64,
}

impl Sample {
    /// The digest of work that has checked itself.
    pub const RIGHT: u64 = 1;

    /// Stands for a run that was stopped.
    pub const TIMED_OUT: Self = Self { nanos: f64::INFINITY, digest: 0 };
}

/// The middle of `values`, if there are any.
pub fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    let upper = values.get(values.len() / 2)?;
    Some(upper.midpoint(values[(values.len() - 1) / 2]))
}

/// Starts the threads of a new process, and runs loops until they have a core each.
///
/// The kernel can leave new threads on their parent's core for tens of milliseconds.
pub fn spread_threads(runtime: &impl Runtime, threads: usize) {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let work = |shares| Work::Items(Profile::new(8 * shares, 1e3 * shares as f64, Shape::Even));
    let one_share = mean(&mut work(1).prepare(&Serial, false), WARM_UP);
    let give_up = Instant::now() + 100 * WARM_UP;
    runtime.enter(|| {
        let mut job = work(threads.min(cores)).prepare(runtime, false);
        while mean(&mut job, WARM_UP) > 1.3 * one_share && Instant::now() < give_up {}
    });
}

/// Times the job that `prepare` makes, and then checks it.
pub fn measure<'a>(
    runtime: &'a impl Runtime,
    row: &Row,
    prepare: impl Fn() -> Job<'a> + Sync,
) -> Sample {
    let window = Duration::from_millis(match row.class {
        // Stalls come a time slice at a time.
        Class::Shared => 24,
        Class::Large => 16,
        _ => 5,
    });
    let timed = |time: &(dyn Fn(&mut Job) -> f64 + Sync)| {
        runtime.enter(|| {
            let mut job = prepare();
            mean(&mut job, WARM_UP);
            let nanos = time(&mut job);
            let digest = job(Pass::Checked);
            Sample { nanos, digest }
        })
    };
    match row.setting {
        Setting::Alone | Setting::Crowded => timed(&|job| mean(job, window)),
        Setting::Hogged => hogged(|| timed(&|job| mean(job, window))),
        Setting::Gap(gap) => timed(&|job| mean_after(job, window, || compute_for(gap))),
        Setting::AfterTiny => timed(&|job| {
            let mut tiny = Work::Items(Profile::new(2, 0.1, Shape::Even)).prepare(runtime, false);
            mean_after(job, 2 * window, || repeat(&mut tiny, TINY_LOOPS))
        }),
        Setting::AfterSleep => timed(&|job| {
            let runs =
                (0..COLD_RUNS).map(|_| mean_after(job, Duration::ZERO, || thread::sleep(SLEEP)));
            median(runs.collect()).expect("there are cold runs")
        }),
        Setting::Idle => timed(&|_| {
            let start = ProcessTime::now();
            thread::sleep(IDLE);
            nanos(start.elapsed())
        }),
        Setting::Trickle(gap) => timed(&|job| {
            let mut trickle = |window| mean_after(job, window, || thread::sleep(gap));
            trickle(TRICKLE / 4);
            let (start, cpu) = (Instant::now(), ProcessTime::now());
            trickle(TRICKLE);
            1e5 * cpu.elapsed().div_duration_f64(start.elapsed())
        }),
        Setting::Callers(callers) => at_once(runtime, callers, window, &prepare),
    }
}

pub(crate) fn nanos(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e9
}

fn repeat(job: &mut Job, runs: usize) {
    for _ in 0..runs {
        black_box(job(Pass::Timed));
    }
}

fn mean(job: &mut Job, window: Duration) -> f64 {
    mean_of(window, || repeat(job, 1))
}

/// The mean time of runs back to back: a mean, so that rare slow runs are paid for.
pub(crate) fn mean_of(window: Duration, mut run: impl FnMut()) -> f64 {
    let start = Instant::now();
    let (mut runs, mut batch) = (0, 1);
    loop {
        (0..batch).for_each(|_| run());
        runs += batch;
        let elapsed = start.elapsed();
        if elapsed >= window {
            return nanos(elapsed) / runs as f64;
        }
        if elapsed < window / 32 {
            batch *= 2;
        }
    }
}

/// The mean time of runs that each follow an untimed `prelude`.
fn mean_after(job: &mut Job, window: Duration, mut prelude: impl FnMut()) -> f64 {
    let end = Instant::now() + window;
    let (mut runs, mut total) = (0, Duration::ZERO);
    while runs == 0 || Instant::now() < end {
        prelude();
        let start = Instant::now();
        repeat(job, 1);
        total += start.elapsed();
        runs += 1;
    }
    nanos(total) / f64::from(runs)
}

fn compute_for(duration: Duration) {
    let end = Instant::now() + duration;
    while Instant::now() < end {}
}

fn hogged<T>(run: impl FnOnce() -> T) -> T {
    // Not a scoped thread, so that a panic in `run` ends the process instead of waiting for it.
    static HOGGING: AtomicBool = AtomicBool::new(false);
    let hog = thread::spawn(|| {
        HOGGING.store(true, Ordering::Relaxed);
        while HOGGING.load(Ordering::Relaxed) {
            spin_loop();
        }
    });
    while !HOGGING.load(Ordering::Relaxed) {
        thread::yield_now();
    }
    let result = run();
    HOGGING.store(false, Ordering::Relaxed);
    hog.join().expect("the hog does not panic");
    result
}

/// The time of a run as each of several callers sees it, from how many they finish together.
fn at_once<'a>(
    runtime: &impl Runtime,
    callers: usize,
    window: Duration,
    prepare: &(impl Fn() -> Job<'a> + Sync),
) -> Sample {
    let start = Instant::now() + 2 * WARM_UP;
    let call = || {
        let mut job = prepare();
        let mut runs = 0;
        loop {
            repeat(&mut job, 1);
            let elapsed = start.elapsed();
            runs += u32::from(!elapsed.is_zero());
            if elapsed >= window {
                return (runs, elapsed, job(Pass::Checked));
            }
        }
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..callers).map(|_| scope.spawn(|| runtime.enter(call))).collect();
        let (mut runs, mut longest, mut digest) = (0, Duration::ZERO, 0_u64);
        for thread in threads {
            let caller = thread.join().expect("a caller panicked");
            runs += caller.0;
            longest = longest.max(caller.1);
            digest = digest.wrapping_add(caller.2);
        }
        let nanos = nanos(longest) * callers as f64 / f64::from(runs);
        Sample { nanos, digest }
    })
}
