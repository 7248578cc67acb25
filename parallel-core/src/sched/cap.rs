//! A limit on the threads at work in a stretch of code, its nested loops included.
//!
//! A thief takes one permit from each cap that encloses the work and not itself. The counts guard
//! no data.

use super::context::{Frame, with_local};
use super::registry::Registry;
use crate::sys::sync::{self, AtomicUsize};
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

pub(super) struct Cap<'a> {
    permits: AtomicUsize,
    outer: Option<&'a Cap<'a>>,
}

/// Permits of the caps from `inner` outwards, up to but not including `until`.
#[must_use]
pub(super) struct Permits<'a> {
    inner: Option<&'a Cap<'a>>,
    until: *const Cap<'a>,
}

impl<'a> Permits<'a> {
    /// Those that a thread under the cap `held` needs for work under `inner`.
    #[inline]
    pub(super) fn needed(inner: Option<&'a Cap<'a>>, held: Option<&Cap<'_>>) -> Self {
        Self { inner, until: held.map_or(ptr::null(), |cap| ptr::from_ref(cap).cast()) }
    }

    #[inline]
    fn caps(&self) -> impl Iterator<Item = &'a Cap<'a>> {
        let caps = std::iter::successors(self.inner, |cap| cap.outer);
        caps.take_while(|cap| !ptr::eq(*cap, self.until))
    }

    #[inline]
    pub(super) fn are_free(&self) -> bool {
        self.caps().all(|cap| cap.permits.load(Relaxed) > 0)
    }

    /// Takes them all. If one is missing, the error holds those taken, which must be given back.
    #[inline]
    pub(super) fn take(self) -> Result<Self, Self> {
        let take = |cap: &Cap<'_>| cap.permits.fetch_update(Relaxed, Relaxed, |n| n.checked_sub(1));
        let full = self.caps().find(|cap| take(cap).is_err());
        match full {
            None => Ok(self),
            Some(full) => Err(Self { until: full, ..self }),
        }
    }

    /// True if a cap had none left. Threads may have parked for that reason, so the caller must
    /// wake one, and this has been the fence before it looks.
    #[inline]
    #[must_use]
    pub(super) fn give_back(self) -> bool {
        let was_full = self.caps().filter(|cap| cap.permits.fetch_add(1, Relaxed) == 0).count() > 0;
        if was_full {
            sync::fence_after_rmw();
        }
        was_full
    }
}

/// Runs `f` with at most `threads` threads at work in it at a time. 0 counts as 1.
pub fn with_threads<R>(threads: usize, f: impl FnOnce() -> R) -> R {
    let threads = threads.max(1);
    with_local(|local| {
        let outer = local.frame().copied().unwrap_or_else(|| Frame::outermost(Registry::shared()));
        let cap = Cap { permits: AtomicUsize::new(threads - 1), outer: outer.cap };
        let frame = Frame { threads: outer.threads.min(threads), cap: Some(&cap), ..outer };
        local.with_frame(&frame, f)
    })
}
