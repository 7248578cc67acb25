//! The process's OpenMP runtime: finding it, and safe calls into it.

use crate::library;
use libloading::os::unix::Library;
use parallel_core::{InitError, fork, os};
use std::cell::Cell;
use std::env;
use std::ffi::{OsString, c_int, c_uint, c_void};
use std::sync::OnceLock;

type Region = unsafe extern "C" fn(*mut c_void);
type Query = extern "C" fn() -> c_int;

/// Functions of a library that is never unloaded.
pub(crate) struct Runtime {
    parallel: unsafe extern "C" fn(Region, *mut c_void, c_uint, c_uint),
    thread_number: Query,
    max_threads: Query,
    active_level: Query,
    max_active_levels: Query,
    proc_bind: Query,
    /// OpenMP 5.0, so not in older runtimes.
    pause: Option<extern "C" fn(c_int) -> c_int>,
    /// LLVM's or Intel's runtime, and not libgomp.
    is_llvm: bool,
    /// What `omp_get_max_threads` gives until the program calls `omp_set_num_threads`.
    default_threads: usize,
    /// The forks that had happened when we loaded it, if we did.
    loaded_after: Option<u32>,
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
        // With `OMP_PROC_BIND` or `OMP_PLACES`, loading libgomp pins the thread that does it.
        let runtime = os::keeping_affinity(Self::find)?;
        Ok(fork::excluded(|| RUNTIME.get_or_init(|| runtime)))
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
        let max_threads: Query = function!(c"omp_get_max_threads")?;
        let default_threads = if fresh {
            max_threads() as usize
        } else {
            let value = env::var("OMP_NUM_THREADS").unwrap_or_default();
            let threads = parallel_core::parse_count("OMP_NUM_THREADS", &value);
            threads.filter(|&threads| threads > 0).unwrap_or_else(os::allowed_cpus)
        };
        Ok(Self {
            parallel: function!(c"GOMP_parallel")?,
            thread_number: function!(c"omp_get_thread_num")?,
            max_threads,
            active_level: function!(c"omp_get_active_level")?,
            max_active_levels: function!(c"omp_get_max_active_levels")?,
            proc_bind: function!(c"omp_get_proc_bind")?,
            pause: function!(c"omp_pause_resource_all").ok(),
            is_llvm: fork_call.is_ok(),
            default_threads,
            loaded_after: fresh.then(fork::count),
        })
    }

    /// Whether libgomp may have a pool for this thread whose workers were lost in a fork. A region
    /// or a pause would wait for them for ever.
    #[inline]
    fn is_stranded(&self) -> bool {
        let forks = fork::count();
        forks > 0 && !self.is_llvm && self.loaded_after != Some(forks) && fork::is_forking_thread()
    }

    /// The size of a team started here, if something other than the defaults decides it.
    #[inline]
    pub(crate) fn threads(&self) -> Option<usize> {
        let level = (self.active_level)();
        if self.is_stranded() || (level > 0 && level >= (self.max_active_levels)()) {
            return Some(1);
        }
        let threads = (self.max_threads)() as usize;
        (threads != self.default_threads).then(|| threads.clamp(1, parallel_core::MAX_THREADS))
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
        let safe = !self.is_stranded() && (self.active_level)() == 0;
        safe && self.pause.is_some_and(|pause| pause(SOFT) == 0) && !self.is_llvm
    }
}
