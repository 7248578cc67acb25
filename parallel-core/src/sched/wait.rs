//! Waiting for thieves.
//!
//! A waiter helps only with work that descends from what it waits for. It would have to wait for
//! that work anyway, so a lock that it holds cannot deadlock it, and its stack grows no deeper than
//! the nesting.

use super::context::with_local;
use super::search::{Hunt, Search};
use super::slot::Slot;
use super::steal::Thief;
use crate::policy::waiting::wait_budget;
use crate::sys::sync;
use std::ptr;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

/// Helps until the work `is_over`, which becomes true under the lock of the thief's root. Gives up
/// if it has no work and must not park.
pub(super) fn wait(thief: Thief<'_>, is_over: impl Fn() -> bool, may_park: impl Fn() -> bool) {
    let (root, awaited) = thief.root.expect("a waiter has a root");
    if is_over() {
        return;
    }
    with_local(|local| {
        let mut search = Search::new(thief, local);
        // It may have taken a wake-up that was meant for other work than it goes on to do.
        let mut owes_wake_up = false;
        loop {
            match search.hunt(wait_budget(search.is_crowded()), &is_over) {
                Hunt::Found(loot, _) => {
                    if std::mem::take(&mut owes_wake_up) {
                        wake_waiters(root, false);
                    }
                    search.finish(loot.run(local));
                }
                Hunt::TimedOut { .. } if may_park() => {
                    thief.registry.sleepers.fetch_add(1, Relaxed);
                    root.sleepers.register(awaited);
                    sync::fence(SeqCst);
                    drop(root.lock());
                    super::parking::leave(&root.sleepers, !is_over() && !search.last_look());
                    thief.registry.sleepers.fetch_sub(1, Relaxed);
                    owes_wake_up = true;
                }
                _ => return,
            }
        }
    });
}

/// Runs the work that the thief may take, until there is none.
pub(super) fn help(thief: Thief<'_>) {
    with_local(|local| {
        let mut search = Search::new(thief, local);
        while search.last_look() {
            if let Hunt::Found(loot, _) = search.hunt(0, || false) {
                search.finish(loot.run(local));
            }
        }
    });
}

/// Wakes the nearest parked thread that would help with the work of `slot`, which is pinned, or
/// one at `each_level` above it.
#[cold]
pub(super) fn wake_waiters(slot: &Slot, each_level: bool) {
    let mut origin = ptr::null();
    for above in slot.lineage() {
        if above.sleepers.want(origin) && above.sleepers.wake(1) && !each_level {
            return;
        }
        origin = above.origin();
    }
}
