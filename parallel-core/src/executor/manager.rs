//! The manager: finding executors, and terminating them.

use super::config::ExecutorConfig;
use super::directory::{self, Directory, Entry, Key, SHARED};
use super::error::{ExecutorError, TerminateError, Terminated};
use super::handle::{Executor, Handle};
use super::queue::Queue;
use super::setup::Setup;
use crate::backend::{Backend, Lending};
use crate::sched::{Registry, is_inside};
use crate::settings;
use crate::sys::{fork, sync};
use crate::threads::{self, Group};
use std::marker::PhantomData;
use std::sync::{Arc, Weak};
use std::time::Duration;

/// The blocking form of `terminate`, for the groups that it retires and others that are `chosen`.
/// If it `ends_arenas`, it also ends the threads that their last jobs start.
pub(super) fn terminate_and_join(
    terminate: impl FnOnce(),
    chosen: impl Fn(&Group) -> bool,
    ends_arenas: bool,
    timeout: Option<Duration>,
    settle: fn() -> usize,
) -> Result<Terminated, TerminateError> {
    fork::suspended(|| {
        if is_inside() {
            return Err(TerminateError::Inside);
        }
        terminate();
        let timeout = timeout.map(|all| (all, sync::now()));
        let join = || {
            let left = timeout
                .map(|(all, start)| all.saturating_sub(Duration::from_nanos(sync::now() - start)));
            threads::join(&chosen, left).map_err(|running| TerminateError::TimedOut { running })
        };
        let joined = join()? + if ends_arenas { crate::arena::join_late_crews(join)? } else { 0 };
        Ok(Terminated { joined, kept: settle() })
    })
}

/// An executor manager. The facade's `ExecutorManager` documents its methods.
pub struct Manager<B: Backend> {
    id: u64,
    backend: PhantomData<fn() -> B>,
}

#[expect(missing_docs)]
impl<B: Backend> Manager<B> {
    pub fn independent() -> Arc<Self> {
        let id = directory::with(|directory| {
            directory.last_id += 1;
            directory.last_id
        });
        Arc::new(Self { id, backend: PhantomData })
    }

    pub fn shared() -> Arc<Self> {
        let manager = directory::with(|directory| {
            directory.shared.as_ref().and_then(Weak::upgrade).unwrap_or_else(|| {
                let manager = Arc::new(Self { id: SHARED, backend: PhantomData }) as _;
                directory.shared = Some(Arc::downgrade(&manager));
                manager
            })
        });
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
        directory::with(|directory| {
            let entry = directory.entries.entry((self.id, Key::Named(name.into())));
            let entry = entry.or_insert_with(|| self.entry(name, wanted, layout));
            if config.is_some_and(|config| *config != entry.queue.setup.config) {
                return Err(ExecutorError::ConfigMismatch(name.into()));
            }
            Ok(self.handle(entry))
        })
    }

    pub fn idle_executor(
        self: &Arc<Self>,
        config: &ExecutorConfig,
    ) -> Result<Executor, ExecutorError> {
        let layout = Self::layout(config)?;
        let unheld = |directory: &mut Directory| {
            let (_, entry) = directory.of(self.id).find(|(key, entry)| {
                matches!(key, Key::Pooled(_))
                    && !entry.is_held()
                    && entry.queue.setup.config == *config
            })?;
            Some(self.handle(entry))
        };
        // Holding a handle keeps an executor from being tried twice, here or by another thread.
        let mut busy = Vec::new();
        while let Some(executor) = directory::with(unheld) {
            if fork::suspended(|| executor.queue().is_idle()) {
                return Ok(executor);
            }
            busy.push(executor);
        }
        let mut entry = self.entry("parallel-pooled", config, layout);
        let (executor, key) = (self.handle(&mut entry), Key::Pooled(entry.queue.address()));
        directory::with(|directory| directory.entries.insert((self.id, key), entry));
        Ok(executor)
    }

    pub fn count(&self) -> usize {
        directory::with(|directory| {
            directory.of(self.id).filter(|(key, _)| !matches!(key, Key::Cleared(_))).count()
        })
    }

    /// Clears the executor called `name`, or all. Returns how many.
    pub fn clear(&self, name: Option<&str>) -> usize {
        let mut count = 0;
        directory::terminate(self.id, |directory| {
            let keys: Vec<Key> = match name {
                Some(name) => vec![Key::Named(name.into())],
                None => directory.keys(self.id),
            };
            let mut unheld = Vec::new();
            for key in keys.into_iter().filter(|key| !matches!(key, Key::Cleared(_))) {
                if let Some(entry) = directory.entries.remove(&(self.id, key)) {
                    count += 1;
                    let key = Key::Cleared(entry.queue.address());
                    unheld.extend((!entry.is_held()).then(|| key.clone()));
                    directory.entries.insert((self.id, key), entry);
                }
            }
            unheld
        });
        count
    }

    pub fn terminate(&self) {
        directory::terminate(self.id, |directory| directory.keys(self.id));
        self.dismiss_plain_loops();
    }

    /// Tells the threads behind plain loops to exit, if this manager answers for them.
    fn dismiss_plain_loops(&self) {
        if self.id == SHARED && B::LENDING != Lending::None {
            fork::suspended(|| {
                Registry::shared().idle.retire();
                if crate::sched::DROP_IN {
                    crate::arena::terminate();
                }
                if !is_inside() {
                    B::release();
                }
            });
        }
    }

    pub fn blocking_terminate(
        &self,
        timeout: Option<Duration>,
    ) -> Result<Terminated, TerminateError> {
        self.join_after(|| self.terminate(), timeout)
    }

    /// Calls `terminate`, and joins the retired threads that this manager answers for.
    fn join_after(
        &self,
        terminate: impl FnOnce(),
        timeout: Option<Duration>,
    ) -> Result<Terminated, TerminateError> {
        let chosen = |group: &Group| self.id == SHARED || group.manager == self.id;
        let ends_arenas = crate::sched::DROP_IN && self.id == SHARED && B::LENDING != Lending::None;
        terminate_and_join(terminate, chosen, ends_arenas, timeout, B::settle)
    }

    pub fn set_force_terminate(&self, force: bool) {
        directory::with(|directory| directory.force_terminate = force);
    }

    pub fn force_terminate(&self) -> bool {
        directory::with(|directory| directory.force_terminate)
    }
}

impl<B: Backend> Drop for Manager<B> {
    fn drop(&mut self) {
        if self.id != SHARED {
            return self.terminate();
        }
        let named = fork::suspended(directory::shared_manager_dropped);
        let Some(named) = named.filter(|_| self.force_terminate()) else { return };
        // A named executor stays until it is idle, so that later tasks queue up behind these.
        let finish = || {
            for (queue, end) in named {
                queue.here().wait_for_tasks_before(end);
                directory::terminate_if_unused(queue.here());
            }
            self.dismiss_plain_loops();
        };
        if self.join_after(finish, None).is_err() {
            self.dismiss_plain_loops();
        }
    }
}
