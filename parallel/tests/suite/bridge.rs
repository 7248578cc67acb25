//! `.in_parallel()` gives what rayon gives, without rayon's global pool.

use crate::common::*;
use parallel::InParallel;
use rayon::iter::Either;
use rayon::prelude::*;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap, LinkedList, VecDeque};

/// Checks every adaptor that is not documented to start the global pool against rayon in `pool`.
fn compare_with_rayon(pool: &rayon::ThreadPool, numbers: &[u32], n: usize) {
    let iter = || numbers.par_iter().copied();
    macro_rules! after {
        ($(|$it:ident| $result:expr;)*) => {$(
            let ours = { let $it = iter().in_parallel(); $result };
            let theirs = pool.install(|| { let $it = iter(); $result });
            assert!(ours == theirs, "{}", stringify!($result));
        )*};
    }
    macro_rules! before {
        ($($indexed:expr;)*) => {$(
            let ours: Vec<_> = $indexed.in_parallel().collect();
            assert!(ours == pool.install(|| $indexed.collect::<Vec<_>>()), "{}", stringify!($indexed));
        )*};
    }
    let (odd, rare) = (|x: &u32| x % 2 == 1, |x: &u32| x.is_multiple_of(97));
    let small = |x: u32| (x < 999).then_some(x);
    after! {
        |it| it.map(|x| x + 1).update(|x| *x *= 2).inspect(|_| ()).collect::<Vec<_>>();
        |it| it.map_with(1, |one, x| x + *one).map_init(|| 2, |two, x| x * *two).sum::<u32>();
        |it| it.filter(odd).filter_map(small).collect::<Vec<_>>();
        |it| it.flat_map_iter(|x| 0..x % 3).map(|x| [x; 2]).flatten_iter().collect::<Vec<_>>();
        |it| it.fold(String::new, |text, x| text + &x.to_string()).reduce(String::new, |a, b| a + &b);
        |it| it.fold_with(0, |a, b| a ^ b).reduce_with(|a, b| a ^ b).unwrap_or(0);
        |it| it.try_fold(|| 0, |a, x| Some(a + small(x)?)).try_reduce(|| 0, |a, b| Some(a + b));
        |it| it.try_fold_with(0, |a, x| Some(a + x)).try_reduce_with(|a, b| Some(a + b)).flatten().unwrap_or(0);
        |it| (it.clone().count(), it.clone().min(), it.clone().max(), it.map(|x| x.min(1)).product::<u32>());
        |it| (it.clone().min_by_key(|x| x % 7), it.clone().max_by_key(|x| x % 7));
        |it| (it.clone().min_by(Ord::cmp), it.max_by(Ord::cmp));
        |it| (it.clone().find_first(rare), it.clone().find_last(rare), it.find_any(rare).is_some());
        |it| (it.clone().find_map_first(small), it.clone().find_map_last(small), it.find_map_any(small).is_some());
        |it| (it.clone().any(|x| rare(&x)), it.all(|x| x < 999));
        |it| it.try_for_each(|x| small(x).map(drop));
        |it| it.try_for_each_with((), |(), x| small(x).map(drop));
        |it| it.try_for_each_init(|| (), |(), x| small(x).map(drop));
        |it| { let count = Count::default(); it.for_each(|_| _ = count.add()); count.get() };
        |it| { let count = Count::default(); it.for_each_with(&count, |count, _| _ = count.add()); count.get() };
        |it| { let count = Count::default(); it.for_each_init(|| &count, |count, _| _ = count.add()); count.get() };
        |it| it.map(Some).while_some().panic_fuse().intersperse(7).collect::<Vec<_>>();
        |it| it.intersperse(7).collect::<Vec<_>>();
        |it| (it.clone().take_any(n).count(), it.skip_any(n).count());
        |it| it.take_any_while(|_| true).skip_any_while(|_| false).count();
        |it| it.map(|x| (x, x + 1)).unzip::<_, _, Vec<_>, VecDeque<_>>();
        |it| it.partition::<Vec<_>, LinkedList<_>, _>(odd);
        |it| it.partition_map::<Vec<_>, BTreeSet<_>, _, _, _>(|x| if odd(&x) { Either::Left(x) } else { Either::Right(x) });
        |it| it.collect_vec_list().into_iter().flatten().collect::<Vec<_>>();
        |it| it.map(small).collect::<Option<Box<[_]>>>();
        |it| it.map(|x| small(x).ok_or(())).collect::<Result<Vec<_>, _>>();
        |it| it.map(|x| (x % 9, x)).collect::<HashMap<_, _>>();
        |it| it.map(|x| (x % 9, x)).collect::<BTreeMap<_, _>>();
        |it| it.map(|x| x.to_string()).collect::<String>();
        |it| it.collect::<BinaryHeap<_>>().into_sorted_vec();
        |it| { let mut all = vec![1]; all.par_extend(it); all };
    }
    before! {
        numbers.par_iter().cloned().enumerate().rev().map(|(index, x)| index as u32 + x);
        iter().zip(0..n).take(n / 2).step_by(3);
        iter().zip_eq(iter()).update(|pair| pair.0 += 1).inspect(|_| ()).panic_fuse();
        iter().chain(iter());
        iter().interleave(0..n as u32);
        iter().interleave_shortest(0..n as u32);
        iter().chunks(n + 1);
        iter().fold_chunks(n + 1, || 0, |a, b| a + b).fold_chunks_with(2, 0, |a, b| a + b);
        iter().map_with(1, |one, x| x + *one).map_init(|| 2, |two, x| x * *two);
        iter().with_min_len(n).with_max_len(n / 2);
        iter().rev().take(numbers.len().saturating_sub(n)).rev();
        (numbers, numbers.to_vec(), 0..n).into_par_iter();
        numbers.par_chunks(n + 1).zip(numbers.par_rchunks_exact(3)).zip(numbers.par_windows(2));
        rayon::iter::repeat_n(1, n).chain(rayon::iter::once(2)).chain(rayon::iter::empty());
        numbers.iter().collect::<VecDeque<_>>().into_par_iter();
        numbers.to_vec().par_drain(..);
    }
    // rayon itself loses separators when it cuts this finely.
    let spaced: Vec<_> = iter().intersperse(0).in_parallel().collect();
    assert!(spaced.into_iter().eq(numbers.iter().flat_map(|&x| [0, x]).skip(1)));
    let nested = iter().take(50).in_parallel().flat_map(|x| (0..x).into_par_iter().in_parallel());
    assert_eq!(nested.count(), numbers.iter().take(50).sum::<u32>() as usize);
}

