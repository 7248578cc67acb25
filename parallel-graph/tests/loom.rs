//! Loom models of the compile-once cache, as shipped, on loom's locks.

#[allow(dead_code)]
#[path = "../src/cache.rs"]
mod cache;

mod sync {
    pub use loom::sync::{Arc, Mutex, MutexGuard};

    pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
        mutex.lock().unwrap()
    }
}

use cache::{Cache, Weigh};
use loom::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use loom::thread;
use std::sync::Arc;

impl Weigh for usize {
    fn bytes(&self) -> usize {
        *self
    }
}

/// Runs `ask` on this many threads at once, and returns the cache and what each thread got.
fn race<T: 'static>(
    cache: Cache<usize>,
    threads: usize,
    ask: impl Fn(&Cache<usize>, usize) -> T + 'static,
) -> (Arc<Cache<usize>>, Vec<T>) {
    let (cache, ask) = (Arc::new(cache), Arc::new(ask));
    let spawn = |index| {
        let (cache, ask) = (cache.clone(), ask.clone());
        thread::spawn(move || ask(&cache, index))
    };
    let others: Vec<_> = (1..threads).map(spawn).collect();
    let own = ask(&cache, 0);
    let results =
        [own].into_iter().chain(others.into_iter().map(|other| other.join().unwrap())).collect();
    (cache, results)
}

fn model(body: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(body);
}

#[test]
fn concurrent_misses_build_once() {
    model(|| {
        let builds = AtomicUsize::new(0);
        let (cache, values) = race(Cache::new(4, 100), 3, move |cache, _| {
            *cache.get_or_build(b"k", || Ok::<_, ()>(builds.fetch_add(1, Relaxed))).unwrap()
        });
        assert_eq!(values, [0; 3]);
        assert_eq!((cache.stats().misses, cache.stats().hits), (1, 2));
    });
}

#[test]
fn a_failed_build_passes_to_the_next_thread() {
    model(|| {
        let builds = AtomicUsize::new(0);
        let (_, mut values) = race(Cache::new(4, 100), 3, move |cache, _| {
            let build = || builds.fetch_add(1, Relaxed).checked_sub(1).ok_or(());
            cache.get_or_build(b"k", build).ok().map(|value| *value)
        });
        values.sort();
        assert_eq!(values, [None, Some(0), Some(0)]);
    });
}

#[test]
fn a_build_blocks_no_hit_and_no_other_build() {
    model(|| {
        let cache = Arc::new(Cache::new(4, 100));
        cache.get_or_build(b"old", || Ok::<_, ()>(1)).unwrap();
        let other = cache.clone();
        let other = thread::spawn(move || {
            *other.get(b"old").unwrap() + *other.get_or_build(b"b", || Ok::<_, ()>(2)).unwrap()
        });
        // Loom reports a deadlock if the other thread can ever be held up by this build.
        assert_eq!(*cache.get_or_build(b"a", || other.join()).unwrap(), 3);
    });
}

#[test]
fn the_bounds_hold_whatever_the_order() {
    model(|| {
        let (cache, values) = race(Cache::new(4, 100), 3, |cache, index| {
            let size = [60, 70, 500][index];
            let value = cache.get_or_build(&[index as u8], || Ok::<_, ()>(size)).unwrap();
            assert!(cache.stats().bytes <= 100);
            *value
        });
        assert_eq!((values, cache.stats().plans), (vec![60, 70, 500], 1));
    });
}
