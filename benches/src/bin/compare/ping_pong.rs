//! The time of a cache line's trip to another core and back: the floor under any hand-off.

use std::hint::spin_loop;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;
use std::time::Instant;

use benches::measure::median;

const BATCHES: u32 = 21;
const TRIPS: u32 = 100;

/// The round trip between the first two cores in nanoseconds, or `None` on a single core.
pub fn round_trip() -> Option<f64> {
    let cores = *core_affinity::get_core_ids()?.first_chunk::<2>()?;
    let ball = &AtomicU32::new(0);
    let play = |side: u32| {
        core_affinity::set_for_current(cores[side as usize]);
        let time = |batch| {
            let start = Instant::now();
            for turn in (0..TRIPS).map(|trip| 2 * (batch * TRIPS + trip) + side) {
                while ball.load(Ordering::Acquire) != turn {
                    spin_loop();
                }
                ball.store(turn + 1, Ordering::Release);
            }
            start.elapsed().as_secs_f64() * 1e9 / f64::from(TRIPS)
        };
        median((0..BATCHES).map(time).collect())
    };
    // Neither side is this thread, whose affinity the workers inherit.
    thread::scope(|scope| {
        scope.spawn(|| play(1));
        scope.spawn(|| play(0)).join().ok()?
    })
}
