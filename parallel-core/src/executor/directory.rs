//! The executors that are not terminated, of every manager, under the process lock.
//!
//! An executor leaves the directory and has its group retired in one step, so no lookup gives a
//! terminated executor.
//!
//! # A name is one queue
//!
//! Programs write `ExecutorManager::shared().executor("log")?.spawn(f)`, which drops the shared
//! manager each time. So every shared manager has the same id, [`SHARED`], and takes over what the
//! one before has left. Its last drop leaves each named executor that has an unfinished task. That
//! executor is terminated when it becomes idle, unless there is a shared manager again by then.
//!
//! The feared race is a task queued just as the executor is found unused. Queueing takes a handle,
//! and so a live manager. [`terminate_if_unused`] sees under the queue's lock that there is no
//! task, and before it releases that lock sees that there is no manager.

use super::handle::Handle;
use super::queue::Queue;
use crate::sys::fork;
use crate::sys::process::{self, Guarded};
use crate::sys::sync::global;
use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

/// The id of every shared manager.
pub(super) const SHARED: u64 = 1;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Key {
    Named(String),
    /// Handed out by config. The number is the address of its queue.
    Pooled(usize),
    /// No longer handed out, and terminated when its last handle goes.
    Cleared(usize),
}

pub(super) struct Entry {
    pub(super) queue: Arc<Queue>,
    pub(super) handle: Weak<Handle>,
}

impl Entry {
    pub(super) fn is_held(&self) -> bool {
        self.handle.strong_count() > 0
    }
}

pub(super) struct Directory {
    /// By manager and key.
    pub(super) entries: BTreeMap<(u64, Key), Entry>,
    /// The highest id that a manager has had.
    pub(super) last_id: u64,
    pub(super) shared: Option<Weak<dyn Any + Send + Sync>>,
    pub(super) force_terminate: bool,
}

global! {
    static DIRECTORY: Guarded<Directory> = Guarded::new(Directory {
        entries: BTreeMap::new(),
        last_id: SHARED,
        shared: None,
        force_terminate: false,
    });
}

impl Directory {
    pub(super) fn of(&mut self, manager: u64) -> impl Iterator<Item = (&Key, &mut Entry)> {
        let first = |manager| (manager, Key::Named(String::new()));
        let entries = self.entries.range_mut(first(manager)..first(manager + 1));
        entries.map(|((_, key), entry)| (key, entry))
    }

    pub(super) fn keys(&mut self, manager: u64) -> Vec<Key> {
        self.of(manager).map(|(key, _)| key.clone()).collect()
    }

    /// The key of the executor that `queue` serves, unless that is terminated.
    fn key_of(&self, queue: &Queue) -> Option<Key> {
        let (group, address) = (&queue.setup.group, queue.address());
        let keys = [Key::Named(group.name.clone()), Key::Pooled(address), Key::Cleared(address)];
        keys.into_iter().find(|key| {
            let entry = self.entries.get(&(group.manager, key.clone()));
            entry.is_some_and(|entry| Arc::ptr_eq(&entry.queue.setup.group, group))
        })
    }

    fn has_shared_manager(&self) -> bool {
        self.shared.as_ref().is_some_and(|manager| manager.strong_count() > 0)
    }
}

/// Runs `f` under the process lock.
pub(super) fn with<R>(f: impl FnOnce(&mut Directory) -> R) -> R {
    f(&mut DIRECTORY.get(&process::lock()))
}

/// The name of every executor that is not terminated.
pub(crate) fn names() -> Vec<String> {
    let name = |entry: &Entry| entry.queue.setup.group.name.clone();
    with(|directory| directory.entries.values().map(name).collect())
}

/// Takes out the executors of `manager` whose keys `choose` gives, and retires their groups.
fn remove<K: IntoIterator<Item = Key>>(
    manager: u64,
    choose: impl FnOnce(&mut Directory) -> K,
) -> Vec<Entry> {
    let process = process::lock();
    let mut directory = DIRECTORY.get(&process);
    let keys = choose(&mut directory).into_iter();
    let entries: Vec<Entry> =
        keys.filter_map(|key| directory.entries.remove(&(manager, key))).collect();
    entries.iter().for_each(|entry| entry.queue.setup.group.retire(&process));
    if directory.entries.is_empty() {
        // Leave nothing on the heap, for a library about to be unloaded.
        directory.entries = BTreeMap::new();
    }
    entries
}

/// Wakes the threads of executors that have been removed. No lock may be held.
fn close(entries: Vec<Entry>) {
    entries.iter().for_each(|entry| entry.queue.here().close());
}

/// Terminates the executors of `manager` whose keys `choose` gives.
pub(super) fn terminate<K: IntoIterator<Item = Key>>(
    manager: u64,
    choose: impl FnOnce(&mut Directory) -> K,
) {
    fork::suspended(|| close(remove(manager, choose)));
}

pub(super) fn terminate_one(queue: &Queue) {
    terminate(queue.setup.group.manager, |directory| directory.key_of(queue));
}

pub(super) fn last_handle_dropped(queue: &Queue) {
    let key = (queue.setup.group.manager, Key::Cleared(queue.address()));
    terminate(key.0, |directory| {
        directory.entries.get(&key).is_some_and(|entry| !entry.is_held()).then_some(key.1)
    });
}

/// Terminates the shared manager's executors, each named one as soon as it is idle, and returns the
/// named ones with the ends of their queues. `None` if there is a new shared manager already.
pub(super) fn shared_manager_dropped() -> Option<Vec<(Arc<Queue>, usize)>> {
    let mut named = None;
    terminate(SHARED, |directory| {
        let mut others = Vec::new();
        if !directory.has_shared_manager() {
            directory.shared = None;
            let named = named.insert(Vec::new());
            for (key, entry) in directory.of(SHARED) {
                match key {
                    Key::Named(_) => named.push(Arc::clone(&entry.queue)),
                    _ => others.push(key.clone()),
                }
            }
        }
        others
    });
    let let_go = |queue: Arc<Queue>| {
        let end = queue.here().end();
        terminate_if_unused(queue.here());
        (queue, end)
    };
    Some(named?.into_iter().map(let_go).collect())
}

/// Terminates a named executor of the shared manager if there is no such manager: now if it is
/// idle, and otherwise when it becomes so.
pub(super) fn terminate_if_unused(queue: &Queue) {
    let unowned = |directory: &mut Directory| {
        directory.key_of(queue).filter(|_| !directory.has_shared_manager())
    };
    close(queue.if_idle(|| remove(SHARED, unowned), terminate_if_unused).unwrap_or_default());
}
