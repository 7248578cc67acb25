//! The seats of an arena. A thread needs one to run the arena's work, and its number is the index
//! that the work sees.
//!
//! Taking and freeing a seat is one atomic step on a cache line that usually stays with one thread.
//! The lock is only used while somebody waits for a seat. `README.md` says who may take which.

use super::registry::Registry;
use super::stall::STALL;
use crate::settings::MAX_THREADS;
use crate::sys::sync::{self, AtomicU32, AtomicUsize, Condvar, Mutex, MutexGuard};
use crate::sys::unwind::lock;
use crossbeam_utils::CachePadded;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::{Arc, OnceLock, PoisonError};
use std::time::Duration;

// The word of a seat is `FREE`, `HELD`, or an `Absence`.
const FREE: usize = 0;
const HELD: usize = 1;
/// The holder has gone to another arena, and does not wait for thieves.
const ELSEWHERE: usize = 1;
/// The holder has seen its index, so it must come back to this seat.
const PINNED: usize = 2;

// The flags.
/// The queue is not in its initial state, so only the lock tells who may take a free seat.
const CONTENDED: u32 = 1;
/// A thief found no seat, and may have parked.
const REFUSED: u32 = 2;

/// The word of a seat whose holder runs none of the arena's code for now.
#[derive(Clone, Copy)]
pub(super) struct Absence(usize);

impl Absence {
    /// `holder` is an address that no other absent holder has, aligned to 4 bytes.
    pub(super) fn new(holder: usize, is_elsewhere: bool, is_pinned: bool) -> Self {
        debug_assert!(holder != 0 && holder.is_multiple_of(4));
        Self(holder | (usize::from(is_elsewhere) * ELSEWHERE) | (usize::from(is_pinned) * PINNED))
    }

    pub(super) fn is_elsewhere(self) -> bool {
        self.0 & ELSEWHERE != 0
    }

    fn is_pinned(self) -> bool {
        self.0 & PINNED != 0
    }
}

/// The seats that would do.
#[derive(Clone, Copy)]
pub(crate) enum Want {
    Any { below: usize, usual: usize },
    Exactly(usize),
}

impl Want {
    #[inline]
    fn candidates(self) -> impl Iterator<Item = usize> {
        let (first, others) = match self {
            Self::Any { below, usual } => (usual.min(below - 1), 0..below),
            Self::Exactly(seat) => (seat, 0..0),
        };
        std::iter::once(first).chain(others.filter(move |seat| *seat != first))
    }
}

/// What a thread that waits for a seat is entitled to.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rank {
    /// A free seat that is owed to nobody, and after a stall any whose holder is absent.
    Newcomer,
    /// It comes from another arena: also any free seat, or one whose holder is elsewhere.
    Visitor,
    /// The seat is its due: any that is free or whose holder is absent.
    Owner,
}

/// A seat that has been taken.
#[derive(Clone, Copy)]
pub(crate) struct Seat {
    pub(crate) index: usize,
    /// It was only had because of a stall, so freeing it does not end that.
    is_borrowed: bool,
}

impl Seat {
    #[inline]
    pub(crate) fn new(index: usize) -> Self {
        Self { index, is_borrowed: false }
    }
}

#[derive(Default)]
struct Queue {
    /// The threads that wait on each of the two condition variables.
    newcomers: usize,
    others: usize,
    /// Holders who have lost their seat, and will take any.
    owed: usize,
    /// Seats that are kept for a thread which will take no other.
    reserved: Vec<usize>,
    /// Counts the seats freed, borrowed ones apart.
    turnover: u64,
    is_stalled: bool,
}

pub(crate) struct Seats {
    first: Box<[CachePadded<AtomicUsize>]>,
    /// For a thread count that has been raised.
    rest: OnceLock<Box<[AtomicUsize]>>,
    flags: CachePadded<AtomicU32>,
    queue: Mutex<Queue>,
    newcomers: Condvar,
    others: Condvar,
    /// The arena's own registry. Its thieves may also be in the shared one.
    pub(crate) registry: OnceLock<Arc<Registry>>,
    /// A holder who has lost its seat goes on without one, rather than wait through a stall.
    pub(crate) is_soft: std::sync::atomic::AtomicBool,
}

