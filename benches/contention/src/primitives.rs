//! Atomics and locks that charge for each access. The atomics have their real sizes, so the same
//! fields share a cache line. The locks spin and sleep as those of the standard library on Linux.

#![allow(missing_docs, reason = "these mirror the standard library")]

use super::{cache, machine};
use std::cell::{Cell, RefCell, RefMut};
use std::ops::{Add, BitAnd, BitOr, Deref, DerefMut, Sub};
use std::sync::atomic::Ordering::{self, Relaxed};
use std::sync::{LockResult, TryLockError, TryLockResult};
use std::time::Duration;

#[derive(Default)]
pub struct Atomic<T>(Cell<T>);

// SAFETY: every access goes through the machine first, which panics on any thread but that of a
// simulation. Simulations share no values.
unsafe impl<T> Sync for Atomic<T> {}
// SAFETY: the engine puts only integers and pointers in one.
unsafe impl<T> Send for Atomic<T> {}

macro_rules! fetch {
    ($($name:ident: $bound:path, $change:expr;)*) => {$(
        pub fn $name(&self, operand: T, _: Ordering) -> T where T: $bound {
            cache::exchange(self.address());
            self.0.replace($change(self.0.get(), operand))
        }
    )*};
}

impl<T: Copy + PartialEq> Atomic<T> {
    pub const fn new(value: T) -> Self {
        Self(Cell::new(value))
    }

    fn address(&self) -> usize {
        self.0.as_ptr().addr()
    }

    pub fn load(&self, _: Ordering) -> T {
        cache::load(self.address());
        self.0.get()
    }

    pub fn store(&self, value: T, _: Ordering) {
        cache::store(self.address());
        self.0.set(value);
    }

    pub fn compare_exchange(&self, old: T, new: T, _: Ordering, _: Ordering) -> Result<T, T> {
        cache::exchange(self.address());
        if self.0.get() == old { Ok(self.0.replace(new)) } else { Err(self.0.get()) }
    }

    pub fn try_update(
        &self,
        success: Ordering,
        failure: Ordering,
        mut change: impl FnMut(T) -> Option<T>,
    ) -> Result<T, T> {
        let mut old = self.load(failure);
        while let Err(actual) =
            self.compare_exchange(old, change(old).ok_or(old)?, success, failure)
        {
            old = actual;
        }
        Ok(old)
    }

    fetch! {
        swap: Copy, |_, new| new;
        fetch_add: Add<Output = T>, T::add;
        fetch_sub: Sub<Output = T>, T::sub;
        fetch_and: BitAnd<Output = T>, T::bitand;
        fetch_or: BitOr<Output = T>, T::bitor;
        fetch_min: Ord, T::min;
        fetch_max: Ord, T::max;
    }

    /// Wakes up to `most` sleepers, like a futex.
    pub fn wake(&self, most: usize) {
        machine::wake(self.address(), most);
    }

    /// Sleeps if the value is `value`, like a futex.
    pub fn sleep_while(&self, value: T) {
        machine::wait_until(0);
        if self.0.get() == value {
            machine::sleep(self.address());
        }
    }
}

const FREE: u32 = 0;
const LOCKED: u32 = 1;
const CONTENDED: u32 = 2;
const SPINS: usize = 100;

#[derive(Default)]
pub struct Mutex<T> {
    state: Atomic<u32>,
    value: RefCell<T>,
}

// SAFETY: the value is only reached after an access to `state`; see `Atomic`.
unsafe impl<T: Send> Sync for Mutex<T> {}

pub struct MutexGuard<'a, T> {
    /// Dropped first, while the lock is still held.
    value: RefMut<'a, T>,
    held: Held<'a, T>,
}

struct Held<'a, T>(&'a Mutex<T>);

impl<T> Mutex<T> {
    pub const fn new(value: T) -> Self {
        Self { state: Atomic::new(FREE), value: RefCell::new(value) }
    }

    fn guard(&self) -> MutexGuard<'_, T> {
        MutexGuard { value: self.value.borrow_mut(), held: Held(self) }
    }

    pub fn try_lock(&self) -> TryLockResult<MutexGuard<'_, T>> {
        let locked = self.state.compare_exchange(FREE, LOCKED, Relaxed, Relaxed);
        locked.map(|_| self.guard()).map_err(|_| TryLockError::WouldBlock)
    }

    fn spin(&self) -> u32 {
        let spins = (0..SPINS).take_while(|_| self.state.load(Relaxed) == LOCKED);
        spins.for_each(|_| machine::spin_loop());
        self.state.0.get()
    }

    pub fn lock(&self) -> LockResult<MutexGuard<'_, T>> {
        let retry = || (self.spin() == FREE).then(|| self.try_lock().ok())?;
        if let Some(guard) = self.try_lock().ok().or_else(retry) {
            return Ok(guard);
        }
        while self.state.swap(CONTENDED, Relaxed) != FREE {
            self.state.sleep_while(CONTENDED);
            self.spin();
        }
        Ok(self.guard())
    }

    pub fn get_mut(&mut self) -> LockResult<&mut T> {
        Ok(self.value.get_mut())
    }

    pub fn into_inner(self) -> LockResult<T> {
        Ok(self.value.into_inner())
    }
}

impl<T> Drop for Held<'_, T> {
    fn drop(&mut self) {
        if self.0.state.swap(FREE, Relaxed) == CONTENDED {
            self.0.state.wake(1);
        }
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

pub struct Condvar(Atomic<u32>);

impl Condvar {
    pub const fn new() -> Self {
        Self(Atomic::new(0))
    }

    pub fn wait<'a, T>(&self, guard: MutexGuard<'a, T>) -> LockResult<MutexGuard<'a, T>> {
        let (seen, mutex) = (self.0.load(Relaxed), guard.held.0);
        drop(guard);
        self.0.sleep_while(seen);
        mutex.lock()
    }

    /// Always times out.
    pub(crate) fn wait_timeout<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        timeout: Duration,
    ) -> LockResult<(MutexGuard<'a, T>, ())> {
        let mutex = guard.held.0;
        drop(guard);
        machine::work(timeout.as_nanos() as u64);
        Ok((crate::sys::unwind::lock(mutex), ()))
    }

    fn notify(&self, most: usize) {
        self.0.fetch_add(1, Relaxed);
        self.0.wake(most);
    }

    pub fn notify_one(&self) {
        self.notify(1);
    }

    pub fn notify_all(&self) {
        self.notify(usize::MAX);
    }
}
