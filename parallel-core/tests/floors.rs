//! The crate's modules are floors: none imports from a higher one, and no two import each other.

use std::fs;
use std::path::Path;

/// From the lowest up. A module may import from those before it.
const FLOORS: [&str; 11] = [
    "sys", "source", "threads", "backend", "settings", "policy", "sched", "arena", "ops",
    "executor", "runtime",
];

/// Only its address is taken, so that the linker keeps the constructor.
const EXCEPTION: &str = "crate::runtime::ON_LOAD";

/// The first segment of each path that starts with `crate::`, those in braces included.
fn imports(source: &str) -> Vec<String> {
    let code: Vec<&str> = source.lines().filter_map(|line| line.split("//").next()).collect();
    let code = code.join(" ").replace(EXCEPTION, "");
    let mut found = Vec::new();
    for rest in code.split("crate::").skip(1) {
        let mut note = |path: &str| {
            let is_part = |letter: &char| letter.is_alphanumeric() || *letter == '_';
            found.push(path.trim_start().chars().take_while(is_part).collect::<String>());
        };
        note(rest);
        let mut depth = 0;
        for (at, letter) in rest.char_indices() {
            depth += i32::from(letter == '{') - i32::from(letter == '}');
            match (depth, letter) {
                (0, _) => break,
                (1, '{' | ',') => note(&rest[at + 1..]),
                _ => {}
            }
        }
    }
    found.retain(|name| !name.is_empty());
    found
}

/// Adds the imports under `path` that are not from `allowed` to `faults`.
fn check(path: &Path, allowed: &[&str], faults: &mut Vec<String>) {
    if path.is_dir() {
        for entry in fs::read_dir(path).unwrap() {
            check(&entry.unwrap().path(), allowed, faults);
        }
    } else if path.extension().is_some_and(|extension| extension == "rs") {
        let imports = imports(&fs::read_to_string(path).unwrap());
        let wrong = imports.iter().filter(|name| !allowed.contains(&name.as_str()));
        faults.extend(wrong.map(|name| format!("{} imports crate::{name}", path.display())));
    }
}

#[test]
fn no_floor_imports_a_higher_one() {
    let mut faults = Vec::new();
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src")).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap();
        match FLOORS.iter().position(|floor| name == *floor) {
            Some(floor) => check(&path, &FLOORS[..=floor], &mut faults),
            None => assert_eq!(name, "lib", "every module has a floor"),
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn imports_are_found_in_every_form() {
    let source =
        "use crate::a::{x, y};\nuse crate::{b, c::{x, y},\n d,\n};\ncrate::e(); // crate::f";
    assert_eq!(imports(source), ["a", "b", "c", "d", "e"]);
}
