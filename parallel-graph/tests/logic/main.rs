//! Everything that needs no engine.

mod cache;
mod comparing;
mod devices;
mod fallback;
mod freshness;
mod loading;
mod memory;
mod placement;
mod requests;
mod shapes;
#[path = "../support/mod.rs"]
mod support;
mod tiers;
mod waiting;

/// Asserts that a result is an error whose message has each of these parts.
#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T, parallel_graph::Error>, parts: &[&str]) {
    let message = result.unwrap_err().to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

/// Whether stages run on other threads than the caller's.
fn has_threads() -> bool {
    parallel::BACKEND != parallel::BackendKind::Off
}

/// Long enough for any machine; it only turns a hang into a failure.
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(120);
