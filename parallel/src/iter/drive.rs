//! Drives one of rayon's indexed iterators into a consumer, on our threads.
//!
//! The splits depend on the length alone, so sums of floats come out the same everywhere.

use crate::join;
use parallel_core::busy;
use rayon::iter::IndexedParallelIterator;
use rayon::iter::plumbing::{Consumer, Folder, Producer, ProducerCallback, Reducer};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Each leaf may allocate, as in `fold` and `collect`, so there are fewer than in a reduction.
const FEWEST_LEAVES: usize = 16;
const MOST_LEAVES: usize = 128;

/// Feeds every item of `iterator` to `consumer`.
pub(super) fn drive<I: IndexedParallelIterator, C: Consumer<I::Item>>(
    iterator: I,
    consumer: C,
) -> C::Result {
    let len = iterator.len();
    iterator.with_producer(Start(len, consumer))
}

struct Start<C>(usize, C);

impl<T, C: Consumer<T>> ProducerCallback<T> for Start<C> {
    type Output = C::Result;

    fn callback<P: Producer<Item = T>>(self, producer: P) -> C::Result {
        let Self(len, consumer) = self;
        let splits = Splits {
            longest: len
                .div_ceil((len.isqrt() / 4).clamp(FEWEST_LEAVES, MOST_LEAVES))
                .min(producer.max_len()),
            shortest: producer.min_len().max(1),
            panicked: AtomicBool::new(false),
        };
        busy(|| splits.run(len, producer, consumer))
    }
}

struct Splits {
    longest: usize,
    shortest: usize,
    /// Only stops the others early.
    panicked: AtomicBool,
}

impl Splits {
    fn run<P: Producer, C: Consumer<P::Item>>(
        &self,
        len: usize,
        producer: P,
        consumer: C,
    ) -> C::Result {
        let half = len / 2;
        if consumer.full() || self.panicked.load(Relaxed) {
            return consumer.into_folder().complete();
        }
        if len <= self.longest || half < self.shortest {
            let on_panic = SetOnDrop(&self.panicked);
            // Not `fold_with`: that of rayon's `intersperse` loses a separator that ends a piece.
            let result = consumer.into_folder().consume_iter(producer.into_iter()).complete();
            std::mem::forget(on_panic);
            return result;
        }
        let (left_producer, right_producer) = producer.split_at(half);
        let (left_consumer, right_consumer, reducer) = consumer.split_at(half);
        let (left, right) = join(
            || self.run(half, left_producer, left_consumer),
            || self.run(len - half, right_producer, right_consumer),
        );
        reducer.reduce(left, right)
    }
}

struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}
