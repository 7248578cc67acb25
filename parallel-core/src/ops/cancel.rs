//! Stopping a loop from outside.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Stops the fallible loops that [`check`](Self::check) it, from any thread. Clones share one flag.
///
/// ```
/// let token = parallel::CancelToken::new();
/// assert_eq!(parallel::try_for_each(0..100, |_| token.check()), Ok(()));
/// token.clone().cancel();
/// assert_eq!(parallel::try_for_each(0..100, |_| token.check()), Err(parallel::Cancelled));
/// ```
#[derive(Clone, Debug, Default)]
pub struct CancelToken(Arc<AtomicBool>);

impl CancelToken {
    /// A token that has not been cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes every later check fail.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Release);
    }

    /// Fails once the token has been cancelled. It costs one load.
    #[inline]
    pub fn check(&self) -> Result<(), Cancelled> {
        if self.0.load(Ordering::Acquire) { Err(Cancelled) } else { Ok(()) }
    }
}

/// A [`CancelToken`] was cancelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cancelled;

impl fmt::Display for Cancelled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the loop was cancelled")
    }
}

impl std::error::Error for Cancelled {}
