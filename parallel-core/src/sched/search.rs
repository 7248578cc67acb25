//! How an idle thread finds work: by invitation at once, and else by looking at slots in rounds.

use super::context::Local;
use super::registry::{Mailbox, SLOTS_PER_WORKER};
use super::slot::Slot;
use super::spin::{Spin, bounded};
use super::state::State;
use super::steal::{Cause, Loot, Thief, Visit, report};
use crate::policy::waiting::{next_pause, rescue_delay, steal_delay, yield_interval};
use crate::sys::sync;
use std::ptr;

/// How a stretch of searching ended.
pub(super) enum Hunt<'a> {
    /// With what is left of the budget.
    Found(Loot<'a>, u64),
    Stopped,
    /// `saw_traffic` says that slots came and went, too quickly to help with.
    TimedOut {
        saw_traffic: bool,
    },
}

/// A slot that may have work. Its owner has until `due` to finish that, or to answer a request.
#[derive(Clone, Copy)]
struct Candidate<'a> {
    slot: &'a Slot,
    state: State,
    due: u64,
    is_asked: bool,
}

/// One pass over the slots that a thief may help with.
#[derive(Default)]
struct Round<'a> {
    steps: usize,
    /// The slot seen last, in a waiter's walk over its subtree.
    last: Option<&'a Slot>,
    stamps: u64,
}

pub(super) struct Search<'a> {
    thief: Thief<'a>,
    local: &'a Local,
    mail: Option<(&'a Slot, State)>,
    candidate: Option<Candidate<'a>>,
    round: Round<'a>,
    /// When to go on with the round, or 0 for after a pause.
    next_look: u64,
    pause: u64,
    /// The sum of the stamps in the last round.
    stamps: Option<u64>,
    /// How long the work that it last came for uninvited had to last, in nanoseconds.
    pub(super) outlasted: u64,
    /// The latest reading of the clock.
    now: u64,
    yielded_at: u64,
}

impl<'a> Search<'a> {
    pub(super) fn new(thief: Thief<'a>, local: &'a Local) -> Self {
        let (mail, candidate, round, stamps) = (None, None, Round::default(), None);
        let now = sync::now();
        let mut search = Self {
            thief,
            local,
            mail,
            candidate,
            round,
            next_look: 0,
            pause: 0,
            stamps,
            outlasted: 0,
            now,
            yielded_at: now,
        };
        if thief.root.is_some_and(|(root, _)| local.slot().is_some_and(|own| ptr::eq(own, root))) {
            // The thread has just been at work, so any invitation is old.
            search.mail = search.mailbox().news(None);
        }
        search
    }

