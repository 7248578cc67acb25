//! Whether a loop is worth sharing, from how the same loop went before on this thread.
//!
//! Sharing costs cache misses that no formula predicts, so short loops try both ways and keep
//! the faster, trying again now and then. A record is only a hint. A loop run `Solo` is still on
//! offer, and when it takes longer than expected it gets help and its record is corrected.

use super::pace::SoloPace;
use crate::sync::TINY;
use std::cell::Cell;

const SETS: usize = if TINY { 1 } else { 128 };
/// Loops that take less than this alone, in nanoseconds, never gain from help.
const NEVER_SHARED: u32 = 500;
/// Loops with more work than this always do.
const ALWAYS_SHARED: u32 = 25_000;
/// The runs that are compared, and those before them in which caches settle.
const SAMPLES: u16 = 6;
const TRIAL: u16 = SAMPLES + 2;
/// The most runs, and nanoseconds of work, between trials.
const LONGEST_PERIOD: u16 = 2048;
const LONGEST_TIME: u64 = 4_000_000;
/// For how many runs after a surprise a loop is cut into more blocks.
const WARY_RUNS: u16 = 1024;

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

    fn take_mean(&mut self) -> u32 {
        std::mem::replace(self, Self::EMPTY).sum / u32::from(SAMPLES - 1)
    }
}

/// What is known of one loop at about one length.
#[derive(Clone, Copy)]
pub(super) struct Record {
    key: u32,
    /// Nanoseconds on one thread, leaning to recent peaks. 0 if unknown.
    work: u32,
    /// Nanoseconds when shared, as last sampled. 0 if that is out of date.
    shared: u32,
    sample: Sample,
    /// Runs left in this mode.
    left: u16,
    period: u16,
    /// `Solo` runs left for which the loop is cut into more blocks.
    wary: u16,
    /// The nanoseconds after which a run alone is overdue, and [`SoloPace::cuts`] for it.
    pub(super) grace: u16,
    pub(super) solo_cuts: u8,
    /// Runs left for which blocks are cut finer.
    uneven: u8,
    /// Trials left until it is forgotten that a run was long.
    long: u8,
    /// How much larger than the mean the owner's slice is, in [`LEAD_UNIT`]s.
    lead: i16,
    pub(super) mode: Mode,
    /// Bodies have run loops of their own.
    pub(super) nests: bool,
}

fn narrow(nanoseconds: u64) -> u32 {
    nanoseconds.clamp(1, u32::MAX.into()) as u32
}

impl Record {
    const fn new(key: u32) -> Self {
        Self {
            key,
            work: 0,
            shared: 0,
            sample: Sample::EMPTY,
            left: TRIAL,
            period: TRIAL,
            wary: 0,
            grace: 0,
            solo_cuts: 0,
            uneven: 0,
            long: 0,
            lead: 0,
            mode: Mode::Shared,
            nests: false,
        }
    }

    #[inline]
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

    /// After a run of `time` nanoseconds in which threads finished `apart`, and a lead of `ideal`
    /// would have been right. The owner starts first and items differ, so it is rarely 1.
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

    fn enter(&mut self, mode: Mode, runs: u16) {
        (self.mode, self.left, self.sample) = (mode, runs, Sample::EMPTY);
    }

    /// Counts a timed run. The mean of the sample, if that was the last run in this mode.
    fn count(&mut self, time: u64) -> Option<u32> {
        if self.left <= SAMPLES {
            self.sample.add(narrow(time));
        }
        self.left -= 1;
        (self.left == 0).then(|| self.sample.take_mean())
    }

    /// Notes how much work a run turned out to be.
    pub(super) fn measured(&mut self, work: u64) {
        // The first run may have waited for threads to start, and for cold caches.
        if work > ALWAYS_SHARED.into() && (self.work > 0 || self.wary > 0) {
            self.long = u8::MAX;
        }
        self.work = narrow(work).max(self.work - self.work / 4);
    }

    /// After a `Shared` run that took `time` with helpers at hand.
    pub(super) fn ran_shared(&mut self, time: u64) {
        if self.work > ALWAYS_SHARED || self.mode != Mode::Shared {
            self.enter(Mode::Shared, 2 * TRIAL);
        } else if let Some(mean) = self.count(time) {
            (self.shared, self.long) = (mean, self.long.saturating_sub(1));
            self.enter(Mode::Trial, TRIAL);
        }
    }

