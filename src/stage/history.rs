//! The `.git` of `git: history`: the real commits and tags up to `HEAD`, and nothing else of the host's.
//!
//! It is built once for each commit and set of tags, and its files are staged like any others. A new
//! commit adds a pack to those of an earlier one, so the stage changes by little.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::entry;
use super::manifest::Manifest;
use super::repository;
use super::snapshot::Snapshot;
use crate::digest::Digest;
use crate::error::UsageError;
use crate::subject::git;

const REPOSITORIES_KEPT: usize = 6;
/// A run may still be reading one that was used this recently.
const IN_USE_FOR: Duration = Duration::from_secs(600);
/// Past this many, the history is packed as one again.
const MOST_PACKS: usize = 40;

/// All that goes into the repository.
pub(super) struct Head {
    root: PathBuf,
    objects: PathBuf,
    object_format: String,
    /// `None` before the first commit.
    commit: Option<String>,
    /// Such as `refs/heads/main`; `None` if `HEAD` is detached.
    branch: Option<String>,
    /// Every tag with its object. Finding those up to the commit takes a walk, which only a build needs.
    tags: String,
    limits: Limits,
    /// The files that are in the index but not in the commit.
    added: Vec<Vec<u8>>,
}

/// What a clone lacks. Packs serve only a clone that lacks the same.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Limits {
    /// The commits at which a shallow clone ends.
    shallow: String,
    is_partial: bool,
}

#[derive(Serialize, Deserialize)]
struct Packs {
    limits: Limits,
    /// Commits, each with the pack of what it adds to the one before.
    chain: Vec<(String, String)>,
}

/// Changes whenever the repository would.
pub fn digest(checkout: &Snapshot) -> Result<String> {
    Ok(Head::of(checkout)?.digest())
}

/// The repository's files, under `.git`. They are kept in `folder`.
pub fn files(checkout: &Snapshot, folder: &Path) -> Result<Snapshot> {
    let head = Head::of(checkout)?;
    let place = folder.join(head.digest());
    if Manifest::read(&place.join("manifest")).is_none() {
        let _ = fs::remove_dir_all(&place);
        let new = tempfile::tempdir_in(folder)?;
        head.build(new.path(), folder).context("cannot make the repository for `git: history`")?;
        Manifest::write(
            &new.path().join("manifest"),
            &Snapshot::scan_whole(&new.path().join("tree"))?.entries,
        )?;
        // If this fails, another run has made the same.
        let _ = fs::rename(new.path(), &place);
        remove_oldest(folder)?;
    }
    File::open(&place)?.set_modified(SystemTime::now())?;
    let manifest = Manifest::read(&place.join("manifest")).context("cannot read the repository's list")?;
    let mut files = Snapshot::of_manifest(&place.join("tree"), &manifest)?;
    if head.limits.is_partial {
        files
            .notes
            .push("this is a partial clone, so the job's history lacks what git has not fetched".into());
    }
    Ok(files)
}

impl Head {
    /// It is read once for a snapshot, so that a pass is filed under the history that was staged.
    fn of(checkout: &Snapshot) -> Result<&Self> {
        match checkout.head.get() {
            Some(head) => Ok(head),
            None => Self::read(checkout).map(|head| checkout.head.get_or_init(|| head)),
        }
    }

    fn read(checkout: &Snapshot) -> Result<Self> {
        let Some(origin) = checkout.origin.as_ref().filter(|origin| git::is_work_tree(&origin.root)) else {
            bail!(
                UsageError::new("`git: history` needs a checkout that is the top folder of a git repository")
                    .hint("name that folder with -C, or use `git: true`")
            );
        };
        let ask = |args: &[&str]| git::output(git::command(&origin.root).args(args));
        let facts = ask(&["rev-parse", "--show-object-format", "--git-common-dir"])?;
        let (object_format, git_dir) = facts.split_once('\n').context("unexpected output from git")?;
        let git_dir = origin.root.join(git_dir);
        let (commit, branch, added) = match &origin.commit {
            Some(commit) => (Some(commit.clone()), None, Vec::new()),
            None => (
                ask(&["rev-parse", "--verify", "--quiet", "HEAD"]).ok(),
                ask(&["symbolic-ref", "--quiet", "HEAD"]).ok(),
                added_files(&origin.root, checkout)?,
            ),
        };
        let mut packs = fs::read_dir(git_dir.join("objects/pack")).into_iter().flatten().flatten();
        let limits = Limits {
            shallow: fs::read_to_string(git_dir.join("shallow")).unwrap_or_default(),
            is_partial: packs.any(|file| file.path().extension().is_some_and(|it| it == "promisor")),
        };
        Ok(Self {
            root: origin.root.clone(),
            objects: git_dir.join("objects"),
            object_format: object_format.to_owned(),
            tags: git::output(&mut list_tags(&origin.root))?,
            commit,
            branch,
            limits,
            added,
        })
    }

