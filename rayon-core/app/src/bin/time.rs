//! Times one job at each of its sizes. With no argument, lists the jobs.
//!
//! usage: time [JOB [install]]
//!
//! Each line of the output has a size, the mean nanoseconds of a run, and the result's checksum.

use app::{Job, Output, checksum, jobs};
use std::time::{Duration, Instant};

/// The mean time of the runs that fit in `budget`, and of at least two.
fn mean(budget: Duration, mut run: impl FnMut()) -> Duration {
    let (start, mut runs) = (Instant::now(), 0);
    while runs < 2 || start.elapsed() < budget {
        // Batches keep the clock out of the time of a short run.
        let batch = 1 + runs / 8;
        (0..batch).for_each(|_| run());
        runs += batch;
    }
    start.elapsed() / runs
}

fn time(job: &Job) {
    for &size in job.sizes {
        let mut run = (job.prepare)(size);
        let checksum = checksum(&mut run);
        let [_warm_up, time] =
            [4, 20].map(|ms| mean(Duration::from_millis(ms), || run(&mut Output::default())));
        println!("{size} {} {checksum}", time.as_nanos());
    }
}

fn main() {
    let mut arguments = std::env::args().skip(1);
    let Some(name) = arguments.next() else {
        return jobs().for_each(|job| println!("{}", job.name));
    };
    let job = jobs().find(|job| job.name == name).expect("no job has that name");
    if arguments.next().is_some() {
        rayon::ThreadPoolBuilder::new().build().unwrap().install(|| time(job));
    } else {
        time(job);
    }
}
