//! `ndarray`'s views as sources give what its own iterators give.

use crate::common::*;
use ndarray::{
    Array, Array2, ArrayD, ArrayViewMut, Axis, Dimension, Ix0, Ix1, Ix2, Ix3, Ix4, IxDyn, Slice,
};
use parallel::{chunks, find_first, for_each, map, reduce};

fn shape<D: Dimension>(rng: &mut fastrand::Rng) -> D {
    let mut shape = D::zeros(D::NDIM.unwrap_or_else(|| rng.usize(..6)));
    let longest = [0, 300, 30, 9, 5, 4][shape.ndim()];
    for axis in 0..shape.ndim() {
        shape[axis] = if rng.u8(..20) == 0 { 0 } else { rng.usize(1..=longest) };
    }
    shape
}

/// Calls `test` with a view of this shape, whose axes are permuted, reversed, padded and stepped
/// at random, and checks that nothing around it changes. Its elements are all different.
fn with_view<D: Dimension>(
    rng: &mut fastrand::Rng,
    shape: &D,
    test: impl FnOnce(ArrayViewMut<'_, i32, D>),
) {
    let mut order = Vec::from_iter(0..shape.ndim());
    match rng.u8(..3) {
        0 => rng.shuffle(&mut order),
        1 => order.reverse(),
        _ => {}
    }
    let plain = rng.bool();
    let mut pick = |choices: [isize; 4]| if plain { choices[0] } else { choices[rng.usize(..4)] };
    let forms: Vec<_> =
        order.iter().map(|_| (pick([1, 1, -1, 2]), pick([0, 0, 1, 2]) as usize)).collect();
    let mut outer = vec![0; order.len()];
    for (axis, (step, padding)) in forms.iter().enumerate() {
        outer[order[axis]] = shape[axis] * step.unsigned_abs() + padding;
    }
    let mut buffer = ArrayD::from_elem(outer, -1);
    let mut view = buffer.view_mut().permuted_axes(order);
    view.slice_each_axis_inplace(|axis| {
        let (step, padding) = forms[axis.axis.index()];
        Slice::new(padding as isize, None, step)
    });
    view.iter_mut().zip(0..).for_each(|(element, number)| *element = number);
    test(view.into_dimensionality().unwrap());
    assert_eq!(
        buffer.iter().filter(|element| **element == -1).count(),
        buffer.len() - shape.size()
    );
}

fn check_elements<D: Dimension>(rng: &mut fastrand::Rng) {
    let shape = shape::<D>(rng);
    let (all, size) = (Vec::from_iter(0..shape.size() as i32), 1 + length(rng, 5));
    with_view(&mut rng.fork(), &shape, |mut a| {
        assert_eq!(map(a.view(), |x| *x), all);
        assert_eq!(map(chunks(&a, size), |chunk| chunk.copied().collect::<Vec<_>>()).concat(), all);
        let blocks = reduce(&a, |block| block.copied().collect::<Vec<_>>(), |a, b| [a, b].concat());
        assert_eq!(blocks.unwrap_or_default(), all);
        assert_eq!(find_first((&a, &all), |(a, b)| (a != b).then_some(())), None);
        for_each((all.clone(), &mut a), |(number, a)| *a += number);
        with_view(rng, &shape, |mut b| {
            for_each((a.view_mut(), &b), |(a, b)| *a += b);
            for_each(&mut b, |b| *b *= 3);
            assert!(a == b && a.iter().zip(&all).all(|(a, number)| *a == 3 * number));
        });
    });
}

#[test]
fn elements_come_in_logical_order_at_any_strides() {
    property(8, |rng| {
        check_elements::<Ix0>(rng);
        check_elements::<Ix1>(rng);
        check_elements::<Ix2>(rng);
        check_elements::<Ix4>(rng);
        check_elements::<IxDyn>(rng);
    });
}

fn check_subviews<D: ndarray::RemoveAxis>(rng: &mut fastrand::Rng) {
    let shape = shape::<D>(rng);
    if shape.ndim() == 0 {
        return;
    }
    let axis = Axis(rng.usize(..shape.ndim()));
    with_view(&mut rng.fork(), &shape, |mut a| {
        assert!(map(a.lanes(axis), |lane| lane).into_iter().eq(a.lanes(axis)));
        assert!(map(a.axis_iter(axis), |slice| slice).into_iter().eq(a.axis_iter(axis)));
        let mut sums = Array::zeros(shape.remove_axis(axis));
        for_each((&mut sums, a.lanes(axis)), |(sum, lane)| *sum = lane.sum());
        assert_eq!(sums, a.sum_axis(axis));
        with_view(rng, &shape, |mut b| {
            for_each((a.lanes_mut(axis), b.lanes(axis)), |(mut a, b)| a += &b);
            for_each(b.axis_iter_mut(axis), |mut b| b *= 2);
            assert_eq!(a, b);
        });
    });
}

#[test]
fn lanes_and_slices_along_an_axis_are_those_of_ndarray() {
    property(12, |rng| {
        check_subviews::<Ix1>(rng);
        check_subviews::<Ix2>(rng);
        check_subviews::<Ix3>(rng);
        check_subviews::<IxDyn>(rng);
    });
}

#[test]
fn broadcast_zero_sized_and_partly_used_sources_work() {
    at_each_count(|_| {
        let (row, mut table) = (ndarray::arr1(&[1, 2, 3]), Array2::zeros((40, 3)));
        for_each((&mut table, row.broadcast((40, 3)).unwrap()), |(cell, x)| *cell = *x);
        assert_eq!(map(table.rows(), |row| row.sum()), [6; 40]);
        let mut rows = table.outer_iter_mut();
        rows.next();
        rows.next_back();
        for_each(rows, |mut row| row.fill(0));
        assert_eq!(table.sum(), 12);
        let nothing = Array2::from_elem((5, 7), ());
        assert_eq!(
            (map(nothing.t(), |_| 1), map(nothing.columns(), |lane| lane.len())),
            (vec![1; 35], vec![5; 7])
        );
    });
}

#[test]
fn shapes_that_differ_panic_before_any_work() {
    at_each_count(|_| {
        let (a, ran) = (Array2::<u8>::zeros((2, 3)), Count::default());
        assert_panics("[2, 3] and [3, 2]", || for_each((&a, a.t()), |_| _ = ran.add()));
        assert_panics("[3, 2] and [2, 3]", || {
            map(((0..6, a.t()), parallel::grain(&a, 2)), |_| ran.add())
        });
        assert_panics("[2] and [3]", || for_each((a.rows(), a.columns()), |_| _ = ran.add()));
        assert_panics("[6, 5]", || for_each((&a, 0..5), |_| _ = ran.add()));
        assert_eq!(ran.get(), 0);
    });
}
