//! Sorting by keys that are computed once.

use super::sort_unstable_by;
use crate::backend::Backend;
use crate::ops::{for_each_block, map};
use crate::source::{Parts, Seal, Source};
use crate::sys::unwind::or_abort;
use std::mem::MaybeUninit;
use std::ptr;

/// Sorts by `key`, which is called once for each item, keeping equal items in their order.
pub fn sort_by_cached_key<B: Backend, T: Send, K: Ord + Send>(
    items: &mut [T],
    key: impl Fn(&T) -> K + Sync,
) {
    // Narrow indices leave less to move.
    match u32::try_from(items.len()) {
        Ok(..2) => {}
        Ok(len) => sort::<B, T, K, u32>(items, 0..len, key, |index| index as usize),
        Err(_) => sort::<B, T, K, usize>(items, 0..items.len(), key, |index| index),
    }
}

/// `indices` are those of `items`, as `widen` shows.
fn sort<B: Backend, T: Send, K: Ord + Send, I: Ord + Send>(
    items: &mut [T],
    indices: impl Source<Item = I>,
    key: impl Fn(&T) -> K + Sync,
    widen: impl Fn(I) -> usize + Sync,
) {
    let mut keys = map::<B, _, _>((&mut *items, indices), |(item, index)| (key(item), index));
    sort_unstable_by::<B, _>(&mut keys, Ord::cmp);

    // These copies are never dropped, so the slice still owns its items if a key's drop panics.
    let places = items.into_parts(Seal);
    let mut sorted = map::<B, _, _>(keys, |(_, index)| {
        let index = widen(index);
        // SAFETY: a sort keeps its items whatever the keys do, so each index comes once.
        MaybeUninit::new(unsafe { ptr::read(&places.block(index..index + 1)[0]) })
    });
    or_abort(|| {
        for_each_block::<B, _>((items, &mut sorted), |(items, sorted)| {
            // SAFETY: the blocks are equally long. Once all are copied, with no panic in between,
            // the slice holds each of its items once again.
            unsafe {
                ptr::copy_nonoverlapping(sorted.as_ptr().cast(), items.as_mut_ptr(), items.len())
            };
        });
    });
}
