//! Reductions, scans, maps and searches give what serial code gives.

use crate::common::*;
use parallel::{exclusive_scan, find_first, grain, inclusive_scan, map, reduce};
use parallel::{try_for_each, try_map};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Composes maps `x -> a * x + b`, which is associative and not commutative.
fn compose(f: &(u64, u64), g: &(u64, u64)) -> (u64, u64) {
    (f.0.wrapping_mul(g.0), f.1.wrapping_mul(g.0).wrapping_add(g.1))
}

/// Floats of many sizes and both signs, whose sum depends on the order of adding.
pub fn floats(len: usize) -> Vec<f32> {
    let scatter = |n: usize| (n as u32).wrapping_mul(2_654_435_761);
    (0..len).map(|n| scatter(n) as i32 as f32 / (1 << (n % 23)) as f32).collect()
}

/// The result of `f`, called beneath this many reductions.
fn nested<T: Send>(levels: u32, f: &(dyn Fn() -> Option<T> + Sync)) -> Option<T> {
    let inner = || if levels == 1 { f() } else { nested(levels - 1, f) };
    reduce(0..2, |leaf| (leaf.start == 0).then(inner)?, Option::or)?
}

#[test]
fn reduce_keeps_order() {
    property(40, |rng| {
        let len = length(rng, 16);
        let adjoin = |a: std::ops::Range<usize>, b: std::ops::Range<usize>| {
            assert_eq!(a.end, b.start);
            a.start..b.end
        };
        let all = (len > 0).then_some(0..len);
        assert_eq!(reduce(0..len, |block| block, adjoin), all);
        assert_eq!(reduce(grain(0..len, 1 + length(rng, 8)), |block| block, adjoin), all);
    });
}

#[test]
fn floats_have_the_same_bits_everywhere() {
    at_each_count(|_| {
        let sum = |block: &[f32]| block.iter().sum::<f32>();
        let bits = [5, 1000, 4097, 100_003].map(|len| {
            let numbers = floats(len);
            let (mut inclusive, mut exclusive) = (numbers.clone(), numbers.clone());
            inclusive_scan(&mut inclusive, |a, b| a + b);
            exclusive_scan(&mut exclusive, 0.5, |a, b| a + b);
            let digest =
                |sums: &[f32]| sums.iter().fold(0_u32, |h, s| h.rotate_left(5) ^ s.to_bits());
            let plain = reduce(&numbers, sum, |a, b| a + b).unwrap().to_bits();
            let fixed = reduce(parallel::static_schedule(&numbers), sum, |a, b| a + b);
            assert_eq!(fixed.unwrap().to_bits(), plain);
            assert_eq!(
                nested(8, &|| reduce(&numbers, sum, |a, b| a + b)).unwrap().to_bits(),
                plain
            );
            let grained = reduce(grain(&numbers, 3), sum, |a, b| a + b).unwrap().to_bits();
            [plain, grained, digest(&inclusive), digest(&exclusive)]
        });
        let expected = [
            [3455528658, 3455528660, 3670048340, 12211460],
            [3472017486, 3472017478, 3713828909, 3479007746],
            [1301711792, 1301711888, 100496971, 1018912722],
            [1326998524, 1326998569, 1767022472, 1629266722],
        ];
        assert_eq!(bits, expected);
    });
}

#[test]
fn few_partials_wait_at_a_time() {
    at_each_count(|threads| {
        let (partials, most) = (Count::default(), AtomicUsize::new(0));
        let leaf = |_| {
            let partial = partials.live();
            most.fetch_max(partials.get(), Relaxed);
            spin(20_000);
            partial
        };
        drop(reduce(grain(0..512, 1), leaf, |left, _| left));
        // Nine wait on each side of a stretch of unfinished leaves, and a thread has a stretch or two.
        assert!(most.into_inner() <= 20 * threads && partials.get() == 0);
    });
}

#[test]
fn leaves_and_combinations_run_on_every_thread() {
    at_each_count(|threads| {
        let meeting = Meeting::of(threads.min(61));
        assert_eq!(reduce(0..1025, |_| (meeting.attend(), 1).1, |a, b| a + b), Some(61));

        // Each pair of leaves is combined while all the others are.
        let (meeting, leaves) = (Meeting::of(threads), grain(0..2 * threads, 1));
        let combine = |a, b| {
            if a + b == 2 {
                meeting.attend();
            }
            a + b
        };
        assert_eq!(reduce(leaves, |_| 1, combine), Some(2 * threads));
    });
}

#[test]
fn a_recursion_of_reductions_needs_little_stack() {
    fn depth(levels: u32) -> u32 {
        let leaf = |child: std::ops::Range<u32>| match child.start {
            0 if levels > 0 => depth(levels - 1) + 1,
            _ => 0,
        };
        reduce(0..3, leaf, u32::max).unwrap()
    }
    at_each_count(|_| {
        // Room for an unoptimised build. A loop at each level would not fit.
        let caller = std::thread::Builder::new().stack_size(2 << 20);
        assert_eq!(caller.spawn(|| depth(300)).unwrap().join().unwrap(), 300);
    });
}

#[test]
fn large_partials_need_little_stack() {
    at_each_count(|_| {
        let histogram = || {
            let leaf = |block: std::ops::Range<usize>| {
                let mut counts = [0_u32; 2048];
                block.for_each(|index| counts[index % 2048] += 1);
                counts
            };
            reduce(0..65_536, leaf, |a, b| std::array::from_fn(|bin| a[bin] + b[bin]))
        };
        // All the partials together take 4 MiB.
        let caller = std::thread::Builder::new().stack_size(1 << 20);
        assert_eq!(caller.spawn(histogram).unwrap().join().unwrap(), Some([32; 2048]));
    });
}

