//! Items of an iterator, transformed in parallel and consumed in order.
//!
//! The caller reads the source, which therefore need not be `Send`, and puts each item into a window
//! before it asks for the next. Any thread claims a batch of the window to transform, or takes the
//! consumer when the oldest result is there. One mutex guards it all, and no stage runs under it.
//!
//! Helpers are tasks of a scope. One that finds nothing to do leaves, the last only after a pause. So
//! there is a helper for as long as the caller, which may be blocked in the source, leaves work undone.
//! Without one the caller finishes each item before it reads the next, so nothing depends on a helper
//! coming.

mod state;
mod window;

use crate::backend::Backend;
use crate::sched::{Scope, busy, scope, threads};
use crate::sys::os::Moment;
use crate::sys::sync::{self, Condvar, Mutex, MutexGuard, per_thread};
use crate::sys::unwind::{Defer, lock, wait_for};
use state::{BATCH_TIME, Stage, State, Wake};
use std::cell::Cell;
use std::time::Duration;

/// Nanoseconds for which the caller waits for a helper. Without one it would transform an item,
/// which may be long, before it reads the next.
const HELPER_WAIT: u64 = 500_000;
/// How long a thread with nothing to do stays parked before it turns to other work.
const PAUSE: Duration = Duration::from_millis(1);

per_thread! {
    static NO_HELPER_UNTIL: Cell<u64> = Cell::new(0);
}

/// Transforms the items of `source` in parallel, and consumes the results in order until an error.
pub fn try_pipeline<B: Backend, I: Send, O: Send, E: Send>(
    mut source: impl Iterator<Item = I>,
    transform: impl Fn(I) -> Result<O, E> + Sync,
    mut consume: impl FnMut(O) -> Result<(), E> + Send,
) -> Result<(), E> {
    let threads = threads::<B>();
    if threads == 1 {
        return busy(|| source.try_for_each(|item| consume(transform(item)?)));
    }
    let pipeline = Pipeline {
        state: Mutex::new(State::new(consume, threads)),
        caller: Condvar::new(),
        helper: Condvar::new(),
        transform,
    };
    scope::<B, _>(|scope| Worker::run(&pipeline, scope, |worker| worker.lead(source)));
    lock(&pipeline.state).error.take().map_or(Ok(()), Err)
}

type Locked<'a, I, O, C, E> = MutexGuard<'a, State<I, Result<O, E>, C, E>>;

struct Pipeline<I, O, E, T, C> {
    state: Mutex<State<I, Result<O, E>, C, E>>,
    /// Where the caller parks while the window is full, and the last helper while it is empty.
    caller: Condvar,
    helper: Condvar,
    transform: T,
}

/// One thread's visit to a pipeline.
struct Worker<'a, 's, 'env, I, O, E, T, C> {
    pipeline: &'env Pipeline<I, O, E, T, C>,
    scope: &'a Scope<'s, 'env>,
    inputs: Vec<I>,
    outputs: Vec<Result<O, E>>,
}

