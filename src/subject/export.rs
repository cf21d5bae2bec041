//! Writing out a commit's files. `git archive` will not do: attributes drop and rewrite files there.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::changes::is_plain;
use super::git;

const EXECUTABLE: u32 = 0o100755;
const LINK: u32 = 0o120000;
const SUBMODULE: u32 = 0o160000;

struct TreeEntry {
    mode: u32,
    object: String,
    path: PathBuf,
}

/// Writes what `commit` holds under `root` into an empty folder. A submodule whose commit is not at hand
/// stays empty.
pub fn export(root: &Path, commit: &str, into: &Path) -> Result<()> {
    let mut links = Vec::new();
    export_tree(root, commit, into, &mut links).with_context(|| format!("cannot export commit {commit}"))?;
    // Links come last, so that nothing can be written through one.
    for (path, target) in links {
        symlink(target, &path).with_context(|| format!("cannot create {}", path.display()))?;
    }
    Ok(())
}

fn export_tree(repo: &Path, commit: &str, into: &Path, links: &mut Vec<(PathBuf, PathBuf)>) -> Result<()> {
    let entries: Vec<_> = git::stream(git::command(repo).args(["ls-tree", "-r", "-z", commit]), |output| {
        output.split(0).map(|record| parse_entry(&record?)).collect()
    })?;
    let (submodules, blobs): (Vec<_>, Vec<_>) =
        entries.into_iter().partition(|entry| entry.mode == SUBMODULE);
    fs::create_dir_all(into)?;

    let mut wanted = tempfile::tempfile()?;
    wanted.write_all(blobs.iter().flat_map(|blob| [&blob.object, "\n"]).collect::<String>().as_bytes())?;
    wanted.rewind()?;
    git::stream(git::command(repo).args(["cat-file", "--batch", "--buffer"]).stdin(wanted), |output| {
        blobs.iter().try_for_each(|blob| {
            write_blob(output, blob.mode, into.join(&blob.path), links)
                .with_context(|| format!("cannot write {}", blob.path.display()))
        })
    })?;

    for TreeEntry { object, path, .. } in submodules {
        match find_submodule(repo, &path, &object) {
            Some(submodule) => export_tree(&submodule, &object, &into.join(path), links)?,
            None => fs::create_dir_all(into.join(path))?,
        }
    }
    Ok(())
}

/// Reads `MODE TYPE OBJECT<tab>PATH`.
fn parse_entry(record: &[u8]) -> Result<TreeEntry> {
    let tab = record.iter().position(|byte| *byte == b'\t').context("unexpected output from git")?;
    let (mode, rest) =
        str::from_utf8(&record[..tab])?.split_once(' ').context("unexpected output from git")?;
    let (_, object) = rest.split_once(' ').context("unexpected output from git")?;
    let path = Path::new(OsStr::from_bytes(&record[tab + 1..]));
    ensure!(is_plain(path), "it holds the path {path:?}, which git would not check out");
    Ok(TreeEntry { mode: u32::from_str_radix(mode, 8)?, object: object.to_owned(), path: path.to_owned() })
}

/// Reads one answer of `cat-file --batch`: a line that ends in the size, the bytes, and a line break.
fn write_blob(
    output: &mut impl BufRead,
    mode: u32,
    path: PathBuf,
    links: &mut Vec<(PathBuf, PathBuf)>,
) -> Result<()> {
    let mut line = String::new();
    output.read_line(&mut line)?;
    let size = line.split_whitespace().nth(2).context("the repository lacks its content: fetch it first")?;
    let mut content = output.by_ref().take(size.parse()?);
    fs::create_dir_all(path.parent().context("it has no folder")?)?;
    if mode == LINK {
        let mut target = Vec::new();
        content.read_to_end(&mut target)?;
        links.push((path, OsStr::from_bytes(&target).into()));
    } else {
        let permissions = if mode == EXECUTABLE { 0o777 } else { 0o666 };
        io::copy(
            &mut content,
            &mut File::options().write(true).create_new(true).mode(permissions).open(path)?,
        )?;
    }
    Ok(output.read_exact(&mut [0])?)
}

/// A repository that has the submodule's commit: its checkout, or what git keeps of one.
fn find_submodule(repo: &Path, path: &Path, commit: &str) -> Option<PathBuf> {
    let has_commit =
        |place: &PathBuf| git::output(git::command(place).args(["cat-file", "-e", commit])).is_ok();
    Some(repo.join(path)).filter(|place| git::is_work_tree(place) && has_commit(place)).or_else(|| {
        let ask = |question| git::output(git::command(repo).args(["rev-parse", question])).ok();
        let kept = repo.join(ask("--git-common-dir")?).join("modules").join(ask("--show-prefix")?).join(path);
        Some(kept).filter(|place| place.join("HEAD").exists() && has_commit(place))
    })
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;
    use crate::subject::scratch::Scratch;

    fn exported(root: &Path, commit: &str) -> Scratch {
        let into = Scratch::folder();
        export(root, commit, into.path()).unwrap();
        into
    }

    #[test]
    fn the_files_are_the_commits_own_whatever_its_attributes_say() {
        let repo = Scratch::repository();
        repo.write(".gitattributes", "hidden export-ignore\nversion export-subst eol=crlf\n");
        repo.write("hidden", "h").write("version", "$Format:%H$\n").link("gone", "missing");
        let commit = repo.write("bin/go", "").chmod("bin/go", 0o755).commit();
        repo.write("hidden", "edited").write("later", "").commit();

        let into = exported(repo.path(), &commit);
        assert_eq!(into.read("hidden"), "h");
        assert_eq!(into.read("version"), "$Format:%H$\n");
        assert_eq!(fs::read_link(into.join("gone")).unwrap(), Path::new("missing"));
        assert_ne!(fs::metadata(into.join("bin/go")).unwrap().permissions().mode() & 0o100, 0);
        assert!(!into.join("later").exists());
        assert!(exported(&repo.join("bin"), &commit).join("go").exists());
    }

    #[test]
    fn a_submodule_comes_along_while_its_objects_are_at_hand() {
        let library = Scratch::repository();
        library.write("file", "old").commit();
        let repo = Scratch::repository();
        let commit = repo.add_submodule("vendor/lib", &library).commit();
        repo.write("vendor/lib/file", "edited");
        assert_eq!(exported(repo.path(), &commit).read("vendor/lib/file"), "old");

        repo.git(&["submodule", "deinit", "--force", "--all"]);
        assert_eq!(exported(repo.path(), &commit).read("vendor/lib/file"), "old");

        repo.remove(".git/modules");
        assert_eq!(fs::read_dir(exported(repo.path(), &commit).join("vendor/lib")).unwrap().count(), 0);
    }

    #[test]
    fn a_path_that_leaves_the_folder_is_refused() {
        for path in ["../x", "/x", "a/../../x", ".git/config", "a/.GIT/x"] {
            assert!(parse_entry(format!("100644 blob abc\t{path}").as_bytes()).is_err(), "{path}");
        }
        assert!(parse_entry(b"100644 blob abc\t.github/x").is_ok());
    }
}
