//! Loom models of `parallel-core`: one for each promise, through the crate's public API.
//!
//! The library of this package is that crate's own source, with `src/sync.rs` as its `sync` module.
//! Each model's comment names a change to that source which makes the model fail.
//!
//! A schedule has at most as many preemptions as its model says, and one stale read. For a deeper
//! search set `LOOM_MAX_PREEMPTIONS` or `LOOM_MAX_STALE_READS`. `--nocapture` shows how many
//! schedules each model tried. The first failure ends the run.

mod arenas;
mod backends;
mod hand_off;
mod harness;
mod joins;
mod names;
mod operations;
mod regions;
mod tasks;
mod termination;
mod wake_ups;
