//! A work tree's uncommitted changes, as whole files that can be laid over the commit elsewhere.

use std::ffi::OsStr;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path};

use anyhow::{Context, Result, bail, ensure};

use super::git;
use crate::error::UsageError;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    pub path: String,
    pub kind: ChangeKind,
    /// A file's content, or a link's target.
    pub bytes: Vec<u8>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ChangeKind {
    #[default]
    File,
    Executable,
    Link,
    Deleted,
}

/// What differs from `commit`, untracked files included unless git or `excludes` leaves them out.
pub fn changes_since(root: &Path, commit: &str, excludes: &[String], most_bytes: u64) -> Result<Vec<Change>> {
    // Without that setting, `git diff` may write the index.
    let diff = [
        "-c",
        "diff.autoRefreshIndex=false",
        "diff",
        "--name-only",
        "--no-renames",
        "--relative",
        "-z",
        commit,
        "--",
    ];
    let tracked = git::output(git::command(root).args(diff))?;
    let excludes = excludes.iter().map(|pattern| format!("--exclude={pattern}"));
    let untracked = git::output(
        git::command(root).args(["ls-files", "--others", "--exclude-standard", "-z"]).args(excludes),
    )?;
    let (mut changes, mut total) = (Vec::new(), 0);
    for path in tracked.split('\0').chain(untracked.split('\0')).filter(|path| !path.is_empty()) {
        let on_disk = root.join(path);
        let (kind, bytes) = match on_disk.symlink_metadata() {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                (ChangeKind::Deleted, Vec::new())
            }
            Err(error) => return Err(error).with_context(|| format!("cannot read {}", on_disk.display())),
            Ok(found) if found.is_symlink() => {
                (ChangeKind::Link, fs::read_link(&on_disk)?.into_os_string().into_encoded_bytes())
            }
            Ok(found) if found.is_file() => {
                total += found.len();
                if total > most_bytes {
                    let message = format!("the uncommitted changes pass {} MiB at {path}", most_bytes >> 20);
                    bail!(UsageError::new(message).hint("commit or ignore the large files"));
                }
                let kind = if found.permissions().mode() & 0o100 == 0 {
                    ChangeKind::File
                } else {
                    ChangeKind::Executable
                };
                (kind, fs::read(&on_disk).with_context(|| format!("cannot read {}", on_disk.display()))?)
            }
            Ok(_) if on_disk.join(".git").exists() => {
                bail!(
                    UsageError::new(format!("{path} is a repository of its own, with changes"))
                        .hint("commit them, there and here")
                )
            }
            Ok(_) => (ChangeKind::Deleted, Vec::new()),
        };
        changes.push(Change { path: path.to_owned(), kind, bytes });
    }
    Ok(changes)
}

/// Whether `path` names something below a folder, and not in a repository's own files.
pub fn stays_inside(path: &str) -> bool {
    !path.is_empty() && !path.contains('\0') && is_plain(Path::new(path))
}

pub(super) fn is_plain(path: &Path) -> bool {
    path.components()
        .all(|part| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git")))
}

/// Lays `changes`, which may be a stranger's, over the files in `folder`. Nothing is written through a link.
pub fn apply_changes(changes: &[Change], folder: &Path) -> Result<()> {
    let (deleted, written): (Vec<_>, Vec<_>) =
        changes.iter().partition(|change| change.kind == ChangeKind::Deleted);
    for change in deleted.into_iter().chain(written) {
        let target = folder.join(&change.path);
        let through_a_link =
            target.ancestors().skip(1).take_while(|above| *above != folder).any(Path::is_symlink);
        ensure!(
            stays_inside(&change.path) && !through_a_link,
            "the change to {} leads out of the checkout",
            change.path
        );
        apply(change, &target).with_context(|| format!("cannot apply the change to {}", change.path))?;
    }
    Ok(())
}

fn apply(change: &Change, target: &Path) -> std::io::Result<()> {
    match target.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(target)?,
        Ok(_) => fs::remove_file(target)?,
        Err(_) => {}
    }
    if change.kind == ChangeKind::Deleted {
        return Ok(());
    }
    target.parent().map_or(Ok(()), fs::create_dir_all)?;
    if change.kind == ChangeKind::Link {
        return symlink(OsStr::from_bytes(&change.bytes), target);
    }
    fs::write(target, &change.bytes)?;
    fs::set_permissions(
        target,
        fs::Permissions::from_mode(if change.kind == ChangeKind::Executable { 0o755 } else { 0o644 }),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_written_through_a_link_or_above_the_folder() {
        let root = tempfile::tempdir().unwrap();
        let (inside, outside) = (root.path().join("inside"), root.path().join("outside"));
        [&inside, &outside].iter().for_each(|folder| fs::create_dir(folder).unwrap());
        let change = |path: &str, kind, bytes: &str| Change { path: path.into(), kind, bytes: bytes.into() };
        let link = change("door", ChangeKind::Link, "../outside");
        for path in ["door/x", "../outside/x", outside.join("x").to_str().unwrap(), ".git/config"] {
            assert!(
                apply_changes(&[link.clone(), change(path, ChangeKind::File, "x")], &inside).is_err(),
                "{path}"
            );
        }
        assert_eq!(fs::read_dir(&outside).unwrap().count(), 0);
    }
}
