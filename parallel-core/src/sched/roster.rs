//! Which helpers of a team are awake, and waking more.
//!
//! An awake helper has a *seat*, from 1 up, which picks its home slice in every loop. One idle
//! helper at a time is the *watcher*, who promises to notice every region. A caller wakes a
//! helper only if a seat is empty and nobody watches, so it wakes at most one; helpers wake the
//! rest as they enter.
//!
//! # No wake-up is lost
//!
//! The feared race is a region published just as the last idle helper stops looking.
//!
//! - The caller reserves its slot, fences, and then reads `awake` and `watcher`.
//! - A helper that goes to sleep gives up the watch and its seat, fences, and then scans the
//!   slots. If it finds a region it takes a seat again.
//! - A watcher that starts work gives up the watch, fences, and then does as a caller does.
//!
//! Whichever fence comes second, that party sees the other's write.
//!
//! # Eras
//!
//! Termination starts a new *era* with every seat empty. Helpers of an earlier one leave after
//! their current block, and work begun in an earlier one wakes nobody.

use super::context::{Local, with_local};
use super::helper::Helper;
use super::team::Team;
use crate::backend::{Backend, Lending, Pool};
use crate::sys::fork;
use crate::sys::sync::{
    self, AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Mutex, MutexGuard, const_fn,
};
use crate::sys::unwind::{Defer, lock_politely};
use crate::threads::{Spawner, hold_library};
use crossbeam_utils::CachePadded;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

/// How long after failing to start a thread not to try again, in nanoseconds.
const RETRY_AFTER: u64 = 1_000_000;

/// How a backend makes a pool.
pub(super) type MakePool = fn(usize, Spawner) -> Option<Arc<dyn Pool>>;

pub(crate) struct Roster {
    /// The threads of the team, a caller included. 0 until the settings are read.
    size: AtomicUsize,
    /// The program chose `size`.
    explicit: AtomicBool,
    /// The seats taken. Written under the lock, like `era`.
    awake: AtomicUsize,
    era: AtomicU32,
    /// Hot sections in progress.
    hot: AtomicU32,
    /// Twice the era, plus 1 while there is a watcher.
    watcher: CachePadded<AtomicU64>,
    crew: CachePadded<Mutex<Crew>>,
}

struct Crew {
    /// `None` until the shared team needs threads, and after a stream has ended.
    spawner: Option<Spawner>,
    /// The pool, and the size that it was made for.
    pool: Option<(Arc<dyn Pool>, usize)>,
    /// Empty seats below the highest that has been taken.
    vacant: BinaryHeap<Reverse<u16>>,
    retry_at: u64,
}

impl Crew {
    const fn new(spawner: Option<Spawner>) -> Self {
        Self { spawner, pool: None, vacant: BinaryHeap::new(), retry_at: 0 }
    }
}

impl Roster {
    const_fn! {
        pub(super) fn new() -> Self {
            Self {
                size: AtomicUsize::new(0),
                explicit: AtomicBool::new(false),
                awake: AtomicUsize::new(0),
                era: AtomicU32::new(0),
                hot: AtomicU32::new(0),
                watcher: CachePadded::new(AtomicU64::new(0)),
                crew: CachePadded::new(Mutex::new(Crew::new(None))),
            }
        }
    }

    pub(super) fn of_stream(threads: usize, spawner: Spawner) -> Self {
        let roster = Self::new();
        roster.resize(threads, true);
        roster.lock().spawner = Some(spawner);
        roster
    }

