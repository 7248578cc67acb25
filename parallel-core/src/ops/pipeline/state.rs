//! What the threads of a pipeline decide by, under its one lock.

use super::window::Window;

/// Nanoseconds that a batch should take at most in any stage.
pub(super) const BATCH_TIME: u64 = 50_000;
const LONGEST_BATCH: usize = 64;
/// The batches that may be in flight for each thread, if all take about as long, and at most.
const FEWEST_BATCHES: u64 = 4;
const MOST_BATCHES: u64 = 32;

#[derive(Clone, Copy)]
pub(super) enum Stage {
    Read,
    Transform,
    Consume,
}

/// Whom to call for work that the present thread leaves.
#[must_use]
pub(super) enum Wake {
    Nobody,
    Caller,
    ParkedHelper,
    NewHelper,
}

pub(super) struct State<I, O, C, E> {
    pub(super) window: Window<I, O>,
    /// The thread that has taken this is the one that consumes.
    pub(super) consumer: Option<C>,
    /// The items in a batch that each stage can do in time.
    batches: [usize; 3],
    /// Nanoseconds that transforming a batch has taken lately: on average, and at most.
    usual: u64,
    longest: u64,
    /// The most items in the window once a helper has come.
    capacity: usize,
    threads: usize,
    /// Helpers that are inside, and those that were spawned and have not started.
    pub(super) helpers: usize,
    pub(super) coming: usize,
    /// No helper is inside, and the caller has not waited for one since the last one left.
    pub(super) expects_helper: bool,
    /// Whoever wakes one of these two threads clears its flag.
    pub(super) helper_parked: bool,
    pub(super) caller_parked: bool,
    /// The source has ended.
    pub(super) closed: bool,
    /// A stage has failed or panicked.
    pub(super) stopped: bool,
    pub(super) error: Option<E>,
}

impl<I, O, C, E> State<I, O, C, E> {
    pub(super) fn new(consumer: C, threads: usize) -> Self {
        Self {
            window: Window::new(),
            consumer: Some(consumer),
            batches: [1; 3],
            usual: 0,
            longest: 0,
            capacity: FEWEST_BATCHES as usize * threads,
            threads,
            helpers: 0,
            coming: 0,
            expects_helper: true,
            helper_parked: false,
            caller_parked: false,
            closed: false,
            stopped: false,
            error: None,
        }
    }

    /// The slowest stage decides. An item that is large is slow in some stage, so few are in flight.
    pub(super) fn batch(&self) -> usize {
        self.batches[0].min(self.batches[1]).min(self.batches[2])
    }

    /// Learns that `stage` took `time` nanoseconds for `items`.
    pub(super) fn timed(&mut self, stage: Stage, items: usize, time: u64) {
        let batch = &mut self.batches[stage as usize];
        if time > BATCH_TIME {
            *batch = batch.div_ceil(2);
        } else if time * 2 * *batch as u64 <= BATCH_TIME * items as u64 {
            *batch = LONGEST_BATCH.min(2 * *batch);
        }
        if let Stage::Transform = stage {
            self.usual =
                if self.usual == 0 { time } else { self.usual - self.usual / 16 + time / 16 };
            self.longest = time.max(self.longest - self.longest / (64 * self.threads as u64));
        }
        // While one thread is on a long batch, the others need room to go on.
        let batches =
            (2 * self.longest / self.usual.max(BATCH_TIME)).clamp(FEWEST_BATCHES, MOST_BATCHES);
        self.capacity = batches as usize * self.threads * self.batch();
    }

    /// The most items in the window. With no helper inside, the caller must not read ahead: nobody
    /// would finish those items while the source blocks.
    fn capacity(&self) -> usize {
        if self.helpers == 0 { 1 } else { self.capacity }
    }

    /// The items that the caller may read now.
    pub(super) fn room(&self) -> usize {
        self.capacity().saturating_sub(self.window.len())
    }

    /// The inputs that can be claimed now.
    pub(super) fn backlog(&self) -> usize {
        self.window.waiting(self.capacity())
    }

    pub(super) fn can_consume(&self) -> bool {
        self.consumer.is_some() && self.window.has_output()
    }

    pub(super) fn has_work(&self) -> bool {
        self.backlog() > 0 || self.can_consume()
    }

    /// To be asked after each change that may leave work for another thread.
    pub(super) fn wake(&mut self) -> Wake {
        let has_work = self.has_work();
        // Without a helper the caller takes each item at once, so no backlog would ever call for one.
        let needs_first_helper = self.helpers == 0 && !self.closed && self.window.len() > 0;
        if self.caller_parked && (has_work || self.room() > 0) {
            self.caller_parked = false;
            Wake::Caller
        } else if self.helper_parked && (has_work || self.closed) {
            self.helper_parked = false;
            Wake::ParkedHelper
        } else if (has_work || needs_first_helper)
            && self.helpers + self.coming + 1 < self.threads
            && (self.coming == 0 || self.coming * self.batch() < self.backlog())
        {
            self.coming += 1;
            Wake::NewHelper
        } else {
            Wake::Nobody
        }
    }
}
