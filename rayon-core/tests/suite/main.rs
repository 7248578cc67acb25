//! What programs rely on in rayon's pools. No test here broadcasts on the global pool, or changes it.

#[path = "../common/mod.rs"]
mod common;
mod indexes;
mod own_threads;
mod progress;
mod scopes;
mod stalls;
mod yields;
