//! Vectors by value, `try_map`, a type of our own, arrays and pipelines, beside rayon.

mod common;

use std::collections::VecDeque;
use std::hint::black_box;

use common::compare;
use criterion::Criterion;
use ndarray::{Array2, Array3, Zip, s};
use rayon::prelude::*;

fn main() {
    common::run(200, &[vectors, own_type, arrays, pipeline]);
}

fn vectors(criterion: &mut Criterion) {
    for len in [100, 500_000] {
        let mut words: Vec<String> = (0..len).map(|number| number.to_string()).collect();
        compare!(criterion, format!("try_map {len}"),
            "rayon" => words.par_iter().map(|word| word.parse()).collect::<Result<Vec<u32>, _>>(),
            "parallel" => parallel::try_map(&words, |word| word.parse::<u32>()),
        );
        let change = |mut word: String| {
            word.make_ascii_uppercase();
            word
        };
        compare!(criterion, format!("map by value {len}"),
            "rayon" => words = std::mem::take(&mut words).into_par_iter().map(change).collect(),
            "parallel" => words = parallel::map(std::mem::take(&mut words), change),
        );
    }
}

/// The two halves of a `VecDeque`.
struct Ring<'a>(&'a mut [f32], &'a mut [f32]);

impl<'a> parallel::Split for Ring<'a> {
    type Item = &'a mut f32;

    fn len(&self) -> usize {
        self.0.len() + self.1.len()
    }

    fn split_at(self, index: usize) -> (Self, Self) {
        let in_front = index.min(self.0.len());
        let (front, back) = (self.0.split_at_mut(in_front), self.1.split_at_mut(index - in_front));
        (Ring(front.0, back.0), Ring(front.1, back.1))
    }

    fn into_items(self) -> impl Iterator<Item = Self::Item> {
        self.0.iter_mut().chain(self.1)
    }
}

fn own_type(criterion: &mut Criterion) {
    for len in [1000, 50_000, 2_000_000] {
        let mut queue = VecDeque::from(vec![2.0_f32; len]);
        queue.rotate_left(len / 3);
        let step = |item: &mut f32| *item = item.sqrt() + 1.0;
        compare!(criterion, format!("VecDeque {len}"),
            "rayon" => queue.par_iter_mut().for_each(step),
            "parallel" => {
                let (front, back) = queue.as_mut_slices();
                parallel::for_each(Ring(front, back), step)
            },
        );
    }
}

fn arrays(criterion: &mut Criterion) {
    for side in [16, 200, 1500] {
        macro_rules! both {
            ($name:literal, $to:expr, $from:expr, |$a:pat_param, $b:pat_param| $body:expr) => {
                compare!(criterion, format!("ndarray {} {side}", $name),
                    "Zip" => Zip::from($to).and($from).par_for_each(|$a, $b| $body),
                    "parallel" => parallel::for_each(($to, $from), |($a, $b)| $body),
                )
            };
        }
        let (mut a, b) = (Array2::<f32>::zeros((side, side)), Array2::<f32>::ones((side, side)));
        both!("contiguous", a.view_mut(), b.view(), |a, b| *a += b);
        both!("column-major", a.view_mut().reversed_axes(), b.t(), |a, b| *a += b);
        both!("transpose", a.view_mut(), b.t(), |a, b| *a = *b);
        both!("rows", a.rows_mut(), b.rows(), |mut a, b| a += &b);
        let (mut a, b) =
            (Array3::<f32>::zeros((side, side, 4)), Array3::<f32>::ones((side, side, 4)));
        both!("3 of 4 channels", a.slice_mut(s![.., .., ..3]), b.slice(s![.., .., 1..]), |a, b| {
            *a += b
        });
        both!("pixels", a.rows_mut(), b.rows(), |mut a, b| a[0] += b[1]);
    }
}

/// Not inlined, since two copies of this loop can differ by a third in speed. A step takes 0.3 to 1 ns.
#[inline(never)]
fn scramble(item: u64, steps: u32) -> u64 {
    (0..steps).fold(item, |x, _| black_box(x.wrapping_mul(3)))
}

/// `par_bridge` does less than the pipeline: it keeps no order.
fn pipeline(criterion: &mut Criterion) {
    for (len, steps) in [(10, 1000), (100_000, 100), (20_000, 1000), (5000, 3000), (20, 1_000_000)]
    {
        let work = |item: u64| scramble(item, steps);
        compare!(criterion, format!("pipeline of {len} with {steps} steps"),
            "par_bridge" => (0..len).par_bridge().for_each(|item| _ = black_box(work(item))),
            "parallel" => parallel::pipeline(0..len, work, |output| _ = black_box(output)),
        );
    }
}
