//! The peers that are Rust crates.

use std::ops::Add;
use std::sync::Mutex;

use anyhow::Result;
use examples::Sums;

use super::peer::{BALANCED, Peer};

#[cfg(feature = "forkunion")]
pub use fork_union::ForkUnion;

/// `par_iter` on the current rayon pool.
#[derive(Clone, Copy, Debug)]
pub struct Rayon {
    /// Whether the caller is itself a thread of the pool.
    pub inside: bool,
}

// SAFETY: a rayon range yields each index once, and its consumers wait.
unsafe impl Peer for Rayon {
    fn pieces(&self) -> usize {
        BALANCED * rayon::current_num_threads()
    }

    fn each(&self, count: usize, body: impl Fn(usize) + Sync) {
        use rayon::prelude::*;
        (0..count).into_par_iter().for_each(&body);
    }

    fn reduce(&self, count: usize, body: impl Fn(usize) -> Sums + Sync) -> Sums {
        use rayon::prelude::*;
        let parts = (0..count).into_par_iter().map(&body);
        parts.reduce(Sums::default, Add::add)
    }

    fn install<T: Send>(&self, caller: impl FnOnce() -> T + Send) -> T {
        if self.inside { rayon::scope(|_| caller()) } else { caller() }
    }
}

/// paralight with work stealing and pinned threads. Its pool takes one loop at a time.
pub struct Paralight {
    pool: Mutex<paralight::threads::ThreadPool>,
    threads: usize,
}

impl Paralight {
    /// Starts a pool.
    pub fn start(threads: usize) -> Result<Self> {
        use paralight::prelude::*;
        let builder = ThreadPoolBuilder {
            num_threads: threads.try_into()?,
            range_strategy: RangeStrategy::WorkStealing,
            cpu_pinning: CpuPinningPolicy::IfSupported,
        };
        let pool = Mutex::new(builder.build());
        Ok(Self { pool, threads })
    }
}

// SAFETY: a paralight range yields each index once, and its consumers wait.
unsafe impl Peer for Paralight {
    fn pieces(&self) -> usize {
        BALANCED * self.threads
    }

    fn each(&self, count: usize, body: impl Fn(usize) + Sync) {
        use paralight::prelude::*;
        let pool = &mut *self.pool.lock().unwrap();
        (0..count).into_par_iter().with_thread_pool(pool).for_each(body);
    }

    fn reduce(&self, count: usize, body: impl Fn(usize) -> Sums + Sync) -> Sums {
        use paralight::prelude::*;
        let pool = &mut *self.pool.lock().unwrap();
        let indices = (0..count).into_par_iter().with_thread_pool(pool);
        indices.map(body).reduce(Sums::default, Add::add)
    }
}

#[cfg(feature = "forkunion")]
mod fork_union {
    use std::sync::Mutex;

    use anyhow::Result;
    use examples::Sums;
    use forkunion::{
        CacheAligned, IntoParallelIterator, ParallelIteratorExt, ThreadPool, Topology,
    };

    use super::Peer;

    /// ForkUnion with its default, static schedule. Its pool takes one loop at a time.
    pub struct ForkUnion {
        /// The scratch is kept, since `reduce` without one probes the topology at every call.
        pool: Mutex<(ThreadPool, Vec<CacheAligned<Sums>>)>,
        threads: usize,
        _topology: Topology,
    }

    impl ForkUnion {
        /// Starts a pool, of which the caller is one thread.
        pub fn start(threads: usize) -> Result<Self> {
            let topology = Topology::new()?;
            let pool = ThreadPool::try_spawn(&topology, threads)?;
            Ok(Self {
                pool: Mutex::new((pool, vec![CacheAligned::default(); threads])),
                threads,
                _topology: topology,
            })
        }
    }

    // SAFETY: ForkUnion passes on each index once, and both calls join before they return.
    unsafe impl Peer for ForkUnion {
        fn pieces(&self) -> usize {
            self.threads
        }

        fn each(&self, count: usize, body: impl Fn(usize) + Sync) {
            let (pool, _) = &mut *self.pool.lock().unwrap();
            forkunion::for_n(pool, count, |prong| body(prong.task_index));
        }

        fn reduce(&self, count: usize, body: impl Fn(usize) -> Sums + Sync) -> Sums {
            let (pool, scratch) = &mut *self.pool.lock().unwrap();
            let total = (0..count).into_par_iter().with_pool(pool).reduce_with_scratch(
                scratch,
                |total, index, _| total.0 = total.0 + body(index),
                |total, part| total.0 = total.0 + part.0,
            );
            total.0
        }
    }
}