#[test]
fn adaptors_give_rayons_results_and_leave_its_global_pool_alone() {
    let compare = |threads| {
        let mut rng = fastrand::Rng::with_seed(threads as u64);
        let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
        for len in [0, 1, length(&mut rng, 6), length(&mut rng, 10), 2500] {
            let numbers: Vec<u32> = (0..len).map(|_| rng.u32(..1000)).collect();
            compare_with_rayon(&pool, &numbers, rng.usize(..=len));
        }
    };
    alone(|| {
        for_each_count(compare);
        assert!(!global_pool_was_started());
    });
}

/// One test for each adaptor that is documented to start the global pool.
macro_rules! starts_the_global_pool {
    ($($name:ident: $iterator:expr;)*) => {$(
        #[test]
        fn $name() {
            alone(|| {
                assert_eq!($iterator.count(), 4);
                assert!(global_pool_was_started());
            });
        }
    )*};
}

starts_the_global_pool! {
    flat_map_after_it_uses_rayon: [0, 2].par_iter().in_parallel().flat_map(|_| 0..2);
    flatten_after_it_uses_rayon: [0..1, 0..3].into_par_iter().in_parallel().flatten();
    chain_after_it_uses_rayon: (0..2).into_par_iter().in_parallel().chain(0..2);
    skip_before_it_uses_rayon: (0..5).into_par_iter().skip(1).in_parallel();
}

