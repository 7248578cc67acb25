//! Each item runs exactly once, in blocks that follow the schedule.

use crate::common::*;
use parallel::{chunks, for_each, for_each_block, grain, static_schedule};
use std::ops::Range;
use std::sync::Mutex;

/// The blocks of a loop over `source`, in order, after checking that they cover `all` exactly.
fn blocks(
    source: impl parallel::Source<Block = Range<usize>>,
    all: Range<usize>,
) -> Vec<Range<usize>> {
    let blocks = Mutex::new(Vec::new());
    for_each_block(source, |block| blocks.lock().unwrap().push(block));
    let mut blocks = blocks.into_inner().unwrap();
    blocks.sort_by_key(|block| block.start);
    let end = blocks.iter().fold(all.start, |at, block| {
        assert!(block.start == at && !block.is_empty(), "{block:?} follows {at}");
        block.end
    });
    assert_eq!(end, all.end);
    blocks
}

#[test]
fn each_item_runs_once_at_any_length() {
    at_each_count(|_| {
        for len in (0..140).chain([255, 256, 257, 1023, 4097, 100_003]) {
            let visits = Visits::new(len);
            for_each(0..len, |index| visits.visit(index));
            visits.assert_each_once();
        }
    });
}

#[test]
fn each_item_runs_once_however_uneven_the_work() {
    property(20, |rng| {
        let len = length(rng, 12);
        let start = rng.usize(..=len);
        let heavy = start..start + rng.usize(..30);
        let visits = Visits::new(len);
        for_each(0..len, |index| {
            spin(if heavy.contains(&index) { 50_000 } else { 0 });
            visits.visit(index);
        });
        visits.assert_each_once();
    });
}

#[test]
fn blocks_cover_any_range() {
    property(40, |rng| {
        let len = length(rng, 20);
        let start = [0, rng.usize(..=usize::MAX - len), usize::MAX - len][rng.usize(..3)];
        blocks(start..start + len, start..start + len);
    });
}

#[test]
fn ranges_may_end_at_the_largest_index() {
    at_each_count(|_| {
        let visits = Visits::new(1000);
        for_each(usize::MAX - 1000..usize::MAX, |index| visits.visit(usize::MAX - 1 - index));
        visits.assert_each_once();
        let visits = Visits::new(1001);
        for_each(usize::MAX - 1000..=usize::MAX, |index| visits.visit(usize::MAX - index));
        visits.assert_each_once();
    });
}

#[test]
fn blocks_cover_the_longest_ranges() {
    at_each_count(|_| {
        for all in [0..usize::MAX, 1..usize::MAX, 0..usize::MAX / 2 + 2, 0..u32::MAX as usize] {
            blocks(all.clone(), all.clone());
            blocks(static_schedule(all.clone()), all.clone());
            blocks(grain(all.clone(), usize::MAX / 3), all.clone());
            let len = parallel::reduce(all.clone(), |block| block.len(), |a, b| a + b);
            assert_eq!(len, Some(all.len()));
        }
    });
}

#[test]
fn slices_and_tuples_stay_in_step() {
    property(20, |rng| {
        let len = length(rng, 15);
        let x: Vec<u32> = (0..len).map(|_| rng.u32(..1000)).collect();
        let (mut y, mut z) = (vec![1; len], vec![0; len].into_boxed_slice());
        for_each((0..len, &x, &mut y), |(index, x, y)| *y += *x as usize + index);
        for_each_block((&y[..], &mut z), |(y, z): (&[usize], &mut [usize])| z.copy_from_slice(y));
        assert!(z.iter().enumerate().all(|(index, z)| *z == 1 + x[index] as usize + index));
    });
}

#[test]
fn chunks_are_those_of_the_standard_library() {
    property(20, |rng| {
        let from: Vec<usize> = (0..length(rng, 14)).collect();
        let size = [1 + length(rng, 8), usize::MAX][usize::from(rng.u8(..8) == 0)];
        let expected: Vec<_> = from.chunks(size).collect();
        assert_eq!(parallel::map(chunks(&from, size), |chunk| chunk), expected);
        let mut to = vec![0; from.len()];
        for_each_block(chunks((&mut to, &from), size), |block| {
            for (to, from) in block {
                to.copy_from_slice(from);
            }
        });
        assert_eq!(to, from);
    });
}

