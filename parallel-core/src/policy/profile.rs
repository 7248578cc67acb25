//! Whether a loop is worth sharing, from how it went before.
//!
//! Sharing costs cache misses that no formula predicts. So a short loop now and then tries the way
//! that it is not using, for a few runs, and keeps the faster.

use super::blocks::{Pace, cuts};
use super::tuning::*;
use super::waiting::spin_budget;
use super::{hint, hint_flag, hint_size, scale};

/// What is known of one loop, at about one length and one thread count.
#[derive(Clone, Copy, Default, Debug, PartialEq)]
pub(crate) struct Profile {
    /// The time on one thread, leaning to recent peaks. 0 if unknown.
    work: u32,
    /// The most that it has been, fading slowly.
    worst: u32,
    /// The time of a run in the present way, and in the other. 0 if unknown.
    present: u32,
    other: u32,
    /// Runs left until a trial begins or ends. After a stall, the work left until that is forgotten,
    /// in units of [`WORK_PER_THREAD`].
    left: u32,
    /// See [`cuts`].
    cuts: u8,
    /// See [`split`](super::blocks::split).
    bias: i8,
    is_alone: bool,
    is_trial: bool,
    /// How often a team has stalled since the last trial, up to 2.
    stalls: u8,
}

/// How one run went.
#[derive(Clone, Copy)]
pub(crate) struct Run {
    /// From the call to its return.
    pub(crate) time: u64,
    /// The part of that spent on gathering threads and parting from them.
    pub(crate) overhead: u64,
    /// What the work would have taken on one thread.
    pub(crate) work: u64,
    pub(crate) was_shared: bool,
    /// Another thread took part.
    pub(crate) was_helped: bool,
    pub(crate) split: Option<Split>,
}

impl Run {
    /// A run of which only the time is known.
    pub(crate) fn of(time: u64, was_shared: bool) -> Self {
        Self { time, overhead: 0, work: time, was_shared, was_helped: was_shared, split: None }
    }
}

/// How a loop of `len` items went that was meant for two threads.
#[derive(Clone, Copy)]
pub(crate) struct Split {
    pub(crate) len: usize,
    /// The items that the caller ran of its own part, and how long the loop went on after that.
    pub(crate) own: usize,
    pub(crate) waited: u64,
}

/// The work of a loop of `len` items that took `time` on up to `threads` threads, of which the
/// caller ran `own` items in `busy`.
pub(crate) fn estimate(len: usize, own: usize, busy: u64, time: u64, threads: usize) -> u64 {
    let most = time.saturating_mul(threads as u64);
    // Items may differ. But in a short loop the others' time is mostly that of the hand-off.
    let least = if time > ALWAYS_SHARED { time } else { 0 };
    scale(busy, len as u64, own as u64).clamp(least.min(most), most)
}

/// Tells lengths apart when they differ by over a fifth or so.
#[inline]
pub(crate) fn size_class(len: usize) -> u64 {
    let shift = (len | 4).ilog2() - 2;
    u64::from(shift) << 3 | (len >> shift) as u64
}

/// Whether to time a thread's `call`th short loop. The golden ratio keeps this out of step with
/// any cycle of loops.
#[inline]
pub(crate) fn is_sampled(call: u32) -> bool {
    hint_flag(call.wrapping_mul(0x9e37_79b9) < u32::MAX / SAMPLED)
}

fn narrow(time: u64) -> u32 {
    time.clamp(1, u32::MAX.into()) as u32
}

impl Profile {
    #[inline]
    fn work(&self) -> u64 {
        self.work.into()
    }

    /// Whether to invite helpers that are awake.
    #[inline]
    pub(crate) fn shares(&self) -> bool {
        hint_flag(!self.is_alone)
    }

    /// Whether every run should be timed.
    #[inline]
    pub(crate) fn is_learning(&self) -> bool {
        hint_flag(self.is_trial)
    }

    /// Whether some runs are long, so that none should have to wait for a rescue.
    #[inline]
    pub(crate) fn has_surprised(&self) -> bool {
        hint_flag(u64::from(self.worst) > 4 * ALWAYS_SHARED)
    }

