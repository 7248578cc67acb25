//! The textbook fork-join pool: one release flag, equal shares, and one counter of arrivals.

use crossbeam_utils::CachePadded;
use simulated::sync::{Atomic, cpus, machine, now, spin_loop};
use std::rc::Rc;
use std::sync::atomic::Ordering::SeqCst;

/// Nanoseconds for which a worker spins before it sleeps: the longest that the engine's do.
const SPIN: u64 = 300_000;
/// The round that tells the workers to exit.
const STOP: u64 = u64::MAX;

struct Shared {
    round: CachePadded<Atomic<u64>>,
    running: CachePadded<Atomic<usize>>,
    asleep: CachePadded<Atomic<usize>>,
    share: Box<dyn Fn(usize)>,
}

impl Shared {
    fn serve(&self, thread: usize) {
        for done in 0.. {
            let idle_since = now();
            while self.round.load(SeqCst) == done {
                spin_loop();
                if now() - idle_since > SPIN {
                    self.asleep.fetch_add(1, SeqCst);
                    self.round.sleep_while(done);
                    self.asleep.fetch_sub(1, SeqCst);
                }
            }
            if self.round.load(SeqCst) == STOP {
                return;
            }
            (self.share)(thread);
            self.running.fetch_sub(1, SeqCst);
        }
    }

    fn release(&self, round: u64) {
        self.round.swap(round, SeqCst);
        if self.asleep.load(SeqCst) > 0 {
            self.round.wake(usize::MAX);
        }
    }
}

/// A worker on every processor but the caller's.
pub struct Barrier(Rc<Shared>);

impl Barrier {
    /// Starts the workers. In each round, every thread calls `share` with its index.
    pub fn new(share: impl Fn(usize) + 'static) -> Self {
        let shared = Rc::new(Shared {
            round: Atomic::new(0).into(),
            running: Atomic::new(0).into(),
            asleep: Atomic::new(0).into(),
            share: Box::new(share),
        });
        for thread in 1..cpus() {
            let shared = Rc::clone(&shared);
            machine::start(move || shared.serve(thread));
        }
        Self(shared)
    }

    /// Runs one round.
    pub fn run(&self) {
        let shared = &self.0;
        shared.running.store(cpus() - 1, SeqCst);
        shared.release(shared.round.load(SeqCst) + 1);
        (shared.share)(0);
        while shared.running.load(SeqCst) > 0 {
            spin_loop();
        }
    }
}

impl Drop for Barrier {
    fn drop(&mut self) {
        self.0.release(STOP);
    }
}
