//! Where a thread keeps the records of its recent loops.

use super::record::Record;
use crate::sys::sync::TINY;
use std::cell::Cell;

const SETS: usize = if TINY { 1 } else { 128 };

/// A two-way set-associative table.
pub(super) struct Sites([[Cell<Record>; 2]; SETS]);

impl Sites {
    pub(super) const fn new() -> Self {
        Self([const { [const { Cell::new(Record::new(0)) }; 2] }; SETS])
    }

    /// The record of the body at `code` over `len` items, give or take a fifth, on `threads` threads.
    #[inline]
    pub(super) fn find(&self, code: usize, len: usize, threads: usize) -> Site<'_> {
        let scale = (len | 4).ilog2() - 2;
        let size = u64::from(scale) << 3 | (len >> scale) as u64;
        let hash =
            (code as u64 ^ size << 32 ^ (threads as u64) << 42).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let key = (hash >> 32) as u32 | 1;
        let [first, second] = &self.0[(hash >> 56) as usize % SETS];
        let cell = if first.get().key == key {
            first
        } else if second.get().key == key {
            second
        } else {
            second.set(first.replace(Record::new(key)));
            first
        };
        Site { cell, key }
    }
}

/// The place of one loop's record.
#[derive(Clone, Copy)]
pub(super) struct Site<'a> {
    cell: &'a Cell<Record>,
    key: u32,
}

impl Site<'_> {
    #[inline]
    pub(super) fn record(self) -> Record {
        self.cell.get()
    }

    /// Counts a run alone that need not be timed, if one is due.
    #[inline]
    pub(super) fn count_solo_run(self) -> Option<Record> {
        let record = self.cell.get().after_solo_run()?;
        self.cell.set(record);
        Some(record)
    }

    /// Changes the record, unless a nested loop has given its place to another.
    pub(super) fn revise(self, change: impl FnOnce(&mut Record)) {
        let mut record = self.cell.get();
        if record.key == self.key {
            change(&mut record);
            self.cell.set(record);
        }
    }
}