    fn is_long(&self) -> bool {
        self.work == 0 || self.work() > WORTH_WAKING
    }

    /// Whether to wake a helper, `gap` after the last loop that found none awake. One that would
    /// still be spinning at the next loop is worth it.
    pub(crate) fn wakes(&self, gap: u64) -> bool {
        hint_flag(self.is_long() || self.has_surprised() || self.spin_budget(gap) > 0)
    }

    /// Whether to gather a team, `gap` after the last loop. Without one a block may be lost, which
    /// is much of a loop that has `few_items`.
    pub(crate) fn gathers(&self, gap: u64, few_items: bool) -> bool {
        let is_paused = self.stalls >= 2 && self.work() < 16 * STALL;
        let pays = self.is_long() || !self.is_alone && gap < 16 * STALL;
        hint_flag(!is_paused && (pays || few_items && self.has_surprised()))
    }

    /// How long a helper that is woken for this loop should wait for the next: not at all, if it
    /// would give up within the `gap` since the last.
    pub(crate) fn spin_budget(&self, gap: u64) -> u64 {
        let budget = spin_budget(0, if self.is_alone { 0 } else { self.work() / 2 });
        hint(if gap < budget { budget } else { 0 })
    }

    /// How long a run alone may take before it should get help.
    #[inline]
    pub(crate) fn patience(&self) -> u64 {
        hint(2 * self.work() + WORK_PER_THREAD)
    }

    /// The same, where help must be fetched: cheaply only from a team that is still spinning, `gap`
    /// after the last loop.
    pub(crate) fn cold_patience(&self, is_team: bool, gap: u64) -> u64 {
        self.patience().max(if is_team && gap < 16 * STALL { 0 } else { WORTH_WAKING / 2 })
    }

    /// How many of `most` threads to plan for, in a loop of `len` items.
    pub(crate) fn threads(&self, len: usize, most: usize) -> usize {
        hint_size(match (self.work() / WORK_PER_THREAD) as usize {
            _ if self.is_alone => 1,
            // Items this long may be parallel themselves, which makes the work look less.
            worth if worth >= len || self.work == 0 => most,
            worth => worth.min(most).max(2),
        })
    }

    /// How far behind its plan a thread may fall before another steals from it. A steal moves data
    /// between caches, which slows the same thread in the next run.
    pub(crate) fn slack(&self, threads: usize) -> u64 {
        if self.is_alone {
            return self.patience();
        }
        hint((self.work() / 8 / threads.max(1) as u64).min(LONGEST_PAUSE / 4))
    }

    pub(crate) fn bias(&self) -> i8 {
        hint(self.bias as u64) as i8
    }

    /// The blocks to start with.
    #[inline]
    pub(crate) fn pace(&self, len: usize, threads: usize) -> Pace {
        match self.work() {
            0 => Pace::new(len, (threads | 1).ilog2() as u8 + 2, true).cautious(),
            work => Pace::new(len, self.cuts, work > 4 * ALWAYS_SHARED * threads as u64),
        }
    }

    /// Learns from a run on up to `threads` threads. One that was `sampled` stands for many.
    pub(crate) fn record(&mut self, run: Run, sampled: bool, threads: usize) {
        // A run that no thread was free for says nothing of what help is worth, and has lost little.
        let is_void =
            self.is_trial && run.was_shared && !run.was_helped && run.time > 2 * WORK_PER_THREAD;
        let runs = if sampled { SAMPLED } else { (!is_void).into() };
        let (work, time) = (narrow(run.work), narrow(run.time));
        // The first run may have waited for threads to start, and for cold caches.
        if self.work > 0 {
            let faded = u64::from(self.worst) * (MEMORY - u64::from(runs)) / MEMORY;
            self.worst = work.max(faded as u32);
        }
        self.work = match run.was_shared {
            true => work.max(self.work - self.work / 3),
            false => typical(self.work, work),
        };
        run.split.inspect(|split| self.balance(split, run.work));
        self.cuts = cuts(self.work(), self.worst.into(), threads);
        let passed = if self.stalls > 0 { narrow(run.work / WORK_PER_THREAD) } else { runs };
        self.left = self.left.saturating_sub(passed);

        if run.overhead > STALL.max(run.work.saturating_mul(2)) {
            // Once may be chance. Then do without, for long enough that trying again costs little.
            self.stalls = (self.stalls + 1).min(2);
            self.left = narrow(run.overhead / WORK_PER_THREAD * 32);
        } else if self.stalls > 0 && self.left == 0 {
            (self.stalls, self.left) =
                (self.stalls - 1, narrow(16 * self.work() / WORK_PER_THREAD));
        }
        if self.work() > ALWAYS_SHARED {
            (self.is_alone, self.is_trial, self.present) = (false, false, time);
            self.left = if self.stalls > 0 { self.left } else { 0 };
        } else if self.stalls < 2 {
            if run.was_shared != self.is_alone {
                self.present = typical(self.present, time);
            }
            let is_behind = !self.is_trial && self.present / 3 > self.other / 2;
            let was_late = run.was_shared && self.is_alone && !self.is_trial;
            if self.left == 0 || is_behind || was_late {
                self.turn();
            }
        }
    }

