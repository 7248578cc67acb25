//! Whether a loop is worth sharing, from how it went before.
//!
//! Sharing costs cache misses that no formula predicts, so short loops try both ways and keep
//! the faster, trying again now and then:
//!
//! ```text
//! Shared ─→ Trial ─→ Solo ─→ Shared …     or, where sharing won,  Shared ─→ Trial ─→ Shared …
//! ```
//!
//! A record is only a hint. A loop run `Solo` is still on offer, and when it takes longer than
//! expected it gets help and its record is corrected. Times are in nanoseconds.

use super::pace::SoloPace;

/// Loops that take less than this alone never gain from help.
const NEVER_SHARED: u32 = 900;
/// Loops with more work than this always do.
const ALWAYS_SHARED: u32 = 25_000;
/// The runs that are compared, and with those before them in which caches settle.
const SAMPLES: u16 = 6;
const TRIAL: u16 = SAMPLES + 2;
/// The most runs, and the most work, between trials.
const LONGEST_PERIOD: u16 = 2048;
const LONGEST_TIME: u64 = 4_000_000;
/// This much of the time between runs counts towards them. Sharing leaves data in other caches,
/// and the code that follows pays for it.
const AFTERMATH: u32 = 4_000;
/// The runs for which a surprise is remembered.
const WARY_PERIOD: u16 = 256;
const LEAD_UNIT: f32 = 1.0 / 4096.0;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    /// With helpers, and timed.
    Shared,
    /// Alone, and timed to compare.
    Trial,
    /// Alone.
    Solo,
}

/// The mean of some times, leaving out the longest, which may have met an interrupt.
#[derive(Clone, Copy)]
struct Sample {
    sum: u32,
    longest: u32,
}

impl Sample {
    const EMPTY: Self = Self { sum: 0, longest: 0 };

    fn add(&mut self, time: u32) {
        self.sum = self.sum.saturating_add(time.min(self.longest));
        self.longest = self.longest.max(time);
    }

    fn mean(self) -> u32 {
        (self.sum / u32::from(SAMPLES - 1)).max(1)
    }
}

/// What is known of one loop at about one length.
#[derive(Clone, Copy)]
pub(super) struct Record {
    pub(super) key: u32,
    /// The time on one thread, leaning to recent peaks. 0 if unknown.
    work: u32,
    /// The times of the runs being sampled, without and with their aftermath.
    times: Sample,
    costs: Sample,
    /// The cost when shared, as last sampled. 0 if that is out of date.
    shared_cost: u32,
    /// When the last timed run ended, wrapping around.
    ended: u32,
    /// Runs left in this mode, and between trials.
    left: u16,
    period: u16,
    /// How much larger than the mean the owner's slice is, in [`LEAD_UNIT`]s.
    lead: i16,
    /// The time after which a run alone is overdue, and [`SoloPace::cuts`] for it.
    pub(super) grace: u16,
    pub(super) solo_cuts: u8,
    /// Periods left until surprises are forgotten. Above 1, there has been more than one.
    wary: u8,
    /// Shared runs left for which blocks are cut finer.
    uneven: u8,
    /// Trials left until it is forgotten that a run was long.
    long: u8,
    pub(super) mode: Mode,
    /// Bodies have run loops of their own.
    pub(super) nests: bool,
}

fn narrow(time: u64) -> u32 {
    time.clamp(1, u32::MAX.into()) as u32
}

impl Record {
    pub(super) const fn new(key: u32) -> Self {
        Self {
            key,
            work: 0,
            times: Sample::EMPTY,
            costs: Sample::EMPTY,
            shared_cost: 0,
            ended: 0,
            left: TRIAL,
            period: TRIAL,
            lead: 0,
            grace: 0,
            solo_cuts: 0,
            wary: 0,
            uneven: 0,
            long: 0,
            mode: Mode::Shared,
            nests: false,
        }
    }

    pub(super) fn work(&self) -> Option<u64> {
        (self.work > 0).then_some(self.work.into())
    }

    pub(super) fn has_run_long(&self) -> bool {
        self.long > 0
    }

    pub(super) fn is_uneven(&self) -> bool {
        self.uneven > 0
    }

    /// The size of the owner's slice, as a multiple of the mean.
    pub(super) fn lead(&self) -> f32 {
        1.0 + f32::from(self.lead) * LEAD_UNIT
    }

    /// After a run of `time` in which threads finished `apart`, and a lead of `ideal` would have
    /// been right. The owner starts first and items differ, so it is rarely 1.
    pub(super) fn balance(&mut self, ideal: f32, apart: u64, time: u64) {
        let error = ideal - self.lead();
        // Moving the edge moves data between caches, so noise is ignored.
        if error.abs() * time as f32 > 100.0 + time as f32 / 64.0 {
            let lead = (self.lead() + (error / 3.0).clamp(-0.1, 0.1)).clamp(0.1, 1.9);
            self.lead = ((lead - 1.0) / LEAD_UNIT) as i16;
        }
        let lopsided = apart > 1_000 + time / 8 || (ideal - 1.0).abs() > 0.5;
        self.uneven = if lopsided { 4 } else { self.uneven.saturating_sub(1) };
    }

