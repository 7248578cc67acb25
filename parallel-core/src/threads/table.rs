//! Every thread of ours is in one table until it is joined.
//!
//! Threads belong to a [`Group`]: those of an executor, or of one pool behind plain loops. A
//! group is *retired*, under the process lock, when its threads are told to exit. A terminator
//! waits for the groups retired so far, so work that starts later does not hold it up.

use crate::sys::os::{self, LibraryHold};
use crate::sys::process::{self, Guarded, Locked};
use crate::sys::sync::{AtomicU64, Condvar, Thread, global};
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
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

    pub(crate) fn retire(&self, process: &Locked) {
        if !self.is_retired() {
            self.retired.store(TABLE.get(process).tick(), Relaxed);
        }
    }
}

struct Entry {
    id: u64,
    group: Arc<Group>,
    /// Taken out while somebody waits to join it.
    thread: Option<Thread>,
    /// The processors to which it and its team are pinned, if it is the first thread of a stream.
    pins: Vec<usize>,
    _hold: Arc<LibraryHold>,
}

struct Table {
    entries: Vec<Entry>,
    /// Orders retirements, and names entries.
    clock: u64,
    hold: Weak<LibraryHold>,
}

global! {
    /// Signalled when a thread that was taken out of the table is joined or put back.
    static JOINED: Condvar = Condvar::new();
}

global! {
    static TABLE: Guarded<Table> = Guarded::new(Table { entries: Vec::new(), clock: 0, hold: Weak::new() });
}

impl Table {
    fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    /// Joins the threads that have ended. The result must outlive the lock.
    fn reap(&mut self) -> Option<Arc<LibraryHold>> {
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

    /// Takes out a thread to join, with the id of its entry.
    fn take(&mut self, awaited: impl Fn(&Entry) -> bool) -> Option<(u64, Thread)> {
        let mut entries = self.entries.iter_mut().filter(|entry| awaited(entry));
        entries.find_map(|entry| Some((entry.id, entry.thread.take()?)))
    }

    /// Puts back a thread that is still `running`, or else removes its entry.
    fn put_back(&mut self, id: u64, running: Option<Thread>) -> Option<Entry> {
        let at = self.entries.iter().position(|entry| entry.id == id).expect("only we remove it");
        if running.is_some() {
            self.entries[at].thread = running;
            return None;
        }
        let entry = self.entries.swap_remove(at);
        if self.entries.is_empty() {
            self.entries = Vec::new();
        }
        Some(entry)
    }
}

/// Enters the thread that `spawn` starts.
pub(super) fn add(
    process: &Locked,
    group: &Arc<Group>,
    hold: &Arc<LibraryHold>,
    pins: Vec<usize>,
    spawn: impl FnOnce() -> io::Result<Thread>,
) -> io::Result<()> {
    let mut table = TABLE.get(process);
    table.reap();
    let (id, thread) = (table.tick(), Some(spawn()?));
    table.entries.push(Entry {
        id,
        group: Arc::clone(group),
        thread,
        pins,
        _hold: Arc::clone(hold),
    });
    Ok(())
}

/// The processor of each pinned thread of the executors that are not terminated.
pub(super) fn pins(process: &Locked) -> Vec<usize> {
    let table = TABLE.get(process);
    let live = table.entries.iter().filter(|entry| !entry.group.is_retired());
    live.flat_map(|entry| &entry.pins).copied().collect()
}

/// How many of our threads have not ended.
pub(crate) fn live() -> usize {
    let _hold;
    let process = process::lock();
    let mut table = TABLE.get(&process);
    _hold = table.reap();
    table.entries.len()
}

/// In a forked child, where the threads do not exist.
#[cfg(all(unix, not(target_family = "wasm"), not(parallel_model)))]
pub(crate) fn forget_all() {
    std::mem::forget(std::mem::take(&mut TABLE.get(&process::lock()).entries));
}

/// Prepares to start threads, and keeps this code mapped for them. Call it, and drop the result,
/// with no lock held.
pub(crate) fn hold_library() -> Arc<LibraryHold> {
    // The processors are read before we add a thread, and here because it may take the loader's lock.
    os::cpus();
    let held = TABLE.get(&process::lock()).hold.upgrade();
    held.unwrap_or_else(|| {
        // Only one hold may be in use, or `reap` could drop another under the lock. One that has
        // lost the race is dropped after the lock, being declared before it.
        let new = Arc::new(LibraryHold::new());
        let process = process::lock();
        let mut table = TABLE.get(&process);
        table.hold.upgrade().unwrap_or_else(|| {
            table.hold = Arc::downgrade(&new);
            Arc::clone(&new)
        })
    })
}

/// Joins every thread of the chosen groups that are retired by now. Returns how many this call
/// joined or, once `timeout` has passed, the group name of each that is left.
pub(crate) fn join(
    chosen: impl Fn(&Group) -> bool,
    timeout: Option<Duration>,
) -> Result<usize, Vec<String>> {
    let mut start = None;
    let mut joined = 0;
    let mut process = process::lock();
    let now = TABLE.get(&process).clock;
    let awaited = |entry: &Entry| {
        (1..=now).contains(&entry.group.retired.load(Relaxed)) && chosen(&entry.group)
    };
    while TABLE.get(&process).entries.iter().any(awaited) {
        let left =
            timeout.map(|all| all.saturating_sub(start.get_or_insert_with(Instant::now).elapsed()));
        let taken = TABLE.get(&process).take(awaited);
        if let Some((id, thread)) = taken {
            drop(process);
            let running = thread.join(left).err();
            process = process::lock();
            JOINED.notify_all();
            let ended = TABLE.get(&process).put_back(id, running);
            if let Some(entry) = ended {
                joined += 1;
                drop(process);
                drop(entry);
                process = process::lock();
                continue;
            }
        } else {
            process.wait(&JOINED, left);
        }
        if left == Some(Duration::ZERO) {
            let mut table = TABLE.get(&process);
            let _hold = table.reap();
            let running = table.entries.iter().filter(|entry| awaited(entry));
            let names: Vec<String> = running.map(|entry| entry.group.name.clone()).collect();
            drop(table);
            drop(process);
            return if names.is_empty() { Ok(joined) } else { Err(names) };
        }
    }
    let mut table = TABLE.get(&process);
    if table.hold.strong_count() == 0 {
        // Leave nothing on the heap, for a library about to be unloaded.
        table.hold = Weak::new();
    }
    Ok(joined)
}
