//! Tasks that borrow from their caller.

use crate::BroadcastContext;
use parallel_core::arena::{self, Arena, Order};
use parallel_select::Chosen;
use std::{fmt, ptr};

/// Defines one kind of scope.
macro_rules! scopes {
    ($Scope:ident, $order:ident, $first:literal, $scope:ident, $in_place_scope:ident, $spawn:ident) => {
        /// Spawns tasks that may borrow whatever outlives `'scope`.
        #[doc = concat!("Of those that a thread spawns, it takes the ", $first, " first.")]
        #[repr(transparent)]
        pub struct $Scope<'scope>(arena::Scope<'scope>);

        #[doc = concat!("Runs `op` in the current pool with a [`", stringify!($Scope), "`], and")]
        /// returns once every task that was spawned in that has ended.
        ///
        /// ```
        /// let (mut left, mut right) = (0, 0);
        #[doc = concat!("rayon_core::", stringify!($scope), "(|scope| {")]
        #[doc = concat!("    scope.", stringify!($spawn), "(|_| left = 1);")]
        ///     right = 2;
        /// });
        /// assert_eq!((left, right), (1, 2));
        /// ```
        ///
        /// # Panics
        ///
        /// Every task runs, whatever panics. Then one of the panics is resumed.
        pub fn $scope<'scope, OP, R>(op: OP) -> R
        where
            OP: FnOnce(&$Scope<'scope>) -> R + Send,
            R: Send,
        {
            arena::scope::<Chosen, R>(Order::$order, |scope| op($Scope::wrap(scope)))
        }

        #[doc = concat!("Like [`", stringify!($scope), "()`], but `op` runs on the caller.")]
        /// If that is outside the pool, it takes the place of none of the pool's threads.
        pub fn $in_place_scope<'scope, OP, R>(op: OP) -> R
        where
            OP: FnOnce(&$Scope<'scope>) -> R,
        {
            arena::with_current::<Chosen, R>(|arena| $Scope::open(arena, op))
        }

        impl<'scope> $Scope<'scope> {
            #[expect(unsafe_code)]
            fn wrap<'a>(scope: &'a arena::Scope<'scope>) -> &'a Self {
                // SAFETY: the type is a transparent wrapper.
                unsafe { &*ptr::from_ref(scope).cast() }
            }

            pub(crate) fn open<R>(arena: &Arena, op: impl FnOnce(&Self) -> R) -> R {
                arena.in_place_scope::<Chosen, R>(Order::$order, |scope| op(Self::wrap(scope)))
            }

            /// Adds a task, which may add more.
            pub fn $spawn<BODY>(&self, body: BODY)
            where
                BODY: FnOnce(&Self) + Send + 'scope,
            {
                self.0.spawn(move |scope| body(Self::wrap(scope)));
            }

            /// Adds a task for each thread of the pool, as a
            /// [broadcast](crate::ThreadPool::broadcast) does.
            pub fn spawn_broadcast<BODY>(&self, body: BODY)
            where
                BODY: Fn(&Self, BroadcastContext<'_>) + Send + Sync + 'scope,
            {
                self.0.spawn_broadcast(move |scope, index, threads| {
                    body(Self::wrap(scope), BroadcastContext::new(index, threads));
                });
            }
        }

        impl fmt::Debug for $Scope<'_> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($Scope)).finish_non_exhaustive()
            }
        }
    };
}

scopes!(Scope, Lifo, "newest", scope, in_place_scope, spawn);
scopes!(ScopeFifo, Fifo, "oldest", scope_fifo, in_place_scope_fifo, spawn_fifo);