    fn digest(&self) -> String {
        let mut digest = Digest::new("history 1");
        for field in [&self.commit, &self.branch] {
            digest.add(field.as_deref().unwrap_or_default());
        }
        digest.add(&self.object_format).add(&self.tags).add(self.added.join(&0));
        digest.add(&self.limits.shallow).add([u8::from(self.limits.is_partial)]).finish()
    }

    /// Makes `place/tree/.git`, with the packs of the repositories in `earlier` where they fit.
    fn build(&self, place: &Path, earlier: &Path) -> Result<()> {
        let git_dir = place.join("tree/.git");
        let write = |name: &str, text: &[u8]| {
            let path = git_dir.join(name);
            fs::create_dir_all(path.parent().unwrap_or(&git_dir)).and_then(|()| fs::write(path, text))
        };
        for folder in ["objects/pack", "refs/heads", "refs/tags"] {
            fs::create_dir_all(git_dir.join(folder))?;
        }
        let mut config = "[core]\n\tfilemode = true\n\tbare = false\n\trepositoryformatversion = ".to_owned();
        config += &match self.object_format.as_str() {
            "sha1" => "0\n".to_owned(),
            format => format!("1\n[extensions]\n\tobjectformat = {format}\n"),
        };
        write("config", config.as_bytes())?;
        let head = self.branch.as_ref().map(|branch| format!("ref: {branch}")).or(self.commit.clone());
        write("HEAD", format!("{}\n", head.context("the repository has no HEAD")?).as_bytes())?;
        if !self.limits.shallow.is_empty() {
            write("shallow", self.limits.shallow.as_bytes())?;
        }
        if let Some(commit) = &self.commit {
            // Git runs in the new repository, so that the host's is not written and its settings do not count.
            let alternates = "objects/info/alternates";
            write(alternates, self.objects.as_os_str().as_encoded_bytes())?;
            let packs = self.pack_commits(commit, &git_dir, earlier)?;
            fs::write(place.join("packs"), serde_json::to_vec(&packs)?)?;
            let tags = git::output(list_tags(&self.root).arg(format!("--merged={commit}")))?;
            if !tags.is_empty() {
                let objects = tags.lines().filter_map(|line| line.split(' ').next());
                self.pack(&git_dir, objects, Some(commit))?;
                write("packed-refs", format!("{tags}\n").as_bytes())?;
            }
            fs::remove_file(git_dir.join(alternates))?;
            if let Some(branch) = &self.branch {
                write(branch, format!("{commit}\n").as_bytes())?;
            }
            git::output(repository::command(&git_dir).args(["read-tree", commit]))?;
        }
        if !self.added.is_empty() {
            let mut add = repository::command(&git_dir);
            add.env("GIT_WORK_TREE", &self.root).args([
                "--literal-pathspecs",
                "add",
                "--intent-to-add",
                "--force",
            ]);
            add.args(["--pathspec-from-file=-", "--pathspec-file-nul"]);
            git::output(add.stdin(git::input(&self.added.join(&0))?))?;
        }
        Ok(())
    }