    fn mailbox(&self) -> &'a Mailbox {
        self.thief.registry.mailbox(self.local.index.get())
    }

    /// Whether there are more threads than processors.
    pub(super) fn is_crowded(&self) -> bool {
        self.thief.epoch.threads() > sync::cpus()
    }

    fn is_surplus(&self) -> bool {
        usize::from(self.local.index.get()) >= sync::cpus()
    }

    /// Searches until there is work, `stop` says so, or `budget` nanoseconds have passed.
    pub(super) fn hunt(&mut self, budget: u64, mut stop: impl FnMut() -> bool) -> Hunt<'a> {
        let (mut spin, mailbox, mut saw_traffic) =
            (Spin::new(self.is_surplus()), self.mailbox(), false);
        loop {
            let (mut is_stopped, mut mail) = (false, None);
            let now = spin.round(|| {
                (is_stopped, mail) = (stop(), mailbox.news(self.mail));
                is_stopped || mail.is_some()
            });
            let loot = match (now, mail) {
                _ if is_stopped => return Hunt::Stopped,
                (Some(now), _) => self.look(now, &mut saw_traffic),
                (None, mail) => {
                    self.mail = mail;
                    mail.and_then(|(slot, state)| self.visit(slot, state, Cause::Invitation))
                }
            };
            let left = spin.left(budget, self.now);
            match loot {
                Some(loot) => return Hunt::Found(loot, left),
                None if left == 0 && self.candidate.is_none() => {
                    return Hunt::TimedOut { saw_traffic };
                }
                None => {}
            }
        }
    }

    /// Ends a steal that a hunt has found, given the slot that running it has returned.
    pub(super) fn finish(&mut self, slot: &'a Slot) {
        let (start, parent) = (self.now, report(slot.lock()));
        self.now = sync::now();
        if self.thief.root.is_none()
            && self.now - self.yielded_at > bounded(yield_interval(false).saturating_mul(16))
        {
            // A thread that gives way between jobs is rarely preempted in the middle of one.
            self.yielded_at = self.now;
            sync::yield_now();
        }
        self.local.worked.set(self.now - start);
        if self.now - start > self.pause {
            self.pause = 0;
        }
        (self.candidate, self.round, self.next_look, self.stamps) =
            (None, Round::default(), 0, None);
        if let Some((slot, state)) = parent {
            self.consider(slot, state);
        }
    }

    /// Does what is due at `now`.
    fn look(&mut self, now: u64, saw_traffic: &mut bool) -> Option<Loot<'a>> {
        self.now = now;
        if let Some(Candidate { slot, state: seen, due, is_asked }) = self.candidate {
            // Only a slot that owes us an answer is watched, as each look may cost its owner a miss.
            let state = (is_asked || now >= due).then(|| slot.state())?;
            let is_same = state.stamp() == seen.stamp();
            let is_silent = is_asked && is_same && state.is_asked();
            if is_silent && now < due {
                return None;
            }
            self.candidate = None;
            // Thieves that come uninvited do not queue up.
            let is_worth_it =
                if is_asked { is_same || state.is_open() } else { is_same && !state.is_locked() };
            let cause = if is_silent { Cause::Rescue } else { Cause::Search };
            return is_worth_it.then(|| self.visit(slot, state, cause))?;
        }
        if self.next_look == 0 {
            self.next_look = now + bounded(next_pause(self.pause, false));
        }
        // Each slot may be a cache miss, so the walk gives way to invitations and to the caller.
        while now >= self.next_look {
            let Some(slot) = self.next_slot() else {
                let stamps = std::mem::take(&mut self.round).stamps;
                let traffic = self.stamps.replace(stamps).is_some_and(|before| before != stamps);
                *saw_traffic |= traffic;
                self.pause = bounded(next_pause(self.pause, traffic));
                self.next_look = now + self.pause + 1;
                break;
            };
            let state = slot.state();
            self.round.stamps = self.round.stamps.wrapping_add(state.stamp());
            self.consider(slot, state);
            let is_invited = self.mailbox().news(self.mail).is_some();
            if self.candidate.is_some() || is_invited || state.is_active() && !self.is_surplus() {
                break;
            }
        }
        None
    }

    /// Makes `slot` the candidate, if it may have work.
    fn consider(&mut self, slot: &'a Slot, state: State) {
        let is_root = self.thief.root.is_some_and(|(root, _)| ptr::eq(root, slot));
        if state.may_have_work() && !is_root {
            let delay = steal_delay(
                self.is_surplus(),
                self.local.worked.get(),
                self.thief.epoch.threads().min(sync::cpus()),
            )
            .saturating_add(state.patience());
            self.outlasted = delay;
            self.candidate =
                Some(Candidate { slot, state, due: self.now + bounded(delay), is_asked: false });
        }
    }

    fn visit(&mut self, slot: &'a Slot, state: State, cause: Cause) -> Option<Loot<'a>> {
        match self.thief.visit(self.local, slot, state, cause) {
            Visit::Took(loot) => return Some(loot),
            Visit::Asked(state) => {
                let due = self.now + bounded(rescue_delay());
                self.candidate = Some(Candidate { slot, state, due, is_asked: true });
            }
            Visit::Nothing => {}
        }
        None
    }

    /// The next slot of the round: any for a helper, and for a waiter only those beneath its root.
    /// The tree may change during the walk, so this can miss some or stray, but it ends.
    fn next_slot(&mut self) -> Option<&'a Slot> {
        let (registry, used) = (self.thief.registry, self.thief.registry.used());
        let Some((root, awaited)) = self.thief.root else {
            // Each helper has its own order, or those that lose one slot would all try the same next.
            // An odd stride visits every number below a power of two.
            let (span, index) = (used.next_power_of_two(), usize::from(self.local.index.get()));
            let position = |step: usize| (SLOTS_PER_WORKER * index + step * (2 * index + 1)) % span;
            let step = (self.round.steps..span).find(|step| position(*step) < used)?;
            self.round.steps = step + 1;
            return Some(registry.slot(position(step)));
        };
        self.round.steps = Some(self.round.steps + 1).filter(|steps| *steps <= used)?;
        let is_top = |slot: &Slot| {
            ptr::eq(slot, root) || !awaited.is_null() && ptr::eq(slot.origin(), awaited)
        };
        self.round.last = match self.round.last {
            None => std::iter::successors(root.first_child(), |slot| slot.next_sibling())
                .take(used)
                .find(|slot| awaited.is_null() || is_top(slot)),
            Some(last) => last.first_child().or_else(|| {
                last.lineage()
                    .take(used)
                    .take_while(|slot| !is_top(slot))
                    .find_map(Slot::next_sibling)
            }),
        };
        self.round.last
    }

    /// The exact search of a thread that has said that it will park, and has fenced. True if it must
    /// go on hunting instead.
    pub(super) fn last_look(&mut self) -> bool {
        let (thief, registry) = (self.thief, self.thief.registry);
        // A locked slot may be about to have work, of which its owner will not tell us.
        let is_live =
            |state: State| (state.is_locked() || state.may_have_work()) && !state.is_forked();
        let found = (0..registry.used()).map(|index| registry.slot(index)).find_map(|slot| {
            let locked = slot.lock_if(slot.state(), is_live)?;
            (locked.state.may_have_work() && thief.may_take(&locked))
                .then_some((slot, locked.state))
        });
        found.inspect(|&(slot, state)| self.consider(slot, state)).is_some()
    }
}
