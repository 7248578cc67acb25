//! The top floor: what concerns the whole process, and so every other floor.

#[cfg(all(unix, not(target_family = "wasm"), not(parallel_model)))]
mod handlers;
mod info;

#[cfg(all(unix, not(target_family = "wasm"), not(parallel_model)))]
pub(crate) use handlers::ON_LOAD;
pub use info::{BackendKind, Info, info};

use crate::backend::Backend;
use crate::sched::Registry;
use crate::settings::{self, TooManyThreads};

/// Sets the process's thread count. 0 returns to the default.
pub fn set_threads<B: Backend>(threads: usize) -> Result<(), TooManyThreads> {
    let idle = &Registry::shared().idle;
    settings::set_threads::<B>(threads, |threads, is_explicit| idle.resize(threads, is_explicit))?;
    idle.sweep();
    crate::arena::resize();
    Ok(())
}
