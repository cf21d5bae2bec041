//! Finds and reads a login's files on the host.

use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use bytesize::ByteSize;

use super::left_out::{LeftOut, Why};
use super::{Access, program};
use crate::pack::Login;

/// Limits for all that one path of a login names.
const MOST_BYTES: ByteSize = ByteSize::mib(64);
const MOST_FILES: usize = 5000;
/// Long enough to answer the keychain's question.
const KEYCHAIN_LIMIT: Duration = Duration::from_secs(30);
const NO_SUCH_KEYCHAIN_ITEM: i32 = 44;

#[derive(Clone, Default)]
pub struct HostFile {
    /// Under the container user's home.
    pub path: String,
    pub on_host: PathBuf,
    /// The named folder that it came with, unless it was named itself.
    pub folder: Option<PathBuf>,
    pub executable: bool,
    /// Device and inode, which all links to a file share.
    pub id: (u64, u64),
}

/// What one path of a login names.
#[derive(Default)]
pub struct Found {
    pub files: Vec<HostFile>,
    pub left_out: Vec<LeftOut>,
}

/// The host's home folder, as one login sees it.
pub struct Home<'a> {
    pub access: &'a Access,
    pub login: &'a Login,
}

impl Home<'_> {
    /// The longest start of `path` that a variable moves, and where to.
    pub fn relocation(&self, path: &str) -> Option<(&str, PathBuf)> {
        self.login.relocate.iter().rev().find_map(|(start, to)| {
            let (value, below) = to.choices().find_map(|(variable, below)| {
                let value = self.access.env.get(variable)?.trim();
                (!value.is_empty()).then_some((value, below.unwrap_or_default()))
            })?;
            let mut place = match Path::new(value).strip_prefix("~") {
                Ok(in_home) => self.access.home.join(in_home),
                Err(_) => std::path::absolute(value).ok()?,
            };
            place.extend(Path::new(below));
            Path::new(path).starts_with(&**start).then_some((start.trim_end_matches('/'), place))
        })
    }

    /// The files that a path, glob or folder names. An error is a sentence for the user.
    pub fn find(&self, pattern: &str) -> Result<Found, String> {
        let (start, on_host) = self.relocation(pattern).unwrap_or_else(|| ("", self.access.home.clone()));
        let mut pending = vec![HostFile { path: start.to_owned(), on_host, ..HostFile::default() }];
        for part in pattern[start.len()..].split('/').filter(|part| !part.is_empty()) {
            pending = self.step(&pending, part)?;
        }

        // Only a few rows of a database are read, so its size does not count.
        let is_database =
            self.login.files.iter().any(|file| &*file.0.path == pattern && file.0.sqlite.is_some());
        let (mut found, mut bytes) = (Found::default(), 0);
        while let Some(file) = pending.pop() {
            let metadata = match fs::metadata(&file.on_host) {
                Ok(metadata) => metadata,
                Err(error) if is_absent(&error) || file.is_link_in_folder() => {
                    let broken = file.on_host.ancestors().find(|path| path.is_symlink() && !path.exists());
                    found.left_out.extend(broken.map(|link| LeftOut::new(link, Why::BrokenLink)));
                    continue;
                }
                Err(error) => return Err(self.unreadable(&file.on_host, &error)),
            };
            if let Some(why) = file.why_left_out(&metadata) {
                found.left_out.push(LeftOut::new(&file.on_host, why));
            } else if metadata.is_dir() {
                let folder = Some(file.folder.as_ref().unwrap_or(&file.on_host));
                let names = self.names_in(&file.on_host)?.into_iter().filter(|name| name != ".git");
                pending.extend(names.map(|name| HostFile { folder: folder.cloned(), ..file.child(name) }));
            } else {
                bytes += if is_database { 0 } else { metadata.len() };
                let (executable, id) = (metadata.mode() & 0o100 != 0, (metadata.dev(), metadata.ino()));
                found.files.push(HostFile { executable, id, ..file });
            }
            if found.files.len() > MOST_FILES || bytes > MOST_BYTES.as_u64() {
                let place = self.show_pattern(pattern);
                return Err(format!("{place} is over the limit of {MOST_FILES} files and {MOST_BYTES}"));
            }
        }
        found.files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(found)
    }

    /// The same files, for a caller that reports no faults.
    pub fn files(&self, pattern: &str) -> Vec<HostFile> {
        self.find(pattern).unwrap_or_default().files
    }

    fn step(&self, folders: &[HostFile], part: &str) -> Result<Vec<HostFile>, String> {
        if !part.contains(['*', '?', '[', '{']) {
            return Ok(folders.iter().map(|folder| folder.child(part.into())).collect());
        }
        let glob = globset::Glob::new(part).map_err(|error| error.to_string())?.compile_matcher();
        let mut found = Vec::new();
        for folder in folders {
            let names = self.names_in(&folder.on_host)?.into_iter();
            found.extend(names.filter(|name| glob.is_match(name)).map(|name| folder.child(name)));
        }
        Ok(found)
    }

    fn names_in(&self, folder: &Path) -> Result<Vec<OsString>, String> {
        match fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect()) {
            Err(error) if is_absent(&error) => Ok(Vec::new()),
            names => names.map_err(|error| self.unreadable(folder, &error)),
        }
    }

    pub fn read(&self, file: &HostFile) -> Result<Vec<u8>, String> {
        fs::read(&file.on_host).map_err(|error| self.unreadable(&file.on_host, &error))
    }

    /// `None` if there is no such item, or no keychain.
    pub fn read_keychain(&self, item: &str) -> Result<Option<Vec<u8>>, String> {
        let mut security = Command::new("security");
        security.args(["find-generic-password", "-s", item, "-w"]).env_clear().envs(&self.access.env);
        let cause = match program::output(&mut security, KEYCHAIN_LIMIT) {
            Ok((status, content)) if status.success() => return Ok(Some(content)),
            Ok((status, _)) if status.code() == Some(NO_SUCH_KEYCHAIN_ITEM) => return Ok(None),
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            Ok((status, _)) => status.to_string(),
            Err(error) => error.to_string(),
        };
        Err(format!("cannot read `{item}` from the keychain ({cause}): try `security unlock-keychain`"))
    }

    fn unreadable(&self, path: &Path, error: &io::Error) -> String {
        format!("cannot read {}: {error}", self.show(path))
    }

    pub fn show(&self, path: &Path) -> String {
        match path.strip_prefix(&self.access.home) {
            Ok(below) => format!("~/{}", below.display()),
            Err(_) => path.display().to_string(),
        }
    }

    pub fn show_pattern(&self, pattern: &str) -> String {
        match self.relocation(pattern) {
            Some((start, place)) => format!("{}{}", self.show(&place), &pattern[start.len()..]),
            None => format!("~/{pattern}"),
        }
    }
}

impl HostFile {
    fn child(&self, name: OsString) -> Self {
        let path = Path::new(&self.path).join(&name).to_string_lossy().into_owned();
        Self { path, on_host: self.on_host.join(name), ..Self::default() }
    }

    fn is_link_in_folder(&self) -> bool {
        self.folder.is_some() && self.on_host.is_symlink()
    }

    fn why_left_out(&self, metadata: &Metadata) -> Option<Why> {
        let stays_in_folder = || {
            let (target, folder) =
                (self.on_host.canonicalize().ok()?, self.folder.as_ref()?.canonicalize().ok()?);
            Some(target.starts_with(folder))
        };
        // The pack vouches for a link that it names. Any other could lead to a private file, or in a circle.
        if self.is_link_in_folder() && (metadata.is_dir() || stays_in_folder() != Some(true)) {
            Some(Why::Link)
        } else if self.folder.is_some() && self.on_host.ends_with("node_modules") {
            Some(Why::Packages)
        } else if self.path.contains(char::REPLACEMENT_CHARACTER) {
            Some(Why::Name)
        } else {
            (!metadata.is_dir() && !metadata.is_file()).then_some(Why::Special)
        }
    }
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}
