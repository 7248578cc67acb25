//! What the criterion benchmarks share.

use std::time::Duration;

use criterion::Criterion;

/// Runs `benchmarks`, each case for about `millis` unless the command line asks for more.
pub fn run(millis: u64, benchmarks: &[fn(&mut Criterion)]) {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(millis / 4))
        .measurement_time(Duration::from_millis(millis))
        .sample_size(10)
        .nresamples(2000)
        .configure_from_args();
    for benchmark in benchmarks {
        benchmark(&mut criterion);
    }
    criterion.final_summary();
}

/// Times each `name => expression` as a case of the group `$group`.
#[allow(unused_macros, reason = "each benchmark uses a part")]
macro_rules! compare {
    ($criterion:expr, $group:expr, $($name:literal => $job:expr),+ $(,)?) => {{
        let mut group = $criterion.benchmark_group($group);
        group.sampling_mode(criterion::SamplingMode::Flat);
        $(group.bench_function($name, |bencher| bencher.iter(|| $job));)+
    }};
}

#[allow(unused_imports, reason = "each benchmark uses a part")]
pub(crate) use compare;
