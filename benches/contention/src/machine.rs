//! Simulated processors. Each has a clock, in nanoseconds, and the one that is furthest behind runs.
//!
//! A simulation has one real thread to itself, on which the processors are coroutines.

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult, Yielder};
use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::ptr;

/// The most processors that a machine can have.
pub const MOST_CPUS: usize = u128::BITS as usize;

const PAUSE: u64 = 30;
const CLOCK_READING: u64 = 20;
const SYSTEM_CALL: u64 = 300;
/// What waking one thread costs the waker, and how much later that thread runs.
const WAKING: u64 = 2_000;
const WAKE_DELAY: u64 = 30_000;

/// The engine's statics are built on a processor's stack.
const STACK_BYTES: usize = 16 << 20;

type Job = Box<dyn FnOnce()>;

#[derive(Default)]
struct Processor {
    clock: u64,
    /// Wake-ups made since the last [`take_wake_ups`].
    wake_ups: u64,
    busy: bool,
    /// `None` while it is running, and before its first job.
    coroutine: Option<Coroutine<(), (), ()>>,
    yielder: Option<*const Yielder<(), ()>>,
}

#[derive(Default)]
struct Machine {
    processors: Vec<Processor>,
    current: usize,
    /// The clock, the order of arrival and the index of each processor that can run.
    ready: BinaryHeap<Reverse<(u64, u64, usize)>>,
    arrivals: u64,
    /// The address that each sleeper waits on, and its index.
    sleepers: Vec<(usize, usize)>,
    /// Jobs that found no idle processor.
    backlog: VecDeque<Job>,
}

thread_local!(static MACHINE: RefCell<Machine> = RefCell::default());

impl Machine {
    fn me(&mut self) -> &mut Processor {
        &mut self.processors[self.current]
    }

    fn schedule(&mut self, index: usize, time: u64) {
        self.processors[index].clock = time;
        self.arrivals += 1;
        self.ready.push(Reverse((time, self.arrivals, index)));
    }

    fn load(&mut self, index: usize, job: Job) {
        let processor = &mut self.processors[index];
        let stack = match processor.coroutine.take() {
            Some(ended) => ended.into_stack(),
            None => DefaultStack::new(STACK_BYTES).expect("no memory for a stack"),
        };
        processor.busy = true;
        processor.coroutine = Some(Coroutine::with_stack(stack, |yielder, ()| {
            MACHINE.with_borrow_mut(|machine| machine.me().yielder = Some(ptr::from_ref(yielder)));
            let next = || MACHINE.with_borrow_mut(|machine| machine.backlog.pop_front());
            job();
            std::iter::from_fn(next).for_each(|job| job());
        }));
    }

    fn wake(&mut self, index: usize) {
        let me = self.me();
        me.wake_ups += 1;
        me.clock += WAKING;
        let time = me.clock + WAKE_DELAY;
        self.schedule(index, time);
    }
}

/// Runs `main` on processor 0 of a new machine, and returns once every processor is idle.
///
/// # Panics
///
/// If `cpus` is 0 or above [`MOST_CPUS`], or a processor panics or sleeps for ever.
pub fn simulate<R: Send + 'static>(cpus: usize, main: impl FnOnce() -> R + Send + 'static) -> R {
    assert!((1..=MOST_CPUS).contains(&cpus), "a machine has 1 to {MOST_CPUS} processors");
    let (sender, result) = std::sync::mpsc::channel();
    let run = move || {
        MACHINE.with_borrow_mut(|machine| {
            machine.processors.resize_with(cpus, Processor::default);
            machine.load(0, Box::new(move || _ = sender.send(main())));
            machine.schedule(0, 0);
        });
        while let Some(mut coroutine) = MACHINE.with_borrow_mut(|machine| {
            machine.current = machine.ready.pop()?.0.2;
            machine.me().coroutine.take()
        }) {
            let ended = coroutine.resume(()) == CoroutineResult::Return(());
            MACHINE.with_borrow_mut(|machine| {
                (machine.me().busy, machine.me().coroutine) = (!ended, Some(coroutine));
            });
        }
        assert!(MACHINE.with_borrow(|machine| machine.sleepers.is_empty()), "a wake-up was lost");
    };
    std::thread::spawn(run).join().expect("the simulation failed");
    result.recv().expect("`main` has returned")
}

fn suspend() {
    let yielder = MACHINE.with_borrow_mut(|machine| machine.me().yielder);
    // SAFETY: the running coroutine stored its own yielder, which lasts until it returns.
    unsafe { &*yielder.expect("a processor is running") }.suspend(());
}

/// Moves the clock on to `time`, unless it is past that, and lets the others catch up.
pub(super) fn wait_until(time: u64) {
    let overtaken = MACHINE.with_borrow_mut(|machine| {
        let time = time.max(machine.me().clock);
        machine.me().clock = time;
        let overtaken = machine.ready.peek().is_some_and(|next| next.0.0 < time);
        if overtaken {
            machine.schedule(machine.current, time);
        }
        overtaken
    });
    if overtaken {
        suspend();
    }
}

/// Spends `nanoseconds` on something that no other processor can see.
pub fn work(nanoseconds: u64) {
    MACHINE.with_borrow_mut(|machine| machine.me().clock += nanoseconds);
}

/// This processor's clock, read at no cost.
pub fn clock() -> u64 {
    MACHINE.with_borrow_mut(|machine| machine.me().clock)
}

/// This processor's clock, as a program reads it.
pub fn now() -> u64 {
    work(CLOCK_READING);
    clock()
}

/// One pause in a spin.
pub fn spin_loop() {
    work(PAUSE);
}

pub(crate) fn yield_now() {
    work(SYSTEM_CALL);
}

/// How many processors the machine has.
pub fn cpus() -> usize {
    MACHINE.with_borrow(|machine| machine.processors.len())
}

pub(crate) fn current() -> usize {
    MACHINE.with_borrow(|machine| machine.current)
}

/// Wakes the first idle processor to run `job`, or leaves it for the next that finishes.
pub fn start(job: impl FnOnce() + 'static) {
    wait_until(0);
    MACHINE.with_borrow_mut(|machine| {
        match machine.processors.iter().position(|processor| !processor.busy) {
            Some(index) => {
                machine.load(index, Box::new(job));
                machine.wake(index);
            }
            None => machine.backlog.push_back(Box::new(job)),
        }
    });
}

/// Sleeps until [`wake`] is called for `address`.
pub(super) fn sleep(address: usize) {
    MACHINE.with_borrow_mut(|machine| machine.sleepers.push((address, machine.current)));
    suspend();
}

/// Wakes up to `most` of those that sleep on `address`, one after another.
pub(super) fn wake(address: usize, most: usize) {
    wait_until(clock() + SYSTEM_CALL);
    MACHINE.with_borrow_mut(|machine| {
        let sleepers = machine.sleepers.extract_if(.., |sleeper| sleeper.0 == address);
        for (_, index) in sleepers.take(most).collect::<Vec<_>>() {
            machine.wake(index);
        }
    });
}

/// The wake-ups made by each processor since the last call.
pub fn take_wake_ups() -> Vec<u64> {
    MACHINE.with_borrow_mut(|machine| {
        machine.processors.iter_mut().map(|each| std::mem::take(&mut each.wake_ups)).collect()
    })
}
