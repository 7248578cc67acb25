//! The backend and its threads.

use crate::backend::Chosen;
use crate::{BackendKind, Info, InitError, TooManyThreads};
use parallel_core::Backend;

/// The backend that this build uses.
pub const BACKEND: BackendKind = match Chosen::NAME.as_bytes() {
    b"bundled" => BackendKind::Bundled,
    b"system" => BackendKind::System,
    b"off" => BackendKind::Off,
    _ => panic!("every backend of this crate has a `BackendKind`"),
};

/// Makes the backend ready, and leaves no new thread. Calling it is optional.
///
/// # Errors
///
/// On `system`, if no OpenMP runtime can be loaded. A loop would panic with the same error.
pub fn init() -> Result<(), InitError> {
    Chosen::init()
}

/// The most threads that a loop started here may use, the caller included.
///
/// The first of these decides it, and [`with_threads`] or an executor may narrow it:
///
/// 1. [`set_threads`] and, on `system`, a change made by `omp_set_num_threads`; the smaller of the two
/// 2. `PARALLEL_NUM_THREADS`
/// 3. `RAYON_NUM_THREADS` on `bundled`, or `OMP_NUM_THREADS` on `system`
/// 4. the smaller of the affinity mask and the CPU quota, as they were at first use in this process
///
/// On `off` it is 1.
///
/// # Panics
///
/// If [`init`] would fail.
#[inline]
pub fn threads() -> usize {
    parallel_core::threads::<Chosen>()
}

/// Sets the thread count of the loops, and the new executors, that start from now on. 0 returns to
/// the default.
///
/// # Errors
///
/// Above [`MAX_THREADS`](crate::MAX_THREADS). Nothing changes then.
pub fn set_threads(threads: usize) -> Result<(), TooManyThreads> {
    parallel_core::set_threads::<Chosen>(threads)
}

/// Runs `f` with at most `threads` threads at work in it at a time, nested loops included.
///
/// A cap only lowers the count, and 0 counts as 1.
///
/// ```
/// parallel::with_threads(1, || {
///     parallel::for_each(0..4, |_| assert_eq!(parallel::threads(), 1));
/// });
/// ```
pub fn with_threads<R>(threads: usize, f: impl FnOnce() -> R) -> R {
    parallel_core::with_threads(threads, f)
}

/// Runs `f` with the threads kept spinning, so that a loop after a long serial gap starts at once.
///
/// Outside a hot section they sleep after at most 0.3 ms. On `system` the OpenMP runtime decides
/// that, and spins for milliseconds by default, so this only calls `f`.
///
/// ```
/// let mut state = vec![0_u32; 1000];
/// parallel::hot(|| {
///     for _step in 0..10 {
///         parallel::for_each(&mut state, |cell| *cell += 1);
///     }
/// });
/// assert_eq!(state[0], 10);
/// ```
pub fn hot<R>(f: impl FnOnce() -> R) -> R {
    parallel_core::hot::<Chosen, R>(f)
}

/// A snapshot of the backend, the threads, the executors, the processors and the OpenMP runtimes.
///
/// It leaves no new thread, and reports an error of [`init`] rather than panicking.
///
/// ```
/// println!("{}", parallel::info());
/// ```
pub fn info() -> Info {
    parallel_core::info::<Chosen>(BACKEND)
}