#[test]
fn scans_match_a_serial_pass() {
    property(16, |rng| {
        let maps: Vec<_> = (0..length(rng, 16)).map(|_| (rng.u64(..) | 1, rng.u64(..))).collect();
        let mut totals = vec![(3, 4)];
        maps.iter().for_each(|map| totals.push(compose(totals.last().unwrap(), map)));
        let size = 1 + length(rng, 8);
        for grained in [false, true] {
            let (mut before, mut through) = (maps.clone(), [&[(3, 4)], &maps[..]].concat());
            let total = if grained {
                inclusive_scan(grain(&mut through, size), compose);
                exclusive_scan(grain(&mut before, size), (3, 4), compose)
            } else {
                inclusive_scan(&mut through, compose);
                exclusive_scan(&mut before, (3, 4), compose)
            };
            before.push(total);
            assert!(through == totals && before == totals);
        }
        inclusive_scan(&mut [], compose);
    });
}

#[test]
fn map_keeps_order() {
    property(20, |rng| {
        let len = length(rng, 14);
        assert!(map(0..len, |n| n.to_string()).into_iter().eq((0..len).map(|n| n.to_string())));
    });
}

#[test]
fn try_map_gives_every_result_or_the_lowest_error() {
    property(30, |rng| {
        let (len, rarity, values) = (length(rng, 13), 1 + length(rng, 14), Count::default());
        let bad: Vec<bool> = (0..len).map(|_| rng.usize(..rarity) == 0).collect();
        let f = |index: usize| {
            if bad[index] { Err((index, values.live())) } else { Ok((index, values.live())) }
        };
        let indices = |outcome: Result<Vec<(usize, Live)>, (usize, Live)>| {
            outcome.map(|all| all.iter().map(|one| one.0).collect::<Vec<_>>()).map_err(|one| one.0)
        };
        assert_eq!(indices(try_map(0..len, f)), indices((0..len).map(f).collect()));
        let fatal = catch(|| try_map(0..len, |index| f(index).map_err::<(), _>(|_| throw(()))));
        assert_eq!(fatal.map(drop).is_err(), bad.contains(&true));
        assert_eq!(values.get(), 0);
    });
}

#[test]
fn a_panic_leaks_no_value_and_drops_none_twice() {
    property(15, |rng| {
        let (len, values) = (2 + length(rng, 13), Count::default());
        let fails_at = |call: usize| {
            let (calls, values) = (Count::default(), &values);
            move || if calls.add() == call { throw(()) } else { values.live() }
        };
        let make = fails_at(rng.usize(..len));
        payload::<(), _>(|| map(0..len, |_| make()));
        let make = fails_at(rng.usize(..3));
        payload::<(), _>(|| reduce(0..len, |_| make(), |_, _| make()));
        let mut items = vec![values.live(); len];
        let make = fails_at(rng.usize(..len - 1));
        payload::<(), _>(|| inclusive_scan(grain(&mut items, 7), |_, _| make()));
        let make = fails_at(rng.usize(..len));
        payload::<(), _>(|| exclusive_scan(grain(&mut items, 7), values.live(), |_, _| make()));
        assert_eq!(values.get(), len);
    });
}

#[test]
fn the_lowest_index_wins_and_all_before_it_have_run() {
    property(40, |rng| {
        let len = length(rng, 14);
        let rarity = 1 + length(rng, 14);
        let bad: Vec<bool> = (0..len).map(|_| rng.usize(..rarity) == 0).collect();
        let lowest = bad.iter().position(|bad| *bad);
        let (visits, errors) = (Visits::new(len), Count::default());
        let outcome = try_for_each((0..len, &bad), |(index, bad)| {
            visits.visit(index);
            // Later errors get a head start.
            spin(if Some(index) == lowest { 200_000 } else { 0 });
            if *bad { Err((index, errors.live())) } else { Ok(()) }
        });
        assert_eq!(outcome.err().map(|(index, _)| index), lowest);
        assert_eq!(errors.get(), 0);
        assert!((0..lowest.unwrap_or(len)).all(|index| visits.of(index) == 1));
        let test = |index: usize| bad[index].then_some(index);
        assert_eq!(find_first(0..len, test), lowest);
        assert_eq!(find_first(grain(0..len, 10), test), lowest);
        assert_eq!(find_first(parallel::static_schedule(0..len), test), lowest);
    });
}

#[test]
fn an_endless_search_stops_early() {
    at_each_count(|_| {
        // The short searches teach the engine that the loop is cheap.
        for target in [0, 1, 5000, 0, 0, 50_000].into_iter().cycle().take(18) {
            let test = |index| if index == target { Err(index) } else { Ok(()) };
            assert_eq!(try_for_each(0..usize::MAX, test), Err(target));
            assert_eq!(find_first(0..usize::MAX, |index| test(index).err()), Some(target));
            let fatal = |index| test(index).map_err::<(), _>(|index| throw(index));
            assert_eq!(payload::<usize, _>(|| try_for_each(0..usize::MAX, fatal)), target);
        }
    });
}

#[test]
fn a_token_cancels_a_loop_from_outside() {
    at_each_count(|_| {
        let (token, running) = (parallel::CancelToken::new(), Flag::default());
        assert_eq!(try_for_each(0..100, |_| token.check()), Ok(()));
        std::thread::scope(|scope| {
            let (remote, running) = (token.clone(), &running);
            scope.spawn(move || {
                running.wait();
                remote.cancel();
            });
            let outcome = try_for_each(0..usize::MAX, |_| {
                running.raise();
                token.check()
            });
            assert_eq!(outcome, Err(parallel::Cancelled));
        });
    });
}
