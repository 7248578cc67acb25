//! Makes the source of `parallel-core` take this package's `src/sync.rs`.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-cfg=parallel_model");
    println!(
        r#"cargo::rustc-check-cfg=cfg(feature, values("drop-in", "ndarray", "random-policy", "tracing"))"#
    );
}
