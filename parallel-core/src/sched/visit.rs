//! Entering a region, helping and leaving: the visitor's side of the hand-off.

use super::cap::{Cap, Permits};
use super::context::Local;
use super::gate::Progress;
use super::porch::Way;
use super::region::{FIRST_OFFERS, Region, given_up};
use super::search::{Find, Search};
use super::team::{Team, Ticket, group_size};
use std::sync::atomic::Ordering::Relaxed;

/// A thread on its way into a region.
pub(super) struct Visitor<'a> {
    pub(super) search: &'a Search<'a>,
    /// The innermost cap under which it counts already.
    pub(super) held: Option<&'a Cap<'a>>,
    /// Whether it may go on helping.
    pub(super) stay: &'a dyn Fn() -> bool,
}

/// Enters a region, helps, and leaves. `recruit` is told how many threads the region could use.
/// False if there was nothing to do.
pub(super) fn visit(
    team: &Team,
    local: &Local,
    find: Find,
    visitor: &Visitor<'_>,
    recruit: impl FnOnce(usize),
) -> bool {
    let Ticket { index, generation } = find.ticket;
    let (slot, seat) = (team.slot(index), visitor.search.seat);
    let group = usize::from(seat) / group_size(team.roster.size());
    let porch = team.porches.get(group).filter(|_| group > 0);
    let way = match porch {
        Some(porch) => porch.enter(index, || slot.gate.enter(generation)),
        None => slot.gate.enter(generation).then_some(Way::Gate),
    };
    let Some(way) = way else { return false };

    // SAFETY: we have entered, so the pointer is that of a live region (invariants 1 to 3), and
    // it is not used after we leave. Whatever the region refers to is `Sync`.
    let region = unsafe { &*slot.region.load(Relaxed).cast::<Region<'_>>() };
    region.alive.check();
    let generation = region.generation;
    let (worked, progress) = help(team, local, region, find, visitor, recruit);
    region.alive.check();

    let porch = porch.filter(|_| way == Way::Porch);
    if porch.is_some() && progress == Progress::ALL && slot.gate.state().is_open() {
        // The rest of the group may take long, and meanwhile nobody should come in vain.
        slot.gate.close();
    }
    if let Some(progress) = porch.map_or(Some(progress), |porch| porch.leave(progress)) {
        let state = slot.gate.leave(generation, progress);
        if state.is_empty() && state.has_sleeper() {
            slot.rouse();
        }
    }
    worked
}

/// The part of a visit between entering and leaving: whether it worked, and what to report.
fn help(
    team: &Team,
    local: &Local,
    region: &Region<'_>,
    find: Find,
    visitor: &Visitor<'_>,
    recruit: impl FnOnce(usize),
) -> (bool, Progress) {
    let (index, slot) = (find.ticket.index, team.slot(find.ticket.index));
    // What we saw from outside may have been of an earlier region.
    if !(visitor.stay)() || !visitor.search.covers(index) {
        return (false, Progress::NONE);
    }
    let Some(_permits) = Permits::take(region.frame.cap, visitor.held) else {
        slot.gate.mark_full();
        return (false, Progress::NONE);
    };
    let mut wanted = usize::from(slot.terms().seats);
    let overdue = slot.gate.state().is_overdue();
    // A porch may have let us into a later region than the one that invited us.
    let uninvited = !overdue && (find.uninvited || wanted == 1);
    if uninvited || overdue {
        wanted = region.frame.threads.min(1 + region.job.demand(slot));
    }
    if uninvited {
        slot.gate.mark_overdue();
        if wanted > 2 {
            let generation = region.generation;
            team.bell.ring(Ticket { index, generation }, u16::MAX);
        }
    }
    if wanted == 1 {
        return (false, given_up(region.job));
    }
    recruit(wanted);
    local.offers.set(FIRST_OFFERS);
    let part = || region.ambient.enter(|| region.job.help(slot, visitor.search.seat, visitor.stay));
    (true, region.take_part(local, part).unwrap_or_else(|| given_up(region.job)))
}
