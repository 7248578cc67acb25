//! Noticing that gathering an OpenMP team costs more than it gains.
//!
//! A team's barriers wait for every thread, so on a busy machine a short loop takes a whole time
//! slice. A caller whose teams keep stalling runs its short loops alone for a while.

/// A team that took this much longer than the work, in nanoseconds, was held up.
const STALL: u64 = 300_000;
/// A stall this long after the last is a first one again.
const MEMORY: u64 = 50_000_000;
/// The pause is this many times the stall, so that trying again costs little; but has a bound.
const PAUSE_PER_STALL: u64 = 32;
const LONGEST_PAUSE: u64 = 300_000_000;

#[derive(Clone, Copy)]
pub(super) struct Stalls {
    /// When the last stall or pause ended, or will.
    until: u64,
    /// Nanoseconds that teams have saved since.
    saved: u64,
}

impl Stalls {
    pub(super) const NONE: Self = Self { until: 0, saved: 0 };
    /// Loops of more nanoseconds than this are worth a stall.
    pub(super) const LONGEST_ALONE: u64 = 4_000_000;

    /// Whether a loop of `work` nanoseconds should do without a team `now`.
    pub(super) fn rules_out(self, now: u64, work: u64) -> bool {
        now < self.until && work < Self::LONGEST_ALONE / 2
    }

    /// After a team took `time` from `start` on, for `work`.
    pub(super) fn after(self, start: u64, time: u64, work: u64) -> Self {
        let lost = time.saturating_sub(work);
        if lost < STALL {
            return Self { saved: self.saved + work.saturating_sub(time), ..self };
        }
        let recurs = start < self.until + MEMORY && lost > self.saved;
        let pause = if recurs { (PAUSE_PER_STALL * lost).min(LONGEST_PAUSE) } else { 0 };
        Self { until: start + time + pause, saved: 0 }
    }
}
