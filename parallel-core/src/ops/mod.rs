//! The loops and algorithms, on top of the scheduler.

mod cancel;
mod each;
mod fold;
mod leaves;
mod map;
mod pipeline;
mod reduce;
mod scan;
mod scratch;
mod sort;

pub use cancel::{CancelToken, Cancelled};
pub use each::{find_first, for_each, for_each_block, try_for_each};
pub use fold::fold;
pub use leaves::Leaves;
pub use map::{map, try_map};
pub use pipeline::try_pipeline;
pub use reduce::reduce;
pub use scan::{exclusive_scan, inclusive_scan};
pub use scratch::Scratch;
pub use sort::{sort_by, sort_by_cached_key, sort_unstable_by};