    /// After a `Trial` run, or the last `Solo` one, that took `time`.
    pub(super) fn ran_alone(&mut self, time: u64) {
        if self.mode == Mode::Shared {
            return;
        }
        if self.mode == Mode::Solo {
            self.wary = self.wary.saturating_sub(self.period);
            let mode = if self.work < NEVER_SHARED { Mode::Trial } else { Mode::Shared };
            return self.enter(mode, TRIAL);
        }
        let Some(alone) = self.count(time) else { return };
        let shared = std::mem::take(&mut self.shared);
        let before = std::mem::replace(&mut self.work, alone.max(1));
        if alone < NEVER_SHARED {
            self.period = LONGEST_PERIOD;
            return self.enter(Mode::Solo, self.period);
        }
        if shared == 0 {
            // There is nothing to compare with, but an unchanged loop needs no new comparison.
            return match alone < before + before / 2 {
                true => self.enter(Mode::Solo, self.period / 2 + 1),
                false => self.enter(Mode::Shared, TRIAL),
            };
        }
        // Early results are the least sure. Later, trying the loser costs under a percent.
        let affordable = 1200 * (u64::from(shared.abs_diff(alone)) + 150) / u64::from(alone);
        let longest =
            affordable.min(LONGEST_TIME / u64::from(alone)).clamp(32, LONGEST_PERIOD.into());
        self.period = (4 * self.period).min(longest as u16);
        // Sharing must win clearly: it also leaves the data in other caches, for the next loop.
        self.enter(if shared > alone - alone / 8 { Mode::Solo } else { Mode::Shared }, self.period);
    }

    /// After a run that was meant to be alone, and took much longer than expected.
    pub(super) fn surprised(&mut self) {
        self.wary = WARY_RUNS;
        if self.mode == Mode::Solo {
            // Once may have been an interrupt.
            self.enter(Mode::Trial, TRIAL);
        } else {
            self.work = 0;
            self.enter(Mode::Shared, TRIAL);
        }
    }
}

/// A two-way set-associative table of records.
pub(super) struct Sites([[Cell<Record>; 2]; SETS]);

impl Sites {
    pub(super) const fn new() -> Self {
        Self([const { [const { Cell::new(Record::new(0)) }; 2] }; SETS])
    }

    /// The record of the body at `code` over `len` items, give or take a fifth, on `threads` threads.
    #[inline]
    pub(super) fn find(&self, code: usize, len: usize, threads: usize) -> Site<'_> {
        let scale = (len | 4).ilog2() - 2;
        let size = u64::from(scale) << 3 | (len >> scale) as u64;
        let hash =
            (code as u64 ^ size << 32 ^ (threads as u64) << 42).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let key = (hash >> 32) as u32 | 1;
        let [first, second] = &self.0[(hash >> 56) as usize % SETS];
        let cell = if first.get().key == key {
            first
        } else if second.get().key == key {
            second
        } else {
            second.set(first.replace(Record::new(key)));
            first
        };
        Site { cell, key }
    }
}

/// The place of one loop's record.
#[derive(Clone, Copy)]
pub(super) struct Site<'a> {
    cell: &'a Cell<Record>,
    key: u32,
}

impl Site<'_> {
    #[inline]
    pub(super) fn record(self) -> Record {
        self.cell.get()
    }

    /// Counts a `Solo` run that need not be timed, if one is due.
    #[inline]
    pub(super) fn count_solo_run(self) -> Option<Record> {
        let record = self.cell.get();
        let due = record.mode == Mode::Solo && record.left > 1;
        if due {
            self.cell.set(Record { left: record.left - 1, ..record });
        }
        due.then_some(record)
    }

    /// Changes the record, unless a nested loop has given its place to another.
    pub(super) fn revise(self, change: impl FnOnce(&mut Record)) {
        let mut record = self.cell.get();
        if record.key == self.key {
            change(&mut record);
            let work = record.work().unwrap_or(u64::MAX / 4);
            record.grace = (2 * work + 1_000).min(u16::MAX.into()) as u16;
            record.solo_cuts = SoloPace::cuts(work, record.wary > 0);
            self.cell.set(record);
        }
    }
}
