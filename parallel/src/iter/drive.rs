//! Drives one of rayon's indexed iterators into a consumer, on our threads.
//!
//! It is split into the leaves that `reduce` has, so sums of floats come out the same everywhere.

use crate::join;
use parallel_core::{Leaves, busy};
use rayon::iter::IndexedParallelIterator;
use rayon::iter::plumbing::{Consumer, Folder, Producer, ProducerCallback, Reducer};
use std::mem::needs_drop;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A result that owns memory, as in `collect` and `fold`, costs allocations at each leaf. With 512
/// leaves, filtering two million integers takes half as long again as with this many.
const MOST_OWNING_LEAVES: usize = 128;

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
        let (mut leaves, shortest) = (Leaves::new(len, 0), producer.min_len().max(1));
        if needs_drop::<C::Result>() {
            leaves.size = leaves.size.max(len.div_ceil(MOST_OWNING_LEAVES));
        }
        leaves.size = leaves.size.min(producer.max_len()).max(shortest);
        // Items that are too few for a leaf of their own go to the last.
        let count = len / leaves.size + usize::from(len % leaves.size >= shortest);
        let tree = Tree { size: leaves.size, panicked: AtomicBool::new(false) };
        busy(|| tree.node(0..count, len, producer, consumer))
    }
}

struct Tree {
    /// The items in each leaf but the last.
    size: usize,
    /// Only stops the others early.
    panicked: AtomicBool,
}

impl Tree {
    /// The result of the leaves `node`, which have `len` items.
    fn node<P: Producer, C: Consumer<P::Item>>(
        &self,
        node: Range<usize>,
        len: usize,
        producer: P,
        consumer: C,
    ) -> C::Result {
        if consumer.full() || self.panicked.load(Relaxed) {
            return consumer.into_folder().complete();
        }
        if node.len() <= 1 {
            let on_panic = SetOnDrop(&self.panicked);
            // Not `fold_with`: that of rayon's `intersperse` loses a separator that ends a piece.
            let (folder, items) = (consumer.into_folder(), producer.into_iter());
            // An iterator that holds a progress bar finishes it, for all pieces, when asked for an
            // item past its end. Counting costs a cheap loop a quarter, so the others are spared.
            let folder = match needs_drop::<P::IntoIter>() {
                true => folder.consume_iter(items.take(len)),
                false => folder.consume_iter(items),
            };
            let result = folder.complete();
            std::mem::forget(on_panic);
            return result;
        }
        let [left, right] = Leaves::children(node);
        let middle = left.len() * self.size;
        let (left_producer, right_producer) = producer.split_at(middle);
        let (left_consumer, right_consumer, reducer) = consumer.split_at(middle);
        let (left, right) = join(
            || self.node(left, middle, left_producer, left_consumer),
            || self.node(right, len - middle, right_producer, right_consumer),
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
