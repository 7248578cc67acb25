//! A plugin that its host can really unload. `host.c` is such a host.

use parallel::ExecutorManager;
use std::ffi::c_int;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Keeps the executor alive between calls. Statics are never dropped, so `plugin_stop` empties it.
fn manager() -> MutexGuard<'static, Option<ExecutorManager>> {
    static MANAGER: Mutex<Option<ExecutorManager>> = Mutex::new(None);
    MANAGER.lock().unwrap_or_else(PoisonError::into_inner)
}

fn is_prime(&number: &u32) -> bool {
    number >= 2 && (2..=number.isqrt()).all(|divisor| !number.is_multiple_of(divisor))
}

/// Counts the primes below `end`, in a loop that the calling thread starts.
#[unsafe(no_mangle)]
pub extern "C" fn plugin_primes(end: u32) -> c_int {
    let count = parallel::reduce(0..end, |block| block.filter(is_prime).count(), |a, b| a + b);
    count.unwrap_or(0) as c_int
}

/// The same count, in a task on an executor. -1 if no thread can be started for it.
#[unsafe(no_mangle)]
pub extern "C" fn plugin_primes_in_task(end: u32) -> c_int {
    let executor = manager().get_or_insert_with(ExecutorManager::shared).executor("plugin");
    executor.ok().and_then(|executor| executor.run(|| plugin_primes(end)).ok()).unwrap_or(-1)
}

/// Prints the backend, the threads and the OpenMP runtimes to standard error.
#[unsafe(no_mangle)]
pub extern "C" fn plugin_print_info() {
    eprintln!("{}", parallel::info());
}

/// Ends the plugin's threads; call it before `dlclose`. Returns how many threads an OpenMP runtime
/// keeps, which is no obstacle to unloading, or -1 on failure.
#[unsafe(no_mangle)]
pub extern "C" fn plugin_stop() -> c_int {
    let manager = manager().take().unwrap_or_else(ExecutorManager::shared);
    manager.blocking_terminate().map_or(-1, |terminated| terminated.kept as c_int)
}
