//! The thread count and the wait policy, and where they come from.

use crate::backend::{Backend, Lending};
use crate::sys::process::{self, Guarded};
use crate::sys::sync::{self, global};
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{env, fmt};

/// The most threads that a loop or an executor may be given.
pub const MAX_THREADS: usize = 4096;

/// The rule that set the thread count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ThreadRule {
    /// The `off` backend has one thread.
    Off,
    /// The program called `set_threads`, or lent its own pool.
    Program,
    /// The OpenMP runtime: `omp_set_num_threads`, an enclosing region or a fork.
    Runtime,
    /// An enclosing `with_threads`, or the executor that runs this task.
    Enclosing,
    /// The named environment variable.
    Variable(&'static str),
    /// The affinity mask.
    Affinity,
    /// The CPU quota.
    Quota,
}

impl fmt::Display for ThreadRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Off => "the `off` backend",
            Self::Program => "the program",
            Self::Runtime => "the OpenMP runtime",
            Self::Enclosing => "the enclosing cap or executor",
            Self::Variable(name) => name,
            Self::Affinity => "the affinity mask",
            Self::Quota => "the CPU quota",
        })
    }
}

/// A thread count above [`MAX_THREADS`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TooManyThreads(pub(crate) usize);

impl fmt::Display for TooManyThreads {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} threads is past the limit of {MAX_THREADS}", self.0)
    }
}

impl std::error::Error for TooManyThreads {}

struct Settings {
    program: Option<usize>,
    /// Read from the environment and the machine, once.
    default: Option<(usize, ThreadRule)>,
}

global! {
    static SETTINGS: Guarded<Settings> = Guarded::new(Settings { program: None, default: None });
}

/// The process's thread count and the rule that set it.
pub(crate) fn resolve<B: Backend>() -> (usize, ThreadRule) {
    update::<B>(|_| (), |_, _| ())
}

/// The process's thread count. `publish` is given it too, and whether the program chose it, under
/// the process lock: so a copy that it stores cannot overwrite that of a later [`set_threads`].
pub(crate) fn resolve_with<B: Backend>(publish: impl FnOnce(usize, bool)) -> usize {
    update::<B>(|_| (), publish).0
}

/// Sets the process's thread count, and calls `publish` as [`resolve_with`] does.
pub(crate) fn set_threads<B: Backend>(
    threads: usize,
    publish: impl FnOnce(usize, bool),
) -> Result<(), TooManyThreads> {
    if threads > MAX_THREADS {
        return Err(TooManyThreads(threads));
    }
    update::<B>(|settings| settings.program = (threads > 0).then_some(threads), publish);
    Ok(())
}

fn update<B: Backend>(
    change: impl FnOnce(&mut Settings),
    publish: impl FnOnce(usize, bool),
) -> (usize, ThreadRule) {
    if B::LENDING == Lending::None {
        return (1, ThreadRule::Off);
    }
    let mut warnings = String::new();
    let process = process::lock();
    let mut settings = SETTINGS.get(&process);
    change(&mut settings);
    let (threads, rule) = match settings.program {
        Some(threads) => (threads, ThreadRule::Program),
        None => *(settings.default).get_or_insert_with(|| default(B::VARIABLE, &mut warnings)),
    };
    publish(threads, rule == ThreadRule::Program);
    drop(settings);
    drop(process);
    if !warnings.is_empty() {
        // A closed standard error is no reason to fail a loop.
        let _ = std::io::stderr().write_all(warnings.as_bytes());
    }
    (threads, rule)
}

fn default(usual: Option<&'static str>, warnings: &mut String) -> (usize, ThreadRule) {
    for name in std::iter::once("PARALLEL_NUM_THREADS").chain(usual) {
        let value = env::var_os(name).unwrap_or_default();
        let value = value.to_string_lossy();
        if value.trim().is_empty() {
            continue;
        }
        match parse_count(name, &value) {
            Some(threads @ 1..=MAX_THREADS) => return (threads, ThreadRule::Variable(name)),
            _ => warnings.push_str(&format!(
                "parallel: ignoring {name}={value:?}: expected a whole number from 1 to {MAX_THREADS}\n"
            )),
        }
    }
    let cpus = sync::cpus();
    let limited = cpus < crate::sys::os::allowed_cpus();
    let rule = if limited { ThreadRule::Quota } else { ThreadRule::Affinity };
    (cpus.min(MAX_THREADS), rule)
}

/// Reads the value of a thread-count variable. OpenMP's has one count for each nesting level.
pub fn parse_count(variable: &str, value: &str) -> Option<usize> {
    let list = value.split_once(',').filter(|_| variable == "OMP_NUM_THREADS");
    list.map_or(value, |(first, _)| first).trim().parse().ok()
}

/// What a thread does when it has no work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WaitPolicy {
    /// Spin for at most 0.3 ms, less when spinning has not paid lately, then sleep.
    #[default]
    Adaptive,
    /// Sleep at once, even in a hot section. Short loops then run on their caller alone.
    Passive,
}

/// A hint that guards no data.
static PASSIVE: AtomicBool = AtomicBool::new(false);

/// Sets how every thread of this crate waits, from now on.
///
/// Between loops, the threads of `system` wait as `OMP_WAIT_POLICY` says.
pub fn set_wait_policy(policy: WaitPolicy) {
    PASSIVE.store(policy == WaitPolicy::Passive, Relaxed);
}

/// How long to spin, in nanoseconds, where `wanted` would pay.
pub(crate) fn spin_limit(wanted: u64) -> u64 {
    if PASSIVE.load(Relaxed) { 0 } else { wanted }
}