/// When dropped, fetches a thread for each slot that has work. Their thieves were refused a seat.
pub(crate) struct Wake(Option<Arc<Registry>>);

impl Drop for Wake {
    #[cold]
    fn drop(&mut self) {
        for registry in self.0.as_deref().into_iter().chain([Registry::shared()]) {
            for slot in (0..registry.used()).map(|index| registry.slot(index)) {
                let has_work = |state: super::state::State| state.may_have_work();
                slot.lock_if(slot.state(), has_work).into_iter().for_each(super::region::wake_all);
            }
        }
    }
}

impl Seats {
    /// Any seat below [`MAX_THREADS`] can be used, but the first `count` are the fastest.
    pub(crate) fn new(count: usize) -> Self {
        Self {
            first: (0..count).map(|_| CachePadded::new(AtomicUsize::new(FREE))).collect(),
            rest: OnceLock::new(),
            flags: CachePadded::new(AtomicU32::new(0)),
            queue: Mutex::default(),
            newcomers: Condvar::new(),
            others: Condvar::new(),
            registry: OnceLock::new(),
            is_soft: false.into(),
        }
    }

    #[inline]
    fn word(&self, seat: usize) -> &AtomicUsize {
        let rest = || (0..MAX_THREADS).map(|_| AtomicUsize::new(FREE)).collect();
        self.first.get(seat).map_or_else(|| &self.rest.get_or_init(rest)[seat], |word| &**word)
    }

    /// Takes `seat` if its word is still `seen`, and with it what earlier holders wrote.
    #[inline]
    fn seize(&self, seat: usize, seen: usize) -> bool {
        self.word(seat).compare_exchange(seen, HELD, Acquire, Relaxed).is_ok()
    }

    #[inline]
    fn free(&self, want: Want) -> impl Iterator<Item = usize> {
        want.candidates().filter(|&seat| self.word(seat).load(Relaxed) == FREE)
    }

    /// The free seats that are kept for nobody, if more than `ahead` of them are.
    fn spare(&self, queue: &Queue, want: Want, ahead: usize) -> Option<usize> {
        let spare = || self.free(want).filter(|seat| !queue.reserved.contains(seat));
        spare().nth(ahead).and_then(|_| spare().next())
    }

    /// A seat that can be taken without waiting. A thief goes ahead of those who wait to enter.
    #[inline]
    fn find(&self, want: Want, is_thief: bool) -> Option<usize> {
        if matches!(want, Want::Exactly(_)) || self.flags.load(Relaxed) & CONTENDED == 0 {
            return self.free(want).next();
        }
        let queue = lock(&self.queue);
        self.spare(&queue, want, queue.owed + if is_thief { 0 } else { queue.newcomers })
    }

    /// Whether a thief would find a seat. If not, the next seat to be freed yields a [`Wake`].
    #[inline]
    pub(super) fn has_room(&self, want: Want) -> bool {
        self.find(want, true).is_some() || {
            if self.flags.load(Relaxed) & REFUSED == 0 {
                self.flags.fetch_or(REFUSED, Relaxed);
            }
            // Not modelled: it pairs with the fence in `vacate`, and in loom other fences stand in.
            sync::fence(SeqCst);
            self.find(want, true).is_some()
        }
    }

    #[inline]
    pub(crate) fn try_take(&self, want: Want, is_thief: bool) -> Option<Seat> {
        let mut found = std::iter::from_fn(|| self.find(want, is_thief));
        found.find(|&seat| self.seize(seat, FREE)).map(Seat::new)
    }

    /// Takes this seat, unless another thread is at work in it.
    pub(crate) fn claim(&self, seat: usize) -> Option<Seat> {
        let want = Want::Exactly(seat);
        self.try_take(want, false).or_else(|| self.take(want, Rank::Owner, || true))
    }