impl<'a, 's, 'env, I: Send, O: Send, E: Send, T, C> Worker<'a, 's, 'env, I, O, E, T, C>
where
    T: Fn(I) -> Result<O, E> + Sync,
    C: FnMut(O) -> Result<(), E> + Send,
{
    /// Runs `part`, and stops the pipeline if that panics or has met an error.
    fn run(
        pipeline: &'env Pipeline<I, O, E, T, C>,
        scope: &'a Scope<'s, 'env>,
        part: impl FnOnce(&mut Self),
    ) {
        let returned = Cell::new(false);
        let _stop = Defer(|| {
            let mut state = lock(&pipeline.state);
            state.stopped |= !returned.get();
            if state.stopped || state.closed {
                // The source may be waiting for something that these hold, such as a buffer.
                let unneeded =
                    state.stopped.then(|| (state.consumer.take(), state.window.abandon()));
                drop(state);
                pipeline.caller.notify_one();
                pipeline.helper.notify_one();
                drop(unneeded);
            }
        });
        part(&mut Self { pipeline, scope, inputs: Vec::new(), outputs: Vec::new() });
        returned.set(true);
    }

    /// The caller's part.
    fn lead(&mut self, mut source: impl Iterator<Item = I>) {
        let mut state = self.lock();
        while !state.stopped && !state.closed {
            // Reading may block, so results go first unless a helper is free to take them.
            state = if state.room() > 0 && (state.helper_parked || !state.can_consume()) {
                let mut state = self.read(state, &mut source);
                if std::mem::take(&mut state.expects_helper) {
                    self.await_helper(state)
                } else {
                    state
                }
            } else {
                self.work(state).unwrap_or_else(|state| self.await_room(state))
            };
        }
        while let Ok(locked) = self.work(state) {
            state = locked;
        }
    }

    /// Parks the caller until it is woken. Meanwhile it helps with loops and joins inside the stages.
    fn await_room(&self, mut state: Locked<'env, I, O, C, E>) -> Locked<'env, I, O, C, E> {
        let mut pause = PAUSE;
        loop {
            state.caller_parked = true;
            state = wait_for(&self.pipeline.caller, state, Some(pause));
            if !std::mem::take(&mut state.caller_parked) || state.stopped {
                return state;
            }
            drop(state);
            self.scope.help_started_tasks();
            state = self.lock();
            if state.stopped || state.room() > 0 || state.has_work() {
                return state;
            }
            pause = (2 * pause).min(64 * PAUSE);
        }
    }

    /// A helper's part.
    fn help(&mut self) {
        let mut state = self.lock();
        (state.coming, state.helpers) = (state.coming - 1, state.helpers + 1);
        let mut has_paused = false;
        loop {
            state = match self.work(state) {
                Ok(state) => (has_paused = false, state).1,
                Err(mut state)
                    if state.stopped || state.closed || state.helpers > 1 || has_paused =>
                {
                    state.helpers -= 1;
                    state.expects_helper = state.helpers == 0;
                    // After a pause in vain, it must not call for a helper in its own place.
                    return if has_paused { drop(state) } else { self.unlock(state) };
                }
                Err(mut state) => {
                    // The caller is the only thread that may have anything to do.
                    if let Wake::Caller = state.wake() {
                        self.pipeline.caller.notify_one();
                    }
                    state.helper_parked = true;
                    state = wait_for(&self.pipeline.helper, state, Some(PAUSE));
                    has_paused = std::mem::take(&mut state.helper_parked);
                    state
                }
            };
        }
    }

    fn lock(&self) -> Locked<'env, I, O, C, E> {
        lock(&self.pipeline.state)
    }

    /// Unlocks, and calls another thread if there is work for one.
    fn unlock(&self, mut state: Locked<'env, I, O, C, E>) {
        let (pipeline, wake) =
            (self.pipeline, if state.stopped { Wake::Nobody } else { state.wake() });
        drop(state);
        match wake {
            Wake::Nobody => {}
            Wake::Caller => pipeline.caller.notify_one(),
            Wake::ParkedHelper => pipeline.helper.notify_one(),
            Wake::NewHelper => self.scope.spawn(|scope| Worker::run(pipeline, scope, Worker::help)),
        }
    }

    /// Waits briefly for a helper. After a wait in vain this thread skips the next ones, so
    /// that short pipelines on a busy pool lose a twentieth of their time at most.
    fn await_helper(&self, mut state: Locked<'env, I, O, C, E>) -> Locked<'env, I, O, C, E> {
        let start = sync::now();
        while state.helpers == 0 && !state.closed && start >= NO_HELPER_UNTIL.with(Cell::get) {
            self.unlock(state);
            sync::yield_now();
            if sync::now().saturating_sub(start) > HELPER_WAIT {
                NO_HELPER_UNTIL.with(|until| until.set(start + 20 * HELPER_WAIT));
            }
            state = self.lock();
        }
        state
    }

    /// Reads a batch, item by item.
    fn read(
        &self,
        mut state: Locked<'env, I, O, C, E>,
        source: &mut impl Iterator<Item = I>,
    ) -> Locked<'env, I, O, C, E> {
        let (start, items) = (sync::now(), state.room().min(state.batch()));
        for _ in 0..items {
            self.unlock(state);
            let item = source.next();
            state = self.lock();
            match item {
                Some(item) => state.window.push(item),
                None => state.closed = true,
            }
            if state.closed || state.stopped || state.expects_helper {
                return state;
            }
        }
        state.timed(Stage::Read, items, sync::now().saturating_sub(start));
        state
    }

    /// Consumes or transforms a batch. An error if there is none, in which case the lock was held
    /// throughout.
    #[allow(clippy::type_complexity, reason = "both sides are the lock's guard")]
    fn work(
        &mut self,
        state: Locked<'env, I, O, C, E>,
    ) -> Result<Locked<'env, I, O, C, E>, Locked<'env, I, O, C, E>> {
        if state.stopped {
            Err(state)
        } else if state.can_consume() {
            Ok(self.consume(state))
        } else if state.backlog() > 0 {
            Ok(self.transform(state))
        } else {
            Err(state)
        }
    }

    /// Gives back the rest of a batch that takes too long, so that other threads can have it.
    fn transform(&mut self, mut state: Locked<'env, I, O, C, E>) -> Locked<'env, I, O, C, E> {
        let batch = state.batch();
        let position = state.window.claim(batch, &mut self.inputs);
        self.unlock(state);
        let (start, mut moment) = (sync::now(), Moment::begin());
        let elapsed = || sync::now().saturating_sub(start);
        let mut inputs = self.inputs.drain(..);
        for input in inputs.by_ref() {
            self.outputs.push((self.pipeline.transform)(input));
            if moment.has_passed() && elapsed() > BATCH_TIME {
                break;
            }
        }
        let time = elapsed();
        let mut state = lock(&self.pipeline.state);
        state.timed(Stage::Transform, self.outputs.len(), time);
        state.window.finish(position, self.outputs.drain(..), inputs);
        state
    }

    fn consume(&mut self, mut state: Locked<'env, I, O, C, E>) -> Locked<'env, I, O, C, E> {
        let (batch, mut consumer) =
            (state.batch(), state.consumer.take().expect("nobody consumes"));
        state.window.take_outputs(batch, &mut self.outputs);
        self.unlock(state);
        let (start, items) = (sync::now(), self.outputs.len());
        let outcome = self.outputs.drain(..).try_for_each(|output| consumer(output?));
        let time = sync::now().saturating_sub(start);
        let mut state = self.lock();
        state.timed(Stage::Consume, items, time);
        // After an error too, since it must not be dropped under the lock.
        state.consumer = Some(consumer);
        if let Err(error) = outcome {
            (state.error, state.stopped) = (Some(error), true);
        }
        state
    }
}
