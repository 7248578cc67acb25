//! Integer ranges, steps, index spaces, rows and tiles.

use crate::common::*;
use parallel::{Source, find_first, for_each, grid, map, rows_mut, tiles, tiles_mut};
use std::fmt::Debug;

/// Checks the items of `source`, taken one by one and from blocks in both ways of iterating.
#[track_caller]
fn assert_yields<T: Send + Debug + PartialEq>(
    source: impl Source<Item = T, Block: Iterator<Item = T>> + Clone,
    expected: impl Iterator<Item = T>,
) {
    let expected: Vec<T> = expected.collect();
    assert_eq!(map(source.clone(), |item| item), expected);
    let items = parallel::reduce(
        source,
        |mut block| {
            let len = block.size_hint().0;
            let mut items: Vec<T> = (0..len / 2).map_while(|_| block.next()).collect();
            block.for_each(|item| items.push(item));
            assert_eq!(items.len(), len);
            items
        },
        |a, b| a.into_iter().chain(b).collect(),
    );
    assert_eq!(items.unwrap_or_default(), expected);
}

#[test]
fn ranges_and_steps_of_every_integer_type_match_the_standard_library() {
    property(6, |rng| {
        macro_rules! check {
            ($($ty:ident)*) => {$(
                let start = [$ty::MIN, rng.$ty(..), $ty::MAX - 100][rng.usize(..3)];
                let end = start.saturating_add(rng.$ty(0..=127)).saturating_add(rng.$ty(0..=127));
                let step = 1 + length(rng, 6);
                for (start, end) in [(start, end), (end, start)] {
                    assert_yields(start..end, start..end);
                    assert_yields(start..=end, start..=end);
                    assert_yields((start..end).step_by(step), (start..end).step_by(step));
                    assert_yields((start..=end).step_by(step), (start..=end).step_by(step));
                }
            )*};
        }
        check!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);
    });
}

#[test]
fn ranges_may_span_their_whole_type_or_be_partly_used() {
    fn same<I: Source<Item = T, Block: Iterator<Item = T>> + Iterator<Item = T> + Clone, T>(
        mut items: I,
    ) where
        T: Send + Debug + PartialEq,
    {
        for _ in 0..3 {
            assert_yields(items.clone(), items.clone());
            items.next();
        }
    }
    at_each_count(|_| {
        same(i8::MIN..=i8::MAX);
        same(255..=u8::MAX);
        same((i8::MIN..=i8::MAX).step_by(200));
        same((0..=usize::MAX).step_by(usize::MAX / 16));
        same((isize::MIN..isize::MAX).step_by(usize::MAX / 5));
        same(grid([3, 4, 5]));
        same(tiles([10, 7], [3, 2]));
    });
}

#[test]
fn sizes_that_overflow_are_refused() {
    alone(|| {
        assert_panics("usize::MAX", || for_each(0..=usize::MAX, |_| unreachable!()));
        assert_panics("usize::MAX", || for_each(i128::MIN..=i128::MAX, |_| unreachable!()));
        assert_panics("usize::MAX", || for_each((0..=usize::MAX).step_by(1), |_| unreachable!()));
        assert_panics("usize::MAX", || for_each((0..u128::MAX).step_by(2), |_| unreachable!()));
        assert_panics("usize::MAX", || grid([usize::MAX / 2 + 1, 2]));
        assert_panics("usize::MAX", || tiles([usize::MAX; 2], [usize::MAX; 2]));
        assert_panics("a side of 0", || tiles([4, 4], [1, 0]));
        assert_eq!(grid([usize::MAX, usize::MAX, 0]).len(), 0);
        assert_eq!(find_first(grid([3, usize::MAX / 3]), |[_, j]| (j == 9).then_some(j)), Some(9));
    });
}

fn check_space<const N: usize>(rng: &mut fastrand::Rng) {
    let shape = [(); N].map(|()| rng.usize(..=[60, 14, 7, 5, 4][N - 2]));
    let len = shape.iter().product();
    let flatten = |at: [usize; N]| (0..N).fold(0, |flat, axis| flat * shape[axis] + at[axis]);
    let unflatten = |flat: usize| {
        std::array::from_fn(|axis| flat / shape[axis + 1..].iter().product::<usize>() % shape[axis])
    };
    assert_yields(grid(shape), (0..len).map(unflatten));

    let tile = [(); N].map(|()| [1, 2, 3, 8, usize::MAX][rng.usize(..5)]);
    let visits = Visits::new(len);
    for_each(tiles(shape, tile), |ranges| {
        for (axis, range) in ranges.iter().enumerate() {
            assert_eq!(range.start % tile[axis], 0);
            assert_eq!(range.len(), tile[axis].min(shape[axis] - range.start));
        }
        for offset in grid(ranges.clone().map(|range| range.len())) {
            visits.visit(flatten(std::array::from_fn(|axis| ranges[axis].start + offset[axis])));
        }
    });
    visits.assert_each_once();
}

#[test]
fn spaces_of_two_to_six_dimensions_are_covered_by_element_and_by_tile() {
    property(10, |rng| {
        check_space::<2>(rng);
        check_space::<3>(rng);
        check_space::<4>(rng);
        check_space::<5>(rng);
        check_space::<6>(rng);
    });
}

#[test]
fn rows_and_tiles_reach_each_item_once_and_no_padding() {
    property(30, |rng| {
        let [height, width] = [length(rng, 7), length(rng, 7)];
        let stride = width + length(rng, 3);
        // The last row needs no padding.
        let len = (height * stride).saturating_sub(stride - width);
        let mut expected = vec![0; len];
        grid([height, width]).for_each(|[y, x]| expected[y * stride + x] = 1000 * y + x + 1);

        let mut buffer = vec![0; len];
        for_each((0..height, rows_mut(&mut buffer, [height, width], stride)), |(y, row)| {
            row.iter_mut().zip(0..).for_each(|(cell, x)| *cell += 1000 * y + x + 1);
        });
        assert_eq!(buffer, expected);

        let mut buffer = vec![0; len];
        let tile = [1 + length(rng, 5), 1 + length(rng, 5)];
        for_each(tiles_mut(&mut buffer, [height, width], stride, tile), |mut tile| {
            let (rows, columns) = (tile.rows(), tile.columns());
            for (row, y) in tile.rows_mut().zip(rows.clone()) {
                row.iter_mut().for_each(|cell| *cell += 1000 * y);
            }
            for y in rows {
                tile.row_mut(y)
                    .iter_mut()
                    .zip(columns.clone())
                    .for_each(|(cell, x)| *cell += x + 1);
            }
        });
        assert_eq!(buffer, expected);
    });
}

#[test]
fn a_tuple_may_have_eight_members() {
    alone(|| {
        let (shared, mut out) = ([5; 6], [0; 6]);
        let all = (0..6, 1..=6, &shared, grid([2, 3]), 2..8, 3..9, (0..12).step_by(2), &mut out);
        for_each(all, |(a, b, c, [d, _], e, f, g, out)| *out = a + b + c + d + e + f + g);
        assert_eq!(out, [11, 17, 23, 30, 36, 42]);
    });
}
