//! Starting threads and joining them. Every thread of ours is in one table until it is joined.
//!
//! Threads belong to a [`Group`]: those of an executor, or of one pool behind plain loops. A
//! group is *retired*, under the process lock, when its threads are told to exit. A terminator
//! waits for the groups retired so far, so work that starts later does not hold it up.

use crate::engine::{self, Team};
use crate::executor::ExecutorConfig;
use crate::os::{self, LibraryHold};
use crate::sync::{AtomicU64, Condvar, Thread, global};
use crate::{process, unwind};
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, PoisonError, Weak};
use std::time::{Duration, Instant};

/// Threads that are told to exit together.
pub(crate) struct Group {
    pub(crate) name: String,
    /// The manager that answers for these threads, or 0.
    pub(crate) manager: u64,
    /// When the group was retired, or 0. Written under the process lock.
    retired: AtomicU64,
}

impl Group {
    pub(crate) fn new(name: String, manager: u64) -> Arc<Self> {
        Arc::new(Self { name, manager, retired: AtomicU64::new(0) })
    }

    pub(crate) fn is_retired(&self) -> bool {
        self.retired.load(Relaxed) != 0
    }
}

struct Entry {
    id: u64,
    group: Arc<Group>,
    /// Taken out while somebody waits to join it.
    thread: Option<Thread>,
    _hold: Arc<LibraryHold>,
}

pub(crate) struct Threads {
    entries: Vec<Entry>,
    /// Orders retirements, and names entries.
    clock: u64,
    hold: Weak<LibraryHold>,
}

global! {
    /// Signalled when a thread that was taken out of the table is joined or put back.
    static JOINED: Condvar = Condvar::new();
}

impl Threads {
    pub(crate) const fn new() -> Self {
        Self { entries: Vec::new(), clock: 0, hold: Weak::new() }
    }

    pub(crate) fn retire(&mut self, group: &Group) {
        if !group.is_retired() {
            self.clock += 1;
            group.retired.store(self.clock, Relaxed);
        }
    }

    /// Joins the threads that have ended. The result must outlive the lock.
    pub(crate) fn reap(&mut self) -> Option<Arc<LibraryHold>> {
        let hold = self.hold.upgrade();
        self.entries.retain_mut(|entry| {
            let Some(thread) = entry.thread.take_if(|_| entry.group.is_retired()) else {
                return true;
            };
            entry.thread = thread.join(Some(Duration::ZERO)).err();
            entry.thread.is_some()
        });
        hold
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    /// In a forked child, where the threads do not exist.
    #[cfg(all(unix, not(target_family = "wasm"), not(parallel_model)))]
    pub(crate) fn forget_all(&mut self) {
        std::mem::forget(std::mem::take(&mut self.entries));
    }
}

/// Keeps this code mapped. Call it, and drop the result, with no lock held.
pub(crate) fn hold_library() -> Arc<LibraryHold> {
    let held = process::state().threads.hold.upgrade();
    held.unwrap_or_else(|| {
        // Only one hold may be in use, or `reap` could drop another under the lock. One that has
        // lost the race is dropped after the lock, being declared before it.
        let new = Arc::new(LibraryHold::new());
        let threads = &mut process::state().threads;
        threads.hold.upgrade().unwrap_or_else(|| {
            threads.hold = Arc::downgrade(&new);
            Arc::clone(&new)
        })
    })
}

/// Starts the threads of a pool so that they can be joined later.
#[derive(Clone)]
pub struct Spawner {
    pub(crate) group: Arc<Group>,
    pub(crate) config: ExecutorConfig,
    pub(crate) hold: Arc<LibraryHold>,
    /// The stream's team, and the index within the executor of its first thread.
    pub(crate) stream: Option<(Weak<Team>, usize)>,
}

impl Spawner {
    /// Starts the pool's `index`th thread, counting from 0.
    pub fn spawn(&self, index: usize, main: impl FnOnce() + Send + 'static) -> io::Result<()> {
        self.start(index + 1, None, main)
    }

