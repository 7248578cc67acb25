//! Finding executors and terminating them.
//!
//! Every live executor of every manager is in one [`Directory`], under the process lock. It leaves
//! the directory and has its group retired in one step, so no lookup gives a terminated executor.

use super::config::ExecutorConfig;
use super::error::{ExecutorError, TerminateError, Terminated};
use super::handle::{Executor, Handle};
use super::queue::{Queue, Setup};
use crate::backend::{Backend, Lending};
use crate::sched::{Team, is_inside};
use crate::settings;
use crate::sys::process::{self, Guarded, Locked};
use crate::sys::sync::{MutexGuard, global};
use crate::threads::{self, Group};
use std::any::Any;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::{Arc, Weak};
use std::time::Duration;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Named(String),
    /// Handed out by config. The number is the address of its queue.
    Pooled(usize),
    /// No longer handed out, and terminated when its last handle goes.
    Cleared(usize),
}

struct Entry {
    queue: Arc<Queue>,
    handle: Weak<Handle>,
}

struct Directory {
    /// By manager and key.
    entries: BTreeMap<(u64, Key), Entry>,
    managers: u64,
    /// The shared manager and its id, until its drop has terminated its executors.
    shared: Option<(Weak<dyn Any + Send + Sync>, u64)>,
    force_terminate: bool,
}

global! {
    static DIRECTORY: Guarded<Directory> = Guarded::new(Directory {
        entries: BTreeMap::new(),
        managers: 0,
        shared: None,
        force_terminate: false,
    });
}

/// The name of every executor that is not terminated.
pub(crate) fn names() -> Vec<String> {
    let name = |entry: &Entry| entry.queue.setup.group.name.clone();
    DIRECTORY.get(&process::lock()).entries.values().map(name).collect()
}

impl Directory {
    fn of(&mut self, manager: u64) -> impl Iterator<Item = (&Key, &mut Entry)> {
        let first = |manager| (manager, Key::Named(String::new()));
        let entries = self.entries.range_mut(first(manager)..first(manager + 1));
        entries.map(|((_, key), entry)| (key, entry))
    }

    fn keys(&mut self, manager: u64) -> Vec<Key> {
        self.of(manager).map(|(key, _)| key.clone()).collect()
    }
}

fn address(queue: &Arc<Queue>) -> usize {
    Arc::as_ptr(queue).addr()
}

/// Terminates the executors of `manager` under the keys that `choose` gives.
fn terminate(manager: u64, choose: impl FnOnce(&mut Directory) -> Vec<Key>) {
    terminate_under(process::lock(), manager, choose);
}

/// Like [`terminate`], in one step with what the caller has done under the lock.
fn terminate_under(
    process: MutexGuard<'_, Locked>,
    manager: u64,
    choose: impl FnOnce(&mut Directory) -> Vec<Key>,
) {
    let mut directory = DIRECTORY.get(&process);
    let keys = choose(&mut directory).into_iter();
    let entries: Vec<Entry> =
        keys.filter_map(|key| directory.entries.remove(&(manager, key))).collect();
    entries.iter().for_each(|entry| entry.queue.setup.group.retire(&process));
    if directory.entries.is_empty() {
        // Leave nothing on the heap, for a library about to be unloaded.
        directory.entries = BTreeMap::new();
    }
    drop(directory);
    drop(process);
    entries.iter().for_each(|entry| entry.queue.here().close());
}

pub(super) fn terminate_one(queue: &Arc<Queue>) {
    let group = &queue.setup.group;
    terminate(group.manager, |directory| {
        let keys = [
            Key::Named(group.name.clone()),
            Key::Pooled(address(queue)),
            Key::Cleared(address(queue)),
        ];
        let holds = |key: &Key| {
            directory
                .entries
                .get(&(group.manager, key.clone()))
                .is_some_and(|entry| Arc::ptr_eq(&entry.queue, queue))
        };
        keys.into_iter().filter(holds).collect()
    });
}

pub(super) fn last_handle_dropped(queue: &Arc<Queue>) {
    let key = (queue.setup.group.manager, Key::Cleared(address(queue)));
    terminate(key.0, |directory| {
        let unheld =
            directory.entries.get(&key).is_some_and(|entry| entry.handle.strong_count() == 0);
        unheld.then(|| key.1.clone()).into_iter().collect()
    });
}

/// The blocking form of `terminate`, for the groups that it retires and others that are `chosen`.
pub(super) fn terminate_and_join(
    terminate: impl FnOnce(),
    chosen: impl Fn(&Group) -> bool,
    timeout: Option<Duration>,
    settle: fn() -> usize,
) -> Result<Terminated, TerminateError> {
    if is_inside() {
        return Err(TerminateError::Inside);
    }
    terminate();
    let joined =
        threads::join(chosen, timeout).map_err(|running| TerminateError::TimedOut { running })?;
    Ok(Terminated { joined, kept: settle() })
}

/// An executor manager. The facade's `ExecutorManager` documents its methods.
pub struct Manager<B: Backend> {
    id: u64,
    shared: bool,
    backend: PhantomData<fn() -> B>,
}

#[expect(missing_docs)]
impl<B: Backend> Manager<B> {
    fn make(directory: &mut Directory, shared: bool) -> Arc<Self> {
        directory.managers += 1;
        Arc::new(Self { id: directory.managers, shared, backend: PhantomData })
    }

    pub fn independent() -> Arc<Self> {
        Self::make(&mut DIRECTORY.get(&process::lock()), false)
    }

