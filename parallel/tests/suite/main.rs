//! The behaviour of `parallel`: the same tests on every backend, at 1, 2, 7 and 64 threads.

#[path = "../common/mod.rs"]
mod common;

#[cfg(feature = "ndarray")]
mod arrays;
#[cfg(feature = "rayon-iter")]
mod bridge;
mod executors;
mod folds;
#[cfg(not(feature = "off"))]
mod guarantee;
mod history;
mod loops;
mod manager;
mod nesting;
#[cfg(all(feature = "system", target_os = "linux"))]
mod openmp;
mod owned;
mod panics;
mod pipelines;
mod reductions;
mod scratch;
mod soak;
mod sorting;
mod soundness;
mod sources;
#[cfg(feature = "tracing")]
mod spans;
mod splits;
mod termination;
#[cfg(target_os = "linux")]
mod threads;
