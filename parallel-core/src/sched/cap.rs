//! A limit on the threads at work in a stretch of code, its nested loops included.
//!
//! A thief takes one permit from each cap that encloses the work and not itself. The permit of
//! `with_threads` is a unit of a counter. That of an arena is one of its seats.

use super::context::{Frame, thread_token, with_local};
use super::registry::Registry;
use super::seats::Wake;
use super::tenancy::Seating;
use crate::sys::sync::{self, AtomicUsize};
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub(super) struct Cap<'a> {
    kind: Kind<'a>,
    /// The smallest limit of this cap and those around it.
    pub(super) threads: usize,
    outer: Option<&'a Cap<'a>>,
}

enum Kind<'a> {
    Counted(Counter),
    Seated(&'a Seating<'a>),
}

struct Counter {
    permits: AtomicUsize,
    /// For each index, the token of the thread that has asked for it, or 0.
    holders: OnceLock<Box<[AtomicUsize]>>,
}

/// `cap`, and those around it.
#[inline]
fn outwards<'a>(cap: Option<&'a Cap<'a>>) -> impl Iterator<Item = &'a Cap<'a>> {
    std::iter::successors(cap, |cap| cap.outer)
}

impl<'a> Cap<'a> {
    #[inline]
    fn new(kind: Kind<'a>, threads: usize, outer: Option<&'a Cap<'a>>) -> Self {
        Self { kind, threads: outer.map_or(threads, |outer| outer.threads.min(threads)), outer }
    }

    #[inline]
    pub(super) fn seated(seating: &'a Seating<'a>, outer: Option<&'a Cap<'a>>) -> Self {
        Self::new(Kind::Seated(seating), seating.limit, outer)
    }

    #[inline]
    fn counter(&self) -> Option<&Counter> {
        if let Kind::Counted(counter) = &self.kind { Some(counter) } else { None }
    }

    #[inline]
    fn own_seating(&self) -> Option<&'a Seating<'a>> {
        if let Kind::Seated(seating) = self.kind { Some(seating) } else { None }
    }

    /// Whether this cap is in an arena in which the caller has a seat that will do.
    pub(super) fn has_caller(&'a self) -> bool {
        outwards(Some(self)).find_map(Self::own_seating).is_some_and(Seating::has_caller)
    }

    /// The caller's index among the threads under the narrowest counted cap, which it keeps until
    /// it gives its permit back.
    pub(super) fn index(&'a self) -> usize {
        let narrowest = outwards(Some(self)).filter(|cap| cap.threads == self.threads).last();
        let counter = narrowest.and_then(Self::counter).expect("a counted cap is the narrowest");
        let vacant = || (0..self.threads).map(|_| AtomicUsize::new(0)).collect();
        let (holders, me) = (counter.holders.get_or_init(vacant), thread_token());
        // Not modelled: in loom, the fences around a seat order this already.
        let take = |holder: &AtomicUsize| holder.compare_exchange(0, me, Acquire, Relaxed).is_ok();
        // There are as many indexes as permits. One may fall vacant behind the search.
        let taken = || holders.iter().cycle().position(take).map(|steps| steps % holders.len());
        let index = holders.iter().position(|holder| holder.load(Relaxed) == me).or_else(taken);
        index.expect("a cap has a permit")
    }
}

impl Counter {
    /// Returns the caller's permit, and its index if it has one. True if there was none left.
    #[inline]
    fn give_back(&self) -> bool {
        if let Some(holders) = self.holders.get() {
            let me = thread_token();
            let own = holders.iter().find(|holder| holder.load(Relaxed) == me);
            // Not modelled, like its counterpart in `Cap::index`.
            own.inspect(|holder| holder.store(0, Release));
        }
        self.permits.fetch_add(1, Relaxed) == 0
    }
}

/// Permits of the caps from `inner` outwards, up to but not including `until`.
#[must_use]
pub(super) struct Permits<'a> {
    inner: Option<&'a Cap<'a>>,
    until: *const Cap<'a>,
    seat: Option<(&'a Seating<'a>, usize)>,
}

impl<'a> Permits<'a> {
    /// Those that a thread under the cap `held` needs for work under `inner`.
    #[inline]
    pub(super) fn needed(inner: Option<&'a Cap<'a>>, held: Option<&'a Cap<'a>>) -> Self {
        let common = outwards(inner).find(|cap| outwards(held).any(|held| ptr::eq(*cap, held)));
        Self { inner, until: common.map_or(ptr::null(), ptr::from_ref), seat: None }
    }

    #[inline]
    fn caps(&self) -> impl Iterator<Item = &'a Cap<'a>> {
        outwards(self.inner).take_while(|cap| !ptr::eq(*cap, self.until))
    }

    /// The seating in which the caller must take a seat.
    #[inline]
    fn seating(&self) -> Option<&'a Seating<'a>> {
        self.caps().find_map(Cap::own_seating).filter(|seating| !seating.has_caller())
    }

    #[inline]
    pub(super) fn are_free(&self) -> bool {
        self.caps().filter_map(Cap::counter).all(|counter| counter.permits.load(Relaxed) > 0)
            && self.seating().is_none_or(Seating::has_room)
    }

    /// Takes them all. If one is missing, the error holds those taken, which must be given back.
    #[inline]
    pub(super) fn take(self) -> Result<Self, Self> {
        let take = |counter: &Counter| {
            counter.permits.try_update(Relaxed, Relaxed, |permits| permits.checked_sub(1))
        };
        let full = self.caps().find(|cap| cap.counter().is_some_and(|count| take(count).is_err()));
        match (full, self.seating()) {
            (Some(full), _) => Err(Self { until: full, ..self }),
            (None, None) => Ok(self),
            (None, Some(seating)) => match seating.admit_thief() {
                Some(seat) => Ok(Self { seat: Some((seating, seat)), ..self }),
                None => Err(self),
            },
        }
    }

    /// Runs `f` in the seat that was taken, if one was, and frees that. The [`Wake`] must be
    /// dropped with no slot locked.
    #[inline]
    pub(super) fn seated<R>(&self, f: impl FnOnce() -> R) -> (Option<Wake>, R) {
        match self.seat {
            Some((seating, seat)) => seating.as_thief(seat, f),
            None => (None, f()),
        }
    }

    /// True if a counter had none left. Threads may have parked for that reason, so the caller must
    /// wake one, and this has been the fence before it looks.
    #[inline]
    #[must_use]
    pub(super) fn give_back(self) -> bool {
        let counters = self.caps().filter_map(Cap::counter);
        let was_full = counters.filter(|counter| counter.give_back()).count() > 0;
        if was_full {
            // Not modelled: it pairs with the fence of a thread that is about to park.
            sync::fence_after_rmw();
        }
        was_full
    }
}

/// Runs `f` with at most `threads` threads at work in it at a time. 0 counts as 1.
pub fn with_threads<R>(threads: usize, f: impl FnOnce() -> R) -> R {
    let threads = threads.max(1);
    with_local(|local| {
        let outer = local.frame().copied().unwrap_or_else(|| Frame::outermost(Registry::shared()));
        let counter = Counter { permits: AtomicUsize::new(threads - 1), holders: OnceLock::new() };
        let cap = Cap::new(Kind::Counted(counter), threads, outer.cap);
        let frame = Frame { threads: outer.threads.min(threads), cap: Some(&cap), ..outer };
        local.with_frame(&frame, f)
    })
}

/// The smallest limit of the caps around the caller.
#[inline]
pub(crate) fn capped_threads() -> Option<usize> {
    with_local(|local| Some(local.frame()?.cap?.threads))
}
