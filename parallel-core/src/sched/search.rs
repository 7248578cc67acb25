//! How an idle thread finds a region: by the bell at once, and by scanning the slots now and then.

use super::team::{Team, Ticket};
use crate::sys::sync::{self, TINY};

/// Nanoseconds between scans, at first. Each costs a busy owner a cache miss, so the interval
/// doubles: for a keen searcher up to four times the grace of what it sees, within these bounds.
const FIRST_INTERVAL: u64 = 1_000;
const KEEN_INTERVAL: (u64, u64) = (4_000, 16_000);
/// Other searchers back off to this.
const LONGEST_INTERVAL: u64 = 64_000;
/// Threads beyond the processors only help with a region this much older: its items may block.
const SURPLUS_GRACE: u64 = 200_000;
/// An idle thread offers its processor to others this often, and one that is working, between
/// regions, a tenth as often. It is then rarely preempted in the middle of a block.
const YIELD_EVERY: u64 = 10_000;

/// A region worth entering.
#[derive(Clone, Copy)]
pub(super) struct Find {
    pub(super) ticket: Ticket,
    /// Its owner did not ask for this thread, but has taken longer than it expected.
    pub(super) uninvited: bool,
}

pub(super) struct Search<'t> {
    team: &'t Team,
    pub(super) seat: u16,
    /// A thread that waits for a region helps only with that one and its descendants.
    pub(super) within: Option<u16>,
    heard: (Ticket, u16),
    /// A region that was open at the last scan, and when its grace ends.
    suspect: Option<(Ticket, u64)>,
    next_scan: u64,
    interval: u64,
    /// The longest grace among recent suspects.
    grace: u64,
    /// A slot that the next scan passes over, because we have just left it.
    skip: Option<u16>,
    /// The sum of the slots' uses at the last scan.
    uses: Option<u32>,
    /// A scan has seen that regions are being published.
    pub(super) saw_traffic: bool,
    yielded_at: u64,
}

impl<'t> Search<'t> {
    pub(super) fn new(team: &'t Team, seat: u16, within: Option<u16>, now: u64) -> Self {
        Self {
            team,
            seat,
            within,
            heard: team.bell.last(),
            suspect: None,
            next_scan: now,
            interval: FIRST_INTERVAL,
            grace: 0,
            skip: None,
            uses: None,
            saw_traffic: false,
            yielded_at: now,
        }
    }

    /// Starts afresh after a visit to slot `index`.
    pub(super) fn restart(&mut self, index: u16) {
        (self.skip, self.suspect) = (Some(index), None);
        // A large team takes longer to leave, and coming back meanwhile would hold it up.
        let doublings = (self.team.roster.size() | 2).ilog2();
        (self.next_scan, self.interval) = (0, FIRST_INTERVAL * u64::from(doublings));
    }

    /// Whether a region is being given time to finish by itself.
    pub(super) fn has_suspect(&self) -> bool {
        self.suspect.is_some_and(|(ticket, _)| !self.team.slot(ticket.index).gate.state().is_full())
    }

    pub(super) fn covers(&self, index: u16) -> bool {
        self.within
            .is_none_or(|root| root == index || self.team.ancestors(index).any(|slot| slot == root))
    }

    /// Spins for a moment, until the bell rings for us or `stop` says so.
    pub(super) fn listen(&mut self, stop: impl Fn() -> bool) -> Option<Find> {
        for _ in 0..if TINY { 1 } else { 16 } {
            let (ticket, seats) = self.team.bell.last();
            if (ticket, seats) != self.heard {
                self.heard = (ticket, seats);
                if self.seat < seats && self.covers(ticket.index) {
                    self.team.bell.prefetch();
                    return Some(Find { ticket, uninvited: false });
                }
            }
            if stop() {
                break;
            }
            sync::spin_loop();
        }
        None
    }

    /// Does what is due at `now`, for a thread that has been idle since `idle_since`.
    pub(super) fn look(&mut self, now: u64, idle_since: u64, keen: bool) -> Option<Find> {
        let since = now - self.yielded_at;
        if since > 10 * YIELD_EVERY || since.min(now - idle_since) > YIELD_EVERY {
            self.yielded_at = now;
            sync::yield_now();
        }
        if now < self.next_scan {
            return None;
        }
        let found = self.scan(now);
        self.next_scan = now + self.interval;
        let (least, most) = KEEN_INTERVAL;
        let longest = if keen { (4 * self.grace).clamp(least, most) } else { LONGEST_INTERVAL };
        self.interval = (2 * self.interval).min(longest);
        found
    }

    /// Finds a region that asks for us, or else suspects the outermost one that is open.
    fn scan(&mut self, now: u64) -> Option<Find> {
        let slots = self.team.used_slots();
        let skip = self.skip.take();
        let (mut uses, mut best, mut suspect_lives) = (0u32, None, false);
        // Searchers start at different slots, so that they spread over equally good regions.
        let start = usize::from(self.seat).checked_rem(slots.len())?;
        for index in
            (start..slots.len()).chain(0..start).filter(|&index| Some(index as u16) != skip)
        {
            let state = slots[index].gate.state();
            uses = uses.wrapping_add(state.uses());
            if state.is_overdue() && slots[index].terms().depth > 0 && self.team.roster.size() > 2 {
                // Nested work is being taken, and no bell rings for that.
                self.interval = FIRST_INTERVAL;
            }
            let ticket = Ticket { index: index as u16, generation: state.generation() };
            if !(state.is_open() || state.is_sealed()) || !self.covers(ticket.index) {
                continue;
            }
            let terms = slots[index].terms();
            if state.is_open()
                && !state.is_full()
                && (state.is_overdue() || self.seat.max(1) < terms.seats)
            {
                return Some(Find { ticket, uninvited: false });
            }
            if let Some((_, due)) = self.suspect.filter(|(suspect, _)| *suspect == ticket) {
                if now >= due && state.is_sealed() {
                    slots[index].gate.mark_sealed_overdue(state);
                    continue;
                } else if now >= due {
                    return Some(Find { ticket, uninvited: true });
                }
                suspect_lives = true;
            }
            let rank = (state.is_full(), state.is_sealed(), terms.depth);
            if best.is_none_or(|(best, _, _)| rank < best) {
                best = Some((rank, ticket, terms.grace));
            }
        }
        if skip.is_none() {
            self.saw_traffic |= self.uses.replace(uses).is_some_and(|before| before != uses);
        }
        if !suspect_lives {
            let surplus = usize::from(self.seat) >= sync::cpus();
            let due = now + if surplus { SURPLUS_GRACE } else { 0 };
            self.grace =
                best.map_or(self.grace, |(_, _, grace)| (self.grace * 3 / 4).max(grace.into()));
            self.suspect = best.map(|(_, ticket, grace)| (ticket, due + u64::from(grace)));
        }
        None
    }

    /// The scan of a thread about to sleep, after its fence: whether it must stay awake.
    pub(super) fn work_remains(&self) -> bool {
        self.team.used_slots().iter().zip(0..).any(|(slot, index)| {
            let state = slot.gate.state();
            state.is_preparing() || (state.is_open() && !state.is_full() && self.covers(index))
        })
    }
}
