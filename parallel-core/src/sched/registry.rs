//! What the threads that work together share: their slots, mailboxes and idle set.
//!
//! The process has one shared registry, in static memory, and each stream of an executor has another.

use super::context::Local;
use super::idle::IdleSet;
use super::region::Region;
use super::slot::{FOLLOW, LINK, Locked, Slot};
use super::state::State;
use crate::sys::sync::{AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, TINY, UnsafeCell};
use crate::sys::sync::{array_of, const_fn, global};
use crate::threads::Spawner;
use crossbeam_utils::CachePadded;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, Weak};

/// The shared registry's first entries are static, so that an unloaded library leaves no heap.
const STATIC_ENTRIES: usize = if TINY { 8 } else { 2048 };

/// A thread's slots nest, so it keeps to a run of them. Each worker's run starts this far on.
pub(super) const SLOTS_PER_WORKER: usize = if TINY { 2 } else { 4 };

/// The latest invitation to one worker, on which it spins while idle. It is only a hint: one may
/// overwrite another, or be torn.
pub(super) struct Mailbox {
    state: AtomicU64,
    slot: AtomicPtr<Slot>,
    /// The addresses that the worker will read next.
    prefetch: [AtomicUsize; 2],
}

impl Mailbox {
    #[inline]
    pub(super) fn post(&self, slot: &Slot, state: State, prefetch: [usize; 2]) {
        for (hint, address) in self.prefetch.iter().zip(prefetch).filter(|_| !TINY) {
            hint.store(address, Relaxed);
        }
        self.slot.store(ptr::from_ref(slot).cast_mut(), LINK);
        self.state.store(state.0, Relaxed);
    }

    /// The slot to steal from and its likely state, unless that is what was `seen` last.
    #[inline]
    pub(super) fn news(&self, seen: Option<(&Slot, State)>) -> Option<(&Slot, State)> {
        let state = State(self.state.load(Relaxed));
        // SAFETY: only slots of this mailbox's registry are posted (invariant 1).
        let slot = unsafe { self.slot.load(FOLLOW).as_ref() }?;
        if seen.is_some_and(|seen| ptr::eq(seen.0, slot) && seen.1 == state) {
            return None;
        }
        for address in self.prefetch.iter().filter(|_| !TINY).map(|hint| hint.load(Relaxed)) {
            // What a closure refers to is usually close to it, on the caller's stack.
            let lines = (0..4).map(|line| address.wrapping_add(64 * line).wrapping_sub(64));
            lines.for_each(crate::sys::os::prefetch);
        }
        Some((slot, state))
    }
}

/// A slot and a mailbox. They are unrelated, and only share a table.
struct Entry(Slot, CachePadded<Mailbox>);

impl Entry {
    const_fn! {
        fn new() -> Self {
            let (state, slot) = (AtomicU64::new(0), AtomicPtr::new(ptr::null_mut()));
            let prefetch = [AtomicUsize::new(0), AtomicUsize::new(0)];
            Self(Slot::new(), CachePadded::new(Mailbox { state, slot, prefetch }))
        }
    }

    fn many(count: usize) -> Box<[Self]> {
        (0..count).map(|_| Self::new()).collect()
    }
}

pub(crate) struct Registry {
    pub(crate) idle: IdleSet,
    /// Identifies the executor whose stream this is, or is 0.
    pub(super) executor: usize,
    /// Dangling for the shared registry.
    pub(super) me: Weak<Registry>,
    /// `None` for the shared registry, whose first entries are static.
    first: Option<Box<[Entry]>>,
    /// Each of these doubles the table.
    more: [OnceLock<Box<[Entry]>>; 32],
    /// One past the highest slot ever used.
    used: AtomicUsize,
    /// The threads among the sleepers of all slots.
    pub(super) sleepers: CachePadded<AtomicU32>,
}

global! {
    static SHARED: Resettable<Registry> = Resettable {
        value: UnsafeCell::new(Registry::new(0, Weak::new(), None, IdleSet::new())),
    };
}

global! {
    static ENTRIES: [Entry; STATIC_ENTRIES] = array_of![Entry::new(); STATIC_ENTRIES];
}

/// A static that a forked child overwrites.
struct Resettable<T> {
    value: UnsafeCell<T>,
}

// SAFETY: the value is only overwritten while the process has a single thread.
unsafe impl<T: Sync> Sync for Resettable<T> {}

impl Registry {
    const_fn! {
        fn new(executor: usize, me: Weak<Self>, first: Option<Box<[Entry]>>, idle: IdleSet) -> Self {
            let more = [const { OnceLock::new() }; 32];
            let (used, sleepers) = (AtomicUsize::new(0), CachePadded::new(AtomicU32::new(0)));
            Self { idle, executor, me, first, more, used, sleepers }
        }
    }

