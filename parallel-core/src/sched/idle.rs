//! The idle set: which helpers of a pool are awake, which of them is the searcher, and their epochs.

use crate::backend::Pool;
use crate::sys::fork;
use crate::sys::sync::{self, AtomicU32, AtomicU64, Mutex, MutexGuard, const_fn};
use crate::sys::unwind::{lock, lock_politely};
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

/// The same, for a registry that does not ask the backend.
pub(crate) type MakeLender = Box<dyn Fn(usize, Spawner) -> Arc<dyn Pool> + Send>;

/// The time between two terminations or changes of the thread count, with that count. Work stays
/// in the epoch in which it began, and each epoch has helpers of its own.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Epoch(u64);

const NUMBER: u64 = 1 << 32;
const EXPLICIT: u64 = 1 << 16;

impl Epoch {
    pub(super) const UNSET: Self = Self(0);

    /// The threads, a caller included. 0 until the settings are read.
    #[inline]
    pub(super) fn threads(self) -> usize {
        usize::from(self.0 as u16)
    }

    /// Whether the program chose that count.
    #[inline]
    pub(super) fn is_explicit(self) -> bool {
        self.0 & EXPLICIT != 0
    }

    #[inline]
    pub(super) fn is(self, other: Self) -> bool {
        self.0 / NUMBER == other.0 / NUMBER
    }

    /// Its [`IdleSet::status`], with so many helpers awake and no searcher.
    #[inline]
    fn status(self, awake: usize) -> u64 {
        self.0 / NUMBER * NUMBER + 2 * awake as u64
    }
}

const SEARCHER: u64 = 1;

pub(crate) struct IdleSet {
    epoch: AtomicU64,
    /// Hot sections in progress.
    pub(super) hot: AtomicU32,
    /// The number of the latest epoch to have helpers, how many are awake, and [`SEARCHER`].
    /// Other epochs have no searcher, and must take the lock to learn who is awake.
    status: CachePadded<AtomicU64>,
    pools: CachePadded<Mutex<Pools>>,
}

struct Pools {
    source: Source,
    lender: Option<MakeLender>,
    /// That of the current epoch, and those of earlier ones that have lent a helper.
    all: Vec<PoolState>,
}

/// Where threads come from.
enum Source {
    /// Each pool is a new group.
    Shared,
    /// `None` once the stream has ended.
    Stream(Option<Spawner>),
}

struct PoolState {
    epoch: Epoch,
    pool: Arc<dyn Pool>,
    spawner: Spawner,
    awake: usize,
    /// The helpers that are awake, or are taking a last look and may stay so after all.
    lent: usize,
    /// Unused worker indices below the highest that has been taken.
    vacant: BinaryHeap<Reverse<u16>>,
    /// The threads that the pool last failed to reach, and until when not to try that again.
    failure: (usize, u64),
}

impl IdleSet {
    const_fn! {
        pub(super) fn new() -> Self {
            Self {
                epoch: AtomicU64::new(0),
                hot: AtomicU32::new(0),
                status: CachePadded::new(AtomicU64::new(0)),
                pools: CachePadded::new(Mutex::new(Pools { source: Source::Shared, lender: None, all: Vec::new() })),
            }
        }
    }

    pub(super) fn of_stream(threads: usize, spawner: Spawner) -> Self {
        let idle = Self::new();
        idle.resize(threads, true);
        lock(&idle.pools).source = Source::Stream(Some(spawner));
        idle
    }

    pub(super) fn of_arena(threads: usize, lender: MakeLender) -> Self {
        let idle = Self::new();
        idle.resize(threads, true);
        lock(&idle.pools).lender = Some(lender);
        idle
    }

    #[inline]
    pub(super) fn epoch(&self) -> Epoch {
        Epoch(self.epoch.load(Relaxed))
    }

    /// Sets the thread count, in a new epoch if it differs. [`sweep`](Self::sweep) should follow.
    pub(crate) fn resize(&self, threads: usize, is_explicit: bool) {
        let _ = self.epoch.try_update(Relaxed, Relaxed, |epoch| {
            let step = if Epoch(epoch).threads() == threads { 0 } else { NUMBER };
            let number = Epoch(epoch).status(0).wrapping_add(step);
            Some(number | threads as u64 | if is_explicit { EXPLICIT } else { 0 })
        });
    }

