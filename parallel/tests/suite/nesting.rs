//! Loops within loops, `join`, `scope`, and caps on their threads.

use crate::common::*;
use parallel::{for_each, join, scope, with_threads};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// Visits `range` through a random tree of every construct.
pub fn visit_somehow(range: std::ops::Range<usize>, seed: u64, visit: &(dyn Fn(usize) + Sync)) {
    if range.len() <= 2 {
        return range.for_each(visit);
    }
    let mut rng = fastrand::Rng::with_seed(seed);
    let (middle, next) = (rng.usize(range.start + 1..range.end), rng.u64(..));
    let inner = |part: std::ops::Range<usize>| {
        visit_somehow(part.clone(), next ^ part.start as u64, visit);
    };
    let pieces = parallel::chunks(range.clone(), range.len().div_ceil(rng.usize(2..9)));
    match rng.u8(..6) {
        0 => _ = join(|| inner(range.start..middle), || inner(middle..range.end)),
        1 => scope(|scope| {
            scope.spawn(|_| inner(range.start..middle));
            scope.spawn(|scope| scope.spawn(|_| inner(middle..range.end)));
        }),
        2 => with_threads(rng.usize(1..9), || inner(range)),
        3 => _ = parallel::reduce(pieces, |block| block.for_each(inner), |(), ()| ()),
        _ => for_each(pieces, inner),
    }
}

#[test]
fn any_nesting_runs_each_item_once() {
    property(25, |rng| {
        let len = length(rng, 12);
        let visits = Visits::new(len);
        visit_somehow(0..len, rng.u64(..), &|index| visits.visit(index));
        visits.assert_each_once();
    });
}

#[test]
fn nested_loops_run_in_parallel() {
    at_each_count(|threads| {
        for outer in [1, 2, 3].into_iter().filter(|outer| *outer <= threads) {
            let inner = threads / outer;
            let meeting = Meeting::of(outer * inner);
            for_each(0..outer, |_| for_each(0..inner, |_| meeting.attend()));
        }
    });
}

#[test]
fn a_late_nested_loop_gets_the_idle_threads() {
    at_each_count(|_| {
        for_each(0..2, |index| {
            if index == 1 {
                nap(10);
                on_every_thread(|| ());
            }
        });
    });
}

#[test]
fn both_halves_of_a_join_run_in_parallel() {
    at_each_count(|threads| {
        let meeting = Meeting::of(threads.min(2));
        join(|| meeting.attend(), || meeting.attend());
        let meeting = Meeting::of(if threads >= 4 { 4 } else { 1 });
        let pair = || join(|| meeting.attend(), || meeting.attend());
        join(pair, pair);
    });
}

#[test]
fn a_join_tree_returns_both_results() {
    fn fibonacci(n: u32) -> u64 {
        if n < 2 {
            return n.into();
        }
        let (a, b) = join(|| fibonacci(n - 1), || fibonacci(n - 2));
        a + b
    }
    at_each_count(|_| {
        assert_eq!(join(|| "left", || vec![2]), ("left", vec![2]));
        assert_eq!(fibonacci(23), 28_657);
    });
}

#[test]
fn recursive_joins_use_bounded_stack_for_each_level() {
    /// How much stack each level took, at most, where it ran on its parent's thread.
    fn descend(levels: usize, parent: Option<(std::thread::ThreadId, usize)>) -> usize {
        let here = (std::thread::current().id(), std::ptr::from_ref(&levels).addr());
        let used = parent.filter(|parent| parent.0 == here.0).map_or(0, |p| p.1.abs_diff(here.1));
        let deeper = || if levels == 0 { 0 } else { descend(levels - 1, Some(here)) };
        let below =
            if levels.is_multiple_of(2) { join(deeper, || 0).0 } else { join(|| 0, deeper).1 };
        used.max(below)
    }
    at_each_count(|_| {
        let caller = std::thread::Builder::new().stack_size(8 << 20);
        let most = caller.spawn(|| descend(400, None)).unwrap().join().unwrap();
        // Under AddressSanitizer locals are not on the stack, and only the depth is tested.
        assert!(most < 32 << 10 || option_env!("RUSTFLAGS").is_some_and(|f| f.contains("address")));
    });
}

#[test]
fn a_mutex_held_across_a_nested_loop_does_not_deadlock() {
    at_each_count(|_| {
        let total = Mutex::new(0);
        for_each(0..40, |_| {
            let mut total = total.lock().unwrap();
            let inner = Count::default();
            for_each(0..20, |_| {
                join(|| spin(10_000), || scope(|scope| scope.spawn(|_| _ = inner.add())));
            });
            *total += inner.get();
        });
        assert_eq!(total.into_inner().unwrap(), 800);
    });
}

#[test]
fn a_cap_holds_over_nested_loops() {
    at_each_count(|threads| {
        for cap in [0, 1, 2, 3, 100] {
            let allowed = cap.clamp(1, threads);
            let (busy, most) = (Count::default(), AtomicUsize::new(0));
            with_threads(cap, || {
                assert_eq!(parallel::threads(), allowed);
                assert_eq!(with_threads(1000, parallel::threads), allowed);
                on_every_thread(|| assert_eq!(parallel::threads(), allowed));
                visit_somehow(0..100, cap as u64, &|_| {
                    let _busy = busy.live();
                    most.fetch_max(busy.get(), SeqCst);
                    std::thread::sleep(std::time::Duration::from_micros(100));
                });
            });
            assert!(most.into_inner() <= allowed);
            assert_eq!(parallel::threads(), threads);
        }
        payload::<(), ()>(|| with_threads(1, || throw(())));
        assert_eq!(parallel::threads(), threads);
    });
}

#[test]
fn a_scope_waits_for_tasks_that_borrow_and_spawn_more() {
    fn grow<'a>(scope: &parallel::Scope<'_, 'a>, cells: &'a mut [u8]) {
        let Some((first, rest)) = cells.split_first_mut() else { return };
        *first += 1;
        let (left, right) = rest.split_at_mut(rest.len() / 3);
        scope.spawn(|scope| grow(scope, left));
        scope.spawn(|scope| grow(scope, right));
    }
    property(10, |rng| {
        let mut cells = vec![0; length(rng, 13)];
        scope(|scope| grow(scope, &mut cells));
        assert!(cells.iter().all(|cell| *cell == 1));
    });
}

#[test]
fn the_tasks_of_a_scope_run_in_parallel_and_its_body_on_the_caller() {
    at_each_count(|threads| {
        let meeting = Meeting::of(threads);
        let body = scope(|scope| {
            (0..threads).for_each(|_| scope.spawn(|_| meeting.attend()));
            std::thread::current().id()
        });
        assert_eq!(body, std::thread::current().id());
    });
}

#[test]
fn a_long_chain_of_scoped_tasks_needs_no_stack() {
    fn link<'a>(scope: &parallel::Scope<'_, 'a>, count: &'a Count) {
        if count.add() < 49_999 {
            scope.spawn(|scope| link(scope, count));
        }
    }
    at_each_count(|_| {
        let count = Count::default();
        scope(|scope| link(scope, &count));
        assert_eq!(count.get(), 50_000);
    });
}
