//! The lowest floor: synchronisation, the platform and unwinding.

#[cfg(not(parallel_model))]
pub(crate) mod sync;
/// A package that models this source brings its own.
#[cfg(parallel_model)]
#[warn(clippy::all)]
pub mod sync {
    include!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/sync.rs"));
}

pub(crate) mod ambient;
pub mod fork;
pub mod os;
pub(crate) mod process;
pub(crate) mod unwind;
pub(crate) mod worker;
