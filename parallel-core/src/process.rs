//! The state of the whole process, under one lock that is also held across `fork`.
//!
//! It is the innermost lock of the crate, and users' code never runs or is dropped under it.

use crate::executor::Directory;
use crate::settings::Settings;
use crate::sync::{Mutex, MutexGuard, global};
use crate::threads::Threads;
use crate::unwind::lock;

pub(crate) struct State {
    pub(crate) settings: Settings,
    pub(crate) threads: Threads,
    pub(crate) directory: Directory,
}

global! {
    static STATE: Mutex<State> = Mutex::new(State {
        settings: Settings::new(),
        threads: Threads::new(),
        directory: Directory::new(),
    });
}

pub(crate) fn state() -> MutexGuard<'static, State> {
    lock(&STATE)
}
