//! Running a model, and the tools with which models watch their threads.

use loom::cell::UnsafeCell;
use loom::sync::{Condvar, Mutex, MutexGuard};
use loom_tests::{Backend, Manager};
use std::collections::BTreeSet;
use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Once};

/// Runs `body` in a process of `threads` threads, under every schedule with at most `preemptions`
/// preemptions, and returns each value that it gave.
///
/// Loom fails a schedule in which threads wait for ever, so a lost wake-up is a failure, and so
/// is a thread that the final termination does not end.
pub fn model<B: Backend, T: Ord + Send + 'static>(
    threads: usize,
    preemptions: usize,
    body: fn() -> T,
) -> Vec<T> {
    exit_on_panic();
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.max_branches = 10_000;
    let seen = Arc::new(std::sync::Mutex::new((0, BTreeSet::new())));
    let (log, start) = (Arc::clone(&seen), std::time::Instant::now());
    builder.check(move || {
        loom_tests::set_threads::<B>(threads).unwrap();
        let outcome = body();
        loom::skip_branch();
        Manager::<B>::shared().blocking_terminate(None).unwrap();
        let (schedules, outcomes) = &mut *log.lock().unwrap();
        *schedules += 1;
        outcomes.insert(outcome);
    });
    let (schedules, outcomes) = std::mem::take(&mut *seen.lock().unwrap());
    println!("{schedules} schedules in {:.1?}", start.elapsed());
    outcomes.into_iter().collect()
}

/// A [`model`] too large for stale reads, which multiply the schedules by twenty. It checks the
/// steps of a protocol, and leaves its orderings to smaller ones.
pub fn large_model<B: Backend, T: Ord + Send + 'static>(
    threads: usize,
    preemptions: usize,
    body: fn() -> T,
) -> Vec<T> {
    loom_tests::sync::HAS_STALE_READS.set(false);
    let outcomes = model::<B, T>(threads, preemptions, body);
    loom_tests::sync::HAS_STALE_READS.set(true);
    outcomes
}

/// Loom reports by panicking, and the code under test would swallow the panic or abort without its
/// message. A model that wants a panic calls `resume_unwind`, which skips the hook.
fn exit_on_panic() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        std::panic::set_hook(Box::new(|panic| {
            let thread = std::thread::current();
            let _ = writeln!(std::io::stderr(), "\n{} {panic}", thread.name().unwrap_or("model"));
            std::process::exit(101);
        }));
    });
}

/// Plain memory. Loom fails the model if a write races with any other access.
#[derive(Clone, Default)]
pub struct Data(Arc<Racy>);

#[derive(Default)]
struct Racy(UnsafeCell<usize>);

// SAFETY: a model's threads take turns on one real thread.
unsafe impl Sync for Racy {}

impl Data {
    pub fn get(&self) -> usize {
        // SAFETY: no other thread runs meanwhile.
        self.0.0.with(|value| unsafe { *value })
    }

    pub fn add(&self, amount: usize) {
        // SAFETY: no other thread runs meanwhile.
        self.0.0.with_mut(|value| unsafe { *value += amount });
    }

    /// A closure that adds 1.
    pub fn adder(&self) -> impl Fn() + Send + Sync + use<> {
        let data = self.clone();
        move || data.add(1)
    }
}

/// A count that loom does not see, so it neither orders anything nor adds schedules.
#[derive(Default)]
pub struct Tally(AtomicUsize);

impl Tally {
    pub fn get(&self) -> usize {
        self.0.load(Relaxed)
    }

    pub fn add(&self) {
        self.0.fetch_add(1, Relaxed);
    }
}

/// Holds each thread that attends until all have come.
#[derive(Clone)]
pub struct Meeting(Arc<(Mutex<usize>, Condvar)>);

impl Meeting {
    pub fn of(threads: usize) -> Self {
        Self(Arc::new((Mutex::new(threads), Condvar::new())))
    }

    pub fn attend(&self) {
        self.wait_with(self.arrive());
    }

    /// Attends without staying.
    pub fn look_in(&self) {
        drop(self.arrive());
    }

    /// Waits for the others without counting as one.
    pub fn wait(&self) {
        self.wait_with(self.0.0.lock().unwrap());
    }

    fn arrive(&self) -> MutexGuard<'_, usize> {
        let mut missing = self.0.0.lock().unwrap();
        *missing = missing.saturating_sub(1);
        if *missing == 0 {
            self.0.1.notify_all();
        }
        missing
    }

    fn wait_with(&self, mut missing: MutexGuard<'_, usize>) {
        while *missing > 0 {
            missing = self.0.1.wait(missing).unwrap();
        }
    }
}

/// Tells whether the thread that asks is another than the one that made this.
pub fn elsewhere() -> impl Fn() -> bool + Send + Sync + Copy {
    let here = loom::thread::current().id();
    move || loom::thread::current().id() != here
}

/// Runs `there` on a new thread and `here` on this one.
pub fn race<A: 'static, B>(
    there: impl FnOnce() -> A + 'static,
    here: impl FnOnce() -> B,
) -> (A, B) {
    let thread = loom::thread::spawn(there);
    let here = here();
    (thread.join().unwrap(), here)
}
