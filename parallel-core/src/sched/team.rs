//! What the threads of one team share: its slots, its bell and its roster.
//!
//! The process has one shared team, in static memory, and each stream of an executor has another.

use super::cursors::Cursors;
use super::gate::Gate;
use super::porch::Porch;
use super::roster::Roster;
use crate::sys::sync::{
    AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, Condvar, Mutex, TINY, UnsafeCell,
};
use crate::sys::sync::{array_of, const_fn, global};
use crate::sys::unwind::lock;
use crate::threads::Spawner;
use crossbeam_utils::CachePadded;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Weak};

const SHARED_SLOTS: usize = if TINY { 3 } else { 2048 };
const PORCHES: usize = if TINY { 3 } else { 32 };

/// How many threads share a porch, and how many slices a thief scans: about the square root.
pub(super) fn group_size(members: usize) -> usize {
    match members {
        _ if TINY => 1,
        ..=64 => 8,
        _ => (members.isqrt() + 1).max(members.div_ceil(PORCHES)),
    }
}

/// What a searcher may read of a slot without entering it. These are hints: a racing read gives
/// the terms of another region.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    /// Helpers with a lower seat enter at once. At 1, the owner expects to need nobody.
    pub(super) seats: u16,
    /// Others enter once they have seen the region stay open this long, in nanoseconds.
    pub(super) grace: u16,
    /// The enclosing region's slot, if `depth` is above 0.
    pub(super) parent: u16,
    pub(super) depth: u16,
}

/// Where a region is published. The memory is the team's, so anybody may look at any time.
#[repr(C)]
pub(super) struct Slot {
    pub(super) gate: Gate,
    pub(super) region: AtomicPtr<()>,
    terms: AtomicU64,
    /// When a helper last finished a block. A hint for balancing the next loop.
    pub(super) helped_until: AtomicU64,
    pub(super) bed: Mutex<()>,
    pub(super) alarm: Condvar,
    pub(super) cursors: Cursors,
}

impl Slot {
    const_fn! {
        fn new() -> Self {
            Self {
                gate: Gate::new(),
                region: AtomicPtr::new(std::ptr::null_mut()),
                terms: AtomicU64::new(0),
                helped_until: AtomicU64::new(0),
                bed: Mutex::new(()),
                alarm: Condvar::new(),
                cursors: Cursors::new(),
            }
        }
    }

    #[inline]
    pub(super) fn terms(&self) -> Terms {
        let word = self.terms.load(Relaxed);
        let [seats, grace, parent, depth] = [0, 16, 32, 48].map(|shift| (word >> shift) as u16);
        Terms { seats, grace, parent, depth }
    }

    #[inline]
    pub(super) fn set_terms(&self, terms: Terms) {
        let [a, b, c, d] = [terms.seats, terms.grace, terms.parent, terms.depth].map(u64::from);
        self.terms.store(a | b << 16 | c << 32 | d << 48, Relaxed);
    }

    /// Wakes the threads that sleep until this slot's region finishes.
    #[cold]
    pub(super) fn rouse(&self) {
        let bed = lock(&self.bed);
        self.gate.clear_sleeper();
        drop(bed);
        self.alarm.notify_all();
    }
}

/// One generation of one slot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Ticket {
    pub(super) index: u16,
    pub(super) generation: u32,
}

/// Announces the latest region that wants help. Idle threads spin on this word alone, so regions
/// that want none cost their owners no cache line. One announcement may overwrite another:
/// searchers also scan the slots.
pub(super) struct Bell(AtomicU64, [AtomicUsize; 3]);

/// The addresses of a region, its job and the body's captures, only ever used to prefetch.
#[derive(Clone, Copy)]
pub(super) struct Whereabouts(pub(super) [usize; 3]);

impl Whereabouts {
    /// Starts fetching what a helper would otherwise miss on, one line after another.
    pub(super) fn prefetch(self) {
        let [region, job, captures] = self.0;
        // What the captures refer to is usually close by, on the caller's stack.
        let nearby = (0..6).map(|line| (captures + 64 * line).wrapping_sub(128));
        [region, region + 64, job].into_iter().chain(nearby).for_each(crate::sys::os::prefetch);
    }
}

impl Bell {
    /// Says where the region of the next announcement is.
    #[inline]
    pub(super) fn point_to(&self, whereabouts: Whereabouts) {
        for (hint, address) in self.1.iter().zip(whereabouts.0).filter(|_| !TINY) {
            hint.store(address, Relaxed);
        }
    }

    pub(super) fn prefetch(&self) {
        if !TINY {
            Whereabouts(self.1.each_ref().map(|hint| hint.load(Relaxed))).prefetch();
        }
    }

    #[inline]
    pub(super) fn ring(&self, ticket: Ticket, seats: u16) {
        let word = u64::from(ticket.generation) << 32 | u64::from(ticket.index) << 16;
        self.0.store(word | u64::from(seats), Release);
    }

    /// The last announcement, and its seats.
    #[inline]
    pub(super) fn last(&self) -> (Ticket, u16) {
        let word = self.0.load(Acquire);
        let ticket = Ticket { index: (word >> 16) as u16, generation: (word >> 32) as u32 };
        (ticket, word as u16)
    }
}

