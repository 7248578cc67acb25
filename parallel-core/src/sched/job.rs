//! The second half of a `join`, as it waits on its owner's stack.

use crate::sys::ambient::Trace;
use crate::sys::os::FloatMode;
use crate::sys::sync::{Alive, AtomicU32, UnsafeCell};
use crate::sys::unwind::{self, Payload};
use std::cell::Cell;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::sync::atomic::Ordering::Relaxed;

/// How far a job has come. It only changes under the lock of the owner's slot.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    Private,
    Public,
    Stolen,
    /// The thief has stored the result.
    Done,
}

/// The part of a job that does not depend on its closure. The jobs of a slot form a list.
pub(super) struct Job {
    pub(super) older: *const Job,
    /// Left unset until the job is public, which saves a private push two stores.
    public: Cell<MaybeUninit<Public>>,
    stage: AtomicU32,
    run: unsafe fn(*const Job),
    trace: Trace,
    alive: Alive,
}

#[derive(Clone, Copy)]
pub(super) struct Public {
    /// The next public job, or null.
    pub(super) newer: *const Job,
    pub(super) float_mode: FloatMode,
}

impl Job {
    #[inline(always)]
    pub(super) fn stage(&self) -> Stage {
        self.alive.check();
        match self.stage.load(Relaxed) {
            0 => Stage::Private,
            1 => Stage::Public,
            2 => Stage::Stolen,
            _ => Stage::Done,
        }
    }

    pub(super) fn set_stage(&self, stage: Stage) {
        self.alive.check();
        self.stage.store(stage as u32, Relaxed);
    }

    /// Call this under the lock of the owner's slot.
    pub(super) fn set_public(&self, public: Public) {
        self.public.set(MaybeUninit::new(public));
        self.set_stage(Stage::Public);
    }

    /// # Safety
    ///
    /// The job has been made public.
    pub(super) unsafe fn public(&self) -> Public {
        debug_assert!(self.stage() != Stage::Private);
        // SAFETY: passed on from the caller.
        unsafe { self.public.get().assume_init() }
    }

    /// Runs the closure and stores its result. Never unwinds.
    ///
    /// # Safety
    ///
    /// The caller has stolen `job`, and has not run it yet.
    pub(super) unsafe fn run(job: *const Job) {
        // SAFETY: the owner waits until the job is done (invariant 4), and `run` suits its type.
        unsafe { ((*job).run)(job) }
    }
}

/// A job with its closure, and then its result. It drops neither.
#[repr(C)]
pub(super) struct StackJob<F, R> {
    pub(super) job: Job,
    closure: UnsafeCell<ManuallyDrop<F>>,
    result: UnsafeCell<MaybeUninit<Result<R, Payload>>>,
}

/// The closure is told whether it was stolen.
impl<F: FnOnce(bool) -> R + Send, R: Send> StackJob<F, R> {
    #[inline(always)]
    pub(super) fn new(closure: F, older: *const Job) -> Self {
        let job = Job {
            older,
            public: Cell::new(MaybeUninit::uninit()),
            stage: AtomicU32::new(Stage::Private as u32),
            run: Self::run,
            trace: Trace::capture(),
            alive: Alive::new(),
        };
        let closure = UnsafeCell::new(ManuallyDrop::new(closure));
        Self { job, closure, result: UnsafeCell::new(MaybeUninit::uninit()) }
    }

    unsafe fn run(job: *const Job) {
        // SAFETY: `job` points to a whole `Self`, which the thief has to itself until it is done.
        unsafe {
            let this = &*job.cast::<Self>();
            let (closure, Public { float_mode, .. }) = (this.take_closure(), this.job.public());
            let result = unwind::catch(|| this.job.trace.enter(float_mode, || closure(true)));
            this.result.with_mut(|place| place.write(MaybeUninit::new(result)));
        }
    }

    /// # Safety
    ///
    /// The caller has popped or stolen the job, and calls this once.
    #[inline(always)]
    pub(super) unsafe fn take_closure(&self) -> F {
        // SAFETY: passed on from the caller.
        self.closure.with_mut(|closure| unsafe { ManuallyDrop::take(&mut *closure) })
    }

    /// # Safety
    ///
    /// The job is done, the caller has taken the slot's lock since, and calls this once.
    pub(super) unsafe fn take_result(&self) -> Result<R, Payload> {
        // SAFETY: passed on from the caller.
        self.result.with_mut(|result| unsafe { result.read().assume_init() })
    }
}
