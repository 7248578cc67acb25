//! The engine remembers how long each loop took, and runs it alone, on trial or shared by that.
//! Whatever it has learnt, a loop stays correct, and gets help when it turns out to be long.

use crate::common::*;

/// Runs `body` on `0..len` through one loop of the program, so that every call shares a history.
fn the_loop(len: usize, body: &(dyn Fn(usize) + Sync)) {
    parallel::for_each(0..len, body);
}

#[test]
fn one_loop_stays_correct_through_changing_costs_pauses_and_panics() {
    at_each_count(|threads| {
        let mut rng = fastrand::Rng::with_seed(threads as u64);
        for len in [2, 5, 64, 600] {
            for _phase in 0..12 {
                let (cost, calls) =
                    [(0, 150), (2_000, 40), (20_000, 20), (300_000, 3)][rng.usize(..4)];
                for _ in 0..calls {
                    if rng.u8(..60) == 0 {
                        nap(2);
                    }
                    let (bad, slow) = (rng.usize(..len * 20), rng.usize(..len));
                    let visits = Visits::new(len);
                    let outcome = catch(|| {
                        the_loop(len, &|index| {
                            if cost > 0 && index == slow {
                                spin(cost);
                            }
                            visits.visit(index);
                            if index == bad {
                                throw(());
                            }
                        });
                    });
                    assert_eq!(outcome.is_err(), bad < len);
                    match outcome {
                        Ok(()) => visits.assert_each_once(),
                        Err(_) => assert!((0..len).all(|index| visits.of(index) <= 1)),
                    }
                }
            }
        }
    });
}

#[test]
fn a_loop_that_was_always_short_gets_help_when_it_is_long() {
    at_each_count(|threads| {
        let caller = std::thread::current().id();
        let long_call_is_helped = |len: usize| {
            let helped = Flag::default();
            the_loop(len, &|_| {
                if std::thread::current().id() != caller {
                    helped.raise();
                } else if threads > 1 && !helped.is_raised() {
                    nap(200 / len as u64);
                }
            });
            helped.is_raised()
        };
        for (len, pause) in [(2, 0), (2, 5), (200, 0), (200, 5)] {
            // Only the caller can gather an OpenMP team, and after one item of two that is too late.
            let calls =
                if parallel::BACKEND == parallel::BackendKind::System && len == 2 { 2 } else { 1 };
            // A helper may be descheduled for all of one call.
            let helped = (0..if threads > 1 { 20 } else { 1 }).any(|_| {
                (0..1500).for_each(|_| the_loop(len, &|_| ()));
                nap(pause);
                (0..calls).any(|_| long_call_is_helped(len))
            });
            assert_eq!(helped, threads > 1, "{len} items after a pause of {pause} ms");
        }
    });
}

#[test]
fn results_do_not_depend_on_the_history() {
    let numbers: Vec<f32> = (1..700).map(|n| 1.0 / n as f32).collect();
    let sum = |cost| {
        let leaf = |block: &[f32]| {
            spin(cost);
            block.iter().sum::<f32>()
        };
        parallel::reduce(&numbers, leaf, |a, b| a + b).unwrap().to_bits()
    };
    at_each_count(|_| {
        let expected = parallel::with_threads(1, || sum(0));
        for call in 0..1000_usize {
            if call % 250 == 249 {
                nap(2);
            }
            assert_eq!(sum(if call % 100 > 96 { 20_000 } else { 0 }), expected);
            let found = parallel::find_first(0..1000, |index| (index >= call).then_some(index));
            assert_eq!(found, Some(call));
        }
    });
}
