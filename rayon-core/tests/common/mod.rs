//! What the tests of the drop-in share. A test that goes wrong fails or hangs, however fast the
//! machine is.

#![allow(dead_code, reason = "each test program uses a part")]

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Barrier, Once};
use std::thread;
use std::time::Duration;

pub const HAS_THREADS: bool = !matches!(parallel::BACKEND, parallel::BackendKind::Off);

/// The last threads to exit are only joined by a termination, and ThreadSanitizer calls them leaked.
fn terminate_at_exit() {
    extern "C" fn terminate() {
        parallel::ExecutorManager::shared().blocking_terminate().unwrap();
    }
    unsafe extern "C" {
        safe fn atexit(function: extern "C" fn()) -> i32;
    }
    static ONCE: Once = Once::new();
    ONCE.call_once(|| assert_eq!(atexit(terminate), 0));
}

pub fn pool(threads: usize) -> ThreadPool {
    terminate_at_exit();
    ThreadPoolBuilder::new().num_threads(threads).build().unwrap()
}

/// A pool that only its own threads work in.
pub fn named_pool(threads: usize) -> ThreadPool {
    let builder = ThreadPoolBuilder::new().thread_name(|index| format!("named-{index}"));
    builder.num_threads(threads).build().unwrap()
}

/// One pool of each kind.
pub fn pools(threads: usize) -> [ThreadPool; 2] {
    [pool(threads), named_pool(threads)]
}

/// Lets other threads in.
pub fn pause() {
    thread::sleep(Duration::from_micros(200));
}

/// Runs `f` on so many threads at once.
pub fn callers(threads: usize, f: impl Fn() + Sync) {
    thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(&f)));
}

/// Runs `f` on a thief, while the only other thread of the pool waits for that.
pub fn beside_a_waiter(f: impl FnOnce() + Send) {
    let stolen = Barrier::new(2);
    rayon::join(|| stolen.wait(), || (stolen.wait(), f()));
}

/// Checks that indexes are in range, and that no two threads have one at once.
pub struct Indexes {
    in_use: Vec<AtomicBool>,
    /// Unsynchronised but for the pool, so that a sanitizer sees a race if there is one.
    visits: Vec<Racy>,
    total: AtomicUsize,
}

#[derive(Default)]
struct Racy(std::cell::Cell<usize>);

// SAFETY: this is what the tests check: only the thread that has an index uses its cell.
unsafe impl Sync for Racy {}

impl Indexes {
    pub fn new(threads: usize) -> Self {
        let in_use = (0..threads).map(|_| AtomicBool::new(false)).collect();
        Self { in_use, visits: (0..threads).map(|_| Racy::default()).collect(), total: 0.into() }
    }

    pub fn visit(&self) {
        let index = rayon::current_thread_index().expect("parallel work has an index");
        assert_eq!(rayon::current_num_threads(), self.in_use.len());
        assert!(!self.in_use[index].swap(true, Relaxed), "two threads have index {index}");
        pause();
        self.visits[index].0.set(self.visits[index].0.get() + 1);
        self.total.fetch_add(1, Relaxed);
        self.in_use[index].store(false, Relaxed);
    }

    /// Visits from nested iterators, scopes and `parallel`'s own loops: 40 times.
    pub fn visit_nested(&self) {
        (0..4).into_par_iter().for_each(|_| {
            let index = rayon::current_thread_index();
            (0..4).into_par_iter().for_each(|_| self.visit());
            rayon::scope(|scope| (0..3).for_each(|_| scope.spawn(|_| self.visit())));
            parallel::for_each(0..3, |_| self.visit());
            assert_eq!(rayon::current_thread_index(), index, "a closure keeps its index");
        });
    }

    pub fn assert_visits(&self, expected: usize) {
        assert_eq!(self.total.load(Relaxed), expected);
        assert_eq!(self.visits.iter().map(|visits| visits.0.get()).sum::<usize>(), expected);
    }
}
