//! Streams: items of any iterator, transformed in parallel and consumed in order.

use crate::backend::Chosen;
use std::convert::Infallible;

/// Calls `transform` on the items of `source` in parallel, and `consume` on the results in order.
///
/// The source may be endless, and is only used on the calling thread. While it blocks, the items
/// that it has given are still transformed and consumed. `consume` runs on any thread, one call at
/// a time.
///
/// Items go in batches of up to 64, and singly if some stage takes over 25 µs for one. Four batches for
/// each thread are in flight, and up to 32 if some take much longer than others, beside the one being
/// consumed. An item costs about 100 ns, so group smaller ones in the source.
///
/// ```
/// use std::io::BufRead;
///
/// let input = "one\ntwo\nthree\n".as_bytes();
/// let mut output = String::new();
/// let lines = input.lines().map_while(Result::ok);
/// parallel::pipeline(lines, |line| line.to_uppercase(), |line| output += &line);
/// assert_eq!(output, "ONETWOTHREE");
/// ```
///
/// # Panics
///
/// Resumes a panic of any stage, once the calls that are running have returned. The items in flight
/// are dropped.
pub fn pipeline<I: Send, O: Send>(
    source: impl IntoIterator<Item = I>,
    transform: impl Fn(I) -> O + Sync,
    mut consume: impl FnMut(O) + Send,
) {
    let consume = move |output| {
        consume(output);
        Ok(())
    };
    let Ok(()) = try_pipeline::<I, O, Infallible>(source, |item| Ok(transform(item)), consume);
}

/// A [`pipeline`] that stops at the first error.
///
/// For a source that can fail, let its items be results, and apply `?` to them in `transform`.
///
/// ```
/// let mut sum = 0;
/// let outcome = parallel::try_pipeline(
///     ["1", "2", "three", "4"].into_iter().cycle(),
///     |word| word.parse::<u32>(),
///     |number| Ok(sum += number),
/// );
/// assert!(outcome.is_err());
/// assert_eq!(sum, 3);
/// ```
///
/// # Errors
///
/// The error of the earliest item for which a stage fails. Every item before it has been consumed, and
/// none after it, though some may have been read and transformed. A call to the source that is
/// blocked at the time has to return first. `consume` and the items in flight are dropped meanwhile, so
/// a source that waits for something that they own is let go.
///
/// # Panics
///
/// As [`pipeline`] does.
pub fn try_pipeline<I: Send, O: Send, E: Send>(
    source: impl IntoIterator<Item = I>,
    transform: impl Fn(I) -> Result<O, E> + Sync,
    consume: impl FnMut(O) -> Result<(), E> + Send,
) -> Result<(), E> {
    parallel_core::try_pipeline::<Chosen, I, O, E>(source.into_iter(), transform, consume)
}
