//! `fold` gives what serial code gives, with few accumulators.

use crate::common::*;
use parallel::{fold, grain};

fn collect(source: impl parallel::Source<Item = usize>, work: impl Fn(usize) + Sync) -> Vec<usize> {
    let push = |mut items: Vec<usize>, item| {
        work(item);
        items.push(item);
        items
    };
    fold(source, Vec::new, push, |left, right| [left, right].concat())
}

#[test]
fn order_is_kept_however_uneven_the_work() {
    property(20, |rng| {
        let len = length(rng, 14);
        let start = rng.usize(..=len);
        let heavy = start..start + rng.usize(..30);
        let work = |index| spin(if heavy.contains(&index) { 50_000 } else { 0 });
        assert!(collect(0..len, work).into_iter().eq(0..len));
        assert!(collect(grain(0..len, 1 + length(rng, 8)), |_| ()).into_iter().eq(0..len));
    });
}

#[test]
fn a_thread_that_runs_alone_makes_one_accumulator() {
    at_each_count(|threads| {
        let accumulators = || {
            let made = Count::default();
            let sum = fold(0..50_000, || (made.add(), 0).1, |sum, n: u64| sum + n, |a, b| a + b);
            assert_eq!(sum, 1_249_975_000);
            made.get()
        };
        assert_eq!(parallel::with_threads(1, accumulators), 1);
        // A thread that is held up has its work shared out further, so the best try counts.
        assert!((0..50).any(|_| accumulators() <= 4 * threads));
    });
}

#[test]
fn slow_neighbours_are_shared_out() {
    at_each_count(|threads| {
        // Only if two run at the same time do they end. All are in one of the first pieces.
        let (slow, inside, met) = (500..560, Count::default(), Flag::default());
        collect(0..10_000, |index| {
            if slow.contains(&index) && threads > 1 {
                let _inside = inside.live();
                nap(if met.is_raised() { 0 } else { 50 });
                if inside.get() > 1 {
                    met.raise();
                }
            }
        });
        assert_eq!(met.is_raised(), threads > 1);
    });
}

#[test]
fn a_panic_in_any_closure_leaks_nothing() {
    property(20, |rng| {
        let (len, values, calls) = (1 + length(rng, 12), Count::default(), Count::default());
        let bad = rng.usize(..len + 3);
        let make = || if calls.add() == bad { throw(()) } else { values.live() };
        let outcome = catch(|| fold(vec![values.live(); len], make, |_, _| make(), |_, _| make()));
        assert_eq!(outcome.map(drop).is_err(), calls.get() > bad);
        assert_eq!(values.get(), 0);
    });
}

#[test]
fn only_neighbours_are_merged_after_a_panic() {
    property(10, |rng| {
        let (bad, gaps) = (rng.usize(..400), Count::default());
        let add = |span: Option<(usize, usize)>, item| {
            spin(if item / 100 == bad / 100 { 200_000 } else { 0 });
            if item == bad {
                throw(bad)
            } else {
                Some((span.map_or(item, |span| span.0), item + 1))
            }
        };
        let merge = |left: Option<(usize, usize)>, right: Option<(usize, usize)>| {
            let span = left.zip(right).filter(|(left, right)| left.1 == right.0);
            span.map(|(left, right)| (left.0, right.1)).or_else(|| (gaps.add(), None).1)
        };
        assert_eq!(payload::<usize, _>(|| fold(0..4000, || None, add, merge)), bad);
        assert_eq!(gaps.get(), 0);
    });
}
