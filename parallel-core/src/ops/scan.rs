//! Prefix sums in place, over leaves that the length and the grain alone decide.
//!
//! One pass totals each leaf, the caller accumulates the totals, and a second pass scans each leaf
//! from the total of those before it.

use super::{Leaves, for_each, map};
use crate::backend::Backend;
use crate::sched::busy;
use crate::source::{Parts, Seal, Source, chunks};

/// Shorter leaves do not repay the second pass, unless a grain says that items are expensive.
const SHORTEST_LEAF: usize = 4096;

/// Replaces each item by the combination of all up to and including it.
pub fn inclusive_scan<'a, B: Backend, T: Clone + Send + 'a>(
    source: impl Source<Block = &'a mut [T]>,
    combine: impl Fn(&T, &T) -> T + Sync,
) {
    scan::<B, T, _>(source, None, &combine, |leaf, before| {
        let Some((first, rest)) = leaf.split_first_mut() else { return };
        if let Some(before) = before {
            *first = combine(&before, first);
        }
        let mut total = first.clone();
        for item in rest {
            total = combine(&total, item);
            item.clone_from(&total);
        }
    });
}

/// Replaces each item by the combination of `first` and all before it. Returns that of them all.
pub fn exclusive_scan<'a, B: Backend, T: Clone + Send + 'a>(
    source: impl Source<Block = &'a mut [T]>,
    first: T,
    combine: impl Fn(&T, &T) -> T + Sync,
) -> T {
    let last = scan::<B, T, _>(source, Some(first.clone()), &combine, |leaf, before| {
        leaf.iter_mut().fold(before.expect("there is a first value"), |total, item| {
            let next = combine(&total, item);
            *item = total;
            next
        })
    });
    last.unwrap_or(first)
}

/// Calls `finish` on each leaf with the total of what comes before it. Returns the last result.
fn scan<'a, B: Backend, T: Clone + Send + 'a, R: Send>(
    source: impl Source<Block = &'a mut [T]>,
    first: Option<T>,
    combine: &(impl Fn(&T, &T) -> T + Sync),
    finish: impl Fn(&mut [T], Option<T>) -> R + Sync,
) -> Option<R> {
    let parts = source.into_parts(Seal);
    let (len, grain) = (parts.len(), parts.schedule().grain);
    // SAFETY: this is the only range taken.
    let items = (len > 0).then(|| unsafe { parts.block(0..len) })?;
    let size = Leaves::new(len, grain).size.max(if grain == 0 { SHORTEST_LEAF } else { 1 });
    if len <= size {
        return Some(busy(|| finish(items, first)));
    }

    let all_but_last = &mut items[..(len - 1) / size * size];
    let totals = map::<B, _, _>(chunks(all_but_last, size), |leaf| {
        leaf[1..].iter().fold(leaf[0].clone(), |total, item| combine(&total, item))
    });
    let mut leaves = Vec::with_capacity(totals.len() + 1);
    leaves.push((first, None));
    busy(|| {
        for (index, total) in totals.into_iter().enumerate() {
            let before = leaves[index].0.as_ref().map(|before| combine(before, &total));
            leaves.push((before.or(Some(total)), None));
        }
    });
    for_each::<B, _>((chunks(items, size), &mut leaves), |(leaf, (before, result))| {
        *result = Some(finish(leaf, before.take()));
    });
    leaves.pop()?.1
}
