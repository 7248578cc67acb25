// The `sync` module of `parallel-core`, on loom. That crate's `sys/mod.rs` includes this file.

pub use atomic::HAS_STALE_READS;
pub(crate) use atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};
pub(crate) use loom::cell::UnsafeCell;
pub(crate) use loom::sync::atomic::fence;
pub(crate) use loom::sync::{Condvar, MutexGuard};

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::{Arc, LockResult, TryLockResult};
use std::time::Duration;

pub(crate) const TINY: bool = true;

mod atomic {
    include!("atomic.rs");
}

/// Loom's mutex, with a `try_lock` that never waits.
#[derive(Default)]
pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> LockResult<MutexGuard<'_, T>> {
        self.0.lock()
    }

    /// Loom blocks a thread that was preempted in `try_lock` if another then takes the lock. So the
    /// preemption comes at a step just before.
    pub(crate) fn try_lock(&self) -> TryLockResult<MutexGuard<'_, T>> {
        loom::lazy_static! {
            static ref TRIES: AtomicUsize = AtomicUsize::new(0);
        }
        TRIES.fetch_add(1, Relaxed);
        loom::stop_exploring();
        let guard = self.0.try_lock();
        loom::explore();
        guard
    }

    pub(crate) fn get_mut(&mut self) -> LockResult<&mut T> {
        self.0.get_mut()
    }

    pub(crate) fn into_inner(self) -> LockResult<T> {
        self.0.into_inner()
    }
}

pub(crate) fn fence_after_rmw() {
    fence(SeqCst);
}

/// Loom has no process-wide barrier, so both sides of the race with a rescue use a fence.
pub(crate) fn has_heavy_fence() -> bool {
    false
}

pub(crate) fn heavy_fence() -> bool {
    false
}

pub(crate) use loom::thread::yield_now as nap;

loom::thread_local! {
    static CLOCK: Cell<u64> = Cell::new(0);
    static TICK: Cell<u64> = Cell::new(1_000_000_000);
    static YIELDS: Cell<u32> = Cell::new(0);
}

/// The calling thread's clock. A second passes at each reading, which is longer than any spin or
/// grace: every spin ends after one round, every loop is worth sharing, and a block is one item.
pub(crate) fn now() -> u64 {
    CLOCK.with(|clock| {
        clock.set(clock.get() + TICK.with(Cell::get));
        clock.get()
    })
}

/// Runs `f`, under one schedule only, with a nanosecond passing at each reading of this thread's
/// clock. The engine takes the loops in `f` for short ones from then on.
pub fn rehearse(f: impl FnOnce()) {
    loom::stop_exploring();
    let tick = TICK.with(|tick| tick.replace(1));
    f();
    TICK.with(|cell| cell.set(tick));
    loom::explore();
}

/// Spins end by the clock, so they need no other thread to run.
pub(crate) fn spin_loop() {}

/// Loom's yield forces a switch and forbids stale reads, which hides schedules. So only every few
/// calls make one, which is enough to end a wait for another thread's next step.
pub(crate) fn yield_now() {
    if YIELDS.with(|yields| yields.replace(yields.get() + 1)) % 5 == 4 {
        loom::thread::yield_now();
    }
}

/// As many as a model can have threads.
pub(crate) fn cpus() -> usize {
    loom::MAX_THREADS
}

/// Fails the model unless every check happens before the drop.
pub(crate) struct Alive(UnsafeCell<bool>);

// SAFETY: loom fails the model before a racing access is made.
unsafe impl Sync for Alive {}

impl Alive {
    pub(crate) fn new() -> Self {
        Self(UnsafeCell::new(true))
    }

    pub(crate) fn check(&self) {
        // SAFETY: loom fails the model before a racing read is made.
        assert!(self.0.with(|alive| unsafe { alive.read_volatile() }), "used after its drop");
    }
}

impl Drop for Alive {
    fn drop(&mut self) {
        // SAFETY: we have the only reference, or loom fails the model.
        self.0.with_mut(|alive| unsafe { alive.write_volatile(false) });
    }
}

pub(crate) struct Thread {
    handle: loom::thread::JoinHandle<()>,
    ended: Arc<AtomicBool>,
}

impl Thread {
    pub(crate) fn spawn(
        _name: &str,
        _stack: usize,
        main: Box<dyn FnOnce() + Send>,
    ) -> std::io::Result<Self> {
        let ended = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&ended);
        let handle = loom::thread::spawn(move || {
            main();
            flag.store(true, Release);
        });
        Ok(Self { handle, ended })
    }

    /// Any timeout passes at once.
    pub(crate) fn join(self, timeout: Option<Duration>) -> Result<(), Self> {
        if timeout.is_some() && !self.ended.load(Acquire) {
            return Err(self);
        }
        self.handle.join().expect("a thread's main function does not unwind");
        Ok(())
    }
}

macro_rules! const_fn {
    ($($function:tt)*) => { $($function)* };
}

macro_rules! array_of {
    ($value:expr; $len:expr) => {
        std::array::from_fn::<_, { $len }, _>(|_| $value)
    };
}

macro_rules! global {
    ($(#[$meta:meta])* static $name:ident: $ty:ty = $value:expr;) => {
        loom::lazy_static! { $(#[$meta])* static ref $name: $ty = $value; }
    };
}

macro_rules! per_thread {
    (static $name:ident: $ty:ty = $value:expr;) => {
        loom::thread_local! { static $name: $ty = $value; }
    };
}

pub(crate) use {array_of, const_fn, global, per_thread};
