//! Keeping the size of a caller's libgomp team steady.
//!
//! libgomp keeps only as many threads as the caller's last team had: a smaller team ends the rest,
//! and a larger one starts them again. So we ask for the largest size that the caller has needed
//! lately, and the surplus threads do nothing.
//!
//! Other code on the same thread may use a larger team, and libgomp cannot be asked for its size.
//! But the restarts show in the process's list of threads, which is read now and then. If some have
//! been replaced, one region asks for that many more. Those of its members that were in the list
//! already belong to the other team, and stay.

/// After this many regions in a row that needed fewer threads, the team shrinks. A restart costs
/// about as much as a surplus thread does in some tens of regions.
const SHRINK_AFTER: u32 = 256;
/// The list is read before the first few regions, and then ever more rarely, down to once in this many.
const RAREST_LOOK: u32 = 1024;

/// What one caller remembers. `T` names a thread, and is greater for a later one.
#[derive(Clone, Copy)]
pub(crate) struct TeamSize<T> {
    size: usize,
    /// Regions since the size last changed.
    regions: u32,
    /// Regions in a row that needed fewer threads.
    oversized: u32,
    /// The last region asked for more than `size`. The next must not take those for the other team.
    guessed: bool,
    /// How many threads the list last had, and the newest.
    last_look: Option<(usize, T)>,
}

/// How to run one region.
pub(crate) struct Plan<T> {
    /// The threads to ask for.
    pub(crate) size: usize,
    /// The threads that exist before it, if the list has been read.
    pub(crate) existing: Option<Vec<T>>,
}

impl<T: Copy + Ord> TeamSize<T> {
    pub(crate) const NEW: Self =
        Self { size: 0, regions: 0, oversized: 0, guessed: false, last_look: None };

    /// Plans a region that needs `threads`. `list` gives the process's threads, oldest first.
    #[inline]
    pub(crate) fn plan(
        &mut self,
        threads: usize,
        list: impl FnOnce() -> Option<Vec<T>>,
    ) -> Plan<T> {
        self.oversized = if threads < self.size { self.oversized + 1 } else { 0 };
        if self.oversized > SHRINK_AFTER {
            *self = Self::NEW;
        }
        self.keep(threads);
        self.regions = self.regions.wrapping_add(1);
        let looks = self.regions < 4
            || self.regions.is_power_of_two()
            || self.regions.is_multiple_of(RAREST_LOOK);
        let existing = (looks && !self.guessed).then(list).flatten();
        let replaced = existing.as_deref().map_or(0, |threads| self.look(threads));
        self.guessed = replaced > 0;
        // Other threads come and go too, so a guess at most doubles the team.
        Plan { size: self.size + replaced.min(self.size), existing }
    }

    /// Keeps at least `threads` threads from now on.
    #[inline]
    pub(crate) fn keep(&mut self, threads: usize) {
        if threads > self.size {
            (self.size, self.regions) = (threads, 0);
        }
    }

    /// How many threads have ended, and had a successor, since the last look.
    #[cold]
    fn look(&mut self, threads: &[T]) -> usize {
        let Some(&newest) = threads.last() else { return 0 };
        let Some((count, mark)) = self.last_look.replace((threads.len(), newest)) else { return 0 };
        let started = threads.iter().filter(|&&thread| mark < thread && thread <= newest).count();
        started.min((count + started).saturating_sub(threads.len()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One caller's pool in libgomp, which numbers its threads as it starts them.
    struct Model {
        ours: TeamSize<usize>,
        pool: Vec<usize>,
        bystanders: Vec<usize>,
        last: usize,
    }

    impl Model {
        fn new() -> Self {
            Self { ours: TeamSize::NEW, pool: vec![0], bystanders: Vec::new(), last: 0 }
        }

        fn start(&mut self) -> usize {
            self.last += 1;
            self.last
        }

        fn region(&mut self, size: usize) {
            self.pool.truncate(size);
            while self.pool.len() < size {
                let thread = self.start();
                self.pool.push(thread);
            }
        }

        fn our_region(&mut self, threads: usize) {
            let mut list = [&self.pool[..], &self.bystanders].concat();
            list.sort_unstable();
            let Plan { size, existing } = self.ours.plan(threads, || Some(list));
            assert!(size >= threads);
            self.region(size);
            if let Some(existing) = existing {
                self.ours.keep(self.pool.iter().filter(|thread| existing.contains(thread)).count());
            }
        }
    }

    #[test]
    fn alternating_sizes_start_each_thread_once() {
        let mut model = Model::new();
        (0..2000).for_each(|round| model.our_region([4, 2][round % 2]));
        assert_eq!(model.last, 3);
    }

    #[test]
    fn a_larger_team_of_other_code_is_matched() {
        for (ours, theirs, most) in [(4, 6, 10), (2, 64, 700)] {
            let mut model = Model::new();
            (0..200).for_each(|_| (model.region(theirs), model.our_region(ours)).1);
            assert!(model.last <= most && model.pool.len() == theirs, "{}", model.last);
        }
    }

    #[test]
    fn a_team_that_is_no_longer_needed_shrinks() {
        let mut model = Model::new();
        model.our_region(64);
        (0..=SHRINK_AFTER).for_each(|_| model.our_region(2));
        assert_eq!(model.pool.len(), 2);
    }

    #[test]
    fn other_threads_that_come_and_go_do_not_enlarge_the_team() {
        let mut model = Model::new();
        for _ in 0..5000 {
            model.bystanders = (0..10).map(|_| model.start()).collect();
            model.our_region(4);
        }
        assert_eq!(model.pool.len(), 4);
        assert!(model.last - 50_000 < 100);
    }
}