    pub fn shared() -> Arc<Self> {
        let process = process::lock();
        let mut directory = DIRECTORY.get(&process);
        let Some(manager) = directory.shared.as_ref().and_then(|(shared, _)| shared.upgrade())
        else {
            let manager = Self::make(&mut directory, true);
            let shared = (Arc::downgrade(&manager) as _, manager.id);
            if let Some((_, dying)) = directory.shared.replace(shared) {
                // Its drop is under way on another thread, and we answer for its threads from now.
                drop(directory);
                terminate_under(process, dying, |directory| directory.keys(dying));
            }
            return manager;
        };
        drop(directory);
        drop(process);
        manager.downcast().expect("a program has one backend")
    }

    fn layout(config: &ExecutorConfig) -> Result<(usize, usize), ExecutorError> {
        let layout = config.layout(settings::resolve::<B>().0)?;
        Ok(if B::LENDING == Lending::None { (1, 1) } else { layout })
    }

    fn entry(&self, name: &str, config: &ExecutorConfig, layout: (usize, usize)) -> Entry {
        Entry {
            queue: Queue::new(Setup::new::<B>(Group::new(name.into(), self.id), config, layout)),
            handle: Weak::new(),
        }
    }

    fn handle(self: &Arc<Self>, entry: &mut Entry) -> Executor {
        Executor(entry.handle.upgrade().unwrap_or_else(|| {
            let handle = Arc::new(Handle {
                queue: Arc::clone(&entry.queue),
                _manager: Arc::clone(self) as _,
            });
            entry.handle = Arc::downgrade(&handle);
            handle
        }))
    }

    /// With no `config`, any executor of that name will do.
    pub fn executor(
        self: &Arc<Self>,
        name: &str,
        config: Option<&ExecutorConfig>,
    ) -> Result<Executor, ExecutorError> {
        if name.contains('\0') {
            return Err(ExecutorError::BadName(name.into()));
        }
        let default = ExecutorConfig::default();
        let wanted = config.unwrap_or(&default);
        let layout = Self::layout(wanted)?;
        let process = process::lock();
        let mut directory = DIRECTORY.get(&process);
        let entry = directory.entries.entry((self.id, Key::Named(name.into())));
        let entry = entry.or_insert_with(|| self.entry(name, wanted, layout));
        if config.is_some_and(|config| *config != entry.queue.setup.config) {
            return Err(ExecutorError::ConfigMismatch(name.into()));
        }
        Ok(self.handle(entry))
    }

    pub fn idle_executor(
        self: &Arc<Self>,
        config: &ExecutorConfig,
    ) -> Result<Executor, ExecutorError> {
        let layout = Self::layout(config)?;
        // Holding a handle keeps an executor from being tried twice, here or by another thread.
        let mut busy = Vec::new();
        loop {
            let process = process::lock();
            let mut directory = DIRECTORY.get(&process);
            let unheld = directory.of(self.id).find(|(key, entry)| {
                matches!(key, Key::Pooled(_))
                    && entry.handle.strong_count() == 0
                    && entry.queue.setup.config == *config
            });
            let Some((_, entry)) = unheld else {
                let mut entry = self.entry("parallel-pooled", config, layout);
                let executor = self.handle(&mut entry);
                directory.entries.insert((self.id, Key::Pooled(address(&entry.queue))), entry);
                return Ok(executor);
            };
            let executor = self.handle(entry);
            drop(directory);
            drop(process);
            if executor.queue().is_idle() {
                return Ok(executor);
            }
            busy.push(executor);
        }
    }

    pub fn count(&self) -> usize {
        DIRECTORY
            .get(&process::lock())
            .of(self.id)
            .filter(|(key, _)| !matches!(key, Key::Cleared(_)))
            .count()
    }

    /// Clears the executor called `name`, or all. Returns how many.
    pub fn clear(&self, name: Option<&str>) -> usize {
        let mut count = 0;
        terminate(self.id, |directory| {
            let keys: Vec<Key> = match name {
                Some(name) => vec![Key::Named(name.into())],
                None => directory.keys(self.id),
            };
            let mut unheld = Vec::new();
            for key in keys.into_iter().filter(|key| !matches!(key, Key::Cleared(_))) {
                if let Some(entry) = directory.entries.remove(&(self.id, key)) {
                    count += 1;
                    let key = Key::Cleared(address(&entry.queue));
                    unheld.extend((entry.handle.strong_count() == 0).then(|| key.clone()));
                    directory.entries.insert((self.id, key), entry);
                }
            }
            unheld
        });
        count
    }

    pub fn terminate(&self) {
        terminate(self.id, |directory| directory.keys(self.id));
        if self.shared && B::LENDING != Lending::None {
            Team::shared().roster.dismiss();
            if !is_inside() {
                B::release();
            }
        }
    }

    pub fn blocking_terminate(
        &self,
        timeout: Option<Duration>,
    ) -> Result<Terminated, TerminateError> {
        let chosen = |group: &Group| self.shared || group.manager == self.id;
        let terminated = terminate_and_join(|| self.terminate(), chosen, timeout, B::settle)?;
        if self.shared {
            Team::shared().trim();
        }
        Ok(terminated)
    }

    pub fn set_force_terminate(&self, force: bool) {
        DIRECTORY.get(&process::lock()).force_terminate = force;
    }

    pub fn force_terminate(&self) -> bool {
        DIRECTORY.get(&process::lock()).force_terminate
    }
}

impl<B: Backend> Drop for Manager<B> {
    fn drop(&mut self) {
        terminate(self.id, |directory| {
            directory.shared.take_if(|(_, id)| *id == self.id);
            directory.keys(self.id)
        });
        if self.shared && self.force_terminate() && self.blocking_terminate(None).is_err() {
            self.terminate();
        }
    }
}
