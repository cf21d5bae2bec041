//! Which paths make up a checkout.

use std::io::BufRead;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use ignore::WalkBuilder;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::entry::{as_path, folders_above};
use crate::error::UsageError;
use crate::subject::git;

/// Paths relative to the checkout, in any order. Some may be missing on disk, or listed twice.
#[derive(Default)]
pub struct Listing {
    pub files: Vec<Box<[u8]>>,
    /// Staged even if they hold nothing, as does a submodule that is not checked out.
    pub folders: Vec<Box<[u8]>>,
    pub notes: Vec<String>,
    excludes: Arc<Excludes>,
}

impl Listing {
    /// What git tracks, and what is untracked but neither ignored nor excluded.
    pub fn of_checkout(root: &Path, excludes: &[String]) -> Result<Self> {
        let mut listing = Self { excludes: Arc::new(Excludes::new(excludes)?), ..Self::default() };
        if git::governs(root)? {
            listing.add_repository(root, &[])?;
        } else {
            listing.add_unignored(root, root)?;
        }
        Ok(listing)
    }

    /// Git lists nothing of a repository that has taken the place of a tracked file or link.
    pub fn add_clone(&mut self, root: &Path, path: &[u8]) -> Result<()> {
        if git::is_work_tree(&root.join(as_path(path))) && !self.excludes.cover(path, true) {
            self.add_repository(root, &[path, b"/"].concat())?;
        }
        Ok(())
    }

    /// Walks a folder that git says nothing about.
    fn add_unignored(&mut self, root: &Path, folder: &Path) -> Result<()> {
        let mut walk = WalkBuilder::new(folder);
        walk.standard_filters(false).git_ignore(true).require_git(false);
        let (top, excludes) = (root.to_owned(), Arc::clone(&self.excludes));
        walk.filter_entry(move |entry| {
            let path = entry.path().strip_prefix(&top).unwrap_or(entry.path());
            entry.file_name() != ".git" && !excludes.matcher.matched(path, is_folder(entry)).is_ignore()
        });
        self.add_walk(root, &walk)
    }

    pub fn of_everything(root: &Path) -> Result<Self> {
        let mut listing = Self::default();
        listing.add_walk(root, WalkBuilder::new(root).standard_filters(false))?;
        Ok(listing)
    }

    fn add_walk(&mut self, root: &Path, walk: &WalkBuilder) -> Result<()> {
        for entry in walk.build().skip(1) {
            let entry = entry.with_context(|| format!("cannot list the files in {}", root.display()))?;
            let path = entry.path().strip_prefix(root)?.as_os_str().as_bytes().into();
            if is_folder(&entry) { &mut self.folders } else { &mut self.files }.push(path);
        }
        Ok(())
    }

    /// `prefix` is where the repository lies in the checkout: empty, or ending in a slash.
    fn add_repository(&mut self, root: &Path, prefix: &[u8]) -> Result<()> {
        let (folder, excludes) = (root.join(as_path(prefix)), Arc::clone(&self.excludes));
        let mut command = git::command(&folder);
        command.args(["ls-files", "-z", "-t", "--stage", "--others", "--exclude-standard"]);
        command.args(excludes.for_git(&folder, prefix.is_empty()));

        let mut nested = Vec::new();
        let ((), warnings) = git::stream_with_warnings(&mut command, |output| {
            let mut record = Vec::new();
            while output.read_until(0, &mut record)? > 0 {
                let listed = GitRecord::parse(&record).context("unexpected output from git")?;
                let path = [prefix, listed.path].concat().into_boxed_slice();
                if listed.tracked || !excludes.cover(&path, listed.is_repository) {
                    if listed.is_repository { &mut nested } else { &mut self.files }.push(path);
                }
                record.clear();
            }
            Ok(())
        })
        .with_context(|| format!("cannot list the files in {}", folder.display()))?;
        // Git only warns of a folder that it cannot open.
        self.notes.extend(
            warnings.lines().next().map(|line| format!("some files may not be staged; git says: {line}")),
        );

        for path in nested {
            let folder = root.join(as_path(&path));
            if folder.is_symlink() || folder.is_file() {
                self.files.push(path);
            } else if git::is_work_tree(&folder) {
                self.add_repository(root, &[&path, &b"/"[..]].concat())?;
            } else {
                if folder.is_dir() {
                    self.add_unignored(root, &folder)?;
                }
                self.folders.push(path);
            }
        }
        Ok(())
    }
}

fn is_folder(entry: &ignore::DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_dir())
}

