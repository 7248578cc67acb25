//! Telling a wait for threads that compute from a wait for threads that are blocked.
//!
//! A waiter in an arena keeps unrelated work out of its seat, since that work might need a lock that
//! it holds. But if the others are blocked, that work may be what they are blocked on.

use crate::sys::os::cpu_time;
use crate::sys::sync;
use std::time::Duration;

/// An arena has stalled if work has waited this long, in nanoseconds, and no seat has changed hands.
pub(crate) const STALL: u64 = 250_000_000;

/// The process counts as blocked if it computes for less than this during a stall.
const IDLE: u64 = STALL / 32;

/// After this many stalls it counts as blocked anyway: a thread may block by spinning, and the
/// processor time may be that of unrelated threads.
const MOST_STALLS: usize = 40;

/// Calls `wait` with timeouts until that returns true. Gives up, with false, if the process is blocked.
pub(super) fn wait_unless_blocked(wait: impl Fn(Duration) -> bool) -> bool {
    // Most waits are too short to repay a reading of the processor time.
    if wait(Duration::from_nanos(STALL / 8)) {
        return true;
    }
    for _ in 0..MOST_STALLS {
        let (start, before) = (sync::now(), cpu_time());
        if wait(Duration::from_nanos(STALL)) {
            return true;
        }
        // A waiter that wakes late has been stopped or starved, and the others with it. The margin
        // covers Windows's timer, which ticks every 16 ms.
        let is_on_time = sync::now() - start < STALL + STALL / 8;
        if is_on_time && cpu_time().saturating_sub(before) < IDLE {
            break;
        }
    }
    false
}
