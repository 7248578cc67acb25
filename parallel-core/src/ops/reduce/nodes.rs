//! Where finished subtrees wait for their siblings.
//!
//! A subtree waits in the place of its first leaf. Two siblings share the flag in the place of the
//! right one, which no other pair uses. Each stores its value and then sets the flag. Whichever
//! finds it set already owns both values, and goes on with their parent. Nobody ever blocks.

use crate::sys::sync::{AtomicBool, UnsafeCell};
use crate::sys::unwind::Defer;
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

struct Place<T> {
    value: UnsafeCell<Option<T>>,
    sibling_waits: AtomicBool,
}

/// A place for each leaf of a tree.
#[repr(transparent)]
pub(super) struct Nodes<T>([Place<T>]);

// SAFETY: a value belongs to one thread at a time, and is passed on through a flag.
unsafe impl<T: Send> Sync for Nodes<T> {}

impl<T> Nodes<T> {
    /// Takes the `value` of the subtree of this `height` whose first leaf is `start`, and combines
    /// upwards for as long as the sibling is finished.
    ///
    /// # Safety
    ///
    /// `start` is a multiple of `1 << height`, and no other call is given any leaf of the subtree.
    #[inline]
    pub(super) unsafe fn finish(
        &self,
        mut start: usize,
        height: u32,
        mut value: T,
        combine: impl Fn(T, T) -> T,
    ) {
        // SAFETY: this is only called for the first leaves of subtrees that this thread owns.
        let replace = |leaf: usize, value| unsafe { self.replace(leaf, value) };
        let take = |leaf| replace(leaf, None).expect("both siblings are finished");
        let mut width = 1 << height;
        while width < self.0.len() {
            let (left, right) = (start & !width, start | width);
            // At the right edge of the tree, a node may have no sibling.
            if let Some(Place { sibling_waits, .. }) = self.0.get(right) {
                replace(start, Some(value));
                if !sibling_waits.load(Acquire) && !sibling_waits.swap(true, AcqRel) {
                    return;
                }
                value = combine(take(left), take(right));
            }
            (start, width) = (left, 2 * width);
        }
        replace(0, Some(value));
    }

    /// # Safety
    ///
    /// No other thread uses the value meanwhile.
    #[inline]
    unsafe fn replace(&self, leaf: usize, new: Option<T>) -> Option<T> {
        // SAFETY: passed on from the caller.
        self.0[leaf].value.with_mut(|value| unsafe { value.replace(new) })
    }
}

/// Lends `f` the places for a tree of `leaves`, and returns the root if `f` has finished it.
///
/// The places are on the stack if they fit, in a frame of one of a few sizes. So a reduction of
/// small partials allocates nothing, and a recursion over short sources goes deep.
#[inline]
pub(super) fn with_nodes<T>(leaves: usize, f: impl Fn(&Nodes<T>)) -> Option<T> {
    let mut root = None;
    let mut lend = |room: *mut u8| {
        let first = room.cast::<Place<T>>();
        for leaf in 0..leaves {
            let empty =
                Place { value: UnsafeCell::new(None), sibling_waits: AtomicBool::new(false) };
            // SAFETY: the room has the size and alignment for that many places.
            unsafe { first.add(leaf).write(empty) };
        }
        let nodes = std::ptr::slice_from_raw_parts_mut(first, leaves) as *mut Nodes<T>;
        // SAFETY: the places are initialised, and the owner of the room does not drop them.
        let _drop = Defer(move || unsafe { nodes.drop_in_place() });
        // SAFETY: as above, and the borrow has ended, on all threads, once `f` returns.
        unsafe {
            f(&*nodes);
            root = (*nodes).replace(0, None);
        }
    };
    match (leaves * size_of::<Place<T>>()).div_ceil(size_of::<u128>()) {
        _ if align_of::<Place<T>>() > align_of::<u128>() => on_heap::<Place<T>>(leaves, &mut lend),
        ..=8 => on_stack::<8>(&mut lend),
        9..=96 => on_stack::<96>(&mut lend),
        97..=1024 => on_stack::<1024>(&mut lend),
        _ => on_heap::<Place<T>>(leaves, &mut lend),
    }
    root
}

#[inline(never)]
fn on_stack<const N: usize>(f: &mut dyn FnMut(*mut u8)) {
    f(MaybeUninit::<[u128; N]>::uninit().as_mut_ptr().cast());
}

#[inline(never)]
fn on_heap<T>(count: usize, f: &mut dyn FnMut(*mut u8)) {
    f(Vec::<T>::with_capacity(count).as_mut_ptr().cast());
}
