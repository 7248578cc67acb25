//! Waiting for a region.
//!
//! A thread that waits for a region helps only with that region and its descendants. What it runs
//! is then work that it waits for anyway, so a lock that it holds cannot deadlock it, and its stack
//! grows no deeper than the nesting.
//!
//! To sleep, it counts itself as dozing, marks the gate under the slot's lock, fences, and scans.
//! Whoever empties the gate sees the mark in the same word. The publisher of a descendant fences
//! before it reads the count and the marks of its ancestors, so either it sees the sleeper or the
//! sleeper sees its region.

use super::cap::Cap;
use super::context::Local;
use super::gate::State;
use super::search::Search;
use super::team::{Slot, Team, group_size};
use super::visit::{Visitor, visit};
use crate::settings::spin_limit;
use crate::sys::sync;
use crate::sys::unwind::{self, lock};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

/// How long a waiting thread only watches its own gate, in nanoseconds.
const WAIT_BEFORE_HELPING: u64 = 700;
/// How long it goes without work before it sleeps.
const WAIT_BEFORE_SLEEPING: u64 = 200_000;

/// Waits until the region in slot `index` is `over`, helping with it and its descendants.
pub(super) fn wait(
    team: &Team,
    local: &Local,
    index: u16,
    held: Option<&Cap<'_>>,
    over: fn(State) -> bool,
) -> State {
    let slot = team.slot(index);
    let finished = || Some(slot.gate.state()).filter(|state| over(*state));
    let mut idle_since = sync::now();
    let mut now = idle_since;
    while now - idle_since < WAIT_BEFORE_HELPING && !slot.gate.state().is_open() {
        for _ in 0..if sync::TINY { 1 } else { 8 } {
            if let Some(state) = finished() {
                return state;
            }
            sync::spin_loop();
        }
        now = sync::now();
    }

    team.waiting.fetch_add(1, Relaxed);
    let mut search = Search::new(team, local.seat.get(), Some(index), now);
    let state = loop {
        if let Some(state) = finished() {
            break state;
        }
        let keen = usize::from(search.seat) < group_size(team.roster.size());
        let found =
            search.look(now, idle_since, keen).or_else(|| search.listen(|| finished().is_some()));
        if let Some(find) = found {
            let visitor = Visitor { search: &search, held, stay: &|| true };
            if visit(team, local, find, &visitor, |_| ()) {
                idle_since = sync::now();
            }
            search.restart(find.ticket.index);
        } else if now - idle_since >= spin_limit(WAIT_BEFORE_SLEEPING) && !search.has_suspect() {
            doze(team, slot, &search, over);
            idle_since = sync::now();
        }
        now = sync::now();
    };
    team.waiting.fetch_sub(1, Relaxed);
    state
}

/// Sleeps until the region in `slot` finishes or has new work beneath it.
fn doze(team: &Team, slot: &Slot, search: &Search<'_>, over: fn(State) -> bool) {
    team.dozing.fetch_add(1, Relaxed);
    let bed = lock(&slot.bed);
    let state = slot.gate.mark_sleeper();
    sync::fence(SeqCst);
    let stranded = state.is_open() && state.is_empty();
    if !over(state) && !stranded && !search.work_remains() {
        drop(unwind::wait(&slot.alarm, bed));
    }
    team.dozing.fetch_sub(1, Relaxed);
}
