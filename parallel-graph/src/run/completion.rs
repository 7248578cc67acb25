//! Handing a request's result to whoever waits for it.

use crate::error::catch;
use crate::{Error, Outputs};
use futures_channel::oneshot;
use std::pin::Pin;
use std::task::{Context, Poll};

type Outcome = Result<Outputs, Error>;

pub(super) fn abandoned() -> Error {
    Error::Executor("one of its tasks ended without a result".into())
}

/// Calls back when it is dropped. So a request completes exactly once whatever becomes of its
/// tasks, even if one panics.
pub(crate) struct Completion {
    callback: Option<Box<dyn FnOnce(Outcome) + Send>>,
    outcome: Option<Outcome>,
}

impl Completion {
    pub fn new(callback: impl FnOnce(Outcome) + Send + 'static) -> Self {
        Self { callback: Some(Box::new(callback)), outcome: None }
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
        let callback = self.callback.take();
        if let Err(cause) = catch(|| Ok(callback.map(|callback| callback(outcome)))) {
            tracing::error!(%cause, "a request's callback failed");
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
