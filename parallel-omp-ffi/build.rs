//! Checks that an OpenMP runtime exists. It is not linked: the program finds it when it first runs.

#[cfg(unix)]
#[path = "src/library.rs"]
mod library;

fn main() {
    println!("cargo::rerun-if-env-changed=PARALLEL_OPENMP_LIB");
    let variable = |name| std::env::var(name).unwrap_or_default();
    let target = variable("TARGET");
    if !matches!(&*variable("CARGO_CFG_TARGET_OS"), "linux" | "macos") {
        println!(
            "cargo::error=the `system` backend of `parallel` needs libgomp or LLVM's libomp, on \
             Linux or macOS, and does not support {target}: choose `bundled` or `off`"
        );
    } else if target == variable("HOST") {
        // Another target's libraries cannot be loaded here, so a cross build is checked when it runs.
        #[cfg(unix)]
        check();
    }
}

#[cfg(unix)]
fn check() {
    match library::named(std::env::var_os("PARALLEL_OPENMP_LIB")) {
        Some(name) => {
            if let Err(reason) = library::load(&name) {
                println!(
                    "cargo::error=PARALLEL_OPENMP_LIB names {name:?}, which is not a usable OpenMP runtime: {reason}"
                );
            }
        }
        None => library::load_installed().map(drop).unwrap_or_else(|tried| println!(
            "cargo::error=the `system` backend of `parallel` found no OpenMP runtime. Install one \
             (Debian or Ubuntu: `apt install libgomp1`; Fedora: `dnf install libgomp`; macOS: \
             `brew install libomp`), or set PARALLEL_OPENMP_LIB to the path of one ({})", tried.join("; ")
        )),
    }
}
