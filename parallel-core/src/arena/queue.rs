//! The jobs of a crew, and the order in which they are taken.

use super::latch::Latch;
use std::collections::VecDeque;
use std::sync::Arc;

/// Which of the jobs that a thread has spawned it takes first. Other threads take the oldest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The newest.
    Lifo,
    /// The oldest.
    Fifo,
}

/// A closure that a thread runs from the beginning, in a seat.
pub(super) struct Job {
    pub(super) run: Box<dyn FnOnce() + Send>,
    /// Counted down once the closure is gone.
    pub(super) done: Option<Arc<Latch>>,
}

/// Where a job comes from.
#[derive(Clone, Copy)]
pub(super) enum Origin {
    Outside,
    /// A thread in another arena, which waits for it.
    Visitor,
    Seat(usize, Order),
}

/// The jobs that were spawned from one seat.
#[derive(Default)]
struct Local {
    /// `None` stands for whichever job is the oldest in `fifo` when its turn comes.
    stack: VecDeque<Option<Job>>,
    fifo: VecDeque<Job>,
}

impl Local {
    fn take(&mut self, order: Order) -> Option<Job> {
        let entry =
            if order == Order::Lifo { self.stack.pop_back() } else { self.stack.pop_front() };
        entry?.or_else(|| self.fifo.pop_front())
    }
}

#[derive(Default)]
pub(super) struct Queue {
    /// By seat, as far as any has spawned.
    locals: Vec<Local>,
    visits: VecDeque<Job>,
    outside: VecDeque<Job>,
    len: usize,
}

impl Queue {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn has_visit(&self) -> bool {
        !self.visits.is_empty()
    }

    pub(super) fn has_local(&self, seat: usize) -> bool {
        self.locals.get(seat).is_some_and(|local| !local.stack.is_empty())
    }

    pub(super) fn push(&mut self, origin: Origin, job: Job) {
        self.len += 1;
        match origin {
            Origin::Outside => self.outside.push_back(job),
            Origin::Visitor => self.visits.push_back(job),
            Origin::Seat(seat, order) => {
                self.locals.resize_with(self.locals.len().max(seat + 1), Local::default);
                let local = &mut self.locals[seat];
                let (on_stack, in_line) = match order {
                    Order::Lifo => (Some(job), None),
                    Order::Fifo => (None, Some(job)),
                };
                local.stack.push_back(on_stack);
                local.fifo.extend(in_line);
            }
        }
    }

    fn taken(&mut self, job: Option<Job>) -> Option<Job> {
        self.len -= usize::from(job.is_some());
        if self.len == 0 {
            // An idle arena gives back the memory of a burst.
            let stacks = self.locals.iter().map(|local| local.stack.capacity());
            if stacks.chain([self.outside.capacity()]).any(|capacity| capacity > 1024) {
                *self = Self::default();
            }
        }
        job
    }

    pub(super) fn pop_local(&mut self, seat: usize) -> Option<Job> {
        let job = self.locals.get_mut(seat).and_then(|local| local.take(Order::Lifo));
        self.taken(job)
    }

    pub(super) fn pop_visit(&mut self) -> Option<Job> {
        let job = self.visits.pop_front();
        self.taken(job)
    }

    /// The next job for the thread in `seat`. What has been begun comes before what is new.
    pub(super) fn pop(&mut self, seat: usize) -> Option<Job> {
        self.pop_local(seat).or_else(|| self.pop_visit()).or_else(|| {
            let stolen = self.locals.iter_mut().find_map(|local| local.take(Order::Fifo));
            let job = stolen.or_else(|| self.outside.pop_front());
            self.taken(job)
        })
    }
}