    /// Waits for a seat, unless it should `give_up`. Whoever makes that true must
    /// [`interrupt`](Self::interrupt).
    #[cold]
    pub(crate) fn take(&self, want: Want, rank: Rank, give_up: impl Fn() -> bool) -> Option<Seat> {
        let mut queue = lock(&self.queue);
        match want {
            Want::Exactly(seat) => queue.reserved.push(seat),
            Want::Any { .. } => queue.owed += usize::from(rank == Rank::Owner),
        }
        let rank = if matches!(want, Want::Exactly(_)) { Rank::Owner } else { rank };
        self.wait(queue, want, rank, |_| give_up())
    }

    /// Waits in the queue. An owner's claim has been entered there, and is struck out.
    fn wait(
        &self,
        mut queue: MutexGuard<'_, Queue>,
        want: Want,
        rank: Rank,
        give_up: impl Fn(bool) -> bool,
    ) -> Option<Seat> {
        let is_new = rank == Rank::Newcomer;
        let (mut ahead, mut since) = (queue.newcomers, None);
        *(if is_new { &mut queue.newcomers } else { &mut queue.others }) += 1;
        self.publish(&queue);
        let seat = loop {
            if let Some(seat) = self.pick(&mut queue, want, rank, std::mem::take(&mut ahead)) {
                break Some(seat);
            }
            let (now, turnover) = (sync::now(), queue.turnover);
            let (start, _) =
                *since.insert(since.filter(|&(_, at)| at == turnover).unwrap_or((now, turnover)));
            let has_stalled = now - start >= STALL || sync::TINY;
            if give_up(has_stalled) {
                break None;
            }
            if has_stalled && !std::mem::replace(&mut queue.is_stalled, true) {
                continue;
            }
            let timeout =
                Duration::from_nanos(if has_stalled { STALL } else { start + STALL - now });
            let condvar = if is_new { &self.newcomers } else { &self.others };
            queue = condvar.wait_timeout(queue, timeout).unwrap_or_else(PoisonError::into_inner).0;
        };
        *(if is_new { &mut queue.newcomers } else { &mut queue.others }) -= 1;
        match want {
            Want::Any { .. } => queue.owed -= usize::from(rank == Rank::Owner),
            Want::Exactly(seat) => {
                let at = queue.reserved.iter().position(|kept| *kept == seat);
                queue.reserved.swap_remove(at.expect("only its claimant strikes a claim out"));
            }
        }
        self.publish(&queue);
        // There may be more seats than wake-ups, and a claim that is gone may leave one spare.
        if queue.newcomers > 0 && (queue.is_stalled || self.any_is_free()) {
            // Only for speed: the wait has a timeout.
            self.newcomers.notify_one();
        }
        seat
    }

    fn any_is_free(&self) -> bool {
        self.rest.get().is_some() || self.first.iter().any(|word| word.load(Relaxed) == FREE)
    }

    /// Takes a seat that `rank` is entitled to, with so many newcomers `ahead`.
    fn pick(&self, queue: &mut Queue, want: Want, rank: Rank, ahead: usize) -> Option<Seat> {
        loop {
            let spare = match (want, rank) {
                (Want::Exactly(_), _) | (_, Rank::Visitor) => self.free(want).next(),
                (_, Rank::Owner) => self.spare(queue, want, 0),
                (_, Rank::Newcomer) => self.spare(queue, want, queue.owed + ahead),
            };
            let is_due = |word: usize| match rank {
                Rank::Owner => word != FREE,
                _ => rank == Rank::Visitor && word & ELSEWHERE != 0,
            };
            let words = want.candidates().map(|seat| (seat, self.word(seat).load(Relaxed)));
            let vacant =
                words.filter(|&(_, word)| word != HELD && (is_due(word) || queue.is_stalled));
            // A pinned holder is the last to lose its seat, since it cannot take another.
            let vacant = || vacant.min_by_key(|&(_, word)| (word != FREE, word & PINNED));
            let (seat, word) = spare.map(|seat| (seat, FREE)).or_else(vacant)?;
            if self.seize(seat, word) {
                match word {
                    FREE => {}
                    _ if Absence(word).is_pinned() => queue.reserved.push(seat),
                    _ => queue.owed += 1,
                }
                return Some(Seat { index: seat, is_borrowed: spare.is_none() && !is_due(word) });
            }
        }
    }

