//! Jobs that nobody waits for.

use parallel_core::arena::{self, Order};
use parallel_select::Chosen;

/// Queues `func` in the current pool. Of the jobs that one of the pool's threads spawns, that
/// thread takes the newest first, and others take the oldest.
///
/// A panic goes to the pool's [handler](crate::ThreadPoolBuilder::panic_handler).
///
/// ```
/// let (sender, receiver) = std::sync::mpsc::channel();
/// rayon_core::spawn(move || sender.send(7).unwrap());
/// assert_eq!(receiver.recv(), Ok(7));
/// ```
pub fn spawn<F>(func: F)
where
    F: FnOnce() + Send + 'static,
{
    arena::with_current::<Chosen, _>(|arena| arena.spawn(Order::Lifo, func));
}

/// Like [`spawn()`], but the jobs that one thread spawns start in that order.
pub fn spawn_fifo<F>(func: F)
where
    F: FnOnce() + Send + 'static,
{
    arena::with_current::<Chosen, _>(|arena| arena.spawn(Order::Fifo, func));
}