    /// Whether these are the threads behind plain loops, and not those of an executor.
    pub fn is_shared(&self) -> bool {
        self.stream.is_none()
    }

    /// Starts member `member` of a team, of which the stream's own thread is member 0.
    ///
    /// That one is given the backend's `release`, and ends its team when it exits. It cannot be
    /// started once its group is retired. The others can, while it works off its queue.
    pub(crate) fn start(
        &self,
        member: usize,
        release: Option<fn()>,
        main: impl FnOnce() + Send + 'static,
    ) -> io::Result<()> {
        let config = self.config.clone();
        let team = self.stream.as_ref().and_then(|(team, _)| team.upgrade());
        let first = self.stream.as_ref().map_or(0, |(_, first)| *first);
        let index = first + team.as_ref().map_or(member, |team| member % team.roster.size());
        let main = Box::new(move || {
            engine::with_local(|local| local.worker.set(true));
            os::use_all_cpus();
            if config.pin {
                os::pin(index);
            }
            unwind::contain(move || {
                engine::in_stream(team.as_deref(), || config.around_thread(index, main));
                if let Some((team, release)) = team.zip(release) {
                    team.roster.dismiss();
                    release();
                }
            });
        });

        let mut state = process::state();
        if release.is_some() && self.group.is_retired() {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        let threads = &mut state.threads;
        threads.reap();
        let thread = Thread::spawn(&self.group.name, self.config.stack_size, main)?;
        threads.clock += 1;
        threads.entries.push(Entry {
            id: threads.clock,
            group: Arc::clone(&self.group),
            thread: Some(thread),
            _hold: Arc::clone(&self.hold),
        });
        Ok(())
    }
}

/// Runs `f` on a short-lived thread and joins it, if a thread can be started.
pub fn on_scratch_thread(f: fn()) {
    if let Ok(thread) = Thread::spawn("parallel", 1 << 20, Box::new(f)) {
        let _ = thread.join(None);
    }
}

/// Joins every thread of the chosen groups that are retired by now. Returns how many this call
/// joined or, once `timeout` has passed, the group name of each that is left.
pub(crate) fn join(
    chosen: impl Fn(&Group) -> bool,
    timeout: Option<Duration>,
) -> Result<usize, Vec<String>> {
    let mut start = None;
    let mut joined = 0;
    let mut state = process::state();
    let now = state.threads.clock;
    let awaited = |entry: &Entry| {
        (1..=now).contains(&entry.group.retired.load(Relaxed)) && chosen(&entry.group)
    };
    while state.threads.entries.iter().any(awaited) {
        let left =
            timeout.map(|all| all.saturating_sub(start.get_or_insert_with(Instant::now).elapsed()));
        let mut entries = state.threads.entries.iter_mut().filter(|entry| awaited(entry));
        if let Some((id, thread)) = entries.find_map(|entry| Some((entry.id, entry.thread.take()?)))
        {
            drop(state);
            let running = thread.join(left).err();
            state = process::state();
            JOINED.notify_all();
            let entries = &mut state.threads.entries;
            let at = entries.iter().position(|entry| entry.id == id).expect("only we remove it");
            if running.is_none() {
                joined += 1;
                let entry = entries.swap_remove(at);
                if entries.is_empty() {
                    *entries = Vec::new();
                }
                drop(state);
                drop(entry);
                state = process::state();
                continue;
            }
            entries[at].thread = running;
        } else if let Some(left) = left {
            state = JOINED.wait_timeout(state, left).unwrap_or_else(PoisonError::into_inner).0;
        } else {
            state = unwind::wait(&JOINED, state);
        }
        if left == Some(Duration::ZERO) {
            let _hold = state.threads.reap();
            let running = state.threads.entries.iter().filter(|entry| awaited(entry));
            let names: Vec<String> = running.map(|entry| entry.group.name.clone()).collect();
            drop(state);
            return if names.is_empty() { Ok(joined) } else { Err(names) };
        }
    }
    if state.threads.hold.strong_count() == 0 {
        // Leave nothing on the heap, for a library about to be unloaded.
        state.threads.hold = Weak::new();
    }
    Ok(joined)
}
