//! What follows work from its caller to the thread that runs it.

use crate::sys::os::FloatMode;
use crate::sys::unwind::Defer;

/// The caller's floating-point mode and trace.
pub(crate) struct Ambient(FloatMode, Trace);

impl Ambient {
    #[inline(always)]
    pub(crate) fn capture() -> Self {
        Self(FloatMode::current(), Trace::capture())
    }

    /// Runs `f` as if on the capturing thread.
    pub(crate) fn enter<R>(&self, f: impl FnOnce() -> R) -> R {
        self.1.enter(self.0, f)
    }
}

/// With the `tracing` feature, the caller's subscriber and span.
pub(crate) struct Trace(#[cfg(feature = "tracing")] (tracing::Dispatch, tracing::Span));

impl Trace {
    #[inline(always)]
    pub(crate) fn capture() -> Self {
        Self(
            #[cfg(feature = "tracing")]
            (tracing::dispatcher::get_default(Clone::clone), tracing::Span::current()),
        )
    }

    /// Runs `f` in this trace, and in `float_mode`.
    pub(crate) fn enter<R>(&self, float_mode: FloatMode, f: impl FnOnce() -> R) -> R {
        let own = FloatMode::current();
        let _restore = Defer(|| own.install());
        float_mode.install();
        #[cfg(feature = "tracing")]
        if self.is_traced() {
            let (dispatch, span) = &self.0;
            return tracing::dispatcher::with_default(dispatch, || span.in_scope(f));
        }
        f()
    }

    /// Whether the caller or this thread has a subscriber. Setting one gives every thread that
    /// asks for it a thread-local with a destructor, which keeps a plugin loaded.
    #[cfg(feature = "tracing")]
    fn is_traced(&self) -> bool {
        let is_real =
            |dispatch: &tracing::Dispatch| !dispatch.is::<tracing::subscriber::NoSubscriber>();
        is_real(&self.0.0) || tracing::dispatcher::get_default(is_real)
    }
}
