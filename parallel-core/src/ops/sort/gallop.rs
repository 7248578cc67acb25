//! Merging two runs on one thread.
//!
//! The shorter run moves to a buffer, which leaves a gap of its length at one end of the slice. Items
//! from either run fill the gap from that end, and it travels across the slice. The gap is always as
//! long as what the buffer still holds, whatever the comparisons say. So if one panics, the buffer's
//! items go back into it, and none is lost.

use std::hint::select_unpredictable;
use std::ptr;

/// After this many items in a row from one run, the merge searches for the end of the streak.
const STREAK: usize = 8;

/// Merges the runs on either side of `middle`, stably.
pub(super) fn merge<T>(items: &mut [T], middle: usize, less: impl Fn(&T, &T) -> bool) {
    let (left, right) = (middle, items[middle..].len());
    let mut buffer = Vec::<T>::with_capacity(left.min(right));
    let (buffer, items) = (buffer.as_mut_ptr(), items.as_mut_ptr_range());
    // SAFETY: the buffer has room for the shorter run, and outlives the merge. Its own length stays
    // 0. The gap is the place of that run, and the other lies beyond it.
    unsafe {
        let middle = items.start.add(middle);
        if left <= right {
            ptr::copy_nonoverlapping(items.start, buffer, left);
            let (short, long) = (Run::<T, true>(buffer, buffer.add(left)), Run(middle, items.end));
            Merge { short, long, gap: items.start }.run(|long, short| less(long, short));
        } else {
            ptr::copy_nonoverlapping(middle, buffer, right);
            let (short, long) =
                (Run::<T, false>(buffer.add(right), buffer), Run(middle, items.start));
            Merge { short, long, gap: items.end }.run(|long, short| less(short, long));
        }
    }
}

/// Items between two boundaries, which are taken from the first boundary on: in ascending order of
/// address if `FORWARDS`, and else in descending.
struct Run<T, const FORWARDS: bool>(*mut T, *mut T);

impl<T, const FORWARDS: bool> Run<T, FORWARDS> {
    fn len(&self) -> usize {
        self.0.addr().abs_diff(self.1.addr()) / size_of::<T>()
    }

    /// The boundary that lies `count` items beyond `from`.
    fn beyond(from: *mut T, count: usize) -> *mut T {
        if FORWARDS { from.wrapping_add(count) } else { from.wrapping_sub(count) }
    }

    /// The lowest address of the `count` items beyond `from`.
    fn lowest(from: *mut T, count: usize) -> *mut T {
        if FORWARDS { from } else { from.wrapping_sub(count) }
    }

    fn item(&self, index: usize) -> *mut T {
        Self::lowest(Self::beyond(self.0, index), 1)
    }

    /// How many of the next items pass `test`, by a search that doubles its step and then halves it.
    fn streak(&self, test: impl Fn(*mut T) -> bool) -> usize {
        let (mut least, mut most) = (0, self.len());
        let mut step = 1;
        while least < most {
            let guess = least + (step - 1).min((most - least) / 2);
            if test(self.item(guess)) {
                (least, step) = (guess + 1, step.saturating_mul(2));
            } else {
                most = guess;
            }
        }
        least
    }

    /// Moves the next `count` items into the gap.
    ///
    /// # Safety
    ///
    /// The run has that many, and the places beyond `gap` are empty or among those items.
    unsafe fn move_into(&mut self, gap: &mut *mut T, count: usize) {
        // SAFETY: passed on from the caller.
        unsafe { ptr::copy(Self::lowest(self.0, count), Self::lowest(*gap, count), count) };
        (self.0, *gap) = (Self::beyond(self.0, count), Self::beyond(*gap, count));
    }
}

/// The gap starts at `gap`, has a place for each item of `short`, and ends where `long` starts.
struct Merge<T, const FORWARDS: bool> {
    short: Run<T, FORWARDS>,
    long: Run<T, FORWARDS>,
    gap: *mut T,
}

impl<T, const FORWARDS: bool> Merge<T, FORWARDS> {
    /// `long_first` says whether an item of the long run goes into the gap before one of the short.
    fn run(mut self, long_first: impl Fn(&T, &T) -> bool) {
        // SAFETY: this is only called on items that are left in the runs, and none moves meanwhile.
        let long_first = |long: *mut T, short: *mut T| unsafe { long_first(&*long, &*short) };
        let Self { short, long, gap } = &mut self;
        loop {
            let before = (short.0, long.0);
            let steps = STREAK.min(short.len()).min(long.len());
            for _ in 0..steps {
                let from_long = long_first(long.item(0), short.item(0));
                let item = select_unpredictable(from_long, long.item(0), short.item(0));
                // SAFETY: both runs have an item left, so the gap has a place.
                unsafe { ptr::copy_nonoverlapping(item, Run::<T, FORWARDS>::lowest(*gap, 1), 1) };
                *gap = Run::<T, FORWARDS>::beyond(*gap, 1);
                long.0 = Run::<T, FORWARDS>::beyond(long.0, usize::from(from_long));
                short.0 = Run::<T, FORWARDS>::beyond(short.0, usize::from(!from_long));
            }
            if short.0 == short.1 || long.0 == long.1 {
                return;
            }
            if short.0 == before.0 {
                let count = long.streak(|item| long_first(item, short.item(0)));
                // SAFETY: a streak is within its run, and this run follows the gap.
                unsafe { long.move_into(gap, count) };
            } else if long.0 == before.1 {
                let count = short.streak(|item| !long_first(long.item(0), item));
                // SAFETY: a streak is within its run, for all of which the gap has room.
                unsafe { short.move_into(gap, count) };
            }
        }
    }
}

impl<T, const FORWARDS: bool> Drop for Merge<T, FORWARDS> {
    fn drop(&mut self) {
        let count = self.short.len();
        // SAFETY: the gap has exactly that many places.
        unsafe { self.short.move_into(&mut self.gap, count) };
    }
}
