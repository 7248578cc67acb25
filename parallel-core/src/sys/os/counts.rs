//! How many processors this process has.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

#[derive(Clone, Copy)]
pub(crate) struct Cpus {
    /// How many its affinity allows. At least 1.
    pub(crate) allowed: usize,
    /// How many of those the CPU quota can keep busy. At least 1.
    pub(crate) usable: usize,
}

impl Cpus {
    /// The calling thread must be allowed all of them: the quota is only told together with its mask.
    pub(super) fn new(allowed: usize) -> Self {
        let usable = std::thread::available_parallelism().map_or(allowed, usize::from);
        Self { allowed, usable: usable.min(allowed) }
    }
}

/// An optional [`Cpus`] in one word, which guards no other data.
pub(super) struct SharedCpus(AtomicU32);

impl SharedCpus {
    pub(super) const fn new() -> Self {
        Self(AtomicU32::new(0))
    }

    #[inline]
    pub(super) fn get(&self) -> Option<Cpus> {
        let word = self.0.load(Relaxed) as usize;
        (word != 0).then_some(Cpus { allowed: word >> 16, usable: word & 0xffff })
    }

    pub(super) fn set(&self, cpus: Cpus) -> Cpus {
        let [allowed, usable] = [cpus.allowed, cpus.usable].map(|count| count.min(0xffff) as u32);
        self.0.store(allowed << 16 | usable, Relaxed);
        cpus
    }

    #[cfg(all(unix, not(target_family = "wasm"), not(parallel_model)))]
    pub(super) fn clear(&self) {
        self.0.store(0, Relaxed);
    }
}
