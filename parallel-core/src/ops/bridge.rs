//! Drives one of rayon's indexed iterators into a consumer, on our threads.
//!
//! The splits depend on the length alone, so sums of floats come out the same everywhere.

use crate::backend::Backend;
use crate::engine::{busy, join_sized};
use crate::sync::AtomicBool;
use crate::unwind::Defer;
use rayon::iter::IndexedParallelIterator;
use rayon::iter::plumbing::{Consumer, Folder, Producer, ProducerCallback, Reducer};
use std::marker::PhantomData;
use std::sync::atomic::Ordering::Relaxed;

/// Each leaf may allocate, as in `fold` and `collect`, so there are fewer than in a reduction.
const FEWEST_LEAVES: usize = 16;
const MOST_LEAVES: usize = 128;

/// Feeds every item of `iterator` to `consumer`.
pub fn drive<B: Backend, I: IndexedParallelIterator, C: Consumer<I::Item>>(
    iterator: I,
    consumer: C,
) -> C::Result {
    let len = iterator.len();
    iterator.with_producer(Start::<B, C>(len, consumer, PhantomData))
}

struct Start<B, C>(usize, C, PhantomData<B>);

impl<B: Backend, T, C: Consumer<T>> ProducerCallback<T> for Start<B, C> {
    type Output = C::Result;

    fn callback<P: Producer<Item = T>>(self, producer: P) -> C::Result {
        let Self(len, consumer, _) = self;
        let splits = Splits {
            longest: len
                .div_ceil((len.isqrt() / 4).clamp(FEWEST_LEAVES, MOST_LEAVES))
                .min(producer.max_len()),
            shortest: producer.min_len().max(1),
            panicked: AtomicBool::new(false),
        };
        busy(|| splits.run::<B, P, C>(len, producer, consumer))
    }
}

struct Splits {
    longest: usize,
    shortest: usize,
    /// Only stops the others early.
    panicked: AtomicBool,
}

impl Splits {
    fn run<B: Backend, P: Producer, C: Consumer<P::Item>>(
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
            let on_panic = Defer(|| self.panicked.store(true, Relaxed));
            // Not `fold_with`: that of rayon's `intersperse` loses a separator that ends a piece.
            let result = consumer.into_folder().consume_iter(producer.into_iter()).complete();
            std::mem::forget(on_panic);
            return result;
        }
        let (left_producer, right_producer) = producer.split_at(half);
        let (left_consumer, right_consumer, reducer) = consumer.split_at(half);
        let (left, right) = join_sized::<B, _, _>(
            len,
            || self.run::<B, P, C>(half, left_producer, left_consumer),
            || self.run::<B, P, C>(len - half, right_producer, right_consumer),
        );
        reducer.reduce(left, right)
    }
}
