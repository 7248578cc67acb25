//! Decides which signatures get a plan of their own, as a JIT decides which code to optimise.
//!
//! A signature starts on the general plan. Once it has recurred, and has run for long enough that
//! compiling adds little, it becomes the *candidate*: its plan is compiled in the background, and
//! its requests then take turns on the two plans. The specialised one is kept only if it is faster.
//! There is one candidate at a time, which bounds the memory and the cores that this can take.
//!
//! This file only keeps the score. The caller holds a lock around it, and does the work.

use foldhash::HashMap;
use std::time::Duration;

/// A signature must have run this often, and this many times as long as compiling took.
const MIN_RUNS: u32 = 8;
const PAYBACK: u32 = 20;
/// A trial times each plan this often, and the specialised one has to save this share of the time.
const TRIAL_RUNS: usize = 9;
const MIN_GAIN: f64 = 0.05;
/// After this many trials lost in a row, specialising is taken not to help this model.
const MAX_LOSSES: u32 = 3;
/// Signatures that never recur, like a decoder's, are forgotten when there are this many.
const MAX_TRACKED: usize = 4096;

/// `P` is a specialised plan. Signatures are known by their hashes.
pub(crate) struct Tiers<P> {
    usage: HashMap<u64, Usage>,
    candidate: Option<Candidate<P>>,
    losses: u32,
}

#[derive(Default)]
struct Usage {
    runs: u32,
    time: Duration,
    lost: bool,
}

struct Candidate<P> {
    signature: u64,
    /// `None` while it is being compiled.
    plan: Option<P>,
    /// Whether another signature has become hot since its last request.
    idle: bool,
    /// Of the general plan, and of the specialised one.
    times: [Vec<Duration>; 2],
}

/// What to do with a request.
#[derive(Debug, PartialEq)]
#[must_use]
pub(crate) enum Advice<P> {
    General,
    /// Run the general plan, and compile a specialised one for [`Tiers::compiled`].
    Compile,
    /// Run this plan.
    Try(P),
    /// Run this plan, and keep it.
    Keep(P),
}

impl<P: Clone> Tiers<P> {
    pub fn new() -> Self {
        Self { usage: HashMap::default(), candidate: None, losses: 0 }
    }

    /// `cost` is how long the general plan took to compile.
    pub fn advise(&mut self, signature: u64, cost: Duration) -> Advice<P> {
        if let Some(Candidate { plan: Some(plan), times, idle, .. }) = self.candidate_for(signature)
        {
            *idle = false;
            if times.iter().all(|times| times.len() >= TRIAL_RUNS) {
                return self.conclude();
            }
            let is_its_turn = times[1].len() <= times[0].len();
            return if is_its_turn { Advice::Try(plan.clone()) } else { Advice::General };
        }
        let is_hot = |usage: &Usage| {
            !usage.lost && usage.runs >= MIN_RUNS && usage.time >= cost.saturating_mul(PAYBACK)
        };
        let is_compiling = self.candidate.as_ref().is_some_and(|c| c.plan.is_none());
        if is_compiling
            || self.losses >= MAX_LOSSES
            || !self.usage.get(&signature).is_some_and(is_hot)
        {
            return Advice::General;
        }
        // A candidate may never come again. It gives way once others have become hot twice without it.
        self.usage.remove(&signature);
        if self
            .candidate
            .as_mut()
            .is_some_and(|waiting| !std::mem::replace(&mut waiting.idle, true))
        {
            return Advice::General;
        }
        self.candidate =
            Some(Candidate { signature, plan: None, idle: false, times: Default::default() });
        Advice::Compile
    }

    /// Ends the compile that [`Advice::Compile`] began. `None` is a failure.
    pub fn compiled(&mut self, plan: Option<P>) {
        match (&mut self.candidate, plan) {
            (Some(candidate), Some(plan)) => candidate.plan = Some(plan),
            _ => self.reject(),
        }
    }

