//! The life of a helper on a pool's thread: it steals until there has been no work for a while.

use super::context::{Frame, Local, with_local};
use super::idle::{Epoch, MakePool};
use super::parking::{is_awaited, is_called};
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
    /// How long its waker's last work took. Where that was long, so will the helper's be.
    worked: u64,
    /// How often to send for another, if this one is dropped before it has run.
    retries: u8,
}

/// Wakes a helper if work could otherwise go unnoticed.
#[inline]
pub(super) fn wake_if_unattended(
    registry: &Registry,
    epoch: Epoch,
    make_pool: Option<MakePool>,
    budget: u64,
) {
    if let Some(make_pool) = make_pool.filter(|_| registry.idle.is_unattended(epoch)) {
        wake(registry, epoch, make_pool, budget);
    }
}

/// Wakes a helper of `epoch`, if one is asleep. It will spin for `budget` nanoseconds.
#[cold]
fn wake(registry: &Registry, epoch: Epoch, make_pool: MakePool, budget: u64) {
    // A pool may offer the turn to a thread that cannot take it, being in the middle of other work.
    send_for(registry, epoch, make_pool, budget, 8);
}

fn send_for(registry: &Registry, epoch: Epoch, make_pool: MakePool, budget: u64, retries: u8) {
    let Some((index, pool)) = registry.idle.lend(epoch, make_pool) else { return };
    let (is_searcher, index) = (registry.idle.start_searching(epoch), Some(index));
    let (registry, worked) = (registry.me.upgrade(), with_local(|local| local.worked.get()));
    let helper = Helper { registry, epoch, make_pool, index, is_searcher, budget, worked, retries };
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
        self.retries = 0;
        local.worked.set(self.worked);
        let mut search = Search::new(Thief::helper(registry, epoch), local);
        // Work that has outlasted a wake-up is long, so a helper that finds some wakes one more
        // than it owes as the searcher. That doubles the helpers at each step.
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
                        wake(registry, epoch, make_pool, self.budget);
                    }
                    if std::mem::take(&mut is_fresh) {
                        // Only for speed.
                        wake(registry, epoch, make_pool, self.budget);
                    }
                    search.finish(loot.run(local));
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
                    let may_stay = is_current && spin_limit(1) > 0 && !is_awaited();
                    let stays = (is_hot || watches) && may_stay;
                    if stays && is_hot && awake + 1 < sync::cpus() {
                        // Only for speed.
                        wake(registry, epoch, make_pool, 0);
                    }
                    // Short loops invite only the lowest worker indices. If one of those is
                    // unused, the helper leaves and comes back with it.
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
                // Not modelled: in small models, the thread that has the work sends for one too.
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
        if self.retries > 0 && registry.idle.is_current(self.epoch) {
            send_for(registry, self.epoch, self.make_pool, self.budget, self.retries - 1);
        }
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
            // Only for speed.
            wake(registry, epoch, make_pool, 0);
        }
        f()
    })
}
