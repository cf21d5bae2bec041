//! The only code that writes the checkout: one whole file at a time, and never through a link.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Read, Seek};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, bail, ensure};
use rustix::fs::{AtFlags, FileType, Mode, OFlags, mkdirat, openat, renameat, statat, unlinkat};
use rustix::io::Errno;

use super::changes::Version;
use crate::digest::random_hex;
use crate::state::LiveRun;
use crate::worker::globs::Globs;

const CHANGED: &str = "it has changed on the host meanwhile";

/// What any write to a file changes.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Stamp(u64, u64, [i64; 4]);

impl Stamp {
    fn of(file: &Metadata) -> Self {
        Self(file.ino(), file.size(), [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()])
    }
}

pub struct Checkout {
    root: PathBuf,
    /// Of the matching files when the run began, the ignored ones too, which no job gets.
    at_start: HashMap<PathBuf, Stamp>,
}

impl Checkout {
    /// To be called before the files are staged. What it cannot see counts as changed later.
    pub fn note(root: &Path, globs: &Globs) -> Self {
        let (mut at_start, mut waiting) = (HashMap::new(), globs.roots());
        while let Some(path) = waiting.pop() {
            let Ok(found) = root.join(&path).symlink_metadata() else { continue };
            if found.is_dir() && globs.reach(&path, false) && !is_in_git(&path) {
                let entries = fs::read_dir(root.join(&path)).into_iter().flatten().flatten();
                waiting.extend(entries.map(|entry| path.join(entry.file_name())));
            } else if !globs.matching(&path).is_empty() {
                at_start.insert(path, Stamp::of(&found));
            }
        }
        Self { root: root.to_owned(), at_start }
    }

    /// Replaces the file that the job found as `before`. False if the host has `after` already.
    /// `keep` first gets the host's file if the job never saw that, as git may not have it either.
    pub fn write(
        &self,
        path: &Path,
        (before, after): (Option<&Version>, &Version),
        content: &mut impl Read,
        keep: impl FnOnce(&mut File) -> Result<()>,
        live: &LiveRun,
    ) -> Result<bool> {
        let is_plain = path.components().all(|part| matches!(part, Component::Normal(_))) && !is_in_git(path);
        let (Some(parent), Some(name), true) = (path.parent(), path.file_name(), is_plain) else {
            bail!("it is not a file of the work tree")
        };
        let present =
            self.folder(parent, false)?.map(|folder| open_file(&folder, name)).transpose()?.flatten();
        let (hash, old) = match &present {
            Some((file, found)) => {
                (Some(blake3::Hasher::new().update_reader(file)?.finalize()), Some(found.clone()))
            }
            None => (None, None),
        };
        let old_mode = old.as_ref().map(|old| old.mode() & 0o777);
        // The host's mode stays, but for what the job changed of it.
        let mode = old_mode.map(|mode| match after.is_executable {
            bit if before.map_or(mode & 0o100 != 0, |before| before.is_executable) == bit => mode,
            true => mode | (mode & 0o444) >> 2,
            false => mode & !0o111,
        });
        if hash == Some(after.hash) && mode == old_mode {
            return Ok(false);
        }
        let stamp = old.as_ref().map(Stamp::of);
        let is_as_the_job_found_it = before.is_some_and(|before| hash == Some(before.hash));
        ensure!(is_as_the_job_found_it || stamp.as_ref() == self.at_start.get(path), CHANGED);

        if let Some((mut file, _)) = present.filter(|_| !is_as_the_job_found_it) {
            file.rewind()?;
            keep(&mut file)?;
        }

        let Some(folder) = self.folder(parent, true)? else { bail!(CHANGED) };
        let temporary = format!(".ocdock-{}.tmp", random_hex(6));
        live.remove_if_killed(&self.root.join(parent).join(&temporary))?;
        let fill = |file: &mut File| {
            if let (Some(old), Some(mode)) = (&old, mode) {
                // Only root can give a file away, and only root needs to.
                let _ = fchown(&*file, Some(old.uid()), Some(old.gid()));
                file.set_permissions(Permissions::from_mode(mode))?;
            }
            io::copy(content, file)?;
            file.sync_all()
        };
        let replace = || {
            let new_mode = Mode::from_raw_mode(if after.is_executable { 0o777 } else { 0o666 });
            create(&folder, &temporary, new_mode, fill)?;
            // A large file takes a while, in which an editor may have saved.
            ensure!(open_file(&folder, name)?.map(|(_, found)| Stamp::of(&found)) == stamp, CHANGED);
            Ok(renameat(&folder, &temporary, &folder, name)?)
        };
        replace().inspect_err(|_| _ = unlinkat(&folder, &temporary, AtFlags::empty())).map(|()| true)
    }

