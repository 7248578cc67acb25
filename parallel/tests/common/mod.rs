//! The harness. Thread counts, terminations and the shared manager belong to the process, so each
//! test runs in a process of its own, under any test runner.

#![allow(dead_code, reason = "each test target uses a part")]

mod process;

use parallel::{BACKEND, BackendKind};
use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

/// Whether the backend has threads.
pub const THREADED: bool = !matches!(BACKEND, BackendKind::Off);

/// Runs the calling test again in a new process, and there calls `test`.
pub fn alone(test: impl FnOnce()) {
    alone_for(Duration::from_secs(300), test);
}

/// [`alone`], for a test that is taken to hang after `limit`.
pub fn alone_for(limit: Duration, test: impl FnOnce()) {
    process::in_own_process(limit, || {
        test();
        // Whatever the test did, every thread that it has let go of can be joined.
        parallel::ExecutorManager::shared().blocking_terminate().unwrap();
    });
}

/// Runs `test` [`alone`], [for each thread count](for_each_count).
pub fn at_each_count(test: impl Fn(usize)) {
    alone(|| for_each_count(test));
}

/// Whether this runs under an emulator or a sanitizer, where 64 threads and long warm-ups take minutes.
pub fn is_slowed() -> bool {
    std::env::var_os("PARALLEL_TEST_SLOWED").is_some()
}

/// Runs `test` at 1, 2, 7 and, unless [slowed](is_slowed), 64 threads.
/// It is given the count, which on `off` is 1.
pub fn for_each_count(test: impl Fn(usize)) {
    let counts = if THREADED { &[1, 2, 7, 64][..] } else { &[1, 64] };
    for asked in counts.iter().filter(|asked| **asked <= if is_slowed() { 7 } else { 64 }) {
        eprintln!("at {asked} threads");
        parallel::set_threads(*asked).unwrap();
        let threads = if THREADED { *asked } else { 1 };
        assert_eq!(parallel::threads(), threads);
        test(threads);
    }
}

/// [`at_each_count`], for `cases` cases that a seeded generator draws.
pub fn property(cases: u64, test: impl Fn(&mut fastrand::Rng)) {
    at_each_count(|threads| {
        for case in 0..cases {
            let seed = threads as u64 * 1000 + case;
            let outcome = catch(|| test(&mut fastrand::Rng::with_seed(seed)));
            assert!(outcome.is_ok(), "the case of seed {seed} failed");
        }
    });
}

/// A length below `1 << bits`, as likely short as long.
pub fn length(rng: &mut fastrand::Rng, bits: u32) -> usize {
    let bits = rng.u32(0..=bits);
    rng.usize(..1 << bits)
}

/// Waits for what must come true, and panics if it has not after a minute of naps.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    for nap in 0..12_100 {
        if holds() {
            return;
        }
        thread::sleep(Duration::from_micros(if nap < 100 { 100 } else { 5000 }));
    }
    panic!("waited in vain for {what}");
}

/// Proves that some number of bodies run at the same time: none leaves before all have come.
pub struct Meeting(AtomicUsize, usize);

impl Meeting {
    pub fn of(bodies: usize) -> Self {
        Self(AtomicUsize::new(0), bodies)
    }

    #[track_caller]
    pub fn attend(&self) {
        // A loop that has always been short may run on its caller alone. This one never is.
        nap(3);
        self.0.fetch_add(1, SeqCst);
        eventually("the other bodies", || self.0.load(SeqCst) >= self.1);
    }
}

/// Runs `body` once on each of the threads that a loop may use here, all at the same time.
pub fn on_every_thread(body: impl Fn() + Sync) {
    let threads = parallel::threads();
    let meeting = Meeting::of(threads);
    parallel::for_each(0..threads, |_| {
        meeting.attend();
        body();
    });
}

/// A signal that is given once.
#[derive(Clone, Default)]
pub struct Flag(Arc<AtomicBool>);

impl Flag {
    pub fn raise(&self) {
        self.0.store(true, SeqCst);
    }

    pub fn is_raised(&self) -> bool {
        self.0.load(SeqCst)
    }

    #[track_caller]
    pub fn wait(&self) {
        eventually("a flag", || self.is_raised());
    }
}

/// A count that threads share.
#[derive(Clone, Default)]
pub struct Count(Arc<AtomicUsize>);

impl Count {
    /// Returns the count before.
    pub fn add(&self) -> usize {
        self.0.fetch_add(1, SeqCst)
    }

    pub fn get(&self) -> usize {
        self.0.load(SeqCst)
    }

