//! The process's OpenMP runtime: finding it, and safe calls into it.

use crate::{environment, library, quirks};
use libloading::os::unix::Library;
use parallel_core::os::{self, ThreadId};
use parallel_core::{InitError, MAX_THREADS, fork, on_scratch_thread, variable};
use std::cell::Cell;
use std::env;
use std::ffi::{OsString, c_int, c_uint, c_void};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicU32, AtomicUsize};

type Region = unsafe extern "C" fn(*mut c_void);
type Query = extern "C" fn() -> c_int;

/// Functions of a library that is never unloaded.
pub(crate) struct Runtime {
    parallel: unsafe extern "C" fn(Region, *mut c_void, c_uint, c_uint),
    thread_number: Query,
    max_threads: Query,
    level: Query,
    active_level: Query,
    max_active_levels: Query,
    proc_bind: Query,
    /// OpenMP 5.0, so not in older runtimes.
    pause: Option<extern "C" fn(c_int) -> c_int>,
    /// libomp's functions to get and set the stack size of its workers.
    stack_size: Option<(extern "C" fn() -> usize, extern "C" fn(usize))>,
    /// LLVM's or Intel's runtime, and not libgomp.
    is_llvm: bool,
    /// What `omp_get_max_threads` gives until the program calls `omp_set_num_threads`.
    default_threads: AtomicUsize,
    /// 0 until [`start`](Self::start) has set that, and then the number that it was given.
    started_in: AtomicU32,
    /// We loaded it, so nobody had used it before.
    fresh: bool,
    /// The forks that had happened when we found it.
    forks: u32,
}

static RUNTIME: OnceLock<Runtime> = OnceLock::new();

/// The error for a runtime that is installed and sound, if that is what the loader's `reason` says.
fn lack_of_tls(reason: &str) -> Option<InitError> {
    reason.contains("static TLS").then(|| InitError::NoStaticTls { reason: reason.into() })
}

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
            // libgomp takes the mask of the thread that loads it for the process's and, with
            // `OMP_PROC_BIND` or `OMP_PLACES`, pins that thread.
            let runtime = os::with_all_cpus(Self::find)?;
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
            return runtime.map_err(|reason| {
                lack_of_tls(&reason).unwrap_or(InitError::BadRuntime { library, reason })
            });
        }
        let mut loaded = os::openmp_runtimes().into_iter();
        if let Some(runtime) =
            loaded.find_map(|path| Self::bind(open_loaded(&path.into())?, false).ok())
        {
            return Ok(runtime);
        }
        let runtime = library::load_installed()
            .and_then(|library| Self::bind(library, true).map_err(|reason| vec![reason]));
        runtime.map_err(|tried| {
            let lack = tried.iter().find_map(|reason| lack_of_tls(reason));
            lack.unwrap_or(InitError::NoRuntime { tried })
        })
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
            level: function!(c"omp_get_level")?,
            active_level: function!(c"omp_get_active_level")?,
            max_active_levels: function!(c"omp_get_max_active_levels")?,
            proc_bind: function!(c"omp_get_proc_bind")?,
            pause: function!(c"omp_pause_resource_all").ok(),
            stack_size: function!(c"kmp_get_stacksize_s")
                .ok()
                .zip(function!(c"kmp_set_stacksize_s").ok()),
            is_llvm: fork_call.is_ok(),
            default_threads: AtomicUsize::new(0),
            started_in: AtomicU32::new(0),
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
        (forks > 0 || !self.fresh) && (fork::is_forking_thread() || caller.may_have_forked())
    }

    /// Makes the calling thread's first call. libomp then resets that thread's affinity.
    pub(crate) fn introduce_thread(&self) {
        // libomp starts afresh in a forked child.
        let process = if self.is_llvm { fork::count() + 1 } else { 1 };
        if self.started_in.load(Acquire) != process {
            self.start(process);
        } else if self.is_llvm {
            os::keeping_affinity(|| (self.max_threads)());
        }
    }

    /// Has the runtime set itself up, and learns its default team size. Threads may race to do so.
    fn start(&self, process: u32) {
        let max_threads = self.max_threads;
        let present = if self.is_llvm {
            environment::make_usable();
            // libomp takes the mask of the thread that starts it for the process's.
            os::with_all_cpus(|| max_threads())
        } else {
            max_threads()
        };
        self.raise_stack_size();
        // Other code may have set a limit on this thread, or the variable since it was read. A new
        // thread sees neither.
        let is_untouched = self.fresh && fork::count() == self.forks;
        let default = (!is_untouched).then(|| on_scratch_thread(move || max_threads())).flatten();
        self.default_threads.store(default.unwrap_or(present) as usize, Relaxed);
        if self.started_in.swap(process, AcqRel) == 0 && self.is_llvm {
            quirks::watch_forks();
        }
    }

    /// Gives the workers that start from now on the stack that a loop's caller may have, unless the
    /// user has told the runtime a size.
    fn raise_stack_size(&self) {
        let wanted = os::requested_stack();
        let told = ["OMP_STACKSIZE", "GOMP_STACKSIZE", "KMP_STACKSIZE"];
        match self.stack_size {
            _ if told.into_iter().any(|name| variable(name).is_some()) => {}
            Some((get, set)) if get() < wanted => set(wanted),
            Some(_) => {}
            None => quirks::raise_default_stack(wanted),
        }
    }

    /// Whether each thread that leads teams has its own workers: as many as its last team had, which
    /// exit when it does.
    pub(crate) fn has_pool_per_leader(&self) -> bool {
        !self.is_llvm
    }

    /// Whether the caller is inside a parallel region, even one of a single thread.
    pub(crate) fn in_region(&self) -> bool {
        (self.level)() > 0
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

    /// Has libgomp join the calling thread's workers. True if they have ended.
    ///
    /// libomp is never paused. Its pause is process-wide: a soft one hangs other code's regions under
    /// `OMP_WAIT_POLICY=active`, and after a hard one their next `omp critical` crashes.
    pub(crate) fn end_workers(&self) -> bool {
        const SOFT: c_int = 1;
        !self.is_llvm && !self.in_region() && self.pause.is_some_and(|pause| pause(SOFT) == 0)
    }
}
