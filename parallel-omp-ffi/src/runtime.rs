//! The process's OpenMP runtime: finding it, and safe calls into it.

use crate::{library, quirks};
use libloading::os::unix::Library;
use parallel_core::os::{self, ThreadId};
use parallel_core::{InitError, MAX_THREADS, fork, parse_count};
use std::cell::Cell;
use std::env;
use std::ffi::{OsString, c_int, c_uint, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

type Region = unsafe extern "C" fn(*mut c_void);
type Query = extern "C" fn() -> c_int;

/// Functions of a library that is never unloaded.
pub(crate) struct Runtime {
    parallel: unsafe extern "C" fn(Region, *mut c_void, c_uint, c_uint),
    thread_number: Query,
    max_threads: Query,
    processors: Query,
    active_level: Query,
    max_active_levels: Query,
    proc_bind: Query,
    /// OpenMP 5.0, so not in older runtimes.
    pause: Option<extern "C" fn(c_int) -> c_int>,
    /// LLVM's or Intel's runtime, and not libgomp.
    is_llvm: bool,
    /// What `omp_get_max_threads` gives until the program calls `omp_set_num_threads`. 0 until the
    /// runtime has been asked.
    default_threads: AtomicUsize,
    /// We loaded it, so nobody had used it before.
    fresh: bool,
    /// The forks that had happened when we found it.
    forks: u32,
}

static RUNTIME: OnceLock<Runtime> = OnceLock::new();

impl Runtime {
    /// The runtime, if it has been used.
    pub(crate) fn existing() -> Option<&'static Self> {
        RUNTIME.get()
    }

    #[inline]
    pub(crate) fn get() -> Result<&'static Self, InitError> {
        RUNTIME.get().map_or_else(Self::init, Ok)
    }

    #[cold]
    fn init() -> Result<&'static Self, InitError> {
        let runtime = fork::postponed(|| {
            // With `OMP_PROC_BIND` or `OMP_PLACES`, loading libgomp pins the thread that does it.
            let runtime = os::keeping_affinity(Self::find)?;
            if !runtime.is_llvm {
                quirks::prepare_thread_exit();
            }
            Ok(RUNTIME.get_or_init(|| runtime))
        })?;
        // A fork must not wait for this: libomp's fork handler takes a lock that it needs.
        runtime.introduce_thread();
        Ok(runtime)
    }

    fn find() -> Result<Self, InitError> {
        let open_loaded = |name: &OsString| library::open(name, libc::RTLD_NOLOAD).ok();
        let built_with = option_env!("PARALLEL_OPENMP_LIB").map(OsString::from);
        if let Some(name) =
            library::named(env::var_os("PARALLEL_OPENMP_LIB")).or(library::named(built_with))
        {
            let runtime = match open_loaded(&name) {
                Some(library) => Self::bind(library, false),
                None => library::load(&name).and_then(|library| Self::bind(library, true)),
            };
            let library = name.to_string_lossy().into_owned();
            return runtime.map_err(|reason| InitError::BadRuntime { library, reason });
        }
        let mut loaded = parallel_core::openmp_runtimes().into_iter();
        if let Some(runtime) =
            loaded.find_map(|path| Self::bind(open_loaded(&path.into())?, false).ok())
        {
            return Ok(runtime);
        }
        let runtime = library::load_installed()
            .and_then(|library| Self::bind(library, true).map_err(|reason| vec![reason]));
        runtime.map_err(|tried| InitError::NoRuntime { tried })
    }

    fn bind(library: Library, fresh: bool) -> Result<Self, String> {
        /// Looks up a function, whose type is that of the field that takes it.
        macro_rules! function {
            ($name:literal) => {
                // SAFETY: the types are those of the OpenMP specification and of libgomp's ABI,
                // and the library was opened never to be unloaded.
                unsafe { library.get($name) }
                    .map(|symbol| *symbol)
                    .map_err(|_| format!("it has no {:?}", $name))
            };
        }
        let fork_call: Result<*const (), _> = function!(c"__kmpc_fork_call");
        Ok(Self {
            parallel: function!(c"GOMP_parallel")?,
            thread_number: function!(c"omp_get_thread_num")?,
            max_threads: function!(c"omp_get_max_threads")?,
            processors: function!(c"omp_get_num_procs")?,
            active_level: function!(c"omp_get_active_level")?,
            max_active_levels: function!(c"omp_get_max_active_levels")?,
            proc_bind: function!(c"omp_get_proc_bind")?,
            pause: function!(c"omp_pause_resource_all").ok(),
            is_llvm: fork_call.is_ok(),
            default_threads: AtomicUsize::new(0),
            fresh,
            forks: fork::count(),
        })
    }

    /// Whether the runtime may count on threads that were lost in a fork, and so would hang the
    /// calling thread in a region or a pause. libgomp never notices a fork, and has a pool for each
    /// leader. libomp resets itself, if its handler ran.
    pub(crate) fn strands(&self, caller: ThreadId) -> bool {
        let forks = fork::count() - self.forks;
        if self.is_llvm {
            return forks > quirks::forks_seen();
        }
        // Only the kernel knows of a fork that came before this code was loaded.
        (forks > 0 || !self.fresh) && (fork::is_forking_thread() || caller.has_forked())
    }

    /// Makes the calling thread's first call. libomp then sets itself up, if it has not in this
    /// process, and resets that thread's affinity.
    pub(crate) fn introduce_thread(&self) {
        let ask = || (self.max_threads)() as usize;
        let threads = if self.is_llvm {
            os::keeping_affinity(|| quirks::with_usable_count(ask))
        } else {
            ask()
        };
        if self.default_threads.load(Relaxed) == 0 {
            let default = self.default_given(threads).max(1);
            let first = self.default_threads.compare_exchange(0, default, Relaxed, Relaxed);
            if first.is_ok() && self.is_llvm {
                quirks::watch_forks();
            }
        }
    }

    /// The runtime's default team size, given the present one. If others loaded it, they may have
    /// set a limit already.
    fn default_given(&self, present: usize) -> usize {
        let variable = env::var(quirks::THREADS).ok().filter(|value| !value.trim().is_empty());
        match variable.map(|value| parse_count(quirks::THREADS, &value)) {
            _ if self.fresh => present,
            Some(Some(threads @ 1..=MAX_THREADS)) => threads,
            // Each runtime has its own reading of a value that we skip.
            Some(_) => present,
            // Unless it binds threads, libgomp counts the calling thread's processors anew.
            None if self.is_llvm || self.binds_threads() => (self.processors)() as usize,
            None => os::allowed_cpus(),
        }
    }

    /// Whether each thread that leads teams has its own workers, which exit when it does.
    pub(crate) fn pools_end_with_leaders(&self) -> bool {
        !self.is_llvm
    }

    /// The size of a team started here, if something other than the defaults decides it.
    #[inline]
    pub(crate) fn threads(&self) -> Option<usize> {
        let level = (self.active_level)();
        if level > 0 && level >= (self.max_active_levels)() {
            return Some(1);
        }
        let threads = (self.max_threads)() as usize;
        (threads != self.default_threads.load(Relaxed)).then(|| threads.clamp(1, MAX_THREADS))
    }

    /// Whether the user has told the runtime where to place its threads.
    pub(crate) fn binds_threads(&self) -> bool {
        (self.proc_bind)() != 0
    }

    /// Runs a parallel region: `lead` on the caller, and `help` on the team's other threads.
    /// A panic in either aborts the process, and so never crosses the runtime.
    pub(crate) fn region(
        &self,
        threads: usize,
        lead: &mut dyn FnMut(),
        help: &(dyn Fn(usize) + Sync),
    ) {
        struct Team<'a> {
            thread_number: Query,
            lead: Cell<Option<&'a mut dyn FnMut()>>,
            help: &'a (dyn Fn(usize) + Sync),
        }

        unsafe extern "C" fn member(team: *mut c_void) {
            // The closures lie just above on the caller's stack, each pointing to the next.
            (0..6).for_each(|line| os::prefetch(team.addr() + 64 * line));
            // SAFETY: the team outlives the region. Only thread 0, which is the caller, uses `lead`.
            let team = unsafe { &*team.cast::<Team<'_>>() };
            match (team.thread_number)() {
                0 => team.lead.take().into_iter().for_each(|lead| lead()),
                number => (team.help)(number as usize),
            }
        }

        let team = Team { thread_number: self.thread_number, lead: Cell::new(Some(lead)), help };
        // SAFETY: `member` is given the pointer that it expects, and the call returns only after
        // every thread has passed the closing barrier.
        unsafe {
            (self.parallel)(member, (&raw const team).cast_mut().cast(), threads as c_uint, 0)
        };
    }

    /// Has libgomp join the calling thread's workers, or libomp put its own to sleep. True if they
    /// have ended.
    ///
    /// The pause is a soft one: after a hard one, libomp crashes in other code's next `omp critical`.
    pub(crate) fn pause(&self) -> bool {
        const SOFT: c_int = 1;
        (self.active_level)() == 0
            && self.pause.is_some_and(|pause| pause(SOFT) == 0)
            && !self.is_llvm
    }
}