pub(crate) struct Team {
    pub(crate) roster: Roster,
    /// Identifies the executor whose stream this is, or is 0.
    pub(super) executor: usize,
    /// Dangling for the shared team.
    pub(super) me: Weak<Team>,
    /// `None` for the shared team, whose slots are static.
    own_slots: Option<Box<[Slot]>>,
    /// One past the highest slot ever reserved.
    used: AtomicUsize,
    /// Threads asleep until a region finishes. Each would help with that region's descendants.
    pub(super) dozing: AtomicU32,
    /// Threads that wait for a region, asleep or not.
    pub(super) waiting: CachePadded<AtomicU32>,
    pub(super) bell: CachePadded<Bell>,
    pub(super) porches: [CachePadded<Porch>; PORCHES],
}

/// A static that a forked child overwrites.
struct Resettable<T>(UnsafeCell<T>);

// SAFETY: the value is only overwritten while the process has a single thread.
unsafe impl<T: Sync> Sync for Resettable<T> {}

impl<T> Resettable<T> {
    #[inline]
    fn get(&self) -> &T {
        // SAFETY: see `Team::reset_shared`, the only writer.
        self.0.with(|value| unsafe { &*value })
    }
}

global! {
    static SHARED: Resettable<Team> = Resettable(UnsafeCell::new(Team::new(0, Weak::new(), None, Roster::new())));
}

global! {
    static SLOTS: Resettable<[Slot; SHARED_SLOTS]> =
        Resettable(UnsafeCell::new(array_of![Slot::new(); SHARED_SLOTS]));
}

impl Team {
    const_fn! {
        fn new(executor: usize, me: Weak<Team>, own_slots: Option<Box<[Slot]>>, roster: Roster) -> Self {
            Self {
                roster,
                executor,
                me,
                own_slots,
                used: AtomicUsize::new(0),
                dozing: AtomicU32::new(0),
                waiting: CachePadded::new(AtomicU32::new(0)),
                bell: CachePadded::new(Bell(AtomicU64::new(0), array_of![AtomicUsize::new(0); 3])),
                porches: array_of![CachePadded::new(Porch::new()); PORCHES],
            }
        }
    }

    /// The team behind plain loops.
    #[inline]
    pub(crate) fn shared() -> &'static Self {
        SHARED.get()
    }

    /// The team of one stream, whose `threads` threads are started through `spawner`.
    pub(crate) fn of_stream(
        executor: usize,
        threads: usize,
        spawner: impl FnOnce(Weak<Self>) -> Spawner,
    ) -> Arc<Self> {
        let slots = (48 * (threads - 1)).min(SHARED_SLOTS);
        Arc::new_cyclic(|me| {
            let slots = (0..slots).map(|_| Slot::new()).collect();
            let roster = Roster::of_stream(threads, spawner(me.clone()));
            Self::new(executor, me.clone(), Some(slots), roster)
        })
    }

    #[inline]
    pub(super) fn slots(&self) -> &[Slot] {
        self.own_slots.as_deref().unwrap_or_else(|| SLOTS.get())
    }

    #[inline]
    pub(super) fn slot(&self, index: u16) -> &Slot {
        &self.slots()[usize::from(index)]
    }

    /// The slots that have ever held a region.
    #[inline]
    pub(super) fn used_slots(&self) -> &[Slot] {
        &self.slots()[..self.used.load(Relaxed)]
    }

    /// Reserves a slot: the one that this thread had last time, or else the next that is free.
    #[inline]
    pub(super) fn reserve(&self, usual: u16) -> Option<Ticket> {
        let slot = self.used_slots().get(usize::from(usual));
        match slot.and_then(|slot| slot.gate.reserve()) {
            Some(generation) => Some(Ticket { index: usual, generation }),
            None => self.reserve_after(usual.into()),
        }
    }

    #[cold]
    fn reserve_after(&self, usual: usize) -> Option<Ticket> {
        (usual..self.used_slots().len()).chain(0..self.slots().len()).find_map(|index| {
            if self.used.load(Relaxed) <= index {
                self.used.fetch_max(index + 1, Relaxed);
            }
            let generation = self.slots()[index].gate.reserve()?;
            Some(Ticket { index: index as u16, generation })
        })
    }

    /// The slots of the regions that enclose the one in `index`, innermost first. This is exact
    /// for a thread inside that region (invariant 4), and finite for any other.
    pub(super) fn ancestors(&self, index: u16) -> impl Iterator<Item = u16> {
        let parent = |&index: &u16| Some(self.slot(index).terms().parent);
        let depth = self.slot(index).terms().depth;
        std::iter::successors(Some(index), parent).skip(1).take(depth.into())
    }

    /// Frees the heap memory of the slots that no loop is using.
    pub(crate) fn trim(&self) {
        for slot in self.used_slots() {
            if let Some(generation) = slot.gate.reserve() {
                // SAFETY: we have reserved the slot.
                unsafe { slot.cursors.clear() };
                slot.gate.release(generation);
            }
        }
    }

    /// Overwrites the shared team, whose threads are gone and whose locks may be held for ever.
    ///
    /// # Safety
    ///
    /// The process must have no other thread, and this one must not return into a loop.
    #[cfg(all(unix, not(target_family = "wasm"), not(parallel_model)))]
    pub(super) unsafe fn reset_shared() {
        let used = Self::shared().used_slots().len();
        // SAFETY: nobody else exists to use the old values, which are leaked and not dropped.
        unsafe {
            SLOTS.0.with_mut(|slots| {
                (0..used).for_each(|index| slots.cast::<Slot>().add(index).write(Slot::new()))
            });
            SHARED.0.with_mut(|team| team.write(Team::new(0, Weak::new(), None, Roster::new())));
        }
    }
}
