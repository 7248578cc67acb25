//! Other platforms than Linux, through the standard library.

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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadId(std::thread::ThreadId);

impl ThreadId {
    /// The calling thread.
    pub fn current() -> Self {
        Self(std::thread::current().id())
    }

    /// Whether this thread made its process by a fork, which this platform does not tell.
    pub fn has_forked(self) -> bool {
        false
    }

    /// Whether the thread may still exist, which this platform cannot rule out.
    pub fn is_alive(self) -> bool {
        true
    }
}

/// The processors that a thread may use.
pub struct Mask(Vec<usize>);

impl Mask {
    /// The calling thread's.
    pub fn of_thread() -> Self {
        let cores = core_affinity::get_core_ids().unwrap_or_default();
        Self(cores.iter().map(|core| core.id).collect())
    }

    pub(super) fn of_process() -> Self {
        Self::of_thread()
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = usize> {
        self.0.iter().copied()
    }

    /// Does nothing: threads do not inherit their starter's affinity here.
    pub fn install(&self) {}
}

/// The bytes of its stack that the calling thread is using, where the platform tells.
#[inline(never)]
pub fn stack_depth() -> Option<usize> {
    #[cfg(all(target_vendor = "apple", not(any(miri, parallel_model))))]
    {
        // SAFETY: the calling thread exists.
        let top = unsafe { libc::pthread_get_stackaddr_np(libc::pthread_self()) };
        top.addr().checked_sub(super::stack_pointer()?)
    }
    #[cfg(not(all(target_vendor = "apple", not(any(miri, parallel_model)))))]
    None
}

/// Whether this code may be in a shared library, which this platform does not rule out.
pub fn in_shared_library() -> bool {
    cfg!(all(unix, not(parallel_model)))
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

/// Stands in for the `unix` module.
#[cfg(not(all(unix, not(target_family = "wasm"), not(parallel_model))))]
pub(super) mod no_loader {
    use std::sync::LazyLock;
    use std::time::Instant;

    pub(crate) struct LibraryHold;

    impl LibraryHold {
        pub(crate) fn new() -> Self {
            Self
        }
    }

    pub(crate) fn now() -> u64 {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        START.elapsed().as_nanos() as u64
    }
}