    /// Opens each folder from the one above it, so that no link is followed, even one that appears meanwhile.
    fn folder(&self, path: &Path, make: bool) -> Result<Option<File>> {
        let (mut folder, mut reached) = (File::open(&self.root)?, PathBuf::new());
        for name in path {
            reached.push(name);
            if make {
                match mkdirat(&folder, name, Mode::from_raw_mode(0o777)) {
                    Ok(()) | Err(Errno::EXIST) => {}
                    Err(errno) => bail!("cannot create {}: {errno}", reached.display()),
                }
            }
            let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            folder = match openat(&folder, name, flags, Mode::empty()) {
                Ok(next) => next.into(),
                Err(Errno::NOENT) => return Ok(None),
                Err(_) if kind_of(&folder, name) == Ok(FileType::Symlink) => {
                    bail!("{} is a link on the host", reached.display())
                }
                Err(errno) => bail!("cannot open {}: {errno}", reached.display()),
            };
        }
        Ok(Some(folder))
    }
}

fn kind_of(folder: &File, name: &OsStr) -> rustix::io::Result<FileType> {
    statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).map(|found| FileType::from_raw_mode(found.st_mode))
}

fn open_file(folder: &File, name: &OsStr) -> Result<Option<(File, Metadata)>> {
    match kind_of(folder, name) {
        Err(Errno::NOENT) => return Ok(None),
        Ok(FileType::Symlink) => bail!("it is a link on the host"),
        kind => ensure!(kind? == FileType::RegularFile, "it is not a regular file on the host"),
    }
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(openat(folder, name, flags, Mode::empty())?);
    let found = file.metadata()?;
    Ok(Some((file, found)))
}

/// Where it can, it names the file only once that is whole, so that a kill leaves nothing.
fn create(
    folder: &File,
    name: &str,
    mode: Mode,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> Result<()> {
    let flags = OFlags::WRONLY | OFlags::CLOEXEC;
    #[cfg(target_os = "linux")]
    if Path::new("/proc/self/fd").exists()
        && let Ok(unnamed) = openat(folder, ".", flags | OFlags::TMPFILE, mode)
    {
        let source = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&unnamed));
        let mut file = File::from(unnamed);
        fill(&mut file)?;
        return Ok(rustix::fs::linkat(rustix::fs::CWD, source, folder, name, AtFlags::SYMLINK_FOLLOW)?);
    }
    Ok(fill(&mut openat(folder, name, flags | OFlags::CREATE | OFlags::EXCL, mode)?.into())?)
}

/// Whether some file system takes a part of `path` for `.git`. Many ignore case, HFS+ ignores some
/// invisible characters, and NTFS has short names and streams, and drops dots and spaces at the end.
pub fn is_in_git(path: &Path) -> bool {
    let is_invisible = |c: &char| matches!(c, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}');
    let visible: String = path.to_string_lossy().chars().filter(|c| !is_invisible(c)).collect();
    visible.split(['/', '\\']).any(|part| {
        let name = part.split(':').next().unwrap_or_default().trim_end_matches(['.', ' ']);
        name.eq_ignore_ascii_case(".git") || name.eq_ignore_ascii_case("git~1")
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::State;

    #[test]
    fn git_is_known_by_each_of_its_spellings() {
        for path in
            [".git", "a/.GIT/config", ".Git. /x", "GIT~1/x", ".g\u{200c}it/x", ".git::$INDEX_ALLOCATION/x"]
        {
            assert!(is_in_git(Path::new(path)), "{path}");
        }
        for path in [".gitignore", ".github/x", "a.git/x", "git/x"] {
            assert!(!is_in_git(Path::new(path)), "{path}");
        }
    }

    /// Content whose reading does something to the host.
    struct Meanwhile<F>(F);

    impl<F: FnMut() -> io::Result<()>> Read for Meanwhile<F> {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            (self.0)().map(|()| 0)
        }
    }

    #[test]
    fn a_write_that_fails_or_is_overtaken_leaves_the_hosts_file() {
        let (root, state) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let (live, file) =
            (State::at(state.path().to_owned()).begin_run().unwrap(), root.path().join("file"));
        fs::write(&file, "old").unwrap();
        let checkout = Checkout::note(root.path(), &Globs::new(&["**".to_owned()]).unwrap());
        let after = Version { hash: blake3::hash(b"new"), is_executable: false };
        let refusal = |path: &str, mut content: &mut dyn Read| {
            checkout
                .write(Path::new(path), (None, &after), &mut content, |_| Ok(()), &live)
                .unwrap_err()
                .to_string()
        };
        for path in ["../outside", "/outside", ".git/config"] {
            assert_eq!(refusal(path, &mut io::empty()), "it is not a file of the work tree");
        }
        assert_eq!(refusal("file", &mut b"ne".chain(Meanwhile(|| Err(io::Error::other("full"))))), "full");
        assert_eq!(fs::read_to_string(&file).unwrap(), "old");
        assert_eq!(refusal("file", &mut b"new".chain(Meanwhile(|| fs::write(&file, "edited")))), CHANGED);
        assert_eq!(fs::read_to_string(&file).unwrap(), "edited");
        assert_eq!(root.path().read_dir().unwrap().count(), 1);
    }
}