struct GitRecord<'a> {
    path: &'a [u8],
    tracked: bool,
    /// A submodule, or an untracked repository, whose files git does not list.
    is_repository: bool,
}

impl<'a> GitRecord<'a> {
    /// Reads `? PATH` for what is untracked, and `TAG MODE OBJECT STAGE<tab>PATH` for the rest.
    fn parse(record: &'a [u8]) -> Option<Self> {
        let record = record.strip_suffix(b"\0")?;
        if let Some(path) = record.strip_prefix(b"? ") {
            let folder = path.strip_suffix(b"/");
            return Some(Self {
                path: folder.unwrap_or(path),
                tracked: false,
                is_repository: folder.is_some(),
            });
        }
        let tab = record.iter().position(|byte| *byte == b'\t')?;
        Some(Self { path: &record[tab + 1..], tracked: true, is_repository: record.get(2..8)? == b"160000" })
    }
}

/// The pack's cache excludes. The matcher decides; git is only told what it need not walk.
struct Excludes {
    matcher: Gitignore,
    /// The patterns that no later `!` can take back. Given to git, a `!` would outrank `.gitignore`.
    certain: Vec<String>,
}

impl Default for Excludes {
    fn default() -> Self {
        Self { matcher: Gitignore::empty(), certain: Vec::new() }
    }
}

impl Excludes {
    fn new(patterns: &[String]) -> Result<Self> {
        let mut matcher = GitignoreBuilder::new(".");
        for pattern in patterns {
            matcher.add_line(None, pattern).map_err(|error| {
                UsageError::new(format!("bad pattern in `excludes` of pack.yaml: {error}"))
                    .hint("write it as in a .gitignore file")
            })?;
        }
        let certain = patterns.iter().rev().take_while(|pattern| !pattern.starts_with('!'));
        let certain = certain.filter(|pattern| !pattern.trim().is_empty() && !pattern.starts_with('#'));
        Ok(Self { matcher: matcher.build()?, certain: certain.cloned().collect() })
    }

    fn cover(&self, path: &[u8], is_folder: bool) -> bool {
        self.matcher.matched(as_path(path), is_folder).is_ignore()
            || folders_above(path).any(|above| self.matcher.matched(as_path(above), true).is_ignore())
    }

