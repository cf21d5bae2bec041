//! The `.git` of `git: true`: one commit of the staged files, made on the host as the image may lack git.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::archive::{Archive, changed};
use super::disk::Disk;
use super::entry::{Entry, Kind};
use super::layer::in_checkout;
use super::listing::Listing;
use super::snapshot::Snapshot;
use crate::engine::Owner;
use crate::subject::git;

/// Written by hand, since `git init` would record the quirks of the host's file system.
const SKELETON: [(&str, &str); 3] = [
    ("HEAD", "ref: refs/heads/main\n"),
    ("config", "[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n\tbare = false\n"),
    // The commit holds the bytes as they are on disk, so no conversion may come between the two.
    ("info/attributes", "* -text -filter -ident -working-tree-encoding\n"),
];

/// With a fixed date, the same files always give the same commit.
const COMMIT: &str = "commit refs/heads/main\ncommitter ocdock <ocdock@localhost> 946684800 +0000\n\
                      data 16\nStaged checkout\n";

/// Builds the repository in the empty folder `git_dir`, and lists its files.
pub fn build(disk: &Disk, entries: impl Iterator<Item = Entry>, git_dir: &Path) -> Result<Snapshot> {
    for folder in ["objects", "refs", "info"] {
        fs::create_dir(git_dir.join(folder))?;
    }
    for (name, text) in SKELETON {
        fs::write(git_dir.join(name), text)?;
    }
    let mut import = git::spawn(
        command(git_dir).args(["fast-import", "--quiet", "--done", "--depth=0"]).stdin(Stdio::piped()),
    )?;
    let input = import.stdin.take().context("git takes no input")?;
    let fed = feed(disk, entries, &mut BufWriter::with_capacity(1 << 16, input));
    let imported = git::finish(import);
    // A closed pipe is explained by git's own complaint.
    if !fed.as_ref().is_err_and(|error| error.is::<io::Error>()) || imported.is_ok() {
        fed?;
    }
    imported?;
    git::output(command(git_dir).args(["read-tree", "main"]))?;
    Snapshot::of(git_dir, Listing::of_everything(git_dir)?, None, Instant::now())
}

pub fn write_tar(repository: &Snapshot, owner: Owner, out: &mut dyn Write) -> Result<()> {
    let mut archive = Archive::new(out, owner.uid.into(), owner.gid.into());
    let git_dir = in_checkout(b".git/");
    archive.add_empty(&in_checkout(b""), Kind::Folder, 0o755)?;
    archive.add_empty(&git_dir, Kind::Folder, 0o755)?;
    for entry in &repository.entries {
        archive.add_unchanged(&repository.disk, &[&git_dir, &*entry.path].concat(), entry)?;
    }
    archive.finish()
}

/// Git in a repository of ocdock's making, with none of the user's settings.
pub fn command(git_dir: &Path) -> Command {
    let mut command = git::command(git_dir);
    command.env("GIT_DIR", git_dir).env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
    for setting in ["compression=1", "bigFileThreshold=16m", "protectNTFS=false", "logAllRefUpdates=false"] {
        command.arg("-c").arg(format!("core.{setting}"));
    }
    command.args(["-c", "pack.writeReverseIndex=false"]);
    command
}

fn feed(disk: &Disk, entries: impl Iterator<Item = Entry>, input: &mut impl Write) -> Result<()> {
    input.write_all(COMMIT.as_bytes())?;
    for entry in entries {
        let mode = match entry.content.kind {
            Kind::Folder => continue,
            Kind::Link => "120000",
            Kind::File if entry.content.mode & 0o100 != 0 => "100755",
            Kind::File => "100644",
        };
        let mut reading = disk.read(&entry.path, entry.content.kind)?.ok_or_else(|| changed(disk, &entry))?;
        writeln!(input, "M {mode} inline \"{}\"\ndata {}", quoted(&entry.path), reading.opened.size)?;
        io::copy(&mut reading, input)?;
        ensure!(reading.content() == entry.content, changed(disk, &entry));
    }
    input.write_all(b"\ndone\n")?;
    Ok(input.flush()?)
}

fn quoted(path: &[u8]) -> String {
    let mut text = String::new();
    for byte in path {
        match byte {
            b'"' | b'\\' | ..b' ' | 0x7f.. => text.push_str(&format!("\\{byte:03o}")),
            _ => text.push(char::from(*byte)),
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stage::testing::scan;
    use crate::subject::scratch::Scratch;

    fn build_in(folder: &Scratch, snapshot: &Snapshot) -> Result<Snapshot> {
        fs::create_dir(folder.join(".git")).unwrap();
        build(&snapshot.disk, snapshot.entries.iter().cloned(), &folder.join(".git"))
    }

    #[test]
    fn there_is_one_commit_and_nothing_to_add_to_it() {
        let folder = Scratch::folder();
        folder.write(".gitattributes", "* text eol=lf\n").write("crlf", "a\r\n").link("gone", "missing");
        folder.write("dir/\"é\\\n", "").write("go", "").chmod("go", 0o755);
        build_in(&folder, &scan(folder.path(), &[])).unwrap();
        assert_eq!(folder.git(&["status", "--porcelain"]), "");
        assert_eq!(folder.git(&["log", "--format=%s"]), "Staged checkout");
        assert_eq!(folder.git(&["fsck", "--strict"]), "");
    }

    #[test]
    fn a_file_that_differs_from_the_stage_is_not_committed() {
        let folder = Scratch::folder();
        let snapshot = scan(folder.write("file", "1").path(), &[]);
        let built = build_in(folder.write("file", "2"), &snapshot);
        assert!(built.is_err_and(|error| error.to_string().contains("changed while")));
    }
}
