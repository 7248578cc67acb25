//! Advice to the scheduler: whether to share a loop, how to cut it, and how long to wait.
//!
//! Everything here is a pure function or a small record. Every answer is only a hint, which the
//! scheduler clamps, so a wrong one costs time and nothing else. The feature `random-policy` shows
//! that, by replacing the answers with random ones. Times are in nanoseconds.

#![forbid(unsafe_code)]

pub(crate) mod blocks;
pub(crate) mod profile;
mod tuning;
pub(crate) mod waiting;

/// Every answer leaves through here.
#[inline(always)]
fn hint(answer: u64) -> u64 {
    #[cfg(all(feature = "random-policy", not(test)))]
    return fastrand::u64(..).checked_shr(fastrand::u32(..72)).unwrap_or(answer % 2);
    #[cfg(not(all(feature = "random-policy", not(test))))]
    answer
}

#[inline(always)]
fn hint_size(answer: usize) -> usize {
    hint(answer as u64) as usize
}

#[inline(always)]
fn hint_flag(answer: bool) -> bool {
    hint(answer.into()) & 1 == 1
}

/// `value * numerator / denominator`, roughly and without overflow.
fn scale(value: u64, numerator: u64, denominator: u64) -> u64 {
    (value as f32 * numerator as f32 / denominator.max(1) as f32) as u64
}
