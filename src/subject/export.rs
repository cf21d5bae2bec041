//! Writing out a commit's files. `git archive` will not do: attributes drop and rewrite files there.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::changes::is_plain;
use super::{git, notes};

const EXECUTABLE: u32 = 0o100755;
const LINK: u32 = 0o120000;
const SUBMODULE: u32 = 0o160000;

struct TreeEntry {
    mode: u32,
    object: String,
    path: PathBuf,
}

#[derive(Default)]
struct Export {
    /// Each with its target.
    links: Vec<(PathBuf, PathBuf)>,
    missing_submodules: Vec<PathBuf>,
    unconverted: Vec<PathBuf>,
}

/// Writes what `commit` holds under `root` into an empty folder, and gives notes on where that differs
/// from a checkout. A submodule whose commit is not at hand stays empty.
pub fn export(root: &Path, commit: &str, into: &Path) -> Result<Vec<String>> {
    let mut export = Export::default();
    export_tree(root, commit, into, &mut export).with_context(|| format!("cannot export commit {commit}"))?;
    // Links come last, so that nothing can be written through one.
    for (path, target) in export.links {
        symlink(target, &path).with_context(|| format!("cannot create {}", path.display()))?;
    }
    let note = |what, paths: &[PathBuf]| {
        notes::naming(
            what,
            paths.iter().flat_map(|path| path.strip_prefix(into)).map(|it| it.as_os_str().as_bytes()),
        )
    };
    let notes = [
        note("a submodule is empty, as its commit has not been fetched", &export.missing_submodules),
        note("staged as committed, without the conversion that .gitattributes asks for", &export.unconverted),
    ];
    Ok(notes.into_iter().flatten().collect())
}

fn export_tree(repo: &Path, commit: &str, into: &Path, export: &mut Export) -> Result<()> {
    let records = git::records(git::command(repo).args(["ls-tree", "-r", "-z", commit]))?;
    let entries = records.into_iter().map(|record| parse_entry(&record)).collect::<Result<Vec<_>>>()?;
    let (submodules, blobs): (Vec<_>, Vec<_>) =
        entries.into_iter().partition(|entry| entry.mode == SUBMODULE);
    fs::create_dir_all(into)?;

    let wanted =
        git::input(blobs.iter().flat_map(|blob| [&blob.object, "\n"]).collect::<String>().as_bytes())?;
    git::stream(git::command(repo).args(["cat-file", "--batch", "--buffer"]).stdin(wanted), |output| {
        blobs.iter().try_for_each(|blob| {
            write_blob(output, blob.mode, into.join(&blob.path), &mut export.links)
                .with_context(|| format!("cannot write {}", blob.path.display()))
        })
    })?;

    export.unconverted.extend(converted(repo, commit, &blobs)?.iter().map(|path| into.join(path)));

    for TreeEntry { object, path, .. } in submodules {
        match find_submodule(repo, &path, &object) {
            Some(submodule) => export_tree(&submodule, &object, &into.join(path), export)?,
            None => {
                fs::create_dir_all(into.join(&path))?;
                export.missing_submodules.push(into.join(path));
            }
        }
    }
    Ok(())
}

/// The files that a checkout would write otherwise than they are committed, such as those of Git LFS.
fn converted(repo: &Path, commit: &str, blobs: &[TreeEntry]) -> Result<Vec<PathBuf>> {
    if !blobs.iter().any(|blob| blob.path.ends_with(".gitattributes")) {
        return Ok(Vec::new());
    }
    let folder = tempfile::tempdir()?;
    let with_own_index = || {
        let mut command = git::command(repo);
        command.env("GIT_INDEX_FILE", folder.path().join("index"));
        command.args(["-c", "core.splitIndex=false", "-c", "core.hooksPath=/dev/null"]);
        command
    };
    git::output(with_own_index().args(["read-tree", commit]))?;
    let paths: Vec<_> = blobs.iter().map(|blob| blob.path.as_os_str().as_bytes()).collect();
    let mut check = with_own_index();
    check.args(["check-attr", "--cached", "--stdin", "-z", "--all"]).stdin(git::input(&paths.join(&0))?);
    let answers = git::records(&mut check)?;
    let converts = |[_, attribute, value]: &&[Vec<u8>; 3]| match attribute.as_slice() {
        b"eol" => value == b"crlf",
        b"filter" | b"ident" | b"working-tree-encoding" => value != b"unset",
        _ => false,
    };
    let mut paths: Vec<PathBuf> = answers
        .as_chunks()
        .0
        .iter()
        .filter(converts)
        .map(|[path, ..]| OsStr::from_bytes(path).into())
        .collect();
    paths.dedup();
    Ok(paths)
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
        let notes = export(repo.path(), &commit, Scratch::folder().path()).unwrap();
        assert!(matches!(&notes[..], [note] if note.ends_with("asks for: \"version\"")), "{notes:?}");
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
        let notes = export(repo.path(), &commit, Scratch::folder().path()).unwrap();
        assert!(matches!(&notes[..], [note] if note.ends_with("fetched: \"vendor/lib\"")), "{notes:?}");
    }

    #[test]
    fn a_path_that_leaves_the_folder_is_refused() {
        for path in ["../x", "/x", "a/../../x", ".git/config", "a/.GIT/x"] {
            assert!(parse_entry(format!("100644 blob abc\t{path}").as_bytes()).is_err(), "{path}");
        }
        assert!(parse_entry(b"100644 blob abc\t.github/x").is_ok());
    }
}
