//! How an idle thread finds a region: by the bell at once, and by scanning the slots now and then.

use super::team::{Team, Ticket};
use crate::sync::{self, TINY};

/// Nanoseconds between the scans of a keen searcher. Each costs a busy owner one cache miss.
const SCAN_EVERY: u64 = 4_000;
/// Other searchers back off to this.
const SCAN_AT_LEAST_EVERY: u64 = 64_000;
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
            interval: SCAN_EVERY,
            skip: None,
            uses: None,
            saw_traffic: false,
            yielded_at: now,
        }
    }

    /// Starts afresh after a visit to slot `index`.
    pub(super) fn restart(&mut self, index: u16) {
        (self.skip, self.suspect) = (Some(index), None);
        (self.next_scan, self.interval) = (0, SCAN_EVERY);
    }

    /// Whether a region is being given time to finish by itself.
    pub(super) fn has_suspect(&self) -> bool {
        self.suspect.is_some()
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
                    let uninvited = false;
                    return Some(Find { ticket, uninvited });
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
        if let Some((ticket, _)) = self.suspect.take_if(|(_, due)| now >= *due) {
            let state = self.team.slot(ticket.index).gate.state();
            if state.is_open() && state.generation() == ticket.generation {
                let uninvited = true;
                return Some(Find { ticket, uninvited });
            }
        }
        if now < self.next_scan {
            return None;
        }
        self.interval =
            if keen { SCAN_EVERY } else { (2 * self.interval).min(SCAN_AT_LEAST_EVERY) };
        self.next_scan = now + self.interval;
        self.scan(now)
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
            let ticket = Ticket { index: index as u16, generation: state.generation() };
            if !state.is_open() || !self.covers(ticket.index) {
                continue;
            }
            let terms = slots[index].terms();
            if !state.is_full() && (state.is_overdue() || self.seat.max(1) < terms.seats) {
                let uninvited = false;
                return Some(Find { ticket, uninvited });
            }
            suspect_lives |= self.suspect.is_some_and(|(suspect, _)| suspect == ticket);
            let rank = (state.is_full(), terms.depth);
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