#[test]
fn unequal_lengths_panic_before_any_work() {
    at_each_count(|_| {
        let (ran, mut short) = (Count::default(), [0; 41]);
        assert_panics("[42, 41]", || for_each((0..42, &mut short), |_| _ = ran.add()));
        assert_panics("[0, 41, 41]", || for_each_block((0..0, &short, &short), |_| _ = ran.add()));
        assert_panics("[41, 5]", || parallel::reduce((&short, 0..5), |_| ran.add(), |a, _| a));
        assert_panics("[3, 4]", || parallel::map(chunks((0..3, 0..4), 9), |_| ran.add()));
        assert_eq!(ran.get(), 0);
    });
}

#[test]
fn sizes_of_zero_are_refused() {
    assert_panics("chunk size", || chunks(0..4, 0));
    assert_panics("grain", || grain(0..4, 0));
}

#[test]
fn blocks_start_at_multiples_of_the_grain() {
    property(30, |rng| {
        let (len, size) = (length(rng, 16), 1 + length(rng, 9));
        let dynamic = blocks(grain(0..len, size), 0..len);
        let fixed = blocks(static_schedule(grain(0..len, size)), 0..len);
        assert!(dynamic.iter().chain(&fixed).all(|block| block.start % size == 0));
    });
}

#[test]
fn every_grain_within_a_source_holds() {
    at_each_count(|_| {
        let both = static_schedule((grain(0..1000, 4), grain(0..1000, 6)));
        for_each_block(both, |(a, _)| assert_eq!(a.start % 12, 0));
        let twice = static_schedule(grain(grain(0..1000, 4), 6));
        for_each_block(twice, |block| assert_eq!(block.start % 12, 0));
        for_each_block(static_schedule(chunks(grain(0..1000, 10), 4)), |mut block| {
            assert_eq!(block.next().unwrap().start % 10, 0);
        });
        let huge = (grain(0..9, usize::MAX), grain(0..9, usize::MAX - 1));
        for_each_block(huge, |(a, _)| assert_eq!(a, 0..9));
    });
}

#[test]
fn a_static_schedule_gives_each_thread_one_even_block() {
    property(30, |rng| {
        let len = length(rng, 16);
        let blocks = blocks(static_schedule(0..len), 0..len);
        assert_eq!(blocks.len(), parallel::threads().min(len));
        assert!(blocks.iter().all(|block| block.len().abs_diff(len / blocks.len()) <= 1));
    });
}

#[test]
fn a_loop_uses_every_thread() {
    at_each_count(|threads| {
        // Threads that have just worked, and threads that have gone to sleep.
        for pause in [0, 0, 5, 0, 20] {
            nap(pause);
            let ids = Mutex::new(std::collections::HashSet::new());
            on_every_thread(|| _ = ids.lock().unwrap().insert(std::thread::current().id()));
            assert_eq!(ids.into_inner().unwrap().len(), threads);
        }
    });
}

#[test]
fn many_threads_may_run_loops_at_once() {
    at_each_count(|_| {
        std::thread::scope(|scope| {
            for caller in 0..8 {
                scope.spawn(move || {
                    let mut cells = vec![0; 500 * caller + 3];
                    (0..25).for_each(|_| for_each(&mut cells, |cell| *cell += 1));
                    assert!(cells.iter().all(|cell| *cell == 25));
                });
            }
        });
    });
}

#[test]
fn hot_sections_and_passive_waiting_change_no_result() {
    at_each_count(|_| {
        for policy in [parallel::WaitPolicy::Passive, parallel::WaitPolicy::Adaptive] {
            parallel::set_wait_policy(policy);
            let work = || {
                on_every_thread(assert_loops_work);
                nap(2);
                parallel::hot(assert_loops_work);
                7
            };
            assert_eq!((work(), parallel::hot(work)), (7, 7));
            assert_eq!(payload::<u8, ()>(|| parallel::hot(|| throw(1_u8))), 1);
        }
    });
}

#[test]
fn a_count_past_the_limit_changes_nothing() {
    at_each_count(|threads| {
        let error = parallel::set_threads(parallel::MAX_THREADS + 1).unwrap_err();
        assert!(error.to_string().contains(&parallel::MAX_THREADS.to_string()));
        assert_eq!(parallel::threads(), threads);
    });
}