    fn pack_commits(&self, commit: &str, git_dir: &Path, earlier: &Path) -> Result<Packs> {
        let is_ancestor = |(other, _): &(String, String)| {
            git::output(repository::command(git_dir).args(["merge-base", "--is-ancestor", other, commit]))
                .is_ok()
        };
        let mut chain = Vec::new();
        for (_, place) in newest_first(earlier)? {
            let packs = fs::read(place.join("packs")).ok().and_then(|it| serde_json::from_slice(&it).ok());
            let Some(Packs { chain: mut other, .. }) = packs.filter(|it: &Packs| it.limits == self.limits)
            else {
                continue;
            };
            other.truncate(other.partition_point(is_ancestor));
            if other.is_empty() {
                continue;
            }
            if other.len() < MOST_PACKS {
                for name in
                    other.iter().flat_map(|(_, pack)| ["pack", "idx"].map(|it| format!("pack-{pack}.{it}")))
                {
                    let path = Path::new("objects/pack").join(name);
                    fs::hard_link(place.join("tree/.git").join(&path), git_dir.join(&path))?;
                }
                chain = other;
            }
            break;
        }
        let packed = chain.last().map(|(commit, _)| commit.as_str());
        if packed != Some(commit) {
            let pack = self.pack(git_dir, [commit].into_iter(), packed)?;
            chain.push((commit.to_owned(), pack));
        }
        Ok(Packs { limits: self.limits.clone(), chain })
    }

    /// Packs what `wanted` reaches and `packed` does not, and gives the pack's name.
    fn pack<'a>(
        &self,
        git_dir: &Path,
        wanted: impl Iterator<Item = &'a str>,
        packed: Option<&str>,
    ) -> Result<String> {
        let revisions = wanted.map(|it| format!("{it}\n")).chain(packed.map(|it| format!("^{it}\n")));
        let mut command = repository::command(git_dir);
        command.args(["-c", "core.packedGitLimit=32m", "-c", "core.packedGitWindowSize=8m"]);
        // With no window, git keeps the deltas that it has and looks for no others.
        command.args(["pack-objects", "--quiet", "--revs", "--delta-base-offset", "--window=0"]);
        command.args(self.limits.is_partial.then_some("--missing=allow-any")).arg("objects/pack/pack");
        git::output(command.stdin(git::input(revisions.collect::<String>().as_bytes())?))
    }
}

/// Its lines are those of a `packed-refs` file.
fn list_tags(root: &Path) -> Command {
    let mut command = git::command(root);
    command.args(["--no-replace-objects", "for-each-ref", "--format=%(objectname) %(refname)", "refs/tags"]);
    command
}

fn added_files(root: &Path, checkout: &Snapshot) -> Result<Vec<Vec<u8>>> {
    let mut diff = git::command(root);
    diff.args(["diff", "--cached", "--name-only", "-z", "--no-renames", "--diff-filter=A"]);
    let mut paths = git::records(diff.arg("--ita-visible-in-index"))?;
    paths.retain(|path| {
        entry::find(&checkout.entries, path).is_some_and(|it| !checkout.entries[it].is_folder())
    });
    Ok(paths)
}

fn newest_first(folder: &Path) -> Result<Vec<(SystemTime, PathBuf)>> {
    let mut places: Vec<_> = (fs::read_dir(folder)?.flatten())
        .filter_map(|place| Some((place.metadata().ok()?.modified().ok()?, place.path())))
        .collect();
    places.sort_by(|a, b| b.cmp(a));
    Ok(places)
}

