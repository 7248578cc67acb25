//! The identity of a tensor's contents.

use crate::sync::lock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};

/// Holds something derived from a version, and lets go of it when that version ends.
pub(crate) trait Watcher: Send + Sync {
    fn forget(&self, version: u64);
}

/// Stands for one state of one tensor's contents. Numbers are never reused and owe nothing to
/// addresses, so equal numbers mean equal contents.
pub(crate) struct Version {
    number: u64,
    watchers: Mutex<Vec<Weak<dyn Watcher>>>,
}

impl Version {
    pub fn new() -> Arc<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self { number: NEXT.fetch_add(1, Ordering::Relaxed), watchers: Mutex::default() })
    }

    pub fn number(&self) -> u64 {
        self.number
    }

    pub fn watch(&self, watcher: Weak<dyn Watcher>) {
        let mut watchers = lock(&self.watchers);
        watchers.retain(|other| other.strong_count() > 0 && !other.ptr_eq(&watcher));
        watchers.push(watcher);
    }
}

impl Drop for Version {
    fn drop(&mut self) {
        for watcher in lock(&self.watchers).iter().filter_map(Weak::upgrade) {
            watcher.forget(self.number);
        }
    }
}
