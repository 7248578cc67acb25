//! Cargo wants a build script for the `links` key, which allows only one `rayon-core` in a build.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
}
