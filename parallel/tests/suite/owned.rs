//! A vector by value: its items are moved, and each is dropped once whatever happens.

use crate::common::*;
use parallel::{chunks, find_first, for_each, for_each_block, map, reduce, try_for_each, try_map};
use std::sync::Mutex;

#[test]
fn items_and_blocks_are_moved_in_order() {
    property(15, |rng| {
        let words: Vec<String> = (0..length(rng, 12)).map(|n| n.to_string()).collect();
        let size = 1 + length(rng, 6);
        assert_eq!(map(words.clone(), |word| word), words);
        assert!(map(chunks(words.clone(), size), |chunk| chunk).iter().eq(words.chunks(size)));
        let joined = reduce(words.clone(), |block| block, |a, b| [a, b].concat());
        assert_eq!(joined.unwrap_or_default(), words);
        let mut copies = vec![String::new(); words.len()];
        for_each((&mut copies, words.clone()), |(copy, word)| *copy = word);
        assert_eq!(copies, words);
    });
}

#[test]
fn a_panic_or_an_early_exit_drops_each_item_once() {
    property(15, |rng| {
        let (len, size) = (1 + length(rng, 11), 1 + length(rng, 5));
        let (bad, drops) = (rng.usize(..len), Visits::new(len));
        let drops = &drops;
        let items = || {
            (0..len).map(|index| (index, OnDrop(move || drops.visit(index)))).collect::<Vec<_>>()
        };
        let check = |index| if index == bad { Err(index) } else { Ok(()) };
        let fatal = |index| check(index).unwrap_or_else(|index| throw(index));
        let cases: [&dyn Fn() -> usize; 8] = [
            &|| payload(|| for_each(items(), |item| fatal(item.0))),
            &|| payload(|| map(items(), |item| (fatal(item.0), item))),
            &|| {
                payload(|| {
                    for_each_block(items(), |block| {
                        block.into_iter().for_each(|item| fatal(item.0))
                    })
                })
            },
            &|| {
                payload(|| {
                    reduce(
                        chunks(items(), size),
                        |block| block.flatten().for_each(|item| fatal(item.0)),
                        |(), ()| (),
                    )
                })
            },
            &|| try_for_each((0..len, items()), |(index, _)| check(index)).unwrap_err(),
            &|| try_map(items(), |item| check(item.0).map(|()| item)).err().unwrap(),
            &|| {
                find_first(chunks(items(), size), |chunk| {
                    chunk.iter().find_map(|item| check(item.0).err())
                })
                .unwrap()
            },
            &|| (assert_panics("unequal", || for_each((items(), 0..0), |_| ())), bad).1,
        ];
        for (case, run) in cases.iter().enumerate() {
            assert_eq!(run(), bad);
            assert!((0..len).all(|index| drops.of(index) == case + 1), "case {case}");
        }
    });
}

#[test]
fn blocks_may_outlive_their_loop() {
    at_each_count(|_| {
        let (values, blocks) = (Count::default(), Mutex::new(Vec::new()));
        for_each_block(chunks(vec![values.live(); 500], 7), |block| {
            blocks.lock().unwrap().push(block)
        });
        assert_eq!(values.get(), 500);
        let firsts: Vec<_> =
            blocks.into_inner().unwrap().iter_mut().flat_map(Iterator::next).collect();
        assert_eq!(values.get(), firsts.iter().map(Vec::len).sum());
    });
}

#[test]
fn an_item_that_panics_when_dropped_leaks_no_other() {
    property(10, |rng| {
        let (len, values) = (2 + length(rng, 10), Count::default());
        let bad = rng.usize(..len);
        let item = |index| {
            (
                OnDrop(move || {
                    if index == bad {
                        throw(())
                    }
                }),
                values.live(),
            )
        };
        let items: Vec<_> = (0..len).map(item).collect();
        payload::<(), _>(|| try_for_each(items, |_| Err(())));
        assert_eq!(values.get(), 0);
    });
}

#[test]
fn zero_sized_items_are_dropped_once() {
    static DROPS: std::sync::LazyLock<Count> = std::sync::LazyLock::new(Count::default);
    at_each_count(|_| {
        let (before, items) = (DROPS.get(), map(0..3000, |_| OnDrop(|| _ = DROPS.add())));
        assert_eq!(
            find_first((0..3000, items), |(index, _)| (index == 700).then_some(())),
            Some(())
        );
        assert_eq!(DROPS.get(), before + 3000);
    });
}