    /// Moves the cut between two threads towards where they finish together, so that neither steals.
    fn balance(&mut self, split: &Split, work: u64) {
        let planned = 128 + i64::from(self.bias);
        let share = |items: usize| scale(256, items as u64, split.len as u64).min(256) as i64;
        let step = if share(split.own.saturating_add(split.len / 64 + 1)) < planned {
            (share(split.own) - planned) / 2
        } else if split.waited > 2 * STEAL_DELAY + work / split.len.clamp(1, 32) as u64 {
            scale(64, split.waited, work).clamp(1, 32) as i64
        } else {
            // The other thread was done first, by an unknown time. Among few items, a blind step past
            // the middle would cost a whole one.
            let may_step = if split.len < 64 { self.bias > 0 } else { self.left.is_multiple_of(4) };
            -i64::from(split.waited < BLOCK_COST && may_step)
        };
        self.bias = (i64::from(self.bias) + step).clamp(-120, 120) as i8;
    }

    /// Begins or ends a trial.
    fn turn(&mut self) {
        let is_tiny = self.is_alone && self.work() < WORK_PER_THREAD / 2;
        let has_won = self.is_trial && (1..self.other).contains(&self.present);
        if is_tiny {
            self.other = u32::MAX;
        }
        if is_tiny || has_won {
            // A change may have been chance, so it is soon checked.
            (self.is_trial, self.left) = (false, BETWEEN_TRIALS / if is_tiny { 1 } else { 16 });
            return;
        }
        (self.is_alone, self.is_trial) = (!self.is_alone, !self.is_trial);
        (self.present, self.other) = (self.other, self.present);
        if self.is_trial {
            (self.left, self.present) = (TRIAL, 0);
        } else {
            // The worse a trial went, the longer until the next.
            self.left = BETWEEN_TRIALS * (self.other / self.present.max(1) / 2).clamp(1, 16);
        }
    }

    /// The profile as words, for a cache to store.
    pub(crate) fn to_words(self) -> [u32; 6] {
        let way = u8::from(self.is_alone) | u8::from(self.is_trial) << 1;
        let flags = [self.cuts, self.bias as u8, way, self.stalls];
        [u32::from_le_bytes(flags), self.work, self.worst, self.present, self.other, self.left]
    }

    /// Any words give a usable profile.
    #[inline]
    pub(crate) fn from_words([flags, work, worst, present, other, left]: [u32; 6]) -> Self {
        let [cuts, bias, way, stalls] = flags.to_le_bytes();
        let (bias, is_alone, is_trial, stalls) =
            (bias as i8, way & 1 != 0, way & 2 != 0, stalls & 3);
        Self { work, worst, present, other, left, cuts, bias, is_alone, is_trial, stalls }
    }
}

/// Follows a fall at once and a rise slowly, since an interrupt only ever adds time.
fn typical(before: u32, time: u32) -> u32 {
    if before == 0 { time } else { time.min(before.saturating_add(before / 4 + 1)) }
}

#[cfg(all(test, not(parallel_model)))]
mod tests {
    use super::*;

