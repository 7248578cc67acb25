//! Workloads and runtimes shared by the `compare` command and the criterion benchmarks.
//!
//! `compare` lists the [`plan`]'s rows and starts a `worker` process for each [`contender`], which
//! [`measure`]s that [`work`], or [`irregular`] work, on its [`runtime`].

pub mod contender;
pub mod irregular;
mod kernels;
pub mod measure;
pub mod plan;
pub mod profile;
pub mod runtime;
pub mod tree;
pub mod work;

pub use kernels::dot;
