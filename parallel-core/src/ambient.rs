//! What follows work from its caller to the thread that runs it.

use crate::os::FloatMode;
use crate::unwind::Defer;

/// The caller's floating-point mode and, with the `tracing` feature, its span and subscriber.
pub(crate) struct Ambient {
    float_mode: FloatMode,
    #[cfg(feature = "tracing")]
    trace: (tracing::Dispatch, tracing::Span),
}

impl Ambient {
    #[inline]
    pub(crate) fn capture() -> Self {
        Self {
            float_mode: FloatMode::current(),
            #[cfg(feature = "tracing")]
            trace: (tracing::dispatcher::get_default(Clone::clone), tracing::Span::current()),
        }
    }

    /// Runs `f` as if on the capturing thread.
    pub(crate) fn enter<R>(&self, f: impl FnOnce() -> R) -> R {
        let own = FloatMode::current();
        let _restore = Defer(|| own.install());
        self.float_mode.install();
        #[cfg(feature = "tracing")]
        let f = || tracing::dispatcher::with_default(&self.trace.0, || self.trace.1.in_scope(f));
        f()
    }
}
