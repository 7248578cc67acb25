//! How a thread is set up.

use crate::sys::os;
use crate::sys::unwind::contain;
use std::fmt;
use std::sync::Arc;

/// Code that runs on a thread, given its index. Only clones of one hook are equal.
#[derive(Clone)]
pub(crate) struct Hook(pub(crate) Arc<dyn Fn(usize) + Send + Sync>);

impl PartialEq for Hook {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Hook {}

impl fmt::Debug for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Hook")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct ThreadConfig {
    pub(crate) stack_size: Option<usize>,
    pub(crate) on_start: Option<Hook>,
    pub(crate) on_exit: Option<Hook>,
}

impl ThreadConfig {
    /// The bytes of the stack. It reads the environment.
    pub(super) fn stack(&self) -> usize {
        self.stack_size.unwrap_or_else(|| os::requested_stack().max(8 << 20))
    }

    /// Runs a thread's `main` between the hooks.
    pub(super) fn between_hooks(&self, index: usize, main: impl FnOnce()) {
        let call = |hook: &Option<Hook>| hook.iter().for_each(|hook| contain(|| hook.0(index)));
        call(&self.on_start);
        main();
        call(&self.on_exit);
    }
}
