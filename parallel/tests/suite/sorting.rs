//! Both sorts, on every kind of input and under bad comparators.

use crate::common::*;
use std::cmp::Ordering;
use std::sync::Mutex;

type Compare<'a, T> = &'a (dyn Fn(&T, &T) -> Ordering + Sync);
type Sort<T> = fn(&mut [T], Compare<'_, T>);

/// The stable sort and the unstable one.
fn sorts<T: Send>() -> [Sort<T>; 2] {
    [|items, by| parallel::sort_by(items, by), |items, by| parallel::sort_unstable_by(items, by)]
}

const PATTERNS: usize = 16;

fn keys(rng: &mut fastrand::Rng, pattern: usize, len: usize) -> Vec<usize> {
    let key = |index: usize| match pattern {
        0 => rng.usize(..),
        1 => rng.usize(..4),
        2 => index,
        3 => len - index,
        4 => (len - index) / 3,
        5 => index.min(len - index),
        6 => index % 100,
        7 => [index, rng.usize(..=len)][usize::from(rng.u8(..50) == 0)],
        8 => [index / 3, rng.usize(..=len / 3)][usize::from(rng.u16(..700) == 0)],
        9 => [len - index, rng.usize(..=len)][usize::from(rng.u16(..700) == 0)],
        10 => (index + 1) % len,
        11 => (index + len - 5.min(len)) % len,
        12 => [index, rng.usize(..=len)][usize::from(index > len / 8 * 7)],
        13 => index + rng.usize(..200),
        14 => [7, rng.usize(..15)][usize::from(rng.u8(..20) == 0)],
        _ => index % (len / 2 + 1),
    };
    (0..len).map(key).collect()
}

#[test]
fn every_form_matches_the_standard_library() {
    at_each_count(|threads| {
        let mut rng = fastrand::Rng::with_seed(threads as u64);
        for pattern in 0..PATTERNS {
            for len in [length(&mut rng, 11), rng.usize(2000..8000)] {
                let pairs: Vec<_> = keys(&mut rng, pattern, len).into_iter().zip(0..len).collect();
                let sorted = |sort: fn(&mut [(usize, usize)])| {
                    let mut pairs = pairs.clone();
                    sort(&mut pairs);
                    pairs
                };
                let expected = sorted(<[_]>::sort);
                assert!(sorted(parallel::sort) == expected);
                assert!(
                    sorted(|pairs| parallel::sort_by_cached_key(pairs, |pair| pair.0)) == expected
                );
                assert!(sorted(|pairs| parallel::sort_by_key(pairs, |pair| pair.0)) == expected);
                let unstable = sorted(|pairs| parallel::sort_unstable_by_key(pairs, |pair| pair.0));
                assert!(unstable.iter().map(|pair| pair.0).eq(expected.iter().map(|pair| pair.0)));
            }
        }
    });
}

#[test]
fn long_slices_and_large_items_are_sorted() {
    at_each_count(|_| {
        let numbers = keys(&mut fastrand::Rng::with_seed(1), 0, 70_000);
        let mut expected = numbers.clone();
        expected.sort_unstable();
        for sort in sorts() {
            let mut numbers = numbers.clone();
            sort(&mut numbers, &usize::cmp);
            assert!(numbers == expected);
        }
        for sort in sorts() {
            let mut large: Vec<_> = (0..5000).map(|n| [n * 7919 % 5000 / 2; 40]).collect();
            sort(&mut large, &|a, b| a[0].cmp(&b[0]));
            assert!(large.into_iter().eq((0..5000).map(|n| [n / 2; 40])));
        }
    });
}

#[test]
fn long_runs_are_scanned_rotated_and_merged() {
    const LEN: usize = 70_000;
    at_each_count(|threads| {
        let mut rng = fastrand::Rng::with_seed(threads as u64);
        for pattern in [3, 8, 10, 11, 15] {
            let pairs: Vec<_> = keys(&mut rng, pattern, LEN).into_iter().zip(0..LEN).collect();
            let [stable, unstable] = sorts();
            let (mut by_key, mut by_both) = (pairs.clone(), pairs);
            stable(&mut by_key, &|a, b| a.0.cmp(&b.0));
            unstable(&mut by_both, &Ord::cmp);
            assert!(by_key.is_sorted_by(|a, b| a < b) && by_key == by_both, "pattern {pattern}");
        }
    });
}

#[test]
fn a_nearly_sorted_slice_takes_few_comparisons() {
    const LEN: usize = 30_000;
    at_each_count(|_| {
        for (pattern, sort) in
            [2, 3, 8, 9, 10, 11].into_iter().flat_map(|n| sorts().map(|s| (n, s)))
        {
            let (mut items, calls) =
                (keys(&mut fastrand::Rng::with_seed(1), pattern, LEN), Count::default());
            sort(&mut items, &|a, b| (calls.add(), a.cmp(b)).1);
            assert!(
                items.is_sorted() && calls.get() < 4 * LEN,
                "{} for pattern {pattern}",
                calls.get()
            );
        }
    });
}

#[test]
fn the_first_pass_is_parallel_and_no_two_threads_see_one_item() {
    const LEN: usize = 20_000;
    at_each_count(|threads| {
        for sort in sorts::<(usize, Mutex<()>)>() {
            let numbers = keys(&mut fastrand::Rng::with_seed(2), 0, LEN);
            let mut items: Vec<_> = numbers.into_iter().map(|key| (key, Mutex::new(()))).collect();
            let (calls, meeting) = (Count::default(), Meeting::of(threads.min(2)));
            sort(&mut items, &|a, b| {
                let _alone = [a, b].map(|item| item.1.try_lock().unwrap());
                // The samples have been taken by then, and one thread has not seen every item.
                if (LEN / 4..LEN / 4 + 2).contains(&calls.add()) {
                    meeting.attend();
                }
                a.0.cmp(&b.0)
            });
            assert!(items.is_sorted_by_key(|item| item.0));
        }
    });
}

#[test]
fn a_cached_key_is_computed_once_and_its_panics_change_nothing() {
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    struct Key(usize, bool);
    impl Drop for Key {
        fn drop(&mut self) {
            if self.1 {
                throw(())
            }
        }
    }
    property(6, |rng| {
        let len = 2 + length(rng, 12);
        let mut items: Vec<_> = (0..len).map(Box::new).collect();
        rng.shuffle(&mut items);
        let (before, bad, visits) = (items.clone(), rng.usize(..len), Visits::new(len));
        payload::<(), _>(|| {
            parallel::sort_by_cached_key(
                &mut items,
                |item| if **item == bad { throw(()) } else { **item },
            )
        });
        payload::<(), _>(|| {
            parallel::sort_by_cached_key(&mut items, |item| Key(**item, **item == bad))
        });
        assert!(items == before);
        parallel::sort_by_cached_key(&mut items, |item| (visits.visit(**item), **item));
        visits.assert_each_once();
        assert!(items.into_iter().map(|item| *item).eq(0..len));
    });
}

#[test]
fn the_unstable_order_of_equal_items_does_not_depend_on_the_threads() {
    let sorted = || {
        let mut items: Vec<usize> = (0..20_000).collect();
        parallel::sort_unstable_by_key(&mut items, |item| item * 7919 % 101);
        items
    };
    at_each_count(|_| assert!(sorted() == parallel::with_threads(1, sorted)));
}

#[test]
fn a_panicking_or_inconsistent_comparator_loses_no_item() {
    property(10, |rng| {
        for sort in sorts::<Box<usize>>() {
            let len = rng.usize(2..9000);
            let mut items: Vec<_> = (0..len).map(Box::new).collect();
            let order = {
                let pattern = [0, rng.usize(..PATTERNS)][rng.usize(..2)];
                keys(rng, pattern, len)
            };
            items.sort_by_key(|item| order[**item]);
            let latest = len * rng.usize(1..14);
            let (calls, fault, kind) = (Count::default(), rng.usize(..latest), rng.u8(..4));
            let compare = |a: &usize, b: &usize| match (calls.add(), kind) {
                (call, _) if call < fault => a.cmp(b),
                (_, 0) => throw(()),
                (_, 1) => Ordering::Less,
                (_, 2) => Ordering::Greater,
                (call, _) => fastrand::Rng::with_seed(call as u64).u8(..3).cmp(&1),
            };
            let _may_panic = catch(|| sort(&mut items, &|a, b| compare(a, b)));
            items.sort();
            assert!(items.into_iter().map(|item| *item).eq(0..len));
        }
    });
}

#[test]
fn what_a_comparator_changes_in_an_item_is_kept() {
    use std::cell::Cell;
    property(2, |rng| {
        for sort in sorts::<(u32, Cell<usize>)>() {
            let mut items: Vec<_> = (0..9000).map(|_| (rng.u32(..), Cell::new(0))).collect();
            let (calls, last) = (Count::default(), rng.usize(90_000..150_000));
            let _may_panic = catch(|| {
                sort(&mut items, &|a, b| {
                    [a, b].iter().for_each(|item| item.1.set(item.1.get() + 1));
                    if calls.add() == last { throw(()) } else { a.0.cmp(&b.0) }
                });
            });
            assert_eq!(items.iter().map(|item| item.1.get()).sum::<usize>(), 2 * calls.get());
        }
    });
}

/// McIlroy's adversary: it settles each key as late as it can, so that every pivot is a poor one.
#[test]
fn no_input_makes_a_sort_quadratic() {
    const LEN: usize = 10_000;
    at_each_count(|_| {
        for sort in sorts::<usize>() {
            let mut keys = vec![usize::MAX; LEN];
            // Enough disorder that the input does not pass for nearly sorted.
            let mut rng = fastrand::Rng::with_seed(1);
            keys[..LEN / 10].fill_with(|| rng.usize(..LEN));
            let (state, calls) = (Mutex::new((keys, LEN, 0)), Count::default());
            sort(&mut (0..LEN).collect::<Vec<_>>(), &|&a, &b| {
                calls.add();
                let (keys, next, pivot) = &mut *state.lock().unwrap();
                if keys[a] == usize::MAX && keys[b] == usize::MAX {
                    keys[if a == *pivot { a } else { b }] = *next;
                    *next += 1;
                }
                *pivot =
                    [a, b].into_iter().find(|&item| keys[item] == usize::MAX).unwrap_or(*pivot);
                keys[a].cmp(&keys[b])
            });
            assert!(calls.get() < 8 * LEN * LEN.ilog2() as usize, "{} comparisons", calls.get());
        }
    });
}