#[test]
fn it_runs_on_every_thread_and_counts_as_a_loop_body() {
    at_each_count(|threads| {
        let meeting = Meeting::of(threads);
        (0..threads).into_par_iter().with_max_len(1).in_parallel().for_each(|_| {
            meeting.attend();
            assert!(parallel::ExecutorManager::shared().blocking_terminate().is_err());
        });
    });
}

#[test]
fn a_sum_of_floats_has_the_same_bits_everywhere() {
    at_each_count(|_| {
        for numbers in [5, 1000, 4097, 100_003].map(crate::reductions::floats) {
            let sum: f32 = numbers.par_iter().in_parallel().sum();
            let reduced = parallel::reduce(&numbers, |block| block.iter().sum(), |a: f32, b| a + b);
            assert_eq!(Some(sum.to_bits()), reduced.map(f32::to_bits));
        }
    });
}

#[test]
fn a_panic_or_an_early_exit_drops_each_item_once() {
    property(15, |rng| {
        let (len, values) = (1 + length(rng, 12), Count::default());
        let (bad, items) =
            (rng.usize(..len), || vec![values.live(); len].into_par_iter().enumerate());
        let check = |(index, item): (usize, Live)| if index == bad { throw(index) } else { item };
        assert_eq!(
            payload::<usize, _>(|| items().in_parallel().map(check).collect::<Vec<_>>()),
            bad
        );
        assert!(items().in_parallel().any(|(index, _)| index == bad));
        assert_eq!(values.get(), 0);
    });
}

#[test]
fn pieces_keep_to_the_lengths_asked_for() {
    property(20, |rng| {
        let (len, bound) = (1 + length(rng, 12), 1 + length(rng, 7));
        let items = || (0..len).into_par_iter();
        let count = |count, _| count + 1;
        let long: Vec<usize> =
            items().with_min_len(bound).in_parallel().fold(|| 0, count).collect();
        let short: Vec<usize> =
            items().with_max_len(bound).in_parallel().fold(|| 0, count).collect();
        assert!(
            long.iter().all(|&piece| piece >= bound.min(len))
                && short.iter().all(|&piece| piece <= bound)
        );
        assert_eq!((long.iter().sum(), short.iter().sum()), (len, len));
    });
}

/// indicatif finishes a bar as soon as the iterator of any piece is asked for an item past its end.
#[test]
fn a_progress_bar_counts_each_item_once_on_either_side_of_it() {
    use indicatif::{ParallelProgressIterator, ProgressBar, ProgressDrawTarget};
    at_each_count(|_| {
        let bar = || ProgressBar::with_draw_target(Some(1000), ProgressDrawTarget::hidden());
        let (before, after, items) = (bar(), bar(), || (0..1000).into_par_iter());
        items()
            .progress_with(before.clone())
            .in_parallel()
            .for_each(|_| assert!(!before.is_finished()));
        items()
            .in_parallel()
            .progress_with(after.clone())
            .for_each(|_| assert!(!after.is_finished()));
        assert_eq!((before.position(), after.position()), (1000, 1000));
    });
}

#[test]
fn the_adaptors_of_ndarray_and_indicatif_work() {
    use indicatif::{ParallelProgressIterator, ProgressBar};
    alone(|| {
        let (mut table, bar) = (ndarray::Array2::<usize>::ones((50, 8)), ProgressBar::hidden());
        let rows = table.outer_iter_mut().into_par_iter().enumerate();
        rows.progress_with(bar.clone()).in_parallel().for_each(|(index, mut row)| row *= index);
        assert_eq!((table.sum(), bar.position()), (9800, 50));
        assert!(!global_pool_was_started());
    });
}