    /// Whether `epoch` has not ended.
    pub(super) fn is_current(&self, epoch: Epoch) -> bool {
        self.epoch().is(epoch)
    }

    /// Tells every helper to exit once the work that has begun has no use for it. Does not wait.
    pub(crate) fn retire(&self) {
        let mut pools = self.lock();
        self.epoch.fetch_add(NUMBER, Relaxed);
        let _spawner = match &mut pools.source {
            Source::Stream(spawner) => spawner.take(),
            Source::Shared => None,
        };
        self.unlock(pools);
    }

    /// Lets go of the pools of past epochs.
    pub(crate) fn sweep(&self) {
        self.unlock(self.lock());
    }

    /// Sleeps only as a last resort: all helpers come here at once, and sleepers would pass the
    /// lock on at one wake-up each.
    fn lock(&self) -> MutexGuard<'_, Pools> {
        lock_politely(&self.pools, 64, sync::yield_now)
    }

    /// Retires the threads of past epochs, and drops each such pool that has lent no helper.
    fn unlock(&self, mut pools: MutexGuard<'_, Pools>) {
        let is_past = |state: &PoolState| !self.is_current(state.epoch);
        let past = pools.all.iter().filter(|state| is_past(state) && state.spawner.is_shared());
        past.for_each(|state| state.spawner.retire());
        let ended = pools.all.extract_if(.., |state| is_past(state) && state.lent == 0);
        let ended: Vec<_> = ended.collect();
        // Leave nothing on the heap, for a library about to be unloaded.
        pools.all.shrink_to_fit();
        drop(pools);
        drop(ended);
    }

    /// The helpers awake and whether one is the searcher, if that can be told without the lock.
    #[inline]
    fn status(&self, epoch: Epoch) -> Option<(usize, bool)> {
        let status = self.status.load(Relaxed).wrapping_sub(epoch.status(0));
        (status < NUMBER).then_some((status as usize / 2, status & SEARCHER != 0))
    }

    /// How many helpers are awake, as a hint.
    #[inline]
    pub(super) fn awake(&self, epoch: Epoch) -> Option<usize> {
        self.status(epoch).map(|(awake, _)| awake)
    }

    /// Whether new work might go unnoticed although a helper is asleep.
    #[inline]
    pub(super) fn is_unattended(&self, epoch: Epoch) -> bool {
        self.status(epoch).is_none_or(|(awake, searcher)| awake + 1 < epoch.threads() && !searcher)
    }

    /// Becomes the searcher, if one is needed.
    pub(super) fn start_searching(&self, epoch: Epoch) -> bool {
        self.status(epoch).is_some_and(|(awake, searcher)| {
            let status = epoch.status(awake);
            !searcher
                && awake + 1 < epoch.threads()
                && self.status.compare_exchange(status, status | SEARCHER, Relaxed, Relaxed).is_ok()
        })
    }

    /// Stops being the searcher. Work that was left to it is seen by the next helper to
    /// [`leave`](Self::leave), so the caller must wake one or leave itself.
    pub(super) fn stop_searching(&self, epoch: Epoch) {
        self.change_status(epoch, |status| Some(status? & !SEARCHER));
    }

    /// `change` is given `None` if the status is that of another epoch.
    fn change_status(&self, epoch: Epoch, change: impl Fn(Option<u64>) -> Option<u64>) {
        let own = |status: &u64| status.wrapping_sub(epoch.status(0)) < NUMBER;
        let _ = self.status.try_update(Relaxed, Relaxed, |status| change(Some(status).filter(own)));
    }

    fn set_awake(&self, state: &mut PoolState, awake: usize) {
        state.awake = awake;
        let is_current = self.is_current(state.epoch);
        self.change_status(state.epoch, |status| {
            Some(state.epoch.status(awake) | status.or(is_current.then_some(0))? & SEARCHER)
        });
    }

    /// Calls `f` under the lock with the pool of `epoch`, which `make` may create.
    fn with_pool<R>(
        &self,
        epoch: Epoch,
        make: Option<MakePool>,
        f: impl FnOnce(&mut PoolState) -> Option<R>,
    ) -> Option<R> {
        // Declared first, so that it is dropped after the lock is released.
        let mut hold = None;
        let mut pools = self.lock();
        let position = loop {
            if let Some(position) = pools.all.iter().position(|state| state.epoch.is(epoch)) {
                break position;
            }
            let make = make?;
            let spawner = match (&pools.source, &hold) {
                (Source::Stream(spawner), _) => spawner.clone()?,
                (Source::Shared, Some(hold)) => Spawner::shared(Arc::clone(hold)),
                (Source::Shared, None) => {
                    drop(pools);
                    hold = Some(hold_library());
                    pools = self.lock();
                    continue;
                }
            };
            let own = pools.lender.as_ref().map(|make| make(epoch.threads(), spawner.clone()));
            let pool = own.or_else(|| fork::excluded(|| make(epoch.threads(), spawner.clone())))?;
            let vacant = BinaryHeap::new();
            pools.all.push(PoolState {
                epoch,
                pool,
                spawner,
                awake: 0,
                lent: 0,
                vacant,
                failure: (usize::MAX, 0),
            });
        };
        let result = f(&mut pools.all[position]);
        self.unlock(pools);
        result
    }

    /// Counts a new helper as awake, if there is room and a thread for it. Returns its worker index
    /// and its pool, which stays until the helper is [`returned`](Self::returned).
    pub(super) fn lend(&self, epoch: Epoch, make: MakePool) -> Option<(u16, Arc<dyn Pool>)> {
        if self.awake(epoch).unwrap_or(0) + 1 >= epoch.threads() {
            return None;
        }
        let (index, pool, awake) = self.with_pool(epoch, Some(make), |state| {
            let (count, until) = state.failure;
            if state.awake + 1 >= count && sync::now() < until {
                return None;
            }
            let index = self.take_index(state)?;
            state.lent += 1;
            Some((index, Arc::clone(&state.pool), state.awake))
        })?;
        if pool.grow(awake) {
            return Some((index, pool));
        }
        self.with_pool(epoch, None, |state| {
            state.failure = (awake, sync::now() + RETRY_AFTER);
            Some(())
        });
        self.leave(epoch, index);
        self.returned(epoch);
        None
    }

    /// Counts a helper that has just left as awake again, if there is room.
    pub(super) fn come_back(&self, epoch: Epoch) -> Option<u16> {
        let (index, pool, awake) = self.with_pool(epoch, None, |state| {
            Some((self.take_index(state)?, Arc::clone(&state.pool), state.awake))
        })?;
        // Another helper may have been sent for meanwhile, who would wait for this one's thread.
        pool.grow(awake);
        Some(index)
    }

    /// The lowest worker index that is free.
    fn take_index(&self, state: &mut PoolState) -> Option<u16> {
        let awake = Some(state.awake + 1).filter(|awake| *awake < state.epoch.threads())?;
        self.set_awake(state, awake);
        Some(state.vacant.pop().map_or(awake as u16, |Reverse(index)| index))
    }

    /// Counts a helper as asleep, and fences.
    pub(super) fn leave(&self, epoch: Epoch, index: u16) {
        self.with_pool(epoch, None, |state| {
            state.vacant.push(Reverse(index));
            self.set_awake(state, state.awake - 1);
            Some(())
        });
        sync::fence(SeqCst);
    }

    /// Notes that a helper has given its thread back.
    pub(super) fn returned(&self, epoch: Epoch) {
        self.with_pool(epoch, None, |state| {
            state.lent -= 1;
            Some(())
        });
    }

    /// The pool of `epoch`, with all of its threads running.
    pub(super) fn whole_pool(&self, epoch: Epoch, make: MakePool) -> Option<Arc<dyn Pool>> {
        let pool = self.with_pool(epoch, Some(make), |state| Some(Arc::clone(&state.pool)));
        pool.filter(|pool| pool.grow(epoch.threads()))
    }
}
