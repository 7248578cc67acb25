//! The choice of backend.
//!
//! Cargo merges features across a build, so `default` only brings in the rayon backend and is not a
//! choice. At most one of `bundled`, `system` and `off` may be chosen, and that one wins.
//!
//! After an error here the serial backend stands in, so that it is the only error.

// Only some builds name these, and Cargo would call them unused in the others.
use {parallel_select as _, parallel_serial as _};

#[allow(unused_macros, reason = "only a conflict uses it")]
macro_rules! conflict {
    ($both:literal) => {
        compile_error!(concat!(
            "the `parallel` crate has more than one backend chosen: ",
            $both,
            ". Only the application should choose one. To find who asked for each, run \
             `cargo tree -e features -i parallel`"
        ));
        pub(crate) use parallel_serial::Serial as Chosen;
    };
}

cfg_if::cfg_if! {
    if #[cfg(all(feature = "bundled", feature = "system", feature = "off"))] {
        conflict!("`bundled`, `system` and `off`");
    } else if #[cfg(all(feature = "bundled", feature = "system"))] {
        conflict!("`bundled` and `system`");
    } else if #[cfg(all(feature = "bundled", feature = "off"))] {
        conflict!("`bundled` and `off`");
    } else if #[cfg(all(feature = "system", feature = "off"))] {
        conflict!("`system` and `off`");
    } else if #[cfg(feature = "system")] {
        pub(crate) use parallel_omp_ffi::OpenMp as Chosen;
    } else if #[cfg(not(any(feature = "bundled", feature = "default", feature = "off")))] {
        compile_error!(
            "the `parallel` crate has no backend: its default features are off, so choose one of \
             the features `bundled` (rayon), `system` (OpenMP) or `off` (no threads)"
        );
        pub(crate) use parallel_serial::Serial as Chosen;
    } else if #[cfg(any(feature = "off", all(target_family = "wasm", not(target_feature = "atomics"))))] {
        pub(crate) use parallel_serial::Serial as Chosen;
    } else {
        parallel_core::if_patched!({
            pub(crate) use parallel_select::Bundled as Chosen;
        } else {
            pub(crate) use parallel_rayon::Rayon as Chosen;
        });
    }
}
