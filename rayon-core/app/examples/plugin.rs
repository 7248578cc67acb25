//! A plugin that uses rayon, for the C host in `hosts/plugin`.

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use std::ffi::c_int;
use std::sync::OnceLock;

/// Counts the primes below `end` on the current pool.
#[unsafe(no_mangle)]
pub extern "C" fn plugin_primes(end: u32) -> c_int {
    rayon::spawn(|| ());
    let has_divisor = |number: u32| (2..=number.isqrt()).any(|by| number.is_multiple_of(by));
    (2..end).into_par_iter().filter(|&number| !has_divisor(number)).count() as c_int
}

/// The same count, on a pool that is never dropped.
#[unsafe(no_mangle)]
pub extern "C" fn plugin_primes_in_task(end: u32) -> c_int {
    static POOL: OnceLock<ThreadPool> = OnceLock::new();
    let build = || ThreadPoolBuilder::new().thread_name(|_| "primes".into()).build().unwrap();
    POOL.get_or_init(build).install(|| plugin_primes(end))
}

/// Ends every thread.
#[unsafe(no_mangle)]
pub extern "C" fn plugin_stop() -> c_int {
    let terminated = parallel::ExecutorManager::shared().blocking_terminate();
    terminated.map_or(-1, |terminated| terminated.kept as c_int)
}
