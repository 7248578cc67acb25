//! The thread count and the wait policy, and where they come from.

use crate::backend::{Backend, Lending};
use crate::sys::os;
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

/// A thread count, and the rule that set it.
type Count = (usize, ThreadRule);

struct Settings {
    program: Option<usize>,
    /// What the environment asks for, once it has been read.
    environment: Option<Option<Count>>,
}

global! {
    static SETTINGS: Guarded<Settings> = Guarded::new(Settings { program: None, environment: None });
}

/// The process's thread count and the rule that set it.
pub(crate) fn resolve<B: Backend>() -> Count {
    update::<B>(None, |_, _| ())
}

/// The process's thread count. `publish` is given it too, and whether the program chose it, under
/// the process lock: so a copy that it stores cannot overwrite that of a later [`set_threads`].
pub(crate) fn resolve_with<B: Backend>(publish: impl FnOnce(usize, bool)) -> usize {
    update::<B>(None, publish).0
}

/// Sets the process's thread count, and calls `publish` as [`resolve_with`] does.
pub(crate) fn set_threads<B: Backend>(
    threads: usize,
    publish: impl FnOnce(usize, bool),
) -> Result<(), TooManyThreads> {
    if threads > MAX_THREADS {
        return Err(TooManyThreads(threads));
    }
    update::<B>(Some((threads > 0).then_some(threads)), publish);
    Ok(())
}

/// Replaces the program's choice if `choice` is given, and publishes the count that results.
fn update<B: Backend>(choice: Option<Option<usize>>, publish: impl FnOnce(usize, bool)) -> Count {
    if B::LENDING == Lending::None {
        return (1, ThreadRule::Off);
    }
    // The default is read with no lock held, and only if it is needed.
    let mut default = None;
    loop {
        let process = process::lock();
        let mut settings = SETTINGS.get(&process);
        let program = choice.unwrap_or(settings.program);
        if let Some(count) = program.map(|threads| (threads, ThreadRule::Program)).or(default) {
            settings.program = program;
            publish(count.0, program.is_some());
            return count;
        }
        let known = settings.environment;
        drop(settings);
        drop(process);
        default = Some(known.unwrap_or_else(read_environment::<B>).unwrap_or_else(machine));
    }
}

/// Reads the variables. The first thread to do so warns of bad ones, and its reading holds.
fn read_environment<B: Backend>() -> Option<Count> {
    const OURS: &str = "PARALLEL_NUM_THREADS";
    let mut warnings = String::new();
    let variables = [variable(OURS).map(|value| (OURS, value)), B::variable()];
    let count = variables.into_iter().flatten().find_map(|(name, value)| {
        let count = parse_count(&value);
        if count.is_none() {
            let expected = format!("expected a whole number from 1 to {MAX_THREADS}");
            warnings += &format!("parallel: ignoring {name}={value:?}: {expected}\n");
        }
        Some((count?, ThreadRule::Variable(name)))
    });
    let process = process::lock();
    if let Some(earlier) = SETTINGS.get(&process).environment {
        return earlier;
    }
    SETTINGS.get(&process).environment = Some(count);
    drop(process);
    if !warnings.is_empty() {
        // A closed standard error is no reason to fail a loop.
        let _ = std::io::stderr().write_all(warnings.as_bytes());
    }
    count
}

fn machine() -> Count {
    let cpus = sync::cpus();
    let rule = if cpus < os::cpus().allowed { ThreadRule::Quota } else { ThreadRule::Affinity };
    (cpus.min(MAX_THREADS), rule)
}

/// The value of an environment variable, unless it is unset or blank.
pub fn variable(name: &str) -> Option<String> {
    let value = env::var_os(name)?.to_string_lossy().into_owned();
    (!value.trim().is_empty()).then_some(value)
}

/// Reads a thread count from 1 to [`MAX_THREADS`], with any white space around it.
pub fn parse_count(value: &str) -> Option<usize> {
    value.trim().parse().ok().filter(|count| (1..=MAX_THREADS).contains(count))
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