    /// The registry behind plain loops.
    #[inline]
    pub(crate) fn shared() -> &'static Self {
        // SAFETY: see `reset_after_fork`, the only writer.
        SHARED.value.with(|registry| unsafe { &*registry })
    }

    /// The registry of one stream, whose `threads` threads are started through `spawner`.
    pub(crate) fn of_stream(
        executor: usize,
        threads: usize,
        spawner: impl FnOnce(Weak<Self>) -> Spawner,
    ) -> Arc<Self> {
        Arc::new_cyclic(|me| {
            let idle = IdleSet::of_stream(threads, spawner(me.clone()));
            Self::new(executor, me.clone(), Some(Entry::many(SLOTS_PER_WORKER * threads)), idle)
        })
    }

    /// The registry of an arena, whose helpers come from `lender`.
    pub(crate) fn of_arena(threads: usize, lender: super::MakeLender) -> Arc<Self> {
        let (entries, idle) =
            (Entry::many(SLOTS_PER_WORKER * threads), IdleSet::of_arena(threads, lender));
        Arc::new_cyclic(|me| Self::new(0, me.clone(), Some(entries), idle))
    }

    #[inline]
    pub(super) fn is_of_arena(&self) -> bool {
        self.executor == 0 && self.first.is_some()
    }

    #[inline]
    fn first(&self) -> &[Entry] {
        self.first.as_deref().unwrap_or_else(|| &ENTRIES[..])
    }

    #[inline]
    pub(super) fn slot(&self, index: usize) -> &Slot {
        &self.first().get(index).unwrap_or_else(|| self.later_entry(index)).0
    }

    #[cold]
    fn later_entry(&self, index: usize) -> &Entry {
        let doublings = (index / self.first().len()).ilog2() as usize;
        let before = self.first().len() << doublings;
        &self.more[doublings].get_or_init(|| Entry::many(before))[index - before]
    }

    /// How many slots have ever been used.
    #[inline]
    pub(super) fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    #[inline]
    pub(super) fn mailbox(&self, worker: u16) -> &Mailbox {
        let first = self.first();
        &first.get(usize::from(worker)).unwrap_or(&first[0]).1
    }

    /// Takes a free slot for work in `region`: if possible, one that is in this thread's cache.
    ///
    /// # Safety
    ///
    /// As for [`Slot::acquire`].
    #[inline]
    pub(super) unsafe fn acquire(&self, local: &Local, region: &Region<'_>) -> Locked<'_> {
        let start = match (local.slot(), local.index.get()) {
            (Some(outer), _) => outer.index() + 1,
            (None, 0) => local.usual_slot.get(),
            (None, worker) => SLOTS_PER_WORKER * usize::from(worker),
        };
        // SAFETY: passed on from the caller.
        let first =
            (start < self.used()).then(|| unsafe { self.slot(start).acquire(start, region) });
        // SAFETY: as above.
        first.flatten().unwrap_or_else(|| unsafe { self.acquire_from(start, local, region) })
    }

    /// # Safety
    ///
    /// As for [`Slot::acquire`].
    unsafe fn acquire_from(&self, start: usize, local: &Local, region: &Region<'_>) -> Locked<'_> {
        // A caller whose slot another has taken moves to a new one, and the table grows last.
        let moves = local.slot().is_none() && local.index.get() == 0;
        let used = if moves { self.used() } else { start };
        let found =
            (start..used).chain(0..if moves { used } else { 0 }).chain(used..).find_map(|index| {
                if self.used() <= index {
                    self.used.fetch_max(index + 1, Relaxed);
                }
                // SAFETY: passed on from the caller.
                unsafe { self.slot(index).acquire(index, region) }.map(|locked| (index, locked))
            });
        let (index, locked) = found.expect("the table grows");
        if moves {
            local.usual_slot.set(index);
        }
        locked
    }
}

/// Forgets the threads and the work of the parent process.
///
/// # Safety
///
/// The process must have no other thread.
#[cfg(all(unix, not(target_family = "wasm"), not(parallel_model)))]
pub(crate) unsafe fn reset_after_fork() {
    super::context::with_local(|local| {
        for registry in
            local.frame().map(|frame| frame.registry).into_iter().chain([Registry::shared()])
        {
            // Another thread may have been adding entries, so those that are missing stay so.
            let more = registry.more.iter().filter_map(OnceLock::get).flatten();
            registry
                .first()
                .iter()
                .take(registry.used())
                .chain(more)
                .for_each(|entry| entry.0.abandon());
        }
        local.reset_after_fork();
    });
    let registry = Registry::new(0, Weak::new(), None, IdleSet::new());
    // SAFETY: nobody else exists to use the old value, which is leaked, as its locks may be held.
    SHARED.value.with_mut(|shared| unsafe { shared.write(registry) });
}
