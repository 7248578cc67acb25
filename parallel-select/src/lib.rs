//! The backend of the replacement for `rayon-core`.
//!
//! That package cannot depend on the [`parallel`](https://docs.rs/parallel) crate, whose default
//! backend depends on `rayon-core`. So both depend on this one, to which `parallel` forwards the
//! features `system` and `off`.

#![forbid(unsafe_code)]

use parallel_core::{Backend, Lending, Pool, Spawner, arena, fork};
use std::sync::Arc;

cfg_if::cfg_if! {
    if #[cfg(all(feature = "system", not(feature = "off")))] {
        pub use parallel_omp_ffi::OpenMp as Chosen;
    } else if #[cfg(any(feature = "off", all(target_family = "wasm", not(target_feature = "atomics"))))] {
        pub use parallel_serial::Serial as Chosen;
    } else {
        pub use Bundled as Chosen;
    }
}

/// `bundled` where `rayon-core` is patched: the threads of rayon's global pool, which are ours.
#[derive(Debug)]
pub struct Bundled;

impl Backend for Bundled {
    const NAME: &str = "bundled";
    const LENDING: Lending = Lending::Pool;

    fn variable() -> Option<(&'static str, String)> {
        const NAME: &str = "RAYON_NUM_THREADS";
        // To rayon, 0 means the default.
        let value = parallel_core::variable(NAME).filter(|value| value.trim().parse() != Ok(0))?;
        Some((NAME, value))
    }

    #[inline]
    fn threads() -> Option<usize> {
        fork::in_handler().then_some(1)
    }

    fn pool(threads: usize, spawner: Spawner) -> Option<Arc<dyn Pool>> {
        Some(arena::lender::<Self>(threads, spawner))
    }
}
