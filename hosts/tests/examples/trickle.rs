//! Runs one trivial loop per millisecond for five seconds. Run it under `time` for its CPU share.
//!
//! The argument is the length of the loop, 1,000 by default.

use std::time::{Duration, Instant};

fn main() -> Result<(), std::num::ParseIntError> {
    let len = std::env::args().nth(1).map_or(Ok(1000), |len| len.parse())?;
    let mut cells = vec![0_u32; len];
    let start = Instant::now();
    for tick in 1..=5000 {
        parallel::for_each(&mut cells, |cell| *cell += 1);
        std::thread::sleep(Duration::from_millis(tick).saturating_sub(start.elapsed()));
    }
    assert!(cells.iter().all(|&cell| cell == 5000));
    Ok(())
}
