//! Parallel loops that are written once, and run on the threads that the application picks.
//!
//! ```
//! let x = vec![1.0_f32; 10_000];
//! let mut y = vec![2.0_f32; 10_000];
//!
//! parallel::for_each((&mut y, &x), |(y, x)| *y += 3.0 * x);
//! let sum = parallel::reduce(&y, |block| block.iter().sum::<f32>(), |a, b| a + b);
//! assert_eq!(sum, Some(50_000.0));
//! ```
//!
//! No grain size is needed: a loop of 50 nanoseconds stays on its caller, and one of 5 microseconds
//! is shared. Loops nest, and any number of threads may run them at once.
//!
//! # Backends
//!
//! A library depends on this crate and chooses nothing. The application may choose one feature:
//!
//! | feature | threads |
//! |---|---|
//! | `bundled`, the default | a rayon pool of this crate's own |
//! | `system` | the platform's OpenMP runtime, shared with the rest of the process |
//! | `off` | none |
//!
//! Signatures, bounds and results are the same on all three. The features `rayon-iter`
//! (`.in_parallel()` on rayon's iterators), `rayon-pool` (sharing a pool with rayon code), `ndarray`
//! (arrays as sources) and `tracing` (the caller's span is current in bodies and tasks) add to any of them.
//!
//! A program that uses rayon can move onto these threads, dependencies included, by patching
//! `rayon-core`. See `docs/drop-in.md` in the repository.
//!
//! # Sources
//!
//! A loop runs over a [`Source`], by item or by block.
//!
//! | source | item | block |
//! |---|---|---|
//! | `a..b`, `a..=b` of any integer type | the integer | a range |
//! | `(a..b).step_by(n)` | the integer | an iterator |
//! | `&[T]`, `&mut [T]`, or a reference to a vector, array or boxed slice | `&T`, `&mut T` | a slice |
//! | `Vec<T>` | `T`, moved | a vector |
//! | a tuple of 2 to 8 equally long sources | a tuple of items | a tuple of blocks |
//! | [`chunks`] of any source | a block of that source | an iterator |
//! | [`grid`] | `[usize; N]` | an iterator |
//! | [`tiles`] | `[Range<usize>; N]` | an iterator |
//! | [`rows_mut`] | `&mut [T]` | an iterator |
//! | [`tiles_mut`] | [`TileMut`] | an iterator |
//! | [`grain`] or [`static_schedule`] of any source | unchanged | unchanged |
//! | a type of your own that implements [`Split`] | its item | a piece of it |
//!
//! The items of a vector that a loop does not reach, after a panic or an early exit, are dropped.
//! For an iterator, of any length, there is [`pipeline`].
//!
//! The feature `ndarray` adds these, of any dimension and strides. Their items are in logical order,
//! and the arrays in a tuple must have one shape.
//!
//! | source | item | block |
//! |---|---|---|
//! | a view, or a reference to an array | `&T`, `&mut T` | an iterator |
//! | `rows`, `columns`, `lanes` and their `_mut` forms | a view of one dimension | an iterator |
//! | `outer_iter`, `axis_iter` and their `_mut` forms | a view with one dimension less | an iterator |
//!
//! # Panics in bodies
//!
//! After a panic each thread finishes the block that it is in, which usually lasts tens of microseconds
//! or one item. The panic then reaches the caller with its payload.
//!
//! # Stopping the threads
//!
//! No thread starts before the first loop that could use one. An [`ExecutorManager`] runs tasks on
//! named [`Executor`]s, and ends every thread on request.

#![cfg_attr(docsrs, feature(doc_cfg))]
#![forbid(unsafe_code)]

mod backend;
#[cfg(feature = "rayon-iter")]
mod iter;
mod loops;
mod manager;
mod pipeline;
#[cfg(feature = "rayon-pool")]
mod pool;
mod settings;
mod sort;
mod tasks;

#[cfg(feature = "rayon-iter")]
pub use iter::{Driven, InParallel};
pub use loops::{
    exclusive_scan, find_first, fold, for_each, for_each_block, inclusive_scan, map, reduce,
    try_for_each, try_map,
};
pub use manager::ExecutorManager;
pub use pipeline::{pipeline, try_pipeline};
#[cfg(feature = "rayon-pool")]
pub use pool::{borrow_global_rayon_pool, borrow_rayon_pool, rayon_pool};
pub use settings::{BACKEND, hot, info, init, set_threads, threads, with_threads};
pub use sort::{
    sort, sort_by, sort_by_cached_key, sort_by_key, sort_unstable, sort_unstable_by,
    sort_unstable_by_key,
};
pub use tasks::{join, scope};

#[doc(inline)]
pub use parallel_core::source::{
    Source, Split, TileMut, chunks, grain, grid, rows_mut, static_schedule, tiles, tiles_mut,
};
#[doc(inline)]
pub use parallel_core::{
    BackendKind, CancelToken, Cancelled, Executor, ExecutorConfig, ExecutorError, Info, InitError,
    JoinError, MAX_THREADS, Refusal, Scope, Scratch, SpawnError, Task, TerminateError, Terminated,
    ThreadRule, TooManyThreads, WaitPolicy, in_executor, set_wait_policy,
};

/// The types of the sources that functions make, which programs rarely need to name.
pub mod source {
    #[cfg(feature = "ndarray")]
    #[doc(inline)]
    pub use parallel_core::source::ArrayItems;
    #[doc(inline)]
    pub use parallel_core::source::{
        Chunks, Grid, Integer, Items, Rows, Scheduled, Tiles, TilesMut,
    };
}
