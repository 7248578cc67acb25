//! A copy of another commit, with this one's benchmarks in it.
//!
//! Only `src` is replaced, so the worker may use no API and no dependency that the commit lacks.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::workers::PACKAGE;

/// The short hash of the commit that `revision` names.
pub fn commit(revision: &str) -> Result<String> {
    let commit = format!("{revision}^{{commit}}");
    let hash =
        output(git().args(["rev-parse", "--short=12", "--verify", "--end-of-options", &commit]));
    Ok(hash.with_context(|| format!("`{revision}` is no commit of this repository"))?.trim().into())
}

/// Brings the copy of `commit` within `folder` up to date, and returns its `benches` package.
pub fn check_out(commit: &str, folder: &Path) -> Result<PathBuf> {
    let root = folder.join(commit);
    if !root.exists() {
        let (partial, archive) = (root.with_extension("partial"), root.with_extension("tar"));
        fs::create_dir_all(&partial)?;
        output(git().args(["archive", commit, "--output"]).arg(&archive))?;
        output(Command::new("tar").arg("-xf").arg(&archive).current_dir(&partial))?;
        fs::remove_file(archive)?;
        fs::remove_dir_all(partial.join("benches/src"))?;
        mark_version(&partial.join("Cargo.toml"), commit)?;
        fs::rename(partial, &root)?;
    }
    let package = root.join("benches");
    copy_changes(&Path::new(PACKAGE).join("src"), &package.join("src"))?;
    Ok(package)
}

/// Adds `commit` to the workspace's version. In the target folder that they share, cargo would
/// otherwise take the copy's crates for this checkout's.
fn mark_version(manifest: &Path, commit: &str) -> Result<()> {
    const KEY: &str = "\nversion = \"";
    let text = fs::read_to_string(manifest)?;
    let parts = text.split_once(KEY).and_then(|(head, rest)| Some((head, rest.split_once('"')?)));
    let (head, (version, tail)) = parts.context("the commit's workspace has no version")?;
    Ok(fs::write(manifest, format!("{head}{KEY}{version}+{commit}\"{tail}"))?)
}

/// Leaves equal files untouched, so that cargo does not build them again.
fn copy_changes(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() {
            copy_changes(&from, &to)?;
        } else {
            let content = fs::read(from)?;
            if !fs::read(&to).is_ok_and(|old| old == content) {
                fs::write(to, content)?;
            }
        }
    }
    Ok(())
}

fn git() -> Command {
    let mut git = Command::new("git");
    git.current_dir(Path::new(PACKAGE).join(".."));
    git
}

fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8(output.stdout)?)
}
