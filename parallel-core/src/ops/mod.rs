//! The loops and algorithms, on top of the engine.

mod cancel;
mod each;
mod map;
mod merge_sort;
mod quick_sort;
mod reduce;
mod runs;
mod scan;
mod scratch;

pub use cancel::{CancelToken, Cancelled};
pub use each::{find_first, for_each, for_each_block, try_for_each};
pub use map::map;
pub use merge_sort::sort_by;
pub use quick_sort::sort_unstable_by;
pub use reduce::reduce;
pub use scan::{exclusive_scan, inclusive_scan};
pub use scratch::Scratch;