    /// Notes how long a request took, on the general plan or on the one from [`Advice::Try`].
    pub fn record(&mut self, signature: u64, specialised: bool, time: Duration) {
        if let Some(Candidate { plan: Some(_), times, .. }) = self.candidate_for(signature) {
            times[usize::from(specialised)].push(time);
        }
        if self.usage.len() >= MAX_TRACKED {
            self.usage.clear();
        }
        let usage = self.usage.entry(signature).or_default();
        (usage.runs, usage.time) = (usage.runs.saturating_add(1), usage.time.saturating_add(time));
    }

    fn candidate_for(&mut self, signature: u64) -> Option<&mut Candidate<P>> {
        self.candidate.as_mut().filter(|candidate| candidate.signature == signature)
    }

    fn conclude(&mut self) -> Advice<P> {
        let is_faster = |candidate: &mut Candidate<P>| {
            let [general, specialised] = candidate.times.each_mut().map(|times| {
                times.sort();
                times[times.len() / 2]
            });
            specialised < general.mul_f64(1.0 - MIN_GAIN)
        };
        let Some(Candidate { signature, plan: Some(plan), .. }) = self.candidate.take_if(is_faster)
        else {
            self.reject();
            return Advice::General;
        };
        self.usage.remove(&signature);
        self.losses = 0;
        Advice::Keep(plan)
    }

    fn reject(&mut self) {
        if let Some(candidate) = self.candidate.take() {
            self.usage.entry(candidate.signature).or_default().lost = true;
            self.losses += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    /// Makes requests that take 10 ms on the general plan. Returns how many compiles they caused,
    /// and the number of the request at which a plan was kept.
    fn serve(tiers: &mut Tiers<()>, signatures: &[u64], specialised: u32) -> (u32, Option<usize>) {
        let mut compiles = 0;
        for (request, &signature) in signatures.iter().enumerate() {
            match tiers.advise(signature, 50 * MS) {
                Advice::General => tiers.record(signature, false, 10 * MS),
                Advice::Try(()) => tiers.record(signature, true, specialised * MS),
                Advice::Keep(()) => return (compiles, Some(request)),
                Advice::Compile => {
                    compiles += 1;
                    tiers.compiled(Some(()));
                }
            }
        }
        (compiles, None)
    }

    #[test]
    fn a_signature_is_compiled_once_it_has_paid_and_kept_once_it_has_won() {
        assert_eq!(serve(&mut Tiers::new(), &[7; 1000], 5), (1, Some(100 + 1 + 2 * TRIAL_RUNS)));
    }

    #[test]
    fn a_plan_that_is_no_faster_is_dropped_and_not_tried_again() {
        let mut tiers = Tiers::new();
        assert_eq!(serve(&mut tiers, &[7; 1000], 10), (1, None));
        assert!(tiers.candidate.is_none());
        let others: Vec<_> = (10..20).flat_map(|signature| [signature; 200]).collect();
        assert_eq!(serve(&mut tiers, &others, 10), (MAX_LOSSES - 1, None));
    }

    #[test]
    fn signatures_that_never_recur_cost_no_compile_and_bounded_memory() {
        let mut tiers = Tiers::new();
        assert_eq!(serve(&mut tiers, &Vec::from_iter(0..100_000), 5), (0, None));
        assert!(tiers.usage.len() <= MAX_TRACKED);
    }

    #[test]
    fn a_candidate_that_never_returns_gives_way_and_one_that_does_keeps_its_place() {
        let mut tiers = Tiers::new();
        assert_eq!(serve(&mut tiers, &[1; 102], 5), (1, None));
        assert!(matches!(serve(&mut tiers, &[2; 1000], 5), (1, Some(_))));
        assert!(matches!(serve(&mut Tiers::new(), &[1, 2].repeat(1000), 5), (1, Some(_))));
    }
}