    /// A value that counts as one for as long as it lives.
    pub fn live(&self) -> Live {
        self.add();
        Live(self.clone())
    }
}

/// See [`Count::live`]. A leak leaves the count too high, and a double drop too low.
pub struct Live(Count);

impl Clone for Live {
    fn clone(&self) -> Self {
        self.0.live()
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, SeqCst);
    }
}

/// How often each index was visited.
pub struct Visits(Vec<AtomicUsize>);

impl Visits {
    pub fn new(len: usize) -> Self {
        Self((0..len).map(|_| AtomicUsize::new(0)).collect())
    }

    pub fn visit(&self, index: usize) {
        self.0[index].fetch_add(1, SeqCst);
    }

    pub fn of(&self, index: usize) -> usize {
        self.0[index].load(SeqCst)
    }

    #[track_caller]
    pub fn assert_each_once(&self) {
        let len = self.0.len();
        (0..len).for_each(|index| assert_eq!(self.of(index), 1, "visits to {index} of {len}"));
    }
}

/// Runs a closure when dropped.
pub struct OnDrop<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

/// Has the calling thread run `f` among its thread-local destructors.
pub fn at_thread_exit(f: impl FnMut() + 'static) {
    type Hooks = std::cell::RefCell<Vec<OnDrop<Box<dyn FnMut()>>>>;
    thread_local!(static HOOKS: Hooks = const { Hooks::new(Vec::new()) });
    HOOKS.with_borrow_mut(|hooks| hooks.push(OnDrop(Box::new(f))));
}

/// Occupies one stream of `executor` until the flag is raised. Not for `off`.
pub fn occupy(executor: &parallel::Executor) -> Flag {
    let (release, (started, has_started)) = (Flag::default(), mpsc::channel());
    let flag = release.clone();
    let task = move || {
        started.send(()).unwrap();
        flag.wait();
    };
    executor.spawn(task).unwrap();
    has_started.recv().unwrap();
    release
}

/// Keeps the processor busy, as a body's work.
pub fn spin(nanoseconds: u64) {
    let start = Instant::now();
    while start.elapsed() < Duration::from_nanos(nanoseconds) {}
}

/// Gives what must not happen yet a chance to. A test is right however long this takes.
pub fn nap(milliseconds: u64) {
    thread::sleep(Duration::from_millis(milliseconds));
}

/// Panics with `payload`, and prints nothing.
pub fn throw(payload: impl Any + Send) -> ! {
    resume_unwind(Box::new(payload))
}

pub fn catch<R>(f: impl FnOnce() -> R) -> Result<R, Box<dyn Any + Send>> {
    catch_unwind(AssertUnwindSafe(f))
}

/// The payload with which `f` panics.
#[track_caller]
pub fn payload<T: Any, R>(f: impl FnOnce() -> R) -> T {
    *catch(f).err().expect("a panic").downcast().expect("a payload of this type")
}

#[track_caller]
pub fn assert_panics<R>(words: &str, f: impl FnOnce() -> R) {
    let payload = catch(f).err().expect("a panic");
    let owned = payload.downcast_ref::<String>().map(String::as_str);
    let message = owned.or(payload.downcast_ref::<&str>().copied()).expect("a message");
    assert!(message.contains(words), "{message:?} lacks {words:?}");
}

/// Runs a loop and checks its result.
#[track_caller]
pub fn assert_loops_work() {
    let sum = parallel::reduce(0..10_000_usize, |block| block.sum::<usize>(), |a, b| a + b);
    assert_eq!(sum, Some(49_995_000));
}

/// The threads of this process, as the kernel lists them.
#[cfg(target_os = "linux")]
pub fn os_threads() -> usize {
    std::fs::read_dir("/proc/self/task").unwrap().count()
}

/// [`os_threads`], after starting and joining one: a sanitizer starts its own with the first.
#[cfg(target_os = "linux")]
pub fn settled_os_threads() -> usize {
    let task = thread::spawn(|| std::fs::canonicalize("/proc/thread-self").unwrap());
    let task = task.join().unwrap();
    eventually("a joined thread to leave the list", || !task.exists());
    os_threads()
}

/// Whether the backend's runtime is LLVM's, which never gives up its threads.
pub fn on_libomp() -> bool {
    let is_llvm = |path: &std::path::PathBuf| !path.to_string_lossy().contains("libgomp");
    BACKEND == BackendKind::System && parallel::info().openmp_runtimes.iter().any(is_llvm)
}

/// Whether anything has started rayon's global pool. Asking starts it.
pub fn global_pool_was_started() -> bool {
    rayon::ThreadPoolBuilder::new().num_threads(1).build_global().is_err()
}
