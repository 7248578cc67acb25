//! A limit on the threads at work in a stretch of code, its nested loops included.
//!
//! A visitor takes one permit from each cap that encloses the region and not itself. The counts
//! guard no data.

use super::context::{Frame, with_local};
use super::team::Team;
use crate::sys::sync::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

pub(super) struct Cap<'a> {
    permits: AtomicUsize,
    outer: Option<&'a Cap<'a>>,
}

/// Permits of the caps from `inner` outwards, up to but not including `until`.
pub(super) struct Permits<'a> {
    inner: Option<&'a Cap<'a>>,
    until: *const Cap<'a>,
}

impl<'a> Permits<'a> {
    /// Takes them all or none.
    pub(super) fn take(inner: Option<&'a Cap<'a>>, held: Option<&Cap<'_>>) -> Option<Self> {
        let until = held.map_or(std::ptr::null(), |cap| std::ptr::from_ref(cap).cast());
        let take = |cap: &Cap<'_>| cap.permits.fetch_update(Relaxed, Relaxed, |n| n.checked_sub(1));
        match Self::chain(inner, until).find(|cap| take(cap).is_err()) {
            None => Some(Self { inner, until }),
            Some(full) => {
                drop(Self { inner, until: full });
                None
            }
        }
    }

    fn chain(
        inner: Option<&'a Cap<'a>>,
        until: *const Cap<'a>,
    ) -> impl Iterator<Item = &'a Cap<'a>> {
        std::iter::successors(inner, |cap| cap.outer)
            .take_while(move |cap| !std::ptr::eq(*cap, until))
    }
}

impl Drop for Permits<'_> {
    fn drop(&mut self) {
        for cap in Self::chain(self.inner, self.until) {
            cap.permits.fetch_add(1, Relaxed);
        }
    }
}

/// Runs `f` with at most `threads` threads at work in it at a time. 0 counts as 1.
pub fn with_threads<R>(threads: usize, f: impl FnOnce() -> R) -> R {
    let threads = threads.max(1);
    with_local(|local| {
        let outer = local.frame().copied().unwrap_or_else(|| Frame::outermost(Team::shared()));
        let cap = Cap { permits: AtomicUsize::new(threads - 1), outer: outer.cap };
        let frame = Frame { threads: outer.threads.min(threads), cap: Some(&cap), ..outer };
        local.with_frame(&frame, f)
    })
}
