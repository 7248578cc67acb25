//! How long idle threads wait: before they steal, between searches, and before they park.

use super::hint;
use super::tuning::*;

/// How long a helper spins, given what is `left` of its budget and how long it has just `worked`.
#[inline]
pub(crate) fn spin_budget(left: u64, worked: u64) -> u64 {
    // Each of rayon's calls is a join, which must wake a helper however short it is. That makes
    // a call of 0.7 µs take 4, so the helper spins for as long as sleeping would cost.
    let least = if cfg!(feature = "drop-in") { WORTH_WAKING } else { LEAST_SPIN };
    hint(left.max(least).saturating_add(worked.saturating_mul(8)).min(MOST_SPIN))
}

/// How long a thread spins for another to finish. With threads to spare, it would take the
/// processor from one that has work.
pub(crate) fn wait_budget(is_crowded: bool) -> u64 {
    hint(if is_crowded { LEAST_SPIN } else { 4 * WORTH_WAKING })
}

/// How long to spin for a lock, a task or its result: as long as sleeping would cost.
pub(crate) fn brief_spin() -> u64 {
    hint(WORTH_WAKING)
}

/// How long a spinning thread goes without offering its processor to others.
pub(crate) fn yield_interval(is_crowded: bool) -> u64 {
    hint(if is_crowded { 0 } else { LONGEST_PAUSE })
}

/// How long work must stay on offer before it is taken uninvited. A thread beyond the processors
/// gains nothing from short work, but helps where bodies block.
pub(crate) fn steal_delay(is_surplus: bool, last_job: u64, threads: usize) -> u64 {
    hint(if is_surplus && last_job < WORTH_WAKING { WORTH_WAKING } else { hand_off(threads) })
}

/// How long it takes for invitations to reach all of `threads` threads, and their ends to come back.
fn hand_off(threads: usize) -> u64 {
    STEAL_DELAY * u64::from(2 * (threads | 2).ilog2() - 1)
}

/// How long an owner has to publish its private work, before a thief does that for it.
pub(crate) fn rescue_delay() -> u64 {
    hint(RESCUE_DELAY)
}

/// The pause after a search that found nothing, if the last was `pause`. Reading a slot only
/// disturbs an owner that goes on to change it, so only `traffic` is a reason to slow down.
pub(crate) fn next_pause(pause: u64, traffic: bool) -> u64 {
    let pause = if traffic { pause.saturating_mul(2) } else { pause - pause / 4 };
    hint(pause.clamp(STEAL_DELAY, LONGEST_PAUSE))
}

/// How many joins in a row an owner publishes at once, after a thief has shown interest: enough
/// for a balanced tree to occupy every thread.
#[inline]
pub(crate) fn eager_joins(threads: usize) -> u8 {
    hint(u64::from((threads | 1).ilog2()) + 3) as u8
}

#[cfg(all(test, not(parallel_model)))]
mod tests {
    use super::*;

    #[test]
    fn spinning_is_earned_by_work_and_bounded() {
        assert_eq!(spin_budget(0, 0), LEAST_SPIN);
        assert!(spin_budget(0, 10_000) > spin_budget(0, 1_000));
        assert_eq!(spin_budget(u64::MAX, u64::MAX), MOST_SPIN);
    }

    #[test]
    fn searches_slow_down_under_traffic_and_recover() {
        let after = |start, traffic| (0..20).fold(start, |pause, _| next_pause(pause, traffic));
        assert_eq!(after(0, true), LONGEST_PAUSE);
        assert_eq!(after(LONGEST_PAUSE, false), STEAL_DELAY);
    }
}