    pub(crate) fn resize(&self, threads: usize, explicit: bool) {
        self.explicit.store(explicit, Relaxed);
        self.size.store(threads, Relaxed);
    }

    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.size.load(Relaxed)
    }

    #[inline]
    pub(super) fn is_explicit(&self) -> bool {
        self.explicit.load(Relaxed)
    }

    #[inline]
    pub(super) fn era(&self) -> u32 {
        self.era.load(Relaxed)
    }

    #[inline]
    pub(super) fn awake(&self) -> usize {
        self.awake.load(Relaxed)
    }

    pub(super) fn is_hot(&self) -> bool {
        self.hot.load(Relaxed) > 0
    }

    #[inline]
    pub(super) fn is_watched(&self) -> bool {
        self.watcher.load(Relaxed) & 1 == 1
    }

    /// Whether a region published now could go unnoticed although a seat is empty.
    #[inline]
    pub(super) fn is_unattended(&self) -> bool {
        self.awake() + 1 < self.size() && !self.is_watched()
    }

    /// Becomes the watcher, if there is none.
    pub(super) fn watch(&self, era: u32) -> bool {
        let unwatched = u64::from(era) << 1;
        self.watcher.load(Relaxed) == unwatched
            && (self.watcher.compare_exchange(unwatched, unwatched | 1, Relaxed, Relaxed)).is_ok()
    }

    /// Stops being the watcher. A fence.
    pub(super) fn unwatch(&self, era: u32) {
        let unwatched = u64::from(era) << 1;
        let _ = self.watcher.compare_exchange(unwatched | 1, unwatched, SeqCst, Relaxed);
        sync::fence_after_rmw();
    }

    /// Sleeps only as a last resort. A whole team comes here at once, some of it from inside a
    /// region, and sleepers would pass the lock on at one wake-up each.
    fn lock(&self) -> MutexGuard<'_, Crew> {
        lock_politely(&self.crew, 64, sync::yield_now)
    }

    fn has_room(&self, era: u32) -> bool {
        self.era() == era && self.awake() + 1 < self.size()
    }

    fn take_seat(&self, crew: &mut Crew) -> u16 {
        let awake = self.awake() + 1;
        self.awake.store(awake, Relaxed);
        crew.vacant.pop().map_or(awake as u16, |Reverse(seat)| seat)
    }

    /// Takes the lowest empty seat, for a helper that is awake already.
    pub(super) fn sit(&self, era: u32) -> Option<u16> {
        let mut crew = self.lock();
        self.has_room(era).then(|| self.take_seat(&mut crew))
    }

    /// Gives up a seat. A fence.
    pub(super) fn stand(&self, era: u32, seat: u16) {
        let mut crew = self.lock();
        if self.era() == era {
            crew.vacant.push(Reverse(seat));
            self.awake.store(self.awake() - 1, Relaxed);
        }
        drop(crew);
        sync::fence(SeqCst);
    }

    /// Tells every thread of the team to exit, without waiting. A stream's team stays empty.
    pub(crate) fn dismiss(&self) {
        let mut crew = self.lock();
        let era = self.era().wrapping_add(1);
        self.era.store(era, Relaxed);
        self.awake.store(0, Relaxed);
        self.watcher.store(u64::from(era) << 1, Relaxed);
        let old = std::mem::replace(&mut *crew, Crew::new(None));
        if let Some(spawner) = old.spawner.as_ref().filter(|spawner| spawner.is_shared()) {
            spawner.retire();
        }
        drop(crew);
    }
}

impl Team {
    /// Locks the crew, with a pool of the current size in it if one can be had in this `era`.
    fn crew(&self, era: u32, make: MakePool) -> Option<(MutexGuard<'_, Crew>, Arc<dyn Pool>)> {
        let roster = &self.roster;
        // Declared first, so that they are dropped after the lock is released.
        let (mut hold, mut _old) = (None, None);
        loop {
            let mut crew = roster.lock();
            let size = roster.size();
            if roster.era() != era {
                return None;
            }
            match &crew.pool {
                Some((pool, made_for)) if *made_for == size => {
                    let pool = Arc::clone(pool);
                    return Some((crew, pool));
                }
                _ if self.executor != 0 => {}
                _ if hold.is_none() => {
                    drop(crew);
                    hold = Some(hold_library());
                    continue;
                }
                _ => {
                    _old = crew.spawner.replace(Spawner::shared(hold.clone()?));
                    _old.iter().for_each(Spawner::retire);
                }
            }
            let spawner = crew.spawner.clone()?;
            crew.pool = fork::excluded(|| make(size, spawner)).map(|pool| (pool, size));
            let pool = Arc::clone(&crew.pool.as_ref()?.0);
            return Some((crew, pool));
        }
    }

    /// Wakes one helper, if a seat is empty. It will wait at least `patience` for work.
    #[cold]
    pub(super) fn wake(&self, era: u32, patience: u64, make: MakePool) {
        let roster = &self.roster;
        if !roster.has_room(era) {
            return;
        }
        let Some((mut crew, pool)) = self.crew(era, make) else {
            return;
        };
        if !roster.has_room(era) || (crew.retry_at != 0 && sync::now() < crew.retry_at) {
            return;
        }
        if !pool.grow(roster.awake() + 1) {
            crew.retry_at = sync::now() + RETRY_AFTER;
            return;
        }
        let seat = roster.take_seat(&mut crew);
        let helper = Helper::new(self, era, seat, roster.watch(era), patience, make);
        drop(crew);
        pool.lend(crate::backend::Helper::new(|| helper.run()));
    }
}

/// The pool behind loops started here, with all of its threads running.
pub fn current_pool<B: Backend>() -> Option<Arc<dyn Pool>> {
    with_local(|local| {
        let team = local.place::<B>().team;
        loop {
            let era = team.roster.era();
            match team.crew(era, B::pool) {
                Some((_crew, pool)) => return pool.grow(team.roster.size()).then_some(pool),
                None if team.roster.era() == era => return None,
                None => {}
            }
        }
    })
}

/// Lets go of the pool behind plain loops, so that the backend is asked for another.
pub fn replace_pool() {
    Team::shared().roster.dismiss();
}

/// Runs `f` with the team's helpers awake throughout.
pub fn hot<B: Backend, R>(f: impl FnOnce() -> R) -> R {
    if B::LENDING != Lending::Pool {
        return f();
    }
    with_local(|local: &Local| {
        let frame = local.place::<B>();
        let (hot, forks) = (&frame.team.roster.hot, fork::count());
        hot.fetch_add(1, Relaxed);
        let _cool = Defer(|| {
            if fork::count() == forks {
                hot.fetch_sub(1, Relaxed);
            }
        });
        if frame.threads > 1 {
            frame.team.wake(frame.era, 0, B::pool);
        }
        f()
    })
}