    /// Git reads patterns from the top of its repository, which need not be the top of the checkout.
    fn for_git(&self, folder: &Path, is_checkout: bool) -> Vec<String> {
        let below_top = git::work_tree_around(folder).and_then(|top| folder.strip_prefix(top).ok());
        let anchor: String = below_top.iter().flat_map(|path| path.components()).map(|_| "/*").collect();
        let arguments = self.certain.iter().filter_map(|pattern| {
            if !pattern.trim_end_matches('/').contains('/') {
                // Git matches a bare name fastest, but would apply it to the checkout's own folder too.
                let anywhere = if anchor.is_empty() { "" } else { "/**/" };
                Some(format!("--exclude={anchor}{anywhere}{pattern}"))
            } else if is_checkout || pattern.starts_with("**/") {
                Some(format!("--exclude={anchor}/{}", pattern.trim_start_matches('/')))
            } else {
                None
            }
        });
        arguments.collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::subsequence;

    use super::*;
    use crate::stage::testing::{any_edits, apply, files, scan, seeded};
    use crate::subject::scratch::Scratch;

    fn staged(root: &Path, excludes: &[&str]) -> Vec<String> {
        files(&scan(root, excludes))
    }

    #[test]
    fn tracked_files_are_staged_even_if_ignored_or_excluded() {
        let repo = Scratch::repository();
        repo.write("dist/keep", "").write("build/keep", "").commit();
        repo.write(".gitignore", "dist/\n").write("dist/junk", "").write("build/junk", "").write("new", "");
        assert_eq!(staged(repo.path(), &["build"]), [".gitignore", "build/keep", "dist/keep", "new"]);
    }

    #[test]
    fn an_exclude_can_be_taken_back_but_an_ignore_cannot() {
        let repo = Scratch::repository();
        repo.write(".gitignore", "secret.log\n")
            .write("a.log", "")
            .write("keep.log", "")
            .write("secret.log", "");
        assert_eq!(staged(repo.path(), &["*.log", "!keep.log", "!secret.log"]), [".gitignore", "keep.log"]);
    }

    #[test]
    fn a_worktree_is_staged_with_its_submodule() {
        let (library, repo, outside) = (Scratch::repository(), Scratch::repository(), Scratch::folder());
        library.write("code", "").commit();
        repo.add_submodule("lib", &library).commit();
        repo.git(&["worktree", "add", "--detach", outside.path().to_str().unwrap()]);
        assert_eq!(staged(outside.path(), &[]), [".gitmodules"]);
        assert!(scan(outside.path(), &[]).entries.iter().any(|entry| *entry.path == *b"lib"));

        outside.git(&["submodule", "update", "--init"]);
        outside.write("lib/new", "").write("lib/cache/x", "").write("lib/out/x", "").write("lib/top/x", "");
        let expected = [".gitmodules", "lib/code", "lib/new", "lib/top/x"];
        assert_eq!(staged(outside.path(), &["cache", "/lib/out", "/top"]), expected);
    }

    #[test]
    fn an_untracked_repository_is_staged_by_its_own_rules() {
        let repo = Scratch::repository();
        for nested in ["nested", "cache/nested"] {
            repo.git(&["init", nested]);
            repo.write(format!("{nested}/.gitignore"), "junk\n").write(format!("{nested}/junk"), "");
        }
        assert_eq!(staged(repo.path(), &["cache/"]), ["nested/.gitignore"]);
    }

    #[test]
    fn a_clone_in_place_of_a_tracked_file_link_or_submodule_is_staged() {
        let (library, repo) = (Scratch::repository(), Scratch::repository());
        library.write("code", "").commit();
        repo.write("file", "").link("link", "missing").add_submodule("copy", &library).commit();
        for path in ["file", "link"] {
            repo.remove(path).git(&["clone", library.path().to_str().unwrap(), path]);
        }
        repo.remove("copy/.git");
        assert_eq!(staged(repo.path(), &[]), [".gitmodules", "copy/code", "file/code", "link/code"]);
    }

    #[test]
    fn excludes_start_at_the_checkout_when_it_is_a_subfolder() {
        let repo = Scratch::repository();
        repo.write(".gitignore", "*.log\n").write("other", "");
        for path in ["code", "x.log", "out/x", "src/out/x", "src/build/x"] {
            repo.write(format!("build/[app]/{path}"), "");
        }
        assert_eq!(staged(&repo.join("build/[app]"), &["build", "/out"]), ["code", "src/out/x"]);
    }

    #[test]
    fn git_does_not_walk_what_is_excluded() {
        let repo = Scratch::repository();
        repo.write("app/code", "").write("app/out/x", "").write("app/deep/cache/x", "");
        for (folder, anchored) in [("", "app/out"), ("app", "/out")] {
            let excludes = Excludes::new(&["cache/".to_owned(), anchored.to_owned()]).unwrap();
            let arguments = excludes.for_git(&repo.join(folder), true);
            let listed =
                git::output(git::command(&repo.join(folder)).args(["ls-files", "-o"]).args(arguments));
            assert_eq!(Path::new(folder).join(listed.unwrap()), Path::new("app/code"));
        }
    }

    #[test]
    fn outside_git_the_ignore_files_decide() {
        let folder = Scratch::folder();
        folder.write(".gitignore", "*\n").write("app/.gitignore", "*.log\n").write("app/.ignore", "code\n");
        for path in ["code", "x.log", "cache/x", "nested/.git/HEAD"] {
            folder.write(format!("app/{path}"), "");
        }
        let expected = [".gitignore", ".ignore", "code"];
        assert_eq!(staged(&folder.join("app"), &["/cache"]), expected);
        folder.git(&["init"]);
        assert_eq!(staged(&folder.join("app"), &["/cache"]), expected);
    }

    #[test]
    fn a_broken_repository_is_an_error_and_not_a_plain_folder() {
        let folder = Scratch::folder();
        folder.write(".git", "gitdir: missing\n");
        assert!(Listing::of_checkout(folder.path(), &[]).is_err());
    }

    proptest! {
        #![proptest_config(seeded(40))]

        #[test]
        fn the_files_are_those_that_git_would_commit(
            committed in any_edits(),
            ignored in subsequence(&["*.log", "/b", "a/", "!a/b", "**/a-/b", "!x.log"][..], 0..4),
            later in any_edits(),
        ) {
            let repo = Scratch::repository();
            apply(&repo, &committed);
            repo.commit();
            apply(repo.write(".gitignore", ignored.join("\n")), &later);
            let ours = staged(repo.path(), &[]);
            repo.git(&["add", "--all"]);
            prop_assert_eq!(ours.join("\n"), repo.git(&["ls-files"]));
        }
    }
}
