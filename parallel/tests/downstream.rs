//! Real crates that depend on `parallel`: the rules for choosing a backend, and what must not
//! compile. These tests run cargo, with one target directory.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const PARALLEL: &str = env!("CARGO_MANIFEST_DIR");
const SCRATCH: &str = env!("CARGO_TARGET_TMPDIR");

/// `system` needs an OpenMP runtime, which is only certain where the suite itself runs on it.
const BACKENDS: &[&str] =
    if cfg!(feature = "system") { &["bundled", "system", "off"] } else { &["bundled", "off"] };

const LIBRARY: &str = "pub fn sum() -> Option<u32> {
    parallel::reduce(1..=100, |block| block.sum(), |a, b| a + b)
}";
const APPLICATION: &str = r#"fn main() {
    assert_eq!(library::sum(), Some(5050));
    parallel::ExecutorManager::shared().blocking_terminate().unwrap();
    print!("{}", parallel::BACKEND);
}"#;

/// A dependency on `parallel` with these further keys.
fn parallel(keys: &str) -> String {
    format!("parallel = {{ path = {PARALLEL:?}, {keys} }}").replace(",  }", " }")
}

fn choose(backend: &str) -> String {
    parallel(&format!("features = [{backend:?}]"))
}

fn choose_only(backend: &str) -> String {
    parallel(&format!("default-features = false, features = [{backend:?}]"))
}

/// An application, and a library that it uses.
struct Project(PathBuf);

impl Project {
    /// `library` and `application` are the ends of their manifests, from the dependencies on.
    fn new(name: &str, library: &str, application: &str) -> Self {
        let root = Path::new(SCRATCH).join("downstream").join(name);
        let write = |path: &str, text: &str| {
            fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
            fs::write(root.join(path), text).unwrap();
        };
        let manifest = |name: &str, dependencies: &str| {
            format!(
                "[package]\nname = {name:?}\nedition = \"2024\"\n[dependencies]\n{dependencies}\n"
            )
        };
        // In one target directory, packages of different workspaces need different names.
        let library_name = format!("{name}-library");
        let defaults = !application.contains("default-features");
        let uses = format!(
            "library = {{ package = {library_name:?}, path = \"library\", default-features = {defaults} }}"
        );
        write("Cargo.toml", &manifest(name, &format!("{uses}\n{application}\n[workspace]")));
        write("src/main.rs", APPLICATION);
        write("library/Cargo.toml", &manifest(&library_name, library));
        write("library/src/lib.rs", LIBRARY);
        fs::copy(Path::new(PARALLEL).join("../Cargo.lock"), root.join("Cargo.lock")).unwrap();
        Self(root)
    }

    /// Cargo's output, or its errors.
    fn cargo(&self, arguments: &[&str]) -> Result<String, String> {
        let output = Command::new(env!("CARGO"))
            .args(arguments)
            .args(["--quiet", "--color=never"])
            .env("CARGO_TARGET_DIR", Path::new(SCRATCH).join("downstream-target"))
            .current_dir(&self.0)
            .output()
            .unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    }

    fn backend(&self) -> String {
        self.cargo(&["run"]).unwrap_or_else(|errors| panic!("{errors}"))
    }

    fn builds_rayon(&self) -> bool {
        self.cargo(&["tree", "--edges=normal,build"]).unwrap().contains("rayon")
    }

    /// The lines of the compiler's errors.
    fn errors(&self) -> Vec<String> {
        let errors = self.cargo(&["check", "--message-format=short"]).unwrap_err();
        let lines: Vec<_> =
            errors.lines().filter(|line| line.contains(": error")).map(Into::into).collect();
        assert!(!lines.is_empty(), "{errors}");
        lines
    }

    #[track_caller]
    fn assert_one_error(&self, words: &[&str]) {
        let errors = self.errors();
        assert!(
            errors.len() == 1 && words.iter().all(|word| errors[0].contains(word)),
            "{errors:#?}"
        );
    }
}

