//! The policy's tuning constants, with the measurement behind each. Times are in nanoseconds.

/// The work that repays one more thread. A hand-off and its return take 0.3 to 1 µs.
pub(super) const WORK_PER_THREAD: u64 = 1_500;
/// Loops with more work than this always gain from help. Shorter ones may not, as their data must
/// move between caches, so they try both ways.
pub(super) const ALWAYS_SHARED: u64 = 25_000;
/// The work that repays waking a thread, which takes 20 to 40 µs to arrive.
pub(super) const WORTH_WAKING: u64 = 40_000;
/// The runs of a trial. Caches settle in the first two or three.
pub(super) const TRIAL: u32 = 6;
/// The runs between trials, which then cost about 1%.
pub(super) const BETWEEN_TRIALS: u32 = 512;
/// One in this many runs of a short loop is timed. Two clock readings cost 55 ns.
pub(super) const SAMPLED: u32 = 32;
/// The runs in which the memory of a loop's longest run fades to a third.
pub(super) const MEMORY: u64 = 2_048;
/// OpenMP's barriers have waited for a descheduled thread if they took this long, and libgomp's
/// threads have stopped spinning after 16 times this.
pub(super) const STALL: u64 = 300_000;

/// What a block costs, all told: a claim, a call and a restart of the body's inner loop.
pub(super) const BLOCK_COST: u64 = 100;
/// Blocks are cut to last no longer, so that a panic stops a loop promptly.
pub(super) const LONGEST_BLOCK: u64 = 32_000;

/// Work must stay on offer this long before a thief comes uninvited, since a steal costs its
/// owner about as much.
pub(super) const STEAL_DELAY: u64 = 400;
/// The longest pause between a searcher's rounds. Each costs a busy owner a cache miss.
pub(super) const LONGEST_PAUSE: u64 = 8_000;
/// How long an owner has to answer a request. A rescue takes 9 µs and interrupts every thread.
pub(super) const RESCUE_DELAY: u64 = 20_000;
/// A helper spins this long, plus eight times as long as it has worked...
pub(super) const LEAST_SPIN: u64 = 15_000;
/// ...but no longer than this.
pub(super) const MOST_SPIN: u64 = 300_000;