    /// Makes [`CONTENDED`] true of `queue`. This is the fence before the caller looks at the seats.
    fn publish(&self, queue: &Queue) {
        let claims = queue.newcomers + queue.others + queue.owed + queue.reserved.len();
        match claims > 0 || queue.is_stalled {
            true => self.flags.fetch_or(CONTENDED, Relaxed),
            false => self.flags.fetch_and(!CONTENDED, Relaxed),
        };
        sync::fence_after_rmw();
    }

    /// Sets the word of the caller's seat, and gives the flags of those who may not have seen that.
    #[inline]
    fn vacate(&self, seat: usize, word: usize) -> u32 {
        let held = self.word(seat).swap(word, Release);
        debug_assert!(held == HELD);
        sync::fence_after_rmw();
        self.flags.load(Relaxed)
    }

    #[inline]
    pub(crate) fn release(&self, seat: Seat) -> Option<Wake> {
        let flags = self.vacate(seat.index, FREE);
        if flags == 0 { None } else { self.hand_on(seat, flags) }
    }

    #[cold]
    fn hand_on(&self, seat: Seat, flags: u32) -> Option<Wake> {
        if flags & CONTENDED != 0 {
            let mut queue = lock(&self.queue);
            if !seat.is_borrowed {
                (queue.turnover, queue.is_stalled) = (queue.turnover + 1, false);
                self.publish(&queue);
            }
            self.notify(queue, true);
        }
        (flags & REFUSED != 0).then(|| {
            // A thief that has seen the flag still set saw its work before this fence.
            self.flags.fetch_and(!REFUSED, Relaxed);
            // Not modelled: in loom, the fence in `vacate` stands in.
            sync::fence_after_rmw();
            Wake(self.registry.get().cloned())
        })
    }

    fn notify(&self, queue: MutexGuard<'_, Queue>, is_free: bool) {
        let (newcomer, others) =
            (queue.newcomers > 0 && (is_free || queue.is_stalled), queue.others > 0);
        drop(queue);
        if others {
            self.others.notify_all();
        }
        if newcomer {
            self.newcomers.notify_one();
        }
    }

    /// Has all who wait for a seat ask themselves whether to give up.
    pub(crate) fn interrupt(&self) {
        drop(lock(&self.queue));
        for waiting in [&self.newcomers, &self.others] {
            // Only for speed: the wait has a timeout.
            waiting.notify_all();
        }
    }

    /// Leaves the caller's seat for a while. It must [`come_back`](Self::come_back).
    pub(super) fn step_away(&self, seat: Seat, absence: Absence) {
        if self.vacate(seat.index, absence.0) & CONTENDED != 0 {
            self.notify(lock(&self.queue), false);
        }
    }

    /// Returns to `seat` or, if that was taken meanwhile, waits for it or for another `below` that
    /// number. `None` if the caller must go on without one.
    pub(super) fn come_back(&self, seat: Seat, absence: Absence, below: usize) -> Option<Seat> {
        if self.seize(seat.index, absence.0) {
            return Some(seat);
        }
        let any = Want::Any { below, usual: seat.index };
        let want = if absence.is_pinned() { Want::Exactly(seat.index) } else { any };
        // Those who hold the seats may all be blocked on a lock that the caller holds.
        let may_stand = !absence.is_pinned() && self.is_soft.load(Relaxed);
        self.wait(lock(&self.queue), want, Rank::Owner, |has_stalled| has_stalled && may_stand)
    }
}
