//! Running the host's `git`, without writing to the repository.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Read, Seek, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Output, Stdio};

use anyhow::{Context, Result, bail};

pub use super::export::export;
use crate::error::UsageError;

/// Git sets these for its hooks, and they would override the folder that a command is given.
const REPOSITORY_VARIABLES: [&str; 6] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX"];

pub fn command(folder: &Path) -> Command {
    let mut command = Command::new("git");
    command.arg("-C").arg(folder).env("GIT_OPTIONAL_LOCKS", "0").env("GIT_NO_LAZY_FETCH", "1");
    // It would start a program that the repository names, or a daemon that writes in .git.
    command.args(["-c", "core.fsmonitor=false"]);
    for name in REPOSITORY_VARIABLES {
        command.env_remove(name);
    }
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

pub fn spawn(command: &mut Command) -> Result<Child> {
    command.spawn().map_err(|error| match error.kind() {
        ErrorKind::NotFound => {
            UsageError::new("cannot find the `git` program").hint("install git, or add it to PATH").into()
        }
        _ => anyhow::Error::new(error).context("cannot run git"),
    })
}

/// Waits for git, and gives what it printed or else its complaint.
pub fn finish(child: Child) -> Result<String> {
    let Output { status, stdout, stderr } = child.wait_with_output()?;
    if !status.success() {
        bail!("git failed ({status}): {}", String::from_utf8_lossy(&stderr).trim());
    }
    Ok(String::from_utf8_lossy(&stdout).trim_end().to_owned())
}

pub fn output(command: &mut Command) -> Result<String> {
    finish(spawn(command)?)
}

/// Hands git's output to `read` as it comes, for output that is large or not text.
pub fn stream<T>(
    command: &mut Command,
    read: impl FnOnce(&mut BufReader<ChildStdout>) -> Result<T>,
) -> Result<T> {
    Ok(stream_with_warnings(command, read)?.0)
}

/// The same, with what git wrote to stderr although it succeeded.
pub fn stream_with_warnings<T>(
    command: &mut Command,
    read: impl FnOnce(&mut BufReader<ChildStdout>) -> Result<T>,
) -> Result<(T, String)> {
    let mut child = spawn(command)?;
    let stdout = child.stdout.take().context("git has no output")?;
    let mut stderr = child.stderr.take().context("git has no output")?;
    let mut complaint = Vec::new();
    let value = std::thread::scope(|scope| {
        // Many warnings would otherwise fill their pipe and stall git.
        scope.spawn(|| stderr.read_to_end(&mut complaint));
        read(&mut BufReader::with_capacity(1 << 16, stdout))
    });
    let status = child.wait()?;
    // When `read` gives up first, git dies of the closed pipe and has no exit code.
    if !status.success() && (value.is_ok() || status.code().is_some()) {
        bail!("git failed ({status}): {}", String::from_utf8_lossy(&complaint).trim());
    }
    Ok((value?, String::from_utf8_lossy(&complaint).into_owned()))
}

/// The output of a command that was given `-z`.
pub fn records(command: &mut Command) -> Result<Vec<Vec<u8>>> {
    stream(command, |output| Ok(output.split(0).collect::<Result<_, _>>()?))
}

/// A command's input. Unlike a pipe, a file cannot fill up while git waits for its output to be read.
pub fn input(bytes: &[u8]) -> Result<File> {
    let mut file = tempfile::tempfile()?;
    file.write_all(bytes)?;
    file.rewind()?;
    Ok(file)
}

pub fn is_work_tree(folder: &Path) -> bool {
    let dot_git = folder.join(".git");
    dot_git.is_file() || dot_git.join("HEAD").exists()
}

pub fn work_tree_around(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|ancestor| is_work_tree(ancestor))
}

/// Whether `folder` belongs to a repository. One that the enclosing repository ignores does not.
pub fn governs(folder: &Path) -> Result<bool> {
    match work_tree_around(folder) {
        None => Ok(false),
        Some(top) if top == folder => Ok(true),
        Some(_) => {
            let ignored = spawn(command(folder).args(["check-ignore", "--quiet", "."]))?.wait()?.success();
            Ok(!ignored || !output(command(folder).arg("ls-files"))?.is_empty())
        }
    }
}

/// The commit that a branch, tag or other revision names.
pub fn resolve_ref(root: &Path, name: &str) -> Result<String> {
    if work_tree_around(root).is_none() {
        let message = format!("cannot look up `{name}`: {} is not in a git repository", root.display());
        bail!(UsageError::new(message).hint("run in a git checkout, or name one with -C"));
    }
    let revision = format!("{name}^{{commit}}");
    let child =
        spawn(command(root).args(["rev-parse", "--verify", "--quiet", "--end-of-options", &revision]))?;
    if let Ok(commit) = finish(child)
        && commit.bytes().all(|byte| byte.is_ascii_hexdigit())
    {
        return Ok(commit);
    }
    let names = output(command(root).args(["for-each-ref", "--format=%(refname:short)"]))?;
    bail!(UsageError::new(format!("`{name}` names no commit in {}", root.display())).suggest(
        name,
        names.lines(),
        "check the name, or `git fetch` it first"
    ))
}

pub fn on_local_branch(root: &Path, commit: &str) -> Result<bool> {
    let contains = format!("--contains={commit}");
    Ok(!output(command(root).args(["for-each-ref", "--count=1", &contains, "refs/heads"]))?.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::subject::scratch::Scratch;

    #[test]
    fn a_tag_resolves_to_its_commit() {
        let repo = Scratch::repository();
        let commit = repo.write("file", "").commit();
        repo.git(&["tag", "-a", "-m", "first", "v1"]);
        assert_eq!(resolve_ref(repo.path(), "v1").unwrap(), commit);
    }

    #[test]
    fn what_names_no_commit_is_refused() {
        let repo = Scratch::repository();
        repo.write("file", "").commit();
        for name in ["mainn", "--all", "^main", "main..main", "main:file", ""] {
            assert!(resolve_ref(repo.path(), name).unwrap_err().is::<UsageError>(), "{name}");
        }
        assert!(resolve_ref(repo.path(), "mainn").unwrap_err().to_string().contains("did you mean `main`"));
        assert!(resolve_ref(Scratch::folder().path(), "main").unwrap_err().is::<UsageError>());
    }

    #[test]
    fn a_fetched_commit_is_on_no_local_branch() {
        let repo = Scratch::repository();
        let own = repo.write("file", "1").commit();
        let fetched = repo.write("file", "2").commit();
        repo.git(&["update-ref", "refs/remotes/origin/pull", &fetched]);
        repo.git(&["reset", "--hard", &own]);
        assert!(on_local_branch(repo.path(), &own).unwrap());
        assert!(!on_local_branch(repo.path(), &fetched).unwrap());
    }
}
