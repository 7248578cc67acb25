//! Everything that a model of this crate replaces: atomics, locks, threads, statics and time.
//!
//! The models compile the other files as they ship, with another file in place of this one.

pub(crate) use crate::sys::os::Thread;
pub(crate) use crate::sys::os::{barrier as heavy_fence, has_barrier as has_heavy_fence};
pub(crate) use std::hint::spin_loop;
pub(crate) use std::sync::atomic::{
    AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, fence,
};
pub(crate) use std::sync::{Condvar, Mutex, MutexGuard};
pub(crate) use std::thread::yield_now;

/// Whether tables and fan-outs are shrunk so that a few threads reach every path.
pub(crate) const TINY: bool = false;

/// Orders a preceding read-modify-write before later loads.
#[inline]
pub(crate) fn fence_after_rmw() {
    use std::sync::atomic::{Ordering::SeqCst, compiler_fence};
    if cfg!(all(any(target_arch = "x86", target_arch = "x86_64"), not(miri))) {
        // A locked instruction is a full fence already.
        compiler_fence(SeqCst);
    } else {
        fence(SeqCst);
    }
}

/// Sleeps for a moment, which lets even a thread of lower priority run.
pub(crate) fn nap() {
    std::thread::sleep(std::time::Duration::from_micros(20));
}

/// Nanoseconds on a monotonic clock.
#[inline]
pub(crate) fn now() -> u64 {
    crate::sys::os::now()
}

/// The processors that this process may keep busy.
#[inline]
pub(crate) fn cpus() -> usize {
    crate::sys::os::cpus().usable
}

/// Lets a model check that a value on another thread's stack is still there.
pub(crate) struct Alive;

impl Alive {
    pub(crate) fn new() -> Self {
        Self
    }

    pub(crate) fn check(&self) {}
}

/// A cell whose accesses a model can check.
pub(crate) struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(std::cell::UnsafeCell::new(value))
    }

    pub(crate) fn with<R>(&self, f: impl FnOnce(*const T) -> R) -> R {
        f(self.0.get())
    }

    pub(crate) fn with_mut<R>(&self, f: impl FnOnce(*mut T) -> R) -> R {
        f(self.0.get())
    }
}

/// Declares a function that is `const` except in a model.
macro_rules! const_fn {
    ($(#[$meta:meta])* $vis:vis fn $($rest:tt)*) => { $(#[$meta])* $vis const fn $($rest)* };
}

/// Builds an array from an expression that is `const` except in a model.
macro_rules! array_of {
    ($value:expr; $len:expr) => {
        [const { $value }; $len]
    };
}

/// Declares a static.
macro_rules! global {
    ($(#[$meta:meta])* static $name:ident: $ty:ty = $value:expr;) => {
        $(#[$meta])* static $name: $ty = $value;
    };
}

/// Declares a thread-local. It must need no destructor, which would keep a plugin loaded.
macro_rules! per_thread {
    (static $name:ident: $ty:ty = $value:expr;) => {
        const _: () = assert!(!std::mem::needs_drop::<$ty>());
        std::thread_local!(static $name: $ty = const { $value });
    };
}

pub(crate) use {array_of, const_fn, global, per_thread};
