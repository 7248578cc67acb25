//! The entry state of a slot, in one atomic word.
//!
//! ```text
//! free ─reserve→ preparing ─open→ open ─close→ closed ─(owner done, nobody inside)→ free
//! ```
//!
//! Each return to `free` starts a new generation. A visitor names the generation that it means to
//! enter, and is counted in by the same exchange that sees the gate open. So once the owner has
//! seen the gate closed and empty, nobody is inside and nobody can get in.
//!
//! Opening releases the region to visitors, whose entry acquires it. Leaving releases their
//! writes to the owner, who acquires them when it sees the gate empty.

use crate::sys::sync::{AtomicU64, const_fn, fence_after_rmw};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};

const INSIDE: u64 = 0x1fff;
const RESERVED: u64 = 1 << 13;
const PREPARING: u64 = 1 << 14;
const OPEN: u64 = 1 << 15;
/// The owner has done its own part, or sealed the gate. It does not say so if nobody can care.
const DONE: u64 = 1 << 16;
/// A thread sleeps until this region finishes.
const SLEEPER: u64 = 1 << 17;
/// The region has outlasted its owner's estimate, and anybody may help.
const OVERDUE: u64 = 1 << 18;
/// A visitor was turned away by a cap on the threads.
const FULL: u64 = 1 << 19;
/// The next 12 bits count the parts of the region that have been reported as claimed.
const PARTS_SHIFT: u32 = 20;

/// What a thread reports of a region's work. The gate closes when all of its parts are claimed.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Progress {
    /// Parts that nobody else reports.
    pub(super) parts: u16,
    pub(super) of: u16,
}

impl Progress {
    pub(super) const MOST_PARTS: usize = 0xfff;
    /// Nothing is known.
    pub(super) const NONE: Self = Self { parts: 0, of: u16::MAX };
    /// Nothing is left to claim.
    pub(super) const ALL: Self = Self { parts: 0, of: 0 };

    /// One of `parts` parts has been claimed.
    pub(super) fn part_of(parts: u16) -> Self {
        Self { parts: 1, of: parts }
    }

    #[inline]
    fn apply(self, bits: u64) -> u64 {
        let bits = bits + (u64::from(self.parts) << PARTS_SHIFT);
        if (bits as u32 >> PARTS_SHIFT) >= u32::from(self.of) { bits & !OPEN } else { bits }
    }
}

/// A value of the word: the generation in the upper half, flags and a count in the lower.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct State(u64);

impl State {
    fn free(generation: u32) -> Self {
        Self(u64::from(generation) << 32)
    }

    /// Open, with nobody inside.
    fn untouched(generation: u32) -> Self {
        Self(Self::free(generation).0 | RESERVED | OPEN)
    }

    pub(super) fn generation(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// How many times the slot has been reserved, wrapping around.
    pub(super) fn uses(self) -> u32 {
        self.generation().wrapping_add(u32::from(self.0 & RESERVED != 0))
    }

    pub(super) fn is_preparing(self) -> bool {
        self.0 & PREPARING != 0
    }

    pub(super) fn is_open(self) -> bool {
        self.0 & OPEN != 0
    }

    /// The owner has taken all that was left, and nobody has complained yet.
    pub(super) fn is_sealed(self) -> bool {
        self.0 as u32 == (RESERVED | DONE) as u32
    }

    pub(super) fn is_overdue(self) -> bool {
        self.0 & OVERDUE != 0
    }

    pub(super) fn is_full(self) -> bool {
        self.0 & FULL != 0
    }

    pub(super) fn has_sleeper(self) -> bool {
        self.0 & SLEEPER != 0
    }

    pub(super) fn is_empty(self) -> bool {
        self.0 & INSIDE == 0
    }

    /// The gate is closed and every visitor has left.
    pub(super) fn is_vacated(self) -> bool {
        self.0 & (OPEN | INSIDE) == 0
    }

    /// Vacated, and the owner is done too.
    pub(super) fn is_finished(self) -> bool {
        self.is_vacated() && self.0 & DONE != 0
    }
}

pub(super) struct Gate(AtomicU64);

impl Gate {
    const_fn! {
        pub(super) fn new() -> Self {
            Self(AtomicU64::new(0))
        }
    }

    #[inline]
    pub(super) fn state(&self) -> State {
        State(self.0.load(Acquire))
    }

    /// Takes a free slot and returns its generation. This is also the fence between publishing
    /// and looking for sleepers: a thread that is going to sleep counts `preparing` as work.
    #[inline]
    pub(super) fn reserve(&self) -> Option<u32> {
        let state = self.0.load(Relaxed);
        if state & RESERVED != 0 {
            return None;
        }
        let reserved = state | RESERVED | PREPARING;
        self.0.compare_exchange(state, reserved, SeqCst, Relaxed).ok()?;
        fence_after_rmw();
        Some(State(state).generation())
    }

    /// Ends the preparation, with the gate open if there is `work` on offer.
    #[inline]
    pub(super) fn publish(&self, generation: u32, work: bool) {
        let closed = if work { 0 } else { OPEN };
        self.0.store(State::untouched(generation).0 & !closed, Release);
    }

