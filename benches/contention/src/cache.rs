//! Which processors hold each cache line, and what an access costs them, in nanoseconds.
//!
//! Each access returns at the moment when it takes effect.

use super::machine::{MOST_CPUS, clock, current, wait_until, work};
use rustc_hash::FxHashMap;
use std::cell::RefCell;

const LINE_BYTES: usize = 64;
const LOAD_HIT: u64 = 1;
const EXCHANGE_HIT: u64 = 6;
const MISS: u64 = 80;
/// How long a line stays where it has arrived: long enough to retry a failed exchange.
const HOLD: u64 = 10;

#[derive(Default)]
struct Line {
    /// A bit for each processor with a copy. A sole holder owns the line.
    holders: u128,
    /// When the transfers that have been asked for are over.
    free_at: u64,
    transfers: u64,
}

#[derive(Clone, Copy, Default)]
struct Cache {
    misses: u64,
    /// When its buffered stores will have reached their lines.
    drained_at: u64,
}

thread_local! {
    static LINES: RefCell<FxHashMap<usize, Line>> = RefCell::default();
    static CACHES: RefCell<Vec<Cache>> = RefCell::new(vec![Cache::default(); MOST_CPUS]);
}

/// Gives `f` the line of `address`, and the bit of this processor.
fn line<R>(address: usize, f: impl FnOnce(&mut Line, u128) -> R) -> R {
    let me = 1 << current();
    LINES.with_borrow_mut(|lines| {
        let unseen = Line { holders: me, ..Line::default() };
        f(lines.entry(address / LINE_BYTES).or_insert(unseen), me)
    })
}

fn cache<R>(f: impl FnOnce(&mut Cache) -> R) -> R {
    CACHES.with_borrow_mut(|caches| f(&mut caches[current()]))
}

/// Queues for ownership, unless we have it. Returns when the line will set out.
fn request(address: usize) -> Option<u64> {
    line(address, |line, me| {
        (line.holders != me).then(|| {
            let start = clock().max(line.free_at);
            line.free_at = start + MISS + HOLD;
            line.transfers += 1;
            cache(|cache| cache.misses += 1);
            start
        })
    })
}

/// A load that misses waits for earlier writers, but not for other readers.
pub(super) fn load(address: usize) {
    wait_until(0);
    match line(address, |line, me| (line.holders & me == 0).then_some(line.free_at)) {
        Some(free_at) => {
            cache(|cache| cache.misses += 1);
            wait_until(free_at);
            line(address, |line, me| line.holders |= me);
            work(MISS);
        }
        None => work(LOAD_HIT),
    }
}

/// A store is buffered: it holds up its line, and this processor's next exchange or fence.
pub(super) fn store(address: usize) {
    wait_until(0);
    if let Some(start) = request(address) {
        line(address, |line, me| line.holders = me);
        cache(|cache| cache.drained_at = cache.drained_at.max(start + MISS));
    }
}

/// A read-modify-write needs the line to itself, even if it fails.
pub(super) fn exchange(address: usize) {
    drain_stores();
    if let Some(start) = request(address) {
        wait_until(start);
        line(address, |line, _| line.holders = 0);
        wait_until(start + MISS);
        line(address, |line, me| line.holders = me);
    }
    work(EXCHANGE_HIT);
}

pub(super) fn drain_stores() {
    wait_until(cache(|cache| cache.drained_at));
}

/// This processor's misses since the last call.
pub fn take_misses() -> u64 {
    cache(|cache| std::mem::take(&mut cache.misses))
}

/// The most writes that had to fetch any one line since the last call.
pub fn take_busiest_line() -> u64 {
    LINES.with_borrow_mut(|lines| {
        lines.values_mut().map(|line| std::mem::take(&mut line.transfers)).max().unwrap_or(0)
    })
}