    fn set_work(&mut self, work: u32) {
        self.work = work;
        self.grace = work.saturating_mul(2).saturating_add(1_000).min(u16::MAX.into()) as u16;
        self.solo_cuts = SoloPace::cuts(work.into(), self.wary > 1);
    }

    /// Notes how much work a run turned out to be.
    pub(super) fn measured(&mut self, work: u64) {
        self.note_length(work);
        self.set_work(narrow(work).max(self.work - self.work / 4));
    }

    /// Remembers whether a run of this much work was a long one.
    pub(super) fn note_length(&mut self, work: u64) {
        // The first run may have waited for threads to start, and for cold caches.
        if work > ALWAYS_SHARED.into() && (self.work > 0 || self.wary > 0) {
            self.long = u8::MAX;
        }
    }

    fn enter(&mut self, mode: Mode, runs: u16) {
        (self.mode, self.left, self.times, self.costs) = (mode, runs, Sample::EMPTY, Sample::EMPTY);
    }

    /// Counts a timed run. True if it was the last in this mode.
    fn count(&mut self, start: u64, time: u64) -> bool {
        let gap = (start as u32).wrapping_sub(self.ended);
        self.ended = (start + time) as u32;
        if self.left <= SAMPLES {
            self.times.add(narrow(time));
            self.costs.add(narrow(time + u64::from(gap.min(AFTERMATH))));
        }
        self.left -= 1;
        self.left == 0
    }

    /// After a run with helpers that took `time` from `start` on.
    pub(super) fn ran_shared(&mut self, start: u64, time: u64) {
        if self.work > ALWAYS_SHARED || self.mode != Mode::Shared {
            self.enter(Mode::Shared, 2 * TRIAL);
        } else if self.count(start, time) {
            (self.shared_cost, self.long) = (self.costs.mean(), self.long.saturating_sub(1));
            self.enter(Mode::Trial, TRIAL);
        }
    }

    /// The record after a `Solo` run, if one is due that need not be timed.
    #[inline]
    pub(super) fn after_solo_run(self) -> Option<Self> {
        (self.mode == Mode::Solo && self.left > 1).then(|| Self { left: self.left - 1, ..self })
    }

    /// After a `Trial` run, or the last `Solo` one, that took `time` from `start` on.
    pub(super) fn ran_alone(&mut self, start: u64, time: u64) {
        if self.mode == Mode::Solo {
            let compare = self.work >= NEVER_SHARED && self.wary == 0;
            self.wary = self.wary.saturating_sub(1);
            self.enter(if compare { Mode::Shared } else { Mode::Trial }, TRIAL);
        } else if self.mode == Mode::Trial && self.count(start, time) {
            self.decide();
        }
    }

    /// At the end of a trial.
    fn decide(&mut self) {
        let (alone, before) = (self.times.mean(), self.work);
        let (shared_cost, cost) = (std::mem::take(&mut self.shared_cost), self.costs.mean());
        self.set_work(alone);
        let share = if alone < NEVER_SHARED {
            self.period = LONGEST_PERIOD;
            false
        } else if shared_cost == 0 {
            // A loop that has not changed needs no new comparison.
            if alone / 3 > before / 2 || alone > ALWAYS_SHARED {
                return self.enter(Mode::Shared, TRIAL);
            }
            false
        } else {
            // Early results are the least sure. Later, trying the loser costs under a percent.
            let affordable =
                1200 * (u64::from(shared_cost.abs_diff(cost)) + 150) / u64::from(alone);
            let longest = affordable.min(LONGEST_TIME / u64::from(alone));
            self.period = (4 * self.period).min(longest.clamp(32, LONGEST_PERIOD.into()) as u16);
            shared_cost < cost - alone / 12
        };
        match share {
            true => self.enter(Mode::Shared, self.period),
            false if self.wary > 0 => self.enter(Mode::Solo, WARY_PERIOD),
            false => self.enter(Mode::Solo, self.period),
        }
    }

    /// After a run that was meant to be alone, and took much longer than expected. Once may have
    /// been an interrupt.
    pub(super) fn surprised(&mut self) {
        self.wary = if self.wary == 0 { 1 } else { 4 };
        if self.mode == Mode::Solo {
            self.set_work(self.work);
            self.enter(Mode::Trial, TRIAL);
        } else {
            self.work = 0;
            self.enter(Mode::Shared, TRIAL);
        }
    }
}
