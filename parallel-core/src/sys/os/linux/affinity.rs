//! Affinity masks.

use std::ffi::{CString, c_int, c_ulong, c_void};
use std::os::unix::ffi::OsStringExt;

const WORD: usize = c_ulong::BITS as usize;
/// The kernel's largest configuration has 8,192 processors.
const WORDS: usize = 8192 / WORD;

/// The processors that a thread may use.
#[derive(PartialEq)]
pub struct Mask([c_ulong; WORDS]);

impl Mask {
    fn of(thread: libc::pid_t) -> Self {
        let mut mask = Self([0; WORDS]);
        // SAFETY: the size is that of the buffer. A failure leaves the mask empty.
        unsafe { libc::sched_getaffinity(thread, size_of::<Self>(), mask.0.as_mut_ptr().cast()) };
        mask
    }

    /// The calling thread's.
    pub fn of_thread() -> Self {
        Self::of(0)
    }

    /// What the calling thread or the main thread may use, or could before libgomp pinned it.
    pub(in crate::sys::os) fn of_process() -> Self {
        let (own, main) = (Self::of_thread(), Self::of(std::process::id() as libc::pid_t));
        let mut mask = Self(std::array::from_fn(|word| own.0[word] | main.0[word]));
        for id in libgomp_places().into_iter().filter(|&id| id < WORDS * WORD) {
            mask.0[id / WORD] |= 1 << (id % WORD);
        }
        mask
    }

    pub(in crate::sys::os) fn ids(&self) -> impl Iterator<Item = usize> {
        let words = self.0.iter().enumerate().filter(|(_, word)| **word != 0);
        words.flat_map(|(index, word)| {
            (0..WORD).filter_map(move |bit| (word >> bit & 1 == 1).then_some(index * WORD + bit))
        })
    }

    /// Makes this the calling thread's mask, unless it is already.
    pub fn install(&self) {
        if Self::of_thread() != *self {
            // SAFETY: the size is that of the buffer. A failure leaves the affinity as it was.
            unsafe { libc::sched_setaffinity(0, size_of::<Self>(), self.0.as_ptr().cast()) };
        }
    }
}

/// The processors over which a loaded libgomp binds threads. It has pinned the thread that loaded
/// it to the first of them, which may be all that is left of the process's mask.
fn libgomp_places() -> Vec<usize> {
    let mut ids: Vec<c_int> = Vec::new();
    let binding = ["OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY"];
    if binding.iter().all(|name| std::env::var_os(name).is_none()) {
        return Vec::new();
    }
    for path in super::loaded_libraries() {
        let is_gomp =
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"libgomp"));
        let Some(path) = CString::new(path.into_os_string().into_vec()).ok().filter(|_| is_gomp)
        else {
            continue;
        };
        // SAFETY: the library is loaded already, and the functions have the types that OpenMP
        // gives them. Each place's numbers are written to room that has been made for them.
        unsafe {
            let library = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            if library.is_null() {
                continue;
            }
            type Functions = (
                Option<extern "C" fn() -> c_int>,
                Option<extern "C" fn(c_int) -> c_int>,
                Option<unsafe extern "C" fn(c_int, *mut c_int)>,
            );
            let find = |name: &std::ffi::CStr| libc::dlsym(library, name.as_ptr());
            let functions: Functions = (
                cast(find(c"omp_get_num_places")),
                cast(find(c"omp_get_place_num_procs")),
                cast(find(c"omp_get_place_proc_ids")),
            );
            // libomp, under libgomp's name, has pinned nobody yet, and would if it were asked.
            if let (Some(places), Some(size), Some(read)) = functions
                && find(c"__kmpc_fork_call").is_null()
            {
                for place in 0..places() {
                    let start = ids.len();
                    ids.resize(start + size(place) as usize, 0);
                    read(place, ids[start..].as_mut_ptr());
                }
            }
            libc::dlclose(library);
        }
    }
    ids.into_iter().map(|id| id as usize).collect()
}

/// # Safety
///
/// `F` must be the pointer type of the function at `address`, unless that is null.
unsafe fn cast<F>(address: *mut c_void) -> Option<F> {
    // SAFETY: passed on from the caller.
    (!address.is_null()).then(|| unsafe { std::mem::transmute_copy(&address) })
}
