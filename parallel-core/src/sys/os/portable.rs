//! Other platforms than Linux, through the standard library.

use super::Cpu;
use super::counts::{Cpus, SharedCpus};
use std::cell::Cell;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::thread::{Builder, JoinHandle, sleep};
use std::time::{Duration, Instant};

/// A thread that has not been joined.
pub(crate) struct Thread(JoinHandle<()>, Weak<()>);

impl Thread {
    /// Starts a thread. `main` must not unwind.
    pub(crate) fn spawn(
        name: &str,
        stack: usize,
        main: Box<dyn FnOnce() + Send>,
    ) -> io::Result<Self> {
        // Set first, so destroyed after the thread's other locals.
        thread_local!(static RUNNING: Cell<Option<Arc<()>>> = const { Cell::new(None) });
        let running = Arc::new(());
        let watch = Arc::downgrade(&running);
        let thread = Builder::new().name(name.into()).stack_size(stack).spawn(move || {
            RUNNING.set(Some(running));
            main();
        })?;
        Ok(Self(thread, watch))
    }

    /// Waits until the thread has ended, or gives it back when `timeout` has passed.
    pub(crate) fn join(self, timeout: Option<Duration>) -> Result<(), Self> {
        let start = Instant::now();
        while let Some(timeout) = timeout.filter(|_| self.1.strong_count() > 0) {
            if start.elapsed() >= timeout {
                return Err(self);
            }
            sleep(Duration::from_micros(200));
        }
        self.0.join().expect("a thread's main function does not unwind");
        Ok(())
    }
}

/// Names a thread that somebody else owns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ThreadId(usize);

impl ThreadId {
    /// The calling thread.
    pub fn current() -> Self {
        thread_local!(static MARK: u8 = const { 0 });
        Self(MARK.with(|mark| std::ptr::from_ref(mark).addr()))
    }

    /// Every thread of the process, which this platform does not list.
    pub fn all() -> Option<Vec<Self>> {
        None
    }

    /// Whether this thread made its process by a fork, which this platform does not tell.
    pub fn may_have_forked(self) -> bool {
        false
    }

    /// Whether the thread may still exist, which this platform cannot rule out.
    pub fn is_alive(self) -> bool {
        true
    }
}

/// The processors that a thread may use. Threads do not inherit them here, so none is recorded.
#[derive(PartialEq)]
pub struct Mask(());

impl Mask {
    /// The calling thread's.
    pub fn of_thread() -> Self {
        Self(())
    }

    /// Another thread's.
    pub fn of(_: ThreadId) -> Self {
        Self(())
    }

    /// Does nothing.
    pub fn install(&self) {}
}

/// Does nothing: a new thread may use all of the process's processors already.
pub fn use_all_cpus() {}

/// Runs `f`.
pub fn with_all_cpus<R>(f: impl FnOnce() -> R) -> R {
    f()
}

/// The numbers of the processors that this process may use.
fn ids() -> Vec<usize> {
    let cores = core_affinity::get_core_ids().filter(|cores| !cores.is_empty());
    let all = || (0..num_cpus::get()).collect();
    cores.map_or_else(all, |cores| cores.iter().map(|core| core.id).collect())
}

/// The processors as they were at first use.
static CPUS: SharedCpus = SharedCpus::new();

#[inline]
pub(crate) fn cpus() -> Cpus {
    CPUS.get().unwrap_or_else(|| CPUS.set(Cpus::new(ids().len())))
}

#[cfg(all(unix, not(target_family = "wasm"), not(parallel_model)))]
pub(crate) fn forget_cpus() {
    CPUS.clear();
}

pub(crate) fn topology() -> Vec<Cpu> {
    super::topology::from_counts(ids().into_iter())
}

/// Pins the calling thread to a processor, if it can.
pub(crate) fn pin(id: usize) {
    core_affinity::set_for_current(core_affinity::CoreId { id });
}

/// The paths of the shared libraries in this process, where the platform lists them.
pub fn loaded_libraries() -> Vec<PathBuf> {
    #[cfg(target_vendor = "apple")]
    {
        use std::ffi::{CStr, c_char};
        unsafe extern "C" {
            safe fn _dyld_get_image_name(index: u32) -> *const c_char;
        }
        let names = (0..).map(|index| _dyld_get_image_name(index));
        names
            .take_while(|name| !name.is_null())
            // SAFETY: the loader's names are terminated, and live while their library is loaded.
            .map(|name| unsafe { CStr::from_ptr(name) }.to_string_lossy().into_owned().into())
            .collect()
    }
    #[cfg(not(target_vendor = "apple"))]
    Vec::new()
}
