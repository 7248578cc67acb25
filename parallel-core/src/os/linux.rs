//! Linux: threads that leave nothing behind, affinity masks and the list of loaded libraries.

use super::unix::{clock, object_at};
use std::ffi::{CStr, CString, OsStr, c_int, c_void};
use std::mem::{MaybeUninit, size_of, zeroed};
use std::os::unix::{ffi::OsStrExt, thread::JoinHandleExt};
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;
use std::{io, ptr};

type Main = Box<dyn FnOnce() + Send>;

/// A thread that has not been joined.
pub(crate) struct Thread(libc::pthread_t);

// SAFETY: any thread may join another. (`pthread_t` is a pointer in some C libraries.)
unsafe impl Send for Thread {}

impl Thread {
    /// Starts a thread. `main` must not unwind.
    pub(crate) fn spawn(name: &str, stack: usize, main: Main) -> io::Result<Self> {
        // The standard library's threads are named in panic and stack overflow messages. But
        // starting one registers a destructor on the starting thread, which keeps a plugin
        // loaded, and takes a lock that a forked child may have inherited in the locked state.
        if !in_shared_library() && crate::fork::count() == 0 {
            let builder = std::thread::Builder::new().name(name.into()).stack_size(stack);
            return Ok(Self(builder.spawn(main)?.into_pthread_t() as libc::pthread_t));
        }
        let name = CString::new(&name.as_bytes()[..name.len().min(15)])?;
        let start = Box::into_raw(Box::new((name, main)));
        let mut thread = MaybeUninit::uninit();
        let mut attributes = MaybeUninit::uninit();
        // SAFETY: the attributes are initialised before use and destroyed after. `start` passes
        // to the new thread, or is freed here if there is none.
        unsafe {
            libc::pthread_attr_init(attributes.as_mut_ptr());
            let mut error = libc::pthread_attr_setstacksize(attributes.as_mut_ptr(), stack);
            if error == 0 {
                error = libc::pthread_create(
                    thread.as_mut_ptr(),
                    attributes.as_ptr(),
                    run,
                    start.cast(),
                );
            }
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
            if error != 0 {
                drop(Box::from_raw(start));
                return Err(io::Error::from_raw_os_error(error));
            }
            Ok(Self(thread.assume_init()))
        }
    }

    /// Waits until the thread has ended and run its thread-local destructors, or gives it back
    /// when `timeout` has passed.
    pub(crate) fn join(self, timeout: Option<Duration>) -> Result<(), Self> {
        // SAFETY: the thread is joinable, and a successful join consumes its only handle.
        let error = unsafe {
            match timeout {
                None => libc::pthread_join(self.0, ptr::null_mut()),
                Some(Duration::ZERO) => libc::pthread_tryjoin_np(self.0, ptr::null_mut()),
                Some(timeout) => {
                    let end =
                        Duration::from_nanos(clock(libc::CLOCK_REALTIME)).saturating_add(timeout);
                    let mut time: libc::timespec = zeroed();
                    time.tv_sec = end.as_secs().try_into().unwrap_or(i32::MAX.into());
                    time.tv_nsec = end.subsec_nanos() as _;
                    libc::pthread_timedjoin_np(self.0, ptr::null_mut(), &time)
                }
            }
        };
        if error == 0 { Ok(()) } else { Err(self) }
    }
}

extern "C" fn run(start: *mut c_void) -> *mut c_void {
    // SAFETY: `Thread::spawn` passed this box on to us.
    let (name, main) = *unsafe { Box::from_raw(start.cast::<(CString, Main)>()) };
    // SAFETY: the name is terminated, and within the kernel's 16 bytes.
    unsafe { libc::pthread_setname_np(libc::pthread_self(), name.as_ptr()) };
    main();
    ptr::null_mut()
}

/// Names a thread that somebody else owns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadId(libc::c_long);

impl ThreadId {
    /// The calling thread.
    pub fn current() -> Self {
        // SAFETY: the call takes no argument and cannot fail.
        Self(unsafe { libc::syscall(libc::SYS_gettid) })
    }

    /// Whether the thread still exists in this process.
    pub fn is_alive(self) -> bool {
        // SAFETY: signal 0 only tests for existence.
        unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), self.0, 0) == 0 }
    }
}

/// An affinity mask, with room for the kernel's largest configuration of 8,192 processors.
pub(super) struct Mask([libc::c_ulong; 8192 / Self::WORD]);

impl Mask {
    const WORD: usize = libc::c_ulong::BITS as usize;

    fn of(thread: libc::pid_t) -> Self {
        let mut mask = Self([0; 8192 / Self::WORD]);
        // SAFETY: the size is that of the buffer. A failure leaves the mask empty.
        unsafe { libc::sched_getaffinity(thread, size_of::<Self>(), mask.0.as_mut_ptr().cast()) };
        mask
    }

    pub(super) fn of_thread() -> Self {
        Self::of(0)
    }

    /// What the calling thread or the main thread may use.
    pub(super) fn of_process() -> Self {
        let (own, main) = (Self::of_thread(), Self::of(std::process::id() as libc::pid_t));
        Self(std::array::from_fn(|word| own.0[word] | main.0[word]))
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = usize> {
        let words = self.0.iter().enumerate().filter(|(_, word)| **word != 0);
        words.flat_map(|(index, word)| {
            (0..Self::WORD)
                .filter_map(move |bit| (word >> bit & 1 == 1).then_some(index * Self::WORD + bit))
        })
    }

    fn install(&self) {
        if Self::of_thread().0 != self.0 {
            // SAFETY: the size is that of the buffer. A failure leaves the affinity as it was.
            unsafe { libc::sched_setaffinity(0, size_of::<Self>(), self.0.as_ptr().cast()) };
        }
    }
}

/// Lets a new worker use all of the process's processors, whichever thread started it.
pub fn use_all_cpus() {
    super::cpus().mask.install();
}

/// Runs `f` and undoes whatever it does to the calling thread's affinity.
pub fn keeping_affinity<R>(f: impl FnOnce() -> R) -> R {
    let mask = Mask::of_thread();
    let result = f();
    mask.install();
    result
}

/// Whether this code is in a shared library, which can be unloaded, and not in the program.
pub fn in_shared_library() -> bool {
    // Asking takes the loader's lock, so it is done once, when this code is loaded.
    static SHARED: OnceLock<bool> = OnceLock::new();
    *SHARED.get_or_init(|| {
        let base = |address| object_at(address).map(|object| object.dli_fbase);
        // SAFETY: `getauxval` takes any key. This one gives an address within the program.
        let program = unsafe { libc::getauxval(libc::AT_PHDR) };
        base(run as *const c_void) != base(program as *const c_void)
    })
}

/// The paths of the shared libraries in this process, in the order they were loaded.
pub fn loaded_libraries() -> Vec<PathBuf> {
    unsafe extern "C" fn note(
        info: *mut libc::dl_phdr_info,
        _: usize,
        paths: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid record, and the vector given to it below.
        unsafe {
            if !(*info).dlpi_name.is_null() {
                let path = OsStr::from_bytes(CStr::from_ptr((*info).dlpi_name).to_bytes());
                (*paths.cast::<Vec<PathBuf>>()).push(path.into());
            }
        }
        0
    }
    let mut paths: Vec<PathBuf> = Vec::new();
    // SAFETY: `note` uses the pointer as the vector that it is, and only during this call.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut paths).cast()) };
    paths
}