fn remove_oldest(folder: &Path) -> Result<()> {
    for (last_used, place) in newest_first(folder)?.into_iter().skip(REPOSITORIES_KEPT) {
        if last_used + IN_USE_FOR < SystemTime::now() {
            // Another run may be removing it too.
            let _ = fs::remove_dir_all(place);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stage::entry::Entry;
    use crate::stage::testing::scan;
    use crate::subject::scratch::Scratch;

    /// A folder as a job would find it.
    fn as_staged(checkout: &Snapshot, kept: &Scratch) -> Scratch {
        let staged = checkout.with_history(&files(checkout, kept.path()).unwrap());
        let folder = Scratch::folder();
        for entry in &staged.entries {
            let path = folder.join(entry::as_path(&entry.path));
            match entry.is_folder() {
                true => fs::create_dir(path).unwrap(),
                false => _ = fs::copy(staged.disk.locate(&entry.path), path).unwrap(),
            }
        }
        folder
    }

    /// Three commits, of which the first is `v1`. Another branch has a commit and a tag of its own.
    fn project() -> (Scratch, [String; 3], String) {
        let repo = Scratch::repository();
        let commits = ["1", "2", "3"].map(|text| repo.write("file", text).commit());
        repo.git(&["tag", "-a", "-m", "first", "v1", &commits[0]]);
        repo.git(&["switch", "-c", "private"]);
        let private = repo.write("file", "private").commit();
        repo.git(&["tag", "v2"]);
        repo.git(&["switch", "main"]);
        repo.git(&["remote", "add", "origin", "https://user:password@example.invalid"]);
        (repo, commits, private)
    }

    #[test]
    fn the_job_has_the_commits_and_tags_up_to_head_and_no_more() {
        let (repo, _, private) = project();
        repo.write("file", "edited").write("added", "1").write("untracked", "").git(&["add", "added"]);
        let job = as_staged(&scan(repo.path(), &[]), &Scratch::folder());
        assert_eq!(job.git(&["describe", "--dirty"]), repo.git(&["describe", "--dirty"]));
        assert_eq!(job.git(&["status", "--porcelain"]), " A added\n M file\n?? untracked");
        assert_eq!(job.git(&["for-each-ref", "--format=%(refname)"]), "refs/heads/main\nrefs/tags/v1");
        assert!(!job.git(&["cat-file", "--batch-all-objects", "--batch-check"]).contains(&private));
        assert_eq!(job.git(&["remote"]), "");
        assert_eq!(job.git(&["fsck", "--strict", "--no-dangling"]), "");
    }

    #[test]
    fn a_new_commit_keeps_the_earlier_packs_unless_they_lie_beyond_it() {
        let ((repo, ..), kept) = (project(), Scratch::folder());
        let packs = || -> Vec<Entry> {
            let entries = files(&scan(repo.path(), &[]), kept.path()).unwrap().entries.into_iter();
            let packs = entries.filter(|entry| entry.path.ends_with(b".pack"));
            packs.map(|entry| Entry { stamp: Default::default(), ..entry }).collect()
        };
        let first = packs();
        let dropped = repo.write("file", "4").commit();
        let second = packs();
        repo.git(&["commit", "--amend", "--message=amended"]);
        for later in [second, packs()] {
            assert!(later.len() == first.len() + 1 && first.iter().all(|pack| later.contains(pack)));
        }
        let job = as_staged(&scan(repo.path(), &[]), &kept);
        assert!(!job.git(&["cat-file", "--batch-all-objects", "--batch-check"]).contains(&dropped));
        assert_eq!(job.git(&["fsck", "--strict"]), "");
    }

    #[test]
    fn it_serves_a_commit_a_linked_work_tree_and_clones_that_lack_something() {
        let ((repo, commits, _), kept) = (project(), Scratch::folder());
        let exported = Scratch::folder();
        let job =
            as_staged(&Snapshot::of_commit(repo.path(), &commits[1], &[], exported.path()).unwrap(), &kept);
        assert_eq!(job.git(&["describe", "--dirty"]), repo.git(&["describe", &commits[1]]));

        repo.git(&["config", "uploadpack.allowFilter", "true"]);
        let url = format!("file://{}", repo.path().display());
        let cases: [(&[&str], _); 3] = [
            (&["worktree", "add", "--detach"], "3"),
            (&["clone", "--depth=2", &url], "2"),
            (&["clone", "--filter=blob:limit=1", "--no-checkout", &url], "3"),
        ];
        for (make, count) in cases {
            let other = Scratch::folder();
            repo.git(&[make, &[other.path().to_str().unwrap()]].concat());
            let job = as_staged(&scan(other.write("file", "3").path(), &[]), &kept);
            assert_eq!(job.git(&["rev-list", "--count", "HEAD"]), count, "{make:?}");
            assert_eq!(job.git(&["status", "--porcelain"]), "", "{make:?}");
        }
    }

    #[test]
    fn a_repository_needs_no_commit_but_the_checkout_must_be_its_top() {
        let (repo, kept) = (Scratch::repository(), Scratch::folder());
        let job = as_staged(&scan(repo.write("dir/file", "").path(), &[]), &kept);
        assert_eq!(job.git(&["status", "--porcelain"]), "?? dir/");
        assert!(files(&scan(&repo.join("dir"), &[]), kept.path()).is_err_and(|it| it.is::<UsageError>()));
    }
}
