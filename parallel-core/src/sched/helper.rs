//! The life of a helper on a pool's thread: it steals until there has been no work for a while.

use super::context::{Frame, Local, with_local};
use super::idle::{Epoch, MakePool};
use super::parking::is_called;
use super::registry::Registry;
use super::search::{Hunt, Search};
use super::steal::Thief;
use crate::backend::{self, Backend, Pool};
use crate::policy::waiting::spin_budget;
use crate::settings::spin_limit;
use crate::sys::unwind::{self, Defer};
use crate::sys::{fork, sync};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// A turn at helping, from when it is sent for until it gives its thread back.
struct Helper {
    /// `None` for the shared registry.
    registry: Option<Arc<Registry>>,
    epoch: Epoch,
    make_pool: MakePool,
    /// `None` once it counts as asleep.
    index: Option<u16>,
    is_searcher: bool,
    /// How long it will spin for work, in nanoseconds.
    budget: u64,
    /// Its first `Local::worked`.
    worked: u64,
}

/// Wakes a helper of `epoch`, if one is asleep. It will spin for `budget` nanoseconds.
#[cold]
pub(super) fn wake(registry: &Registry, epoch: Epoch, make_pool: MakePool, budget: u64) {
    // Where the waker has found work to be long, so will the helper.
    let worked = with_local(|local| local.worked.get());
    let Some((index, pool)) = registry.idle.lend(epoch, make_pool) else { return };
    let (is_searcher, index) = (registry.idle.start_searching(epoch), Some(index));
    let registry = registry.me.upgrade();
    let helper = Helper { registry, epoch, make_pool, index, is_searcher, budget, worked };
    // Being busy keeps a pool from running the helper here.
    super::busy(|| pool.lend(backend::Helper::new(|| unwind::or_abort(|| helper.run()))));
}

impl Helper {
    fn run(mut self) {
        let registry = self.registry.clone();
        let registry = registry.as_deref().unwrap_or_else(|| Registry::shared());
        let index = self.index.unwrap_or_default();
        with_local(|local| local.as_worker(index, || self.serve(registry, local)));
    }

    fn serve(&mut self, registry: &Registry, local: &Local) {
        let (idle, epoch, make_pool) = (&registry.idle, self.epoch, self.make_pool);
        local.worked.set(self.worked);
        let mut search = Search::new(Thief::helper(registry, epoch), local);
        // A helper that finds work after the long time that waking takes brings two more.
        let mut is_fresh = true;
        loop {
            let is_current = idle.is_current(epoch);
            let budget = if is_current { self.budget } else { spin_budget(0, 0) };
            let volunteer = || {
                self.is_searcher = self.is_searcher || idle.start_searching(epoch);
                is_current && !idle.is_current(epoch) || is_called()
            };
            let stays = match search.hunt(budget, volunteer) {
                Hunt::Found(loot, left) => {
                    local.worked.set(local.worked.get().max(search.outlasted));
                    if std::mem::take(&mut self.is_searcher) {
                        idle.stop_searching(epoch);
                        sync::fence_after_rmw();
                        wake(registry, epoch, make_pool, self.budget);
                    }
                    if std::mem::take(&mut is_fresh) {
                        wake(registry, epoch, make_pool, self.budget);
                    }
                    search.run(loot);
                    self.budget = spin_budget(left, local.worked.get());
                    continue;
                }
                Hunt::Stopped => false,
                Hunt::TimedOut { saw_traffic } => {
                    self.budget = spin_budget(0, 0);
                    let (is_hot, awake) =
                        (idle.hot.load(Relaxed) > 0, idle.awake(epoch).unwrap_or(0));
                    // One helper stays while short loops keep coming, in case one of them is long.
                    let watches = saw_traffic && (self.is_searcher || awake == 1);
                    let stays = (is_hot || watches) && is_current && spin_limit(1) > 0;
                    if stays && is_hot && awake + 1 < sync::cpus() {
                        wake(registry, epoch, make_pool, 0);
                    }
                    // Short loops invite only the lowest indices, so it moves down to fill a gap.
                    if stays && usize::from(local.index.get()) <= awake {
                        continue;
                    }
                    stays
                }
            };
            self.leave(registry);
            if !stays && !search.last_look() {
                return;
            }
            if is_called() {
                // Its thread is needed for something else, so the next that is free takes over.
                return wake(registry, epoch, make_pool, 0);
            }
            // If there is no room, others have been woken meanwhile.
            let Some(index) = idle.come_back(epoch) else { return };
            self.index = Some(index);
            local.index.set(index);
        }
    }

    fn leave(&mut self, registry: &Registry) {
        if std::mem::take(&mut self.is_searcher) {
            registry.idle.stop_searching(self.epoch);
        }
        if let Some(index) = self.index.take() {
            registry.idle.leave(self.epoch, index);
        }
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        let registry = self.registry.take();
        let registry = registry.as_deref().unwrap_or_else(|| Registry::shared());
        self.leave(registry);
        registry.idle.returned(self.epoch);
    }
}

/// The pool behind loops started here, with all of its threads running.
pub fn current_pool<B: Backend>() -> Option<Arc<dyn Pool>> {
    with_local(|local| {
        let Frame { registry, epoch, .. } = local.place::<B>();
        let epoch = if epoch == Epoch::UNSET { registry.idle.epoch() } else { epoch };
        registry.idle.whole_pool(epoch, B::pool)
    })
}

/// Lets go of the pool behind plain loops, so that the backend is asked for another.
pub fn replace_pool() {
    Registry::shared().idle.retire();
}

/// Runs `f` with the helpers awake throughout.
pub fn hot<B: Backend, R>(f: impl FnOnce() -> R) -> R {
    with_local(|local| {
        let Frame { registry, epoch, threads, make_pool, .. } = local.place::<B>();
        let Some(make_pool) = make_pool else { return f() };
        let (hot, forks) = (&registry.idle.hot, fork::count());
        hot.fetch_add(1, Relaxed);
        let _cool = Defer(|| {
            if fork::count() == forks {
                hot.fetch_sub(1, Relaxed);
            }
        });
        if threads > 1 {
            wake(registry, epoch, make_pool, 0);
        }
        f()
    })
}