    /// Opens the gate again, from inside the region. A fence, like `reserve`.
    pub(super) fn reopen(&self) {
        self.0.fetch_or(OPEN, SeqCst);
        fence_after_rmw();
    }

    /// Says, from inside the region, that nothing more is on offer.
    pub(super) fn close(&self) {
        self.0.fetch_and(!OPEN, Relaxed);
    }

    /// Counts a visitor in, if that generation is still open.
    #[must_use]
    pub(super) fn enter(&self, generation: u32) -> bool {
        let admit = |state: State| {
            (state.is_open() && state.generation() == generation).then_some(state.0 + 1)
        };
        self.update(State::untouched(generation), admit).is_some()
    }

    /// Counts a visitor out. If the result has a sleeper and is empty, the visitor must rouse it.
    #[must_use]
    pub(super) fn leave(&self, generation: u32, progress: Progress) -> State {
        let alone = State(State::untouched(generation).0 + 1);
        self.change(alone, progress, |bits| bits - 1)
    }

    /// Whether the gate is open and nobody has come since it opened. A visitor to a region of one
    /// seat is uninvited, and marks it overdue before it takes any work.
    #[inline]
    pub(super) fn is_untouched(&self, generation: u32) -> bool {
        self.state() == State::untouched(generation)
    }

    /// Closes an [untouched](Self::is_untouched) gate, which leaves the rest of the work to the owner.
    #[must_use]
    #[inline]
    pub(super) fn seal(&self, generation: u32) -> bool {
        let open = State::untouched(generation).0;
        self.0.compare_exchange(open, open & !OPEN | DONE, Acquire, Relaxed).is_ok()
    }

    /// Tells the owner of a sealed gate that it is taking too long, if the state is still `seen`.
    pub(super) fn mark_sealed_overdue(&self, seen: State) {
        let _ = self.0.compare_exchange(seen.0, seen.0 | OVERDUE, Relaxed, Relaxed);
    }

    /// Takes the owner's report.
    #[must_use]
    pub(super) fn report(&self, generation: u32, progress: Progress) -> State {
        self.change(State::untouched(generation), progress, |bits| bits)
    }

    /// The owner has done its part. If the result has a sleeper, the owner must rouse it.
    #[must_use]
    #[inline]
    pub(super) fn owner_done(&self, generation: u32, progress: Progress) -> State {
        self.change(State::untouched(generation), progress, |bits| bits | DONE)
    }

    /// Frees a finished slot.
    #[inline]
    pub(super) fn release(&self, generation: u32) {
        self.0.store(State::free(generation.wrapping_add(1)).0, Release);
    }

    pub(super) fn mark_overdue(&self) {
        self.0.fetch_or(OVERDUE, Relaxed);
    }

    pub(super) fn mark_full(&self) {
        self.0.fetch_or(FULL, Relaxed);
    }

    pub(super) fn mark_sleeper(&self) -> State {
        State(self.0.fetch_or(SLEEPER, AcqRel))
    }

    pub(super) fn clear_sleeper(&self) {
        self.0.fetch_and(!SLEEPER, Relaxed);
    }

    #[inline]
    fn change(&self, likely: State, progress: Progress, change: impl Fn(u64) -> u64) -> State {
        let changed = self.update(likely, |state| Some(progress.apply(change(state.0))));
        changed.expect("the change is unconditional")
    }

    /// Starts from a guess, where a load would fetch the cache line twice.
    #[inline]
    fn update(&self, mut state: State, change: impl Fn(State) -> Option<u64>) -> Option<State> {
        loop {
            let new = change(state)?;
            match self.0.compare_exchange(state.0, new, AcqRel, Relaxed) {
                Ok(_) => return Some(State(new)),
                Err(actual) => state = State(actual),
            }
        }
    }
}

#[cfg(all(test, not(parallel_model)))]
mod tests {
    use super::super::porch::{Porch, Way};
    use super::*;

    fn open_gate() -> (Gate, u32) {
        let gate = Gate::new();
        let generation = gate.reserve().unwrap();
        gate.publish(generation, true);
        (gate, generation)
    }

    #[test]
    fn a_gate_admits_only_the_generation_that_is_open() {
        let (gate, first) = open_gate();
        assert!(gate.seal(first) && !gate.enter(first));
        gate.release(first);
        let second = gate.reserve().unwrap();
        gate.publish(second, true);
        assert!(!gate.enter(first) && gate.enter(second));
    }

    #[test]
    fn a_gate_closes_with_the_last_part_however_many_come_through_a_porch() {
        for members in 1..=12 {
            let ((gate, generation), porch) = (open_gate(), Porch::new());
            let part = Progress::part_of(members + 1);
            for _ in 0..=members {
                assert!(porch.enter(7, || gate.enter(generation)) == Some(Way::Porch));
            }
            (0..members).for_each(|_| assert!(porch.leave(part).is_none()));
            let state = gate.leave(generation, porch.leave(Progress::NONE).unwrap());
            assert!(state.is_empty() && state.is_open());
            assert!(gate.report(generation, part).is_vacated());
        }
    }
}
