//! Working memory for loop bodies.
//!
//! Each value has a mutex, which alone guards it. The rest are hints that send a thread back to the
//! values that it had last, so that it writes to no cache line that another thread uses.

use crate::sys::sync::{AtomicUsize, Mutex, MutexGuard, const_fn, per_thread};
use crate::sys::unwind::{Defer, lock};
use crossbeam_utils::CachePadded;
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{OnceLock, PoisonError, TryLockError};
use std::{fmt, ptr};

type Owner = std::sync::atomic::AtomicUsize;
type Place<T> = CachePadded<Mutex<Option<T>>>;
type Loan<'a, T> = MutexGuard<'a, Option<T>>;

/// One value for each body that runs at the same time: a packing buffer, or an accumulator.
///
/// Values are made on demand and kept from loop to loop. A thread usually gets the one that it had
/// last, which is still in its cache. Which items meet which value depends on timing.
///
/// ```
/// let buffers = parallel::Scratch::new(Vec::new);
/// let medians = parallel::map(&[[3, 1, 2], [9, 7, 8]], |row| {
///     buffers.with(|buffer| {
///         buffer.clear();
///         buffer.extend_from_slice(row);
///         *buffer.select_nth_unstable(1).1
///     })
/// });
/// assert_eq!(medians, [2, 8]);
/// ```
pub struct Scratch<T, F = fn() -> T> {
    make: F,
    /// Shelf `n` has `4 << n` places.
    shelves: [OnceLock<Shelf<T>>; 24],
    /// Held while taking another thread's place or a new one, and the threads that hold or await it.
    search: CachePadded<(Mutex<()>, AtomicUsize)>,
}

struct Shelf<T> {
    /// The thread that had each place last, or 0 if none has. They rarely change, so reading them is
    /// cheap for all threads. They are not a model's atomics, since a model cannot see a `OnceLock`
    /// publish them.
    owners: Box<[Owner]>,
    places: Box<[Place<T>]>,
}

/// What a thread remembers. Its address identifies the thread.
struct Hints {
    /// The calls of `with` that the thread is inside.
    depth: Cell<usize>,
    /// The place that it had last, by a hash of the `Scratch` and the depth.
    places: [Cell<u32>; 8],
}

per_thread! {
    static HINTS: Hints = Hints { depth: Cell::new(0), places: [const { Cell::new(0) }; 8] };
}

#[inline]
fn try_borrow<T>(place: &Place<T>) -> Option<Loan<'_, T>> {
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
                search: CachePadded::new((Mutex::new(()), AtomicUsize::new(0))),
            }
        }
    }

    /// Lends `f` a value that nobody else is using, as the last user left it.
    ///
    /// A nested call gets another value.
    #[inline]
    pub fn with<R>(&self, f: impl FnOnce(&mut T) -> R) -> R {
        let (thread, depth, key, hint) = HINTS.with(|hints| {
            let depth = hints.depth.replace(hints.depth.get() + 1);
            let key = (ptr::from_ref(self).addr() / size_of::<Self>() + depth) % hints.places.len();
            (ptr::from_ref(hints).addr(), depth, key, hints.places[key].get())
        });
        let _leave = Defer(|| HINTS.with(|hints| hints.depth.set(depth)));
        let mut value = self.hinted(hint as usize, thread).unwrap_or_else(|| {
            let (index, value) = self.own(thread).unwrap_or_else(|| self.acquire(thread));
            HINTS.with(|hints| hints.places[key].set(index as u32));
            value
        });
        f(value.get_or_insert_with(&self.make))
    }

    /// The place `index`, if it is `thread`'s and free.
    #[inline]
    fn hinted(&self, index: usize, thread: usize) -> Option<Loan<'_, T>> {
        let shelf = self.shelves[(index + 4).ilog2() as usize - 2].get()?;
        let index = index + 4 - shelf.places.len();
        (shelf.owners[index].load(Relaxed) == thread).then(|| try_borrow(&shelf.places[index]))?
    }

    /// The places that have been used, which are the first, with their indices and owners.
    fn used(&self) -> impl Iterator<Item = (usize, (&Owner, &Place<T>))> {
        let shelves = self.shelves.iter().map_while(OnceLock::get);
        let places = shelves.flat_map(|shelf| shelf.owners.iter().zip(&shelf.places));
        places.take_while(|(owner, _)| owner.load(Relaxed) != 0).enumerate()
    }

    /// Any free place of `thread`'s.
    #[cold]
    fn own(&self, thread: usize) -> Option<(usize, Loan<'_, T>)> {
        let mut own = self.used().filter(|(_, (owner, _))| owner.load(Relaxed) == thread);
        own.find_map(|(index, (_, place))| Some((index, try_borrow(place)?)))
    }

    /// Takes a free place from another thread, if there is one for each searcher, or else a new one.
    ///
    /// Counting the searchers as users keeps many threads from queueing here for a few values.
    #[cold]
    fn acquire(&self, thread: usize) -> (usize, Loan<'_, T>) {
        let (search, searchers) = &*self.search;
        searchers.fetch_add(1, Relaxed);
        let _search = lock(search);
        let others = searchers.fetch_sub(1, Relaxed) - 1;
        // Another searcher may have been trying the thread's own place.
        if let Some(own) = self.own(thread) {
            return own;
        }
        let mut free = self
            .used()
            .filter_map(|(index, (owner, place))| Some((index, owner, try_borrow(place)?)));
        let (index, owner, value) = free.nth(others).unwrap_or_else(|| {
            let index = self.used().count();
            let height = (index + 4).ilog2();
            let shelf = self.shelves[height as usize - 2].get_or_init(|| Shelf {
                owners: (0..1 << height).map(|_| Owner::new(0)).collect(),
                places: (0..1 << height).map(|_| Place::default()).collect(),
            });
            let offset = index + 4 - shelf.places.len();
            (index, &shelf.owners[offset], lock(&shelf.places[offset]))
        });
        owner.store(thread, Relaxed);
        (index, value)
    }

    /// Every value made so far.
    ///
    /// ```
    /// let mut logs = parallel::Scratch::new(Vec::new);
    /// parallel::for_each(0..100, |step| logs.with(|log| log.push(step)));
    /// assert_eq!(logs.iter_mut().flat_map(|log| log.drain(..)).count(), 100);
    /// ```
    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        let shelves = self.shelves.iter_mut().filter_map(OnceLock::get_mut);
        let places = shelves.flat_map(|shelf| &mut shelf.places);
        places.filter_map(|place| place.get_mut().unwrap_or_else(PoisonError::into_inner).as_mut())
    }

    /// Takes every value made so far.
    ///
    /// ```
    /// let sums = parallel::Scratch::<u32>::default();
    /// parallel::for_each(1..=100, |n| sums.with(|sum| *sum += n));
    /// assert_eq!(sums.into_values().sum::<u32>(), 5050);
    /// ```
    pub fn into_values(self) -> impl Iterator<Item = T> {
        let shelves = self.shelves.into_iter().filter_map(OnceLock::into_inner);
        shelves.flat_map(|shelf| shelf.places).filter_map(|place| {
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
