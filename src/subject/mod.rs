//! What is under test, as git or npm tells it.

mod changes;
mod export;
pub mod git;
mod lineage;
pub mod notes;
pub mod npm;
#[cfg(test)]
pub mod scratch;
pub mod tarball;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::digest::Digest;
use crate::error::UsageError;
use crate::event::Subject;
pub use changes::{Change, ChangeKind, apply_changes, changes_since, stays_inside};
pub use lineage::{Finding, Lineage, Search};

/// `dir` if given, else the enclosing git work tree, else the current folder.
pub fn find_checkout(dir: Option<&Path>) -> Result<PathBuf> {
    let Some(dir) = dir else {
        let here = std::env::current_dir().context("cannot find the current folder")?;
        return Ok(git::work_tree_around(&here).unwrap_or(&here).to_owned());
    };
    let cause = match dir.canonicalize() {
        Ok(path) if path.is_dir() => return Ok(path),
        Ok(_) => "it is not a folder".to_owned(),
        Err(error) => error.to_string(),
    };
    bail!(
        UsageError::new(format!("cannot use {} as the checkout: {cause}", dir.display()))
            .hint("give -C the folder to test")
    )
}

/// The commit at `root`, and whether the files differ from it. Outside git there is neither.
pub fn describe(root: &Path) -> Result<Subject> {
    Ok(status(root, ".")?.0)
}

/// The same, for files that have just been hashed to `digest`. Git need not look at each of them again
/// if they were the clean commit last time, or if the one that differed last time still does.
pub fn describe_scanned(root: &Path, digest: &str, cache: &Path) -> Result<Subject> {
    let [record, last_change] = ["clean 1", "changed 1"].map(|kind| cache.join(Digest::of_path(kind, root)));
    if let Some((clean, commit)) = fs::read_to_string(&record).unwrap_or_default().split_once(' ')
        && clean == digest
        && git::resolve_ref(root, "HEAD").is_ok_and(|head| head == commit)
    {
        return Ok(Subject { commit: Some(commit.to_owned()), ..Subject::default() });
    }
    if let Ok(path) = fs::read_to_string(&last_change)
        && let Ok((subject, Some(_))) = status(root, &format!(":(top,literal){path}"))
    {
        return Ok(subject);
    }
    let (subject, change) = status(root, ".")?;
    // Without these records, the next run asks git about all files.
    let _ = match (&subject.commit, change) {
        (_, Some(path)) => fs::write(last_change, path),
        (Some(commit), None) => fs::write(record, format!("{digest} {commit}")),
        (None, None) => Ok(()),
    };
    Ok(subject)
}

/// Of the files that `pathspec` names. It also gives the first that differs, from the top of the repository.
fn status(root: &Path, pathspec: &str) -> Result<(Subject, Option<String>)> {
    if !git::governs(root)? {
        return Ok(Default::default());
    }
    let status = git::output(
        git::command(root)
            .args(["status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames"])
            .args(["--untracked-files=normal", "--ignore-submodules=none", "--", pathspec]),
    )?;
    let commit = status.split('\0').find_map(|line| line.strip_prefix("# branch.oid "));
    let change = status.split_terminator('\0').find(|line| !line.starts_with('#')).and_then(|line| {
        let fields = match line.as_bytes().first() {
            Some(b'1') => 9,
            Some(b'u') => 11,
            _ => 2,
        };
        line.splitn(fields, ' ').last().map(str::to_owned)
    });
    let commit = commit.filter(|commit| *commit != "(initial)").map(str::to_owned);
    Ok((Subject { commit, dirty: change.is_some(), ..Subject::default() }, change))
}

#[cfg(test)]
mod tests {
    use super::scratch::Scratch;
    use super::*;

    #[test]
    fn a_checkout_is_dirty_once_it_differs_from_its_commit() {
        let repo = Scratch::repository();
        assert_eq!(describe(repo.path()).unwrap(), Subject::default());
        let commit = repo.write("a/file", "1").write("b/file", "1").commit();
        let clean = Subject { commit: Some(commit), ..Subject::default() };
        assert_eq!(describe(repo.path()).unwrap(), clean);
        repo.write("a/untracked", "");
        assert!(describe(repo.path()).unwrap().dirty);
        assert_eq!(describe(&repo.join("b")).unwrap(), clean);
    }

    #[test]
    fn files_once_clean_count_as_clean_only_on_that_commit() {
        let (repo, cache) = (Scratch::repository(), Scratch::folder());
        let is_dirty = |digest| describe_scanned(repo.path(), digest, cache.path()).unwrap().dirty;
        repo.write("file", "1").commit();
        assert!(!is_dirty("one") && !is_dirty("one"));
        repo.write("file", "2");
        assert!(is_dirty("two"));
        repo.commit();
        repo.write("file", "1");
        assert!(is_dirty("one"));
    }

    #[test]
    fn the_file_that_differed_last_time_decides_only_while_it_still_does() {
        let (repo, cache) = (Scratch::repository(), Scratch::folder());
        let is_dirty = |digest| describe_scanned(&repo.join("sub"), digest, cache.path()).unwrap().dirty;
        repo.write("sub/a b*", "1").write("sub/c", "1").write("outside", "1").commit();
        repo.write("sub/a b*", "2").write("outside", "2");
        assert!(is_dirty("one") && is_dirty("two"));
        let remembered = cache.path().join(Digest::of_path("changed 1", &repo.join("sub")));
        assert_eq!(fs::read_to_string(remembered).unwrap(), "sub/a b*");
        repo.write("sub/a b*", "1").write("sub/c", "2");
        assert!(is_dirty("three"));
        repo.write("sub/c", "1");
        assert!(!is_dirty("four"));
    }

    #[test]
    fn describing_leaves_the_index_alone() {
        let repo = Scratch::repository();
        repo.write("file", "1").commit();
        let index = std::fs::read(repo.join(".git/index")).unwrap();
        repo.remove("file").write("file", "1");
        assert!(!describe(repo.path()).unwrap().dirty);
        assert_eq!(std::fs::read(repo.join(".git/index")).unwrap(), index);
    }

    #[test]
    fn a_folder_that_its_repository_ignores_has_no_commit() {
        let repo = Scratch::repository();
        repo.write(".gitignore", "scratch\n").write("scratch/file", "").commit();
        assert_eq!(describe(&repo.join("scratch")).unwrap(), Subject::default());
    }

    #[test]
    fn a_checkout_must_be_a_folder() {
        let folder = Scratch::folder();
        folder.write("file", "");
        for name in ["file", "missing"] {
            assert!(find_checkout(Some(&folder.join(name))).unwrap_err().is::<UsageError>());
        }
        assert_eq!(find_checkout(Some(&folder.join("."))).unwrap(), folder.path());
    }
}