#[test]
fn choosing_nothing_means_bundled() {
    let project = Project::new("nothing", &parallel(""), &parallel(""));
    assert_eq!(project.backend(), "bundled");
    assert!(project.builds_rayon());
}

#[test]
fn the_application_chooses_for_a_library_that_chooses_nothing() {
    for backend in BACKENDS {
        let project = Project::new(&format!("chosen-{backend}"), &parallel(""), &choose(backend));
        assert_eq!(project.backend(), *backend);
    }
}

#[test]
fn without_default_features_only_bundled_builds_rayon() {
    let forwarding =
        parallel("default-features = false") + "\n[features]\ndefault = [\"parallel/default\"]";
    for backend in BACKENDS {
        let project = Project::new(&format!("only-{backend}"), &forwarding, &choose_only(backend));
        assert_eq!(project.backend(), *backend);
        assert_eq!(project.builds_rayon(), *backend == "bundled");
    }
}

#[test]
fn two_choices_give_one_error_that_names_both() {
    for (index, first) in BACKENDS.iter().enumerate() {
        for second in &BACKENDS[index + 1..] {
            let project =
                Project::new(&format!("{first}-{second}"), &choose(first), &choose(second));
            let both = format!("`{first}` and `{second}`");
            project.assert_one_error(&[&both, "cargo tree -e features -i parallel"]);
            let tree = project.cargo(&["tree", "-e", "features", "-i", "parallel"]).unwrap();
            assert!([first, second].iter().all(|name| tree.contains(&format!("feature {name:?}"))));
        }
    }
}

#[test]
fn no_defaults_and_no_choice_give_one_error_that_lists_the_three() {
    let bare = parallel("default-features = false");
    Project::new("no-choice", &bare, &bare).assert_one_error(&["`bundled`", "`system`", "`off`"]);
}

#[test]
fn no_member_of_the_workspace_chooses_a_backend() {
    let workspace = Project(Path::new(PARALLEL).join(".."));
    let tree =
        workspace.cargo(&["tree", "--workspace", "-e", "features", "-i", "parallel"]).unwrap();
    assert!(tree.contains("parallel feature \"default\""));
    for backend in ["bundled", "system", "off"] {
        assert!(!tree.contains(&format!("parallel feature {backend:?}")), "{tree}");
    }
}

#[test]
#[cfg(feature = "system")]
fn a_bad_openmp_runtime_fails_the_build_with_its_own_error() {
    let project = Project::new("bad-runtime", &parallel(""), &choose_only("system"));
    let setting = "env.PARALLEL_OPENMP_LIB = { value = 'libnone.so', force = true }";
    fs::create_dir_all(project.0.join(".cargo")).unwrap();
    fs::write(project.0.join(".cargo/config.toml"), setting).unwrap();
    let errors = project.cargo(&["check"]).unwrap_err();
    assert!(errors.contains("PARALLEL_OPENMP_LIB names \"libnone.so\""), "{errors}");
}

#[test]
fn misuse_does_not_compile() {
    let (cases, backend) = (include_str!("misuse/cases.rs"), parallel::BACKEND.to_string());
    let project = Project::new("misuse", &parallel(""), &choose(&backend));
    fs::write(project.0.join("library/src/lib.rs"), cases).unwrap();
    let marked =
        cases.lines().zip(1..).filter_map(|(text, line)| Some((line, text.split_once("// E")?.1)));
    let errors = project.errors();
    let found = errors.iter().map(|error| {
        let line: usize = error.split(':').nth(1).unwrap().parse().unwrap();
        (line, error.split_once("error[E").map_or("no code", |(_, rest)| &rest[..4]))
    });
    let (found, marked): (BTreeSet<_>, BTreeSet<_>) = (found.collect(), marked.collect());
    let wrong: Vec<_> = found.symmetric_difference(&marked).collect();
    assert!(wrong.is_empty(), "{wrong:?} are missing from, or not expected in, {errors:#?}");
}
