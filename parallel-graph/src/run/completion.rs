//! Handing a request's result to whoever waits for it.

use crate::error::catch;
use crate::{Error, Outputs};
use futures_channel::oneshot;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll};

type Outcome = Result<Outputs, Error>;

pub(super) fn abandoned() -> Error {
    Error::Executor("one of its tasks ended without a result".into())
}

type Due = VecDeque<Box<dyn FnOnce()>>;

thread_local! {
    /// While a callback runs on this thread, those that have fallen due since.
    static DUE: RefCell<Option<Due>> = const { RefCell::new(None) };
}

/// Runs a callback now, or after the one that this thread is in. A request can end inside
/// `submit_with`, so a chain of callbacks would otherwise overflow the stack.
fn call_in_turn(callback: Box<dyn FnOnce()>) {
    let nested = DUE.with_borrow_mut(|due| {
        let nested = due.is_some();
        due.get_or_insert_default().push_back(callback);
        nested
    });
    if nested {
        return;
    }
    while let Some(callback) = DUE.with_borrow_mut(|due| due.as_mut()?.pop_front()) {
        contain(callback);
    }
    DUE.set(None);
}

fn contain(callback: impl FnOnce()) {
    let call = || {
        callback();
        Ok(())
    };
    if let Err(cause) = catch(call) {
        tracing::error!(%cause, "a request's callback failed");
    }
}

/// Calls back when it is dropped. So a request completes exactly once whatever becomes of its
/// tasks, even if one panics.
pub(crate) struct Completion {
    callback: Option<Box<dyn FnOnce(Outcome) + Send>>,
    outcome: Option<Outcome>,
}

impl Completion {
    fn new(callback: impl FnOnce(Outcome) + Send + 'static) -> Self {
        Self { callback: Some(Box::new(callback)), outcome: None }
    }

    pub fn callback(done: impl FnOnce(Outcome) + Send + 'static) -> Self {
        Self::new(|outcome| call_in_turn(Box::new(|| done(outcome))))
    }

    pub fn pending() -> (Self, Pending) {
        let (sender, receiver) = oneshot::channel();
        (Self::new(move |outcome| drop(sender.send(outcome))), Pending(receiver))
    }

    pub fn set(&mut self, outcome: Outcome) {
        self.outcome = Some(outcome);
    }
}

impl Drop for Completion {
    fn drop(&mut self) {
        let outcome = self.outcome.take().unwrap_or_else(|| Err(abandoned()));
        if let Some(callback) = self.callback.take() {
            contain(|| callback(outcome));
        }
    }
}

/// A request under way, and the future of its result. Dropping it does not stop the request.
#[derive(Debug)]
#[must_use]
pub struct Pending(oneshot::Receiver<Outcome>);

impl Pending {
    /// Blocks until the request is done. Do not call it in a kernel or a callback, whose thread
    /// the request may need; [`Model::run`](crate::Model::run) is safe there.
    pub fn wait(self) -> Result<Outputs, Error> {
        pollster::block_on(self)
    }
}

impl Future for Pending {
    type Output = Result<Outputs, Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let outcome = Pin::new(&mut self.0).poll(context);
        outcome.map(|outcome| outcome.unwrap_or_else(|_| Err(abandoned())))
    }
}
