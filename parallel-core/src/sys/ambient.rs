//! What follows work from its caller to the thread that runs it.

use crate::sys::os::FloatMode;
use crate::sys::unwind::Defer;

/// The caller's floating-point mode and, with the `tracing` feature, its span and subscriber.
pub(crate) struct Ambient {
    float_mode: FloatMode,
    #[cfg(feature = "tracing")]
    trace: (tracing::Dispatch, tracing::Span),
}

impl Ambient {
    #[inline]
    pub(crate) fn capture() -> Self {
        Self::with(FloatMode::current())
    }

    #[inline(always)]
    fn with(float_mode: FloatMode) -> Self {
        Self {
            float_mode,
            #[cfg(feature = "tracing")]
            trace: (tracing::dispatcher::get_default(Clone::clone), tracing::Span::current()),
        }
    }

    /// For a join within the one that captured `self`. Reading the floating-point mode again would
    /// take longer than the whole join.
    #[inline(always)]
    pub(crate) fn nested(&self) -> Self {
        Self::with(self.float_mode)
    }

    /// Runs `f` as if on the capturing thread.
    pub(crate) fn enter<R>(&self, f: impl FnOnce() -> R) -> R {
        let own = FloatMode::current();
        let _restore = Defer(|| own.install());
        self.float_mode.install();
        #[cfg(feature = "tracing")]
        if self.is_traced() {
            return tracing::dispatcher::with_default(&self.trace.0, || self.trace.1.in_scope(f));
        }
        f()
    }

    /// Whether the caller or this thread has a subscriber. Setting one gives every thread that
    /// asks for it a thread-local with a destructor, which keeps a plugin loaded.
    #[cfg(feature = "tracing")]
    fn is_traced(&self) -> bool {
        let is_real =
            |dispatch: &tracing::Dispatch| !dispatch.is::<tracing::subscriber::NoSubscriber>();
        is_real(&self.trace.0) || tracing::dispatcher::get_default(is_real)
    }
}
