//! The `bundled` backend of the [`parallel`](https://docs.rs/parallel) crate: threads of a rayon pool.
//!
//! A helper is an ordinary spawned job, so the pool still serves rayon's own work. rayon's global
//! pool is never started, unless the application lends it.

#![forbid(unsafe_code)]

mod global;
mod jobs;

use jobs::Jobs;
use parallel_core::{Backend, Helper, Lending, Pool, Spawner, TooManyThreads, fork};
use rayon_core::{ThreadBuilder, ThreadPool, ThreadPoolBuilder};
use std::any::Any;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The backend that lends the threads of a rayon pool.
#[derive(Debug)]
pub struct Rayon;

/// The application's pool, and the forks that had happened when it was lent. Only locked while
/// forks are excluded.
static BORROWED: Mutex<Option<(Arc<Borrowed>, u32)>> = Mutex::new(None);

/// Threads of ours have used crossbeam's garbage collector since it was last emptied.
static GARBAGE: AtomicBool = AtomicBool::new(false);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The application's pool, unless its threads were left behind by a fork.
fn borrowed() -> Option<Arc<Borrowed>> {
    let (pool, forks) = lock(&BORROWED).clone()?;
    (forks == fork::count()).then_some(pool)
}

impl Backend for Rayon {
    const NAME: &str = "bundled";
    const LENDING: Lending = Lending::Pool;

    fn variable() -> Option<(&'static str, String)> {
        parallel_select::Bundled::variable()
    }

    #[inline]
    fn threads() -> Option<usize> {
        fork::in_handler().then_some(1)
    }

    fn pool(threads: usize, spawner: Spawner) -> Option<Arc<dyn Pool>> {
        match borrowed().filter(|_| spawner.is_shared()) {
            Some(pool) => Some(pool),
            None => Some(Arc::new(Owned::new(threads, spawner)?)),
        }
    }

    fn settle() -> usize {
        // What rayon's workers leave to the collector would be lost with an unloaded library.
        // Collecting registers a thread-local destructor, which must not stay on a host's thread.
        if parallel_core::os::in_shared_library() && GARBAGE.swap(false, Relaxed) {
            parallel_core::on_scratch_thread(|| {
                (0..600).for_each(|_| crossbeam_epoch::pin().flush())
            });
        }
        fork::excluded(borrowed).map_or(0, |pool| pool.threads)
    }
}

/// A pool of our own. It has a thread for the caller's place too, which only rayon's own work needs.
struct Owned {
    pool: Arc<ThreadPool>,
    jobs: Jobs,
    spawner: Spawner,
    /// The workers that have no thread yet. rayon takes them for busy ones.
    unstarted: Mutex<VecDeque<Arc<Mutex<Option<ThreadBuilder>>>>>,
}

impl Owned {
    fn new(threads: usize, spawner: Spawner) -> Option<Self> {
        // A fork in the middle of this one-time set-up would hang the child's workers, and forks
        // are excluded now.
        crossbeam_epoch::default_collector();
        let mut unstarted = VecDeque::new();
        let builder = ThreadPoolBuilder::new().num_threads(threads).spawn_handler(|worker| {
            unstarted.push_back(Arc::new(Mutex::new(Some(worker))));
            Ok(())
        });
        Some(Self {
            pool: Arc::new(builder.build().ok()?),
            jobs: Jobs::default(),
            spawner,
            unstarted: Mutex::new(unstarted),
        })
    }
}

impl Pool for Owned {
    fn grow(&self, threads: usize) -> bool {
        let mut unstarted = lock(&self.unstarted);
        for index in self.pool.current_num_threads() - unstarted.len()..threads {
            // The worker stays here if its thread cannot be started.
            let Some(worker) = unstarted.front().cloned() else { return false };
            let main = move || {
                let worker = lock(&worker).take();
                worker.into_iter().for_each(ThreadBuilder::run);
                GARBAGE.store(true, Relaxed);
            };
            if self.spawner.spawn(index, main).is_err() {
                return false;
            }
            unstarted.pop_front();
            if index == 0 {
                self.jobs.calibrate(Some(&self.pool));
            }
        }
        true
    }

    fn lend(&self, helper: Helper) {
        self.jobs.lend(Some(&self.pool), helper);
    }
}

/// The application's pool: `None` is rayon's global one.
struct Borrowed {
    pool: Option<Arc<ThreadPool>>,
    jobs: Jobs,
    threads: usize,
}

impl Pool for Borrowed {
    fn grow(&self, _: usize) -> bool {
        true
    }

    fn lend(&self, helper: Helper) {
        self.jobs.lend(self.pool.as_deref(), helper);
    }
}

/// Has plain loops use `pool`, or rayon's global pool, and as many threads as it has.
pub fn borrow(pool: Option<Arc<ThreadPool>>) -> Result<(), TooManyThreads> {
    let threads = pool.as_ref().map_or_else(global::start, |pool| pool.current_num_threads());
    parallel_core::set_threads::<Rayon>(threads)?;
    let jobs = Jobs::default();
    jobs.calibrate(pool.as_deref());
    let pool = Arc::new(Borrowed { pool, jobs, threads });
    let _earlier = fork::excluded(|| lock(&BORROWED).replace((pool, fork::count())));
    parallel_core::replace_pool();
    Ok(())
}

/// The pool behind loops started here, with all of its threads running.
pub fn current() -> Option<Arc<ThreadPool>> {
    let pool: Arc<dyn Any> = parallel_core::current_pool::<Rayon>()? as Arc<dyn Any + Send + Sync>;
    match pool.downcast_ref::<Owned>() {
        Some(owned) => Some(Arc::clone(&owned.pool)),
        None => pool.downcast_ref::<Borrowed>()?.pool.clone(),
    }
}
