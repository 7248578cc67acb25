// The `sync` module of `parallel-core`, on a simulated machine. That crate's `sys/mod.rs` includes it.

pub mod cache;
pub mod machine;
mod primitives;

pub(crate) use machine::yield_now;
pub use machine::{cpus, now, spin_loop};
pub(crate) use primitives::Condvar;
pub use primitives::{Atomic, Mutex, MutexGuard};
pub(crate) use shipped::{Alive, UnsafeCell, array_of, const_fn};

use std::sync::atomic::Ordering;
use std::{io, time::Duration};

#[allow(dead_code, unused_imports, unused_macros, reason = "the rest is replaced here")]
#[path = "../../../parallel-core/src/sys/sync.rs"]
mod shipped;

pub(crate) type AtomicBool = Atomic<bool>;
pub(crate) type AtomicPtr<T> = Atomic<*mut T>;
pub(crate) type AtomicU32 = Atomic<u32>;
pub(crate) type AtomicU64 = Atomic<u64>;
pub(crate) type AtomicUsize = Atomic<usize>;

pub(crate) const TINY: bool = false;

pub(crate) fn fence(_: Ordering) {
    cache::drain_stores();
}

pub(crate) fn fence_after_rmw() {}

pub(crate) fn has_heavy_fence() -> bool {
    true
}

pub(crate) fn heavy_fence() -> bool {
    machine::work(9_000);
    true
}

pub(crate) fn nap() {
    machine::work(70_000);
}

/// Work reaches a processor through [`machine::start`] alone.
pub(crate) enum Thread {}

impl Thread {
    pub(crate) fn spawn(_: &str, _: usize, _: Box<dyn FnOnce() + Send>) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(crate) fn join(self, _: Option<Duration>) -> Result<(), Self> {
        match self {}
    }
}

/// A static of which each simulation has its own copy, on cache lines of its own.
pub(crate) struct Global<T: 'static>(pub(crate) fn() -> &'static T);

impl<T> std::ops::Deref for Global<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0()
    }
}

macro_rules! global {
    ($(#[$meta:meta])* static $name:ident: $ty:ty = $value:expr;) => {
        $(#[$meta])*
        static $name: $crate::sync::Global<$ty> = $crate::sync::Global(|| {
            thread_local!(static COPY: &'static $ty = {
                Box::leak(Box::new(crossbeam_utils::CachePadded::new($value)))
            });
            COPY.with(|copy| *copy)
        });
    };
}

/// A value for each simulated processor.
pub(crate) struct PerThread<T: 'static>(pub(crate) &'static std::thread::LocalKey<Vec<T>>);

impl<T> PerThread<T> {
    pub(crate) fn with<R>(&self, f: impl FnOnce(&T) -> R) -> R {
        self.0.with(|values| f(&values[machine::current()]))
    }
}

macro_rules! per_thread {
    (static $name:ident: $ty:ty = $value:expr;) => {
        static $name: $crate::sync::PerThread<$ty> = {
            thread_local!(static VALUES: Vec<$ty> = (0..$crate::sync::cpus()).map(|_| $value).collect());
            $crate::sync::PerThread(&VALUES)
        };
    };
}

pub(crate) use {global, per_thread};
