//! Threads that leave nothing behind, and what the kernel knows of other people's threads.

use super::in_shared_library;
use crate::sys::os::unix::clock;
use std::cell::Cell;
use std::ffi::{CString, c_void};
use std::mem::{MaybeUninit, zeroed};
use std::os::unix::thread::JoinHandleExt;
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
        if !in_shared_library() && crate::sys::fork::count() == 0 {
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

/// Names a thread that somebody else owns. A later thread is the greater, until the kernel's numbers
/// wrap around.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ThreadId(pub(super) libc::pid_t);

impl ThreadId {
    /// The calling thread.
    pub fn current() -> Self {
        // SAFETY: the call takes no argument and cannot fail.
        Self(unsafe { libc::syscall(libc::SYS_gettid) } as libc::pid_t)
    }

    pub(super) fn main() -> Self {
        Self(std::process::id() as libc::pid_t)
    }

    /// Every thread of the process, oldest first. `None` without `/proc`.
    pub fn all() -> Option<Vec<Self>> {
        let tasks = std::fs::read_dir("/proc/self/task").ok()?.flatten();
        Some(tasks.filter_map(|task| task.file_name().to_str()?.parse().ok()).map(Self).collect())
    }

    /// Whether this thread made its process by a `fork` that no `exec` has followed. Without
    /// `/proc`, that cannot be ruled out for the main thread.
    pub fn may_have_forked(self) -> bool {
        const PF_FORKNOEXEC: u32 = 0x40;
        let flags = || {
            // The fields follow the program's name, which may be any bytes.
            let stat = std::fs::read("/proc/self/stat").ok()?;
            let fields = std::str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
            fields.split_whitespace().nth(6)?.parse::<u32>().ok()
        };
        self == Self::main() && flags().is_none_or(|flags| flags & PF_FORKNOEXEC != 0)
    }

    /// Whether the thread still exists in this process.
    pub fn is_alive(self) -> bool {
        // SAFETY: signal 0 only tests for existence.
        unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), self.0, 0) == 0 }
    }
}

/// The bytes of its stack that the calling thread is using, if that can be told.
#[inline(never)]
pub fn stack_depth() -> Option<usize> {
    thread_local!(static TOP: Cell<Option<usize>> = const { Cell::new(None) });
    if TOP.get().is_none() && !cfg!(miri) {
        let (mut attributes, mut bottom, mut size) = (MaybeUninit::uninit(), ptr::null_mut(), 0);
        // SAFETY: the attributes are used, and destroyed, only if they have been initialised.
        unsafe {
            if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
                libc::pthread_attr_getstack(attributes.as_ptr(), &mut bottom, &mut size);
                libc::pthread_attr_destroy(attributes.as_mut_ptr());
                TOP.set(Some(bottom.addr() + size));
            }
        }
    }
    TOP.get()?.checked_sub(crate::sys::os::stack_pointer()?)
}
