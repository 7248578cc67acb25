//! Working memory for loop bodies.

use crate::sys::sync::per_thread;
use crate::sys::sync::{AtomicBool, Mutex, MutexGuard, const_fn};
use crossbeam_utils::CachePadded;
use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{OnceLock, PoisonError, TryLockError};

type Place<T> = CachePadded<Mutex<Option<T>>>;

/// One value for each body that runs at the same time: a packing buffer, or an accumulator.
///
/// Values are made on demand and kept from loop to loop. A thread usually gets the one that it had
/// last, which is still in its cache. Which items meet which value depends on timing.
pub struct Scratch<T, F = fn() -> T> {
    make: F,
    /// Shelf `n` has `4 << n` places.
    shelves: [OnceLock<Box<[Place<T>]>>; 24],
    /// Held while looking for a free place.
    search: Mutex<()>,
    /// Sends everybody to queue for `search`, so that a value is only made when all are in use at
    /// once. It guards no data: the places' locks do.
    searching: AtomicBool,
}

fn check_out<T>(place: &Place<T>) -> Option<MutexGuard<'_, Option<T>>> {
    match place.try_lock() {
        Ok(value) => Some(value),
        Err(TryLockError::Poisoned(value)) => Some(value.into_inner()),
        Err(TryLockError::WouldBlock) => None,
    }
}

impl<T, F: Fn() -> T> Scratch<T, F> {
    const_fn! {
        /// Makes an empty set, whose values will come from `make`.
        pub fn new(make: F) -> Self {
            Self {
                make,
                shelves: [const { OnceLock::new() }; 24],
                search: Mutex::new(()),
                searching: AtomicBool::new(false),
            }
        }
    }

    /// Lends `f` a value that nobody else is using, as the last user left it.
    ///
    /// A nested call gets another value.
    pub fn with<R>(&self, f: impl FnOnce(&mut T) -> R) -> R {
        let mut value = self.usual().unwrap_or_else(|| self.any());
        f(value.get_or_insert_with(&self.make))
    }

    fn usual(&self) -> Option<MutexGuard<'_, Option<T>>> {
        let position = USUAL.with(|usual| usual.get()) + 4;
        let shelf = position.ilog2() as usize - 2;
        let places = self.shelves[shelf].get().filter(|_| !self.searching.load(Relaxed))?;
        check_out(&places[position - places.len()]).filter(|value| value.is_some())
    }

    #[cold]
    fn any(&self) -> MutexGuard<'_, Option<T>> {
        let _search = self.search.lock().unwrap_or_else(PoisonError::into_inner);
        self.searching.store(true, Relaxed);
        let shelves = self.shelves.iter().enumerate();
        let places = shelves.flat_map(|(n, shelf)| {
            shelf.get_or_init(|| (0..4 << n).map(|_| Place::default()).collect())
        });
        let found = places.enumerate().find_map(|(index, place)| Some((index, check_out(place)?)));
        self.searching.store(false, Relaxed);
        let (index, value) = found.expect("there are more places than stacks have room for");
        USUAL.with(|usual| usual.set(index));
        value
    }

    /// Every value made so far.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        let places = self.shelves.iter_mut().filter_map(OnceLock::get_mut).flatten();
        places.filter_map(|place| place.get_mut().unwrap_or_else(PoisonError::into_inner).as_mut())
    }

    /// Takes every value made so far.
    pub fn into_values(self) -> impl Iterator<Item = T> {
        let places = self.shelves.into_iter().filter_map(OnceLock::into_inner).flatten();
        places.filter_map(|place| {
            place.into_inner().into_inner().unwrap_or_else(PoisonError::into_inner)
        })
    }
}

impl<T: Default> Default for Scratch<T> {
    fn default() -> Self {
        Self::new(T::default)
    }
}

impl<T, F> fmt::Debug for Scratch<T, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scratch").finish_non_exhaustive()
    }
}

per_thread! {
    static USUAL: std::cell::Cell<usize> = std::cell::Cell::new(0);
}
