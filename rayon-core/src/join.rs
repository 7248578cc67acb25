//! Running two closures.

use parallel_core::arena;
use parallel_select::Chosen;
use std::marker::PhantomData;

/// Runs both closures in the current pool, in parallel if a thread is free.
///
/// # Panics
///
/// Both always run. Then the panic of `oper_a` is resumed, or else that of `oper_b`.
#[inline]
pub fn join<A, B, RA, RB>(oper_a: A, oper_b: B) -> (RA, RB)
where
    A: FnOnce() -> RA + Send,
    B: FnOnce() -> RB + Send,
    RA: Send,
    RB: Send,
{
    arena::join::<Chosen, RA, RB>(move |_| oper_a(), move |_| oper_b())
}

/// Like [`join()`], and tells each closure whether it has moved to another thread.
///
/// ```
/// let pool = rayon_core::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
/// let moved = pool.install(|| rayon_core::join_context(|a| a.migrated(), |b| b.migrated()));
/// assert_eq!(moved, (false, false));
/// ```
#[inline]
pub fn join_context<A, B, RA, RB>(oper_a: A, oper_b: B) -> (RA, RB)
where
    A: FnOnce(FnContext) -> RA + Send,
    B: FnOnce(FnContext) -> RB + Send,
    RA: Send,
    RB: Send,
{
    arena::join::<Chosen, RA, RB>(
        move |migrated| oper_a(FnContext { migrated, local: PhantomData }),
        move |migrated| oper_b(FnContext { migrated, local: PhantomData }),
    )
}

/// What [`join_context`] tells a closure.
#[derive(Debug)]
pub struct FnContext {
    migrated: bool,
    /// Neither `Send` nor `Sync`.
    local: PhantomData<*mut ()>,
}

impl FnContext {
    /// Whether the closure was stolen, or came into the pool from outside. The latter does not
    /// count for a call that has been too short to share.
    #[inline]
    pub fn migrated(&self) -> bool {
        self.migrated
    }
}
