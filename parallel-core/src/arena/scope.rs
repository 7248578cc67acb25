//! rayon's scopes: every task runs whatever panics, and any thread may spawn.
//!
//! A task that is spawned from within the scope's own work is a task of the scheduler's scope. Any
//! other goes to the *backlog*, from which the scope's owner takes it, or a job.

use super::backlog::Backlog;
use super::current::with_current;
use super::handle::Arena;
use super::pool::Pool;
use super::queue::Order;
use crate::backend::Backend;
use crate::sched::{self, Deferred, with_tenancy};
use crate::sys::sync::Mutex;
use crate::sys::unwind::{self, Payload, lock};
use crossbeam_utils::CachePadded;
use std::collections::VecDeque;
use std::marker::PhantomData;
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

type Task<'scope> = Box<dyn FnOnce(&Scope<'scope>) + Send + 'scope>;

/// Spawns tasks that may borrow whatever outlives `'scope`. It lives until they have all ended.
pub struct Scope<'scope> {
    pool: Borrowed<Arc<Pool>>,
    order: Order,
    /// Its owner has a seat in the arena.
    is_inside: bool,
    /// It has one thread, so its tasks wait for its owner.
    is_alone: bool,
    /// Identifies the scheduler's scope while there is one. Only its own threads can match it.
    region: AtomicUsize,
    /// In a FIFO scope, the tasks spawned from each seat. The scheduler has one for each, which runs
    /// the oldest.
    lines: Box<[CachePadded<Mutex<VecDeque<Task<'scope>>>>]>,
    backlog: OnceLock<Arc<Backlog>>,
    panic: Mutex<Option<Payload>>,
    /// `'scope` must not shrink, or a task could borrow from the body that spawns it.
    invariant: PhantomData<fn(&'scope ()) -> &'scope ()>,
}

/// A reference that outlives every task of a scope, which no lifetime expresses.
struct Borrowed<T>(*const T);

// SAFETY: it stands for a `&T`.
unsafe impl<T: Sync> Send for Borrowed<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Borrowed<T> {}

impl<T> Borrowed<T> {
    fn get(&self) -> &T {
        // SAFETY: only a scope and its tasks have one, to the scope or to what encloses it, and
        // `run` waits for every task. A task is counted out only after its closure has returned.
        unsafe { &*self.0 }
    }
}

/// Runs `body` in the caller's arena, and then waits for the tasks.
pub fn scope<'scope, B: Backend, R: Send>(
    order: Order,
    body: impl FnOnce(&Scope<'scope>) -> R + Send,
) -> R {
    // Scopes nest deeply, so the usual way takes few stack frames.
    with_tenancy(|tenancy| match tenancy {
        Some(own) if !own.is_stale() => open::<B, R>(own.pool(), order, body),
        _ => from_outside::<B, R>(order, body),
    })
}

#[inline(never)]
fn from_outside<'scope, B: Backend, R: Send>(
    order: Order,
    body: impl FnOnce(&Scope<'scope>) -> R + Send,
) -> R {
    with_current::<B, _>(|arena| arena.install(|| open::<B, R>(arena.pool(), order, body)))
}

impl Arena {
    /// Runs `body` on the caller and the tasks in this arena, and waits for those.
    pub fn in_place_scope<'scope, B: Backend, R>(
        &self,
        order: Order,
        body: impl FnOnce(&Scope<'scope>) -> R,
    ) -> R {
        let pool = self.pool();
        let is_capped = || sched::capped_threads().is_some() && !super::is_member();
        if !(pool.is_global() && !pool.is_bound() && is_capped()) {
            return open::<B, R>(pool, order, body);
        }
        // Jobs would escape a cap, so under one the caller enters like any other.
        let (mut body, mut result) = (Some(body), None);
        let mut run = || result = body.take().map(|body| open::<B, R>(pool, order, body));
        pool.enter_as_guest(false, true, &mut run);
        result.expect("it has run, or its panic has been resumed")
    }
}

fn open<'scope, B: Backend, R>(
    pool: &Arc<Pool>,
    order: Order,
    body: impl FnOnce(&Scope<'scope>) -> R,
) -> R {
    let (scope, mut body, mut result) = (Scope::new::<B>(pool, order), Some(body), None);
    scope.run::<B>(&mut |scope| {
        if let Some(body) = body.take() {
            result = Some(body(scope));
        }
    });
    result.expect("it has run, or its panic has been resumed")
}

impl<'scope> Scope<'scope> {
    fn new<B: Backend>(pool: &Arc<Pool>, order: Order) -> Self {
        let is_inside = pool.has_caller();
        let is_alone = is_inside && sched::is_alone::<B>();
        let order = if pool.config().breadth_first { Order::Fifo } else { order };
        let has_lines = order == Order::Fifo && is_inside && !is_alone;
        let lines = if has_lines { sched::threads::<B>() } else { 0 };
        Self {
            pool: Borrowed(pool),
            order,
            is_inside,
            is_alone,
            region: AtomicUsize::new(0),
            lines: (0..lines).map(|_| CachePadded::new(Mutex::default())).collect(),
            backlog: OnceLock::new(),
            panic: Mutex::new(None),
            invariant: PhantomData,
        }
    }

    /// Runs `body` and waits for every task. Only then does it unwind, with the first panic.
    fn run<B: Backend>(&self, body: &mut dyn FnMut(&Self)) {
        if self.is_alone {
            sched::deferring(self, || (self.catch(body), self.finish()));
        } else if self.is_inside {
            // The tasks catch their own panics. It only fails if the backend does, before `body`.
            sched::scope::<B, _>(|tasks| {
                self.region.store(tasks.id(), Relaxed);
                self.catch(body);
            });
            self.region.store(0, Relaxed);
        } else {
            self.catch(body);
        }
        self.finish();
        if let Some(payload) = lock(&self.panic).take() {
            resume_unwind(payload);
        }
    }

    /// Adds a task.
    pub fn spawn(&self, task: impl FnOnce(&Self) + Send + 'scope) {
        let this = Borrowed(self);
        let is_stale = with_tenancy(|tenancy| tenancy.is_none_or(|own| own.is_stale()));
        let id = if is_stale { 0 } else { self.region.load(Relaxed) };
        // SAFETY: `id` is cleared before its scope's place can be reused, which only a later thief
        // could match. What the task borrows outlives `run`, which that scope is in.
        unsafe {
            sched::Scope::with_enclosing(id, |tasks| match tasks {
                None => self.defer(task),
                Some(tasks) if self.lines.is_empty() => {
                    tasks.spawn(move |_| this.get().catch(task))
                }
                Some(tasks) => {
                    let line =
                        with_tenancy(|tenancy| tenancy?.seat()).unwrap_or(0) % self.lines.len();
                    lock(&self.lines[line]).push_back(Box::new(task));
                    tasks.spawn(move |_| {
                        let task = lock(&this.get().lines[line]).pop_front();
                        this.get().catch(task.expect("there is one for each task"));
                    });
                }
            });
        }
    }

    /// Adds a task for each worker, which is given its index and their number.
    pub fn spawn_broadcast(&self, task: impl Fn(&Self, usize, usize) + Send + Sync + 'scope) {
        if self.pool.get().is_serial {
            return self.spawn(move |scope| task(scope, 0, 1));
        }
        let (task, latch) = (Arc::new(task), &self.backlog().latch);
        self.pool.get().post(|index, threads| {
            let (this, task) = (Borrowed(self), Arc::clone(&task));
            let run = move || this.get().catch(move |scope| task(scope, index, threads));
            // SAFETY: `finish` waits for the latch.
            unsafe { latch.job(Box::new(run)) }
        });
    }

    fn backlog(&self) -> &Arc<Backlog> {
        self.backlog.get_or_init(Backlog::new)
    }

    fn defer(&self, task: impl FnOnce(&Self) + Send + 'scope) {
        let (this, backlog, pool) = (Borrowed(self), self.backlog(), self.pool.get());
        // SAFETY: `finish` waits for the latch.
        let task = unsafe { backlog.latch.job(Box::new(move || this.get().catch(task))) };
        backlog.push(task, (!(self.is_alone && pool.has_caller())).then_some(pool));
    }

    /// Runs users' code, and keeps the first panic.
    fn catch(&self, f: impl FnOnce(&Self)) {
        if let Err(payload) = unwind::catch(|| f(self)) {
            let mut first = lock(&self.panic);
            let later = if first.is_some() { Some(payload) } else { first.replace(payload) };
            drop(first);
            unwind::contain(|| drop(later));
        }
    }

    /// Waits for the backlog, and works on it if the caller may.
    fn finish(&self) {
        if let Some(backlog) = self.backlog.get() {
            unwind::or_abort(|| self.work_off(backlog));
        }
    }

    fn work_off(&self, backlog: &Backlog) {
        let (pool, latch) = (self.pool.get(), &backlog.latch);
        let mut drain = || while pool.has_caller() && backlog.run_one(self.order) {};
        if Arena::of(pool).is_current() {
            // The caller has a seat that nobody else can use, so it must not sleep on tasks.
            while !latch.is_open() {
                if self.is_pending() {
                    Arena::of(pool).install(drain);
                }
                latch.waiter.wait(|| latch.is_open() || self.is_pending());
            }
            return;
        }
        let is_visitor = with_tenancy(|tenancy| tenancy.is_some());
        sched::absent(true, || {
            if pool.admits_caller() && self.is_pending() {
                pool.enter_as_guest(is_visitor, pool.is_serial, &mut drain);
            }
            latch.wait();
        });
    }
}

impl Deferred for Scope<'_> {
    fn is_pending(&self) -> bool {
        self.backlog.get().is_some_and(|backlog| backlog.has_tasks())
    }

    fn run(&self) {
        self.backlog.get().map(|backlog| backlog.run_one(self.order));
    }
}
