//! Sources that users make, honest and not.

use crate::common::*;
use parallel::{Split, chunks, fold, for_each, map, reduce, try_map};
use std::collections::VecDeque;

/// A queue by value, which misreports its length by `lie` and cuts `slip` items off target.
struct Queue<T> {
    items: VecDeque<T>,
    lie: isize,
    slip: usize,
}

impl<T> Queue<T> {
    fn of(items: impl Iterator<Item = T>) -> Self {
        Self { items: items.collect(), lie: 0, slip: 0 }
    }
}

impl<T: Send> Split for Queue<T> {
    type Item = T;

    fn len(&self) -> usize {
        self.items.len().saturating_add_signed(self.lie)
    }

    fn split_at(mut self, index: usize) -> (Self, Self) {
        assert!(0 < index && index < self.len());
        let items = self.items.split_off((index + self.slip).min(self.items.len()));
        (Self { items: self.items, lie: 0, ..self }, Self { items, ..self })
    }

    fn into_items(self) -> impl Iterator<Item = T> {
        self.items.into_iter()
    }
}

#[test]
fn a_source_of_the_users_works_in_every_loop() {
    property(15, |rng| {
        let (len, size) = (length(rng, 12), 1 + length(rng, 6));
        let (queue, all) = (|| Queue::of(0..len), Vec::from_iter(0..len));
        assert_eq!(map(queue(), |item| item), all);
        assert_eq!(try_map(queue(), Ok::<_, ()>).as_ref(), Ok(&all));
        assert_eq!(fold(queue(), || 0, |sum, item| sum + item, |a, b| a + b), all.iter().sum());
        let blocks = reduce(queue(), |block| Vec::from(block.items), |a, b| [a, b].concat());
        assert_eq!(blocks.unwrap_or_default(), all);
        assert!(
            map(chunks(queue(), size), |chunk| Vec::from(chunk.items)).iter().eq(all.chunks(size))
        );
        let visits = Visits::new(len);
        for_each((0..len, queue()), |(index, item)| {
            (assert_eq!(index, item), visits.visit(item)).1
        });
        visits.assert_each_once();
    });
}

#[test]
fn a_source_that_lies_causes_a_panic_and_no_leak() {
    property(20, |rng| {
        let (len, values) = (3 + length(rng, 10), Count::default());
        let lie = [-2, -1, 1, 100][rng.usize(..4)];
        let queue = |lie, slip| Queue { lie, slip, ..Queue::of((0..len).map(|_| values.live())) };
        assert_panics("`Split::", || map(queue(lie, 0), |item| item));
        assert_panics("`Split::", || try_map(queue(lie, 0), Ok::<_, ()>));
        assert_panics("`Split::", || {
            map((0..len.saturating_add_signed(lie), queue(lie, 0)), |pair| pair)
        });
        assert_panics("`Split::", || reduce(queue(0, 1), |block| block, |a, _| a));
        assert_eq!(values.get(), 0);
    });
}