    /// Runs a loop that takes `alone` or `shared`, and counts the runs that were shared.
    fn simulate(profile: &mut Profile, alone: u64, shared: u64, runs: usize) -> usize {
        let mut run = || {
            let was_shared = profile.shares();
            let time = if was_shared { shared } else { alone };
            profile.record(Run { work: alone, ..Run::of(time, was_shared) }, false, 2);
            was_shared
        };
        (0..runs).filter(|_| run()).count()
    }

    #[test]
    fn a_loop_settles_on_the_faster_way_and_follows_a_change() {
        let profile = &mut Profile::default();
        assert!(simulate(profile, 4_000, 2_500, 5_000) > 4_900);
        assert!(simulate(profile, 4_000, 6_000, 5_000) < 600);
        assert!(simulate(profile, 4_000, 2_500, 5_000) > 4_300);
    }

    #[test]
    fn a_first_run_that_is_short_but_slower_for_sharing_is_not_repeated_for_long() {
        assert!(simulate(&mut Profile::default(), 1_400, 20_000, 3_000) < 20);
    }

    #[test]
    fn a_tiny_loop_is_shared_once_and_a_long_one_always() {
        assert_eq!(simulate(&mut Profile::default(), 50, 500, 5_000), 1);
        assert_eq!(simulate(&mut Profile::default(), 100_000, 200_000, 5_000), 5_000);
    }

    #[test]
    fn a_surprise_is_remembered_for_long_and_then_forgotten() {
        let profile = &mut Profile::default();
        simulate(profile, 50, 500, 100);
        let (usual, sparse) = (profile.cuts, 1_000_000);
        assert!(!profile.wakes(sparse) && profile.wakes(100));
        profile.record(Run::of(50_000_000, true), false, 2);
        simulate(profile, 50, 500, 3_000);
        assert!(!profile.shares() && profile.cuts > usual + 3 && profile.wakes(sparse));
        simulate(profile, 50, 500, 30_000);
        assert!(profile.cuts == usual && !profile.wakes(sparse));
    }

    #[test]
    fn a_team_that_stalls_twice_is_left_alone_for_a_while() {
        let profile = &mut Profile::default();
        let run = |overhead, was_shared| Run { overhead, ..Run::of(400_000, was_shared) };
        profile.record(run(4_000_000, true), false, 2);
        assert!(profile.gathers(0, false));
        profile.record(run(4_000_000, true), false, 2);
        let pause = (0..).take_while(|_| {
            profile.record(run(0, false), false, 2);
            !profile.gathers(0, false)
        });
        assert!((100..1000).contains(&pause.count()));
    }

    #[test]
    fn the_cut_between_two_threads_follows_the_work() {
        let profile = &mut Profile::default();
        // The first quarter of the items is half of the work.
        let time_to = |item: u64| 10 * item + 20 * item.min(256);
        for _ in 0..50 {
            let cut = (4 * (128 + i64::from(profile.bias()))) as u64;
            let own = (0..=cut).rfind(|own| time_to(*own) <= time_to(1024) / 2 + 500).unwrap();
            let waited = time_to(1024).saturating_sub(2 * time_to(own));
            let split = Some(Split { len: 1024, own: own as usize, waited });
            profile.record(Run { split, ..Run::of(time_to(1024), true) }, false, 2);
        }
        assert!(profile.bias().abs_diff(-64) < 10, "{profile:?}");
    }

    #[test]
    fn any_words_are_a_profile_that_can_be_used() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut number = || rng.u64(..) >> rng.u32(..64);
        for _ in 0..10_000 {
            let mut profile = Profile::from_words([0; 6].map(|_| number() as u32));
            assert!(profile.pace(number() as usize, 64).block(0) > 0);
            let (time, overhead, work) = (number(), number() >> 8, number());
            let split =
                Some(Split { len: number() as usize, own: number() as usize, waited: number() });
            profile.record(
                Run { time, overhead, work, split, ..Run::of(0, time % 2 == 0) },
                true,
                4096,
            );
            assert_eq!(Profile::from_words(profile.to_words()), profile);
        }
    }
}
