//! Backends that lend loom's threads.

use crate::harness::Meeting;
use loom::sync::{Condvar, Mutex};
use loom_tests::{Backend, Helper, Lending, Pool, Spawner};
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Lends the threads of a pool, as rayon does.
pub struct Lender<const OBSERVED: bool>;

pub type Bundled = Lender<false>;
/// Tells [`A_HELPER_SLEEPS`] when a helper gives its thread back.
pub type Observed = Lender<true>;

loom::lazy_static! {
    pub static ref A_HELPER_SLEEPS: Meeting = Meeting::of(1);
}

impl<const OBSERVED: bool> Backend for Lender<OBSERVED> {
    const NAME: &str = "bundled";
    const LENDING: Lending = Lending::Pool;

    fn pool(_: usize, spawner: Spawner) -> Option<Arc<dyn Pool>> {
        let run = |helper: Helper| {
            helper.run();
            if OBSERVED {
                A_HELPER_SLEEPS.look_in();
            }
        };
        Some(Arc::new(Workers {
            spawner,
            run,
            started: AtomicUsize::new(0),
            inbox: Arc::default(),
        }))
    }
}

struct Workers {
    spawner: Spawner,
    run: fn(Helper),
    /// The engine grows a pool under a lock.
    started: AtomicUsize,
    inbox: Arc<Inbox>,
}

/// Each `None` tells one worker to exit.
#[derive(Default)]
struct Inbox(Mutex<VecDeque<Option<Helper>>>, Condvar);

impl Inbox {
    fn send(&self, helper: Option<Helper>) {
        self.0.lock().unwrap().push_back(helper);
        self.1.notify_one();
    }

    fn receive(&self) -> Option<Helper> {
        let mut queue = self.0.lock().unwrap();
        while queue.is_empty() {
            queue = self.1.wait(queue).unwrap();
        }
        queue.pop_front().flatten()
    }
}

impl Pool for Workers {
    fn grow(&self, threads: usize) -> bool {
        (self.started.fetch_max(threads, Relaxed)..threads).all(|index| {
            let (inbox, run) = (Arc::clone(&self.inbox), self.run);
            let main = move || std::iter::from_fn(|| inbox.receive()).for_each(run);
            self.spawner.spawn(index, main).is_ok()
        })
    }

    fn lend(&self, helper: Helper) {
        self.inbox.send(Some(helper));
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        (0..*self.started.get_mut()).for_each(|_| self.inbox.send(None));
    }
}

/// Lends a whole team for one loop, as OpenMP does.
pub struct System;

impl Backend for System {
    const NAME: &str = "system";
    const LENDING: Lending = Lending::Team;

    fn team(threads: usize, lead: &mut dyn FnMut(), help: &(dyn Fn(usize) + Sync)) {
        // SAFETY: only the lifetime changes, and every thread is joined below.
        let help: &'static (dyn Fn(usize) + Sync) = unsafe { std::mem::transmute(help) };
        let team: Vec<_> =
            (1..threads).map(|member| loom::thread::spawn(move || help(member))).collect();
        lead();
        team.into_iter().for_each(|thread| thread.join().unwrap());
    }
}

/// Wakes a helper that has nothing to do, so that it searches, and falls asleep, during what follows.
/// Nothing but the engine then orders the caller's later writes before the helper's reads.
pub fn stir() {
    loom_tests::hot::<Bundled, _>(|| ());
}
