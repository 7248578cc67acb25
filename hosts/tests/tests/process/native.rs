//! Building and loading the C code of the tests, and the example plugin.

use host_tests::Process;
use libloading::os::unix::Library;
use std::ffi::{OsStr, c_int};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A new folder, which is removed when this is dropped.
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn new() -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("{}-{}", std::process::id(), COUNT.fetch_add(1, Relaxed));
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        fs::create_dir_all(&path).unwrap();
        Self(path)
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Compiles `source`, whose path is relative to this package.
    pub fn compile(&self, source: &str, flags: &[&str]) -> PathBuf {
        let (source, output) =
            (Path::new(env!("CARGO_MANIFEST_DIR")).join(source), self.join("out"));
        let cc = Process::of("cc").args([&source]).args(["-Wall", "-Werror", "-o"]).args([&output]);
        cc.args(flags).finish().success();
        output
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

pub fn load(path: impl AsRef<OsStr>) -> Library {
    // SAFETY: the tests load only their own libraries, OpenMP runtimes and OpenBLAS.
    unsafe { Library::new(path.as_ref()) }.unwrap()
}

/// Builds and loads a library in `native/`.
pub fn build(name: &str, flags: &[&str]) -> Library {
    let flags = [&["-shared", "-fPIC"], flags].concat();
    load(Scratch::new().compile(&format!("native/{name}.c"), &flags))
}

/// Looks up a symbol whose type is given as `T`, and that is not used after its library is closed.
pub fn symbol<T: Copy>(library: &Library, name: &str) -> T {
    // SAFETY: as required above.
    *unsafe { library.get::<T>(name) }.unwrap()
}

/// The example plugin, which Cargo has built as an example of this package.
pub fn plugin_path() -> PathBuf {
    let profile = if cfg!(debug_assertions) { "debug" } else { "release" };
    Path::new(env!("CARGO_TARGET_TMPDIR"))
        .with_file_name(profile)
        .join("examples/libexample_plugin.so")
}

pub fn call(plugin: &Library, name: &str, argument: u32) -> c_int {
    symbol::<extern "C" fn(u32) -> c_int>(plugin, name)(argument)
}

pub fn stop(plugin: &Library) -> c_int {
    symbol::<extern "C" fn() -> c_int>(plugin, "plugin_stop")()
}

pub fn is_mapped(name: &str) -> bool {
    fs::read_to_string("/proc/self/maps").unwrap().contains(name)
}

/// Somebody else's library, which stays loaded.
pub struct Neighbour(pub &'static Library);

impl Neighbour {
    pub fn linked_to(runtime: &str) -> Self {
        let runtime = format!("-l:{runtime}");
        Self(Box::leak(Box::new(build("neighbour", &["-fopenmp", "-Wl,--as-needed", &runtime]))))
    }

    /// Runs an OpenMP region, and returns the size of its team.
    pub fn region(&self, threads: c_int, member: extern "C" fn()) -> c_int {
        symbol::<extern "C" fn(c_int, extern "C" fn()) -> c_int>(self.0, "neighbour_region")(
            threads, member,
        )
    }
}

pub extern "C" fn nothing() {}
