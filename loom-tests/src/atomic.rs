// Loom's atomics, with two changes.
//
// A store is a swap. Loom leaves a store unordered with a racing read-modify-write and may then
// lose it, which the memory model forbids, whereas a swap has its place in the modification order.
//
// Stale reads are bounded, as preemptions are. The engine reads dozens of hints in each round of
// a search, and every combination of their old values would be a schedule of its own.

use std::sync::LazyLock;
use std::sync::atomic::Ordering::{self, Relaxed};

/// How many loads in one schedule may miss the latest value.
static MOST_STALE_READS: LazyLock<usize> = LazyLock::new(|| {
    let most = std::env::var("LOOM_MAX_STALE_READS");
    most.map_or(1, |most| most.trim().parse().expect("LOOM_MAX_STALE_READS is not a number"))
});

std::thread_local! {
    /// Whether the model on this real thread has any.
    pub static HAS_STALE_READS: std::cell::Cell<bool> = const { std::cell::Cell::new(true) };
}

loom::lazy_static! {
    static ref STALE_READS: std::sync::atomic::AtomicUsize = 0.into();
}

/// Declares an atomic, with these read-modify-writes. It must never hold the value `unused`.
macro_rules! atomic {
    ($name:ident $(<$param:ident>)?, $value:ty, unused: $unused:expr, $($change:ident),*) => {
        pub(crate) struct $name$(<$param>)? {
            model: loom::sync::atomic::$name$(<$param>)?,
            /// Loom switches threads before an operation and not after, so this keeps in step.
            latest: std::sync::atomic::$name$(<$param>)?,
        }

        #[allow(dead_code, reason = "every type has every operation")]
        impl$(<$param>)? $name$(<$param>)? {
            pub(crate) fn new(value: $value) -> Self {
                Self { model: loom::sync::atomic::$name::new(value), latest: value.into() }
            }

            pub(crate) fn load(&self, order: Ordering) -> $value {
                let stale = &*STALE_READS;
                let most = if HAS_STALE_READS.get() { *MOST_STALE_READS } else { 0 };
                if let Some(unused) = $unused.filter(|_| stale.load(Relaxed) >= most) {
                    // An exchange that fails is a load of the latest value.
                    return self.model.compare_exchange(unused, unused, order, order).unwrap_err();
                }
                let value = self.model.load(order);
                stale.fetch_add((value != self.latest.load(Relaxed)).into(), Relaxed);
                value
            }

            pub(crate) fn store(&self, value: $value, order: Ordering) {
                self.swap(value, order);
            }

            pub(crate) fn compare_exchange(
                &self,
                old: $value,
                new: $value,
                success: Ordering,
                failure: Ordering,
            ) -> Result<$value, $value> {
                let result = self.model.compare_exchange(old, new, success, failure);
                result.inspect(|_| self.latest.store(new, Relaxed))
            }

            pub(crate) fn try_update(
                &self,
                success: Ordering,
                failure: Ordering,
                mut change: impl FnMut($value) -> Option<$value>,
            ) -> Result<$value, $value> {
                let mut old = self.load(failure);
                loop {
                    match self.compare_exchange(old, change(old).ok_or(old)?, success, failure) {
                        Ok(old) => return Ok(old),
                        Err(actual) => old = actual,
                    }
                }
            }

            $(pub(crate) fn $change(&self, operand: $value, order: Ordering) -> $value {
                let old = self.model.$change(operand, order);
                self.latest.$change(operand, Relaxed);
                old
            })*
        }
    };
}

macro_rules! integer {
    ($name:ident, $value:ty) => {
        atomic!(
            $name, $value, unused: Some(<$value>::MAX / 3),
            swap, fetch_add, fetch_sub, fetch_and, fetch_or, fetch_xor, fetch_min, fetch_max
        );
    };
}

integer!(AtomicU32, u32);
integer!(AtomicU64, u64);
integer!(AtomicUsize, usize);
atomic!(AtomicBool, bool, unused: None::<bool>, swap, fetch_and, fetch_or);
atomic!(AtomicPtr<T>, *mut T, unused: None::<*mut T>, swap);
