//! Finds and reads a login's files on the host.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use bytesize::ByteSize;

use super::{Access, program};
use crate::pack::Login;

/// Limits for all that one path of a login names.
const MOST_BYTES: ByteSize = ByteSize::mib(64);
const MOST_FILES: usize = 5000;
const NEVER_ENTERED: [&str; 2] = [".git", "node_modules"];
/// Long enough to answer the keychain's question.
const KEYCHAIN_LIMIT: Duration = Duration::from_secs(30);
const NO_SUCH_KEYCHAIN_ITEM: i32 = 44;

#[derive(Clone)]
pub struct HostFile {
    /// Under the container user's home.
    pub path: String,
    pub on_host: PathBuf,
    /// It came with a folder, and was not named itself.
    pub in_folder: bool,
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
            let (variable, below) = to.split_once('/').unwrap_or((to, ""));
            let value = self.access.env.get(variable).map(|value| value.trim()).filter(|v| !v.is_empty())?;
            let mut place = match Path::new(value).strip_prefix("~") {
                Ok(in_home) => self.access.home.join(in_home),
                Err(_) => std::path::absolute(value).ok()?,
            };
            place.extend(Path::new(below));
            Path::new(path).starts_with(&**start).then_some((start.trim_end_matches('/'), place))
        })
    }

    /// The files that a path, glob or folder names. An error is a sentence for the user.
    pub fn find(&self, pattern: &str) -> Result<Vec<HostFile>, String> {
        let (start, on_host) = self.relocation(pattern).unwrap_or_else(|| ("", self.access.home.clone()));
        let mut found = vec![HostFile { path: start.to_owned(), on_host, in_folder: false }];
        for part in pattern[start.len()..].split('/').filter(|part| !part.is_empty()) {
            found = self.step(&found, part)?;
        }

        let (mut files, mut bytes) = (Vec::new(), 0);
        while let Some(file) = found.pop() {
            // A named link is the user's own doing. One inside a folder could lead anywhere.
            let inspect = if file.in_folder { fs::symlink_metadata } else { fs::metadata };
            match inspect(&file.on_host) {
                Ok(metadata) if metadata.is_dir() => {
                    let names = self.names_in(&file.on_host)?.into_iter();
                    let names = names.filter(|name| !NEVER_ENTERED.contains(&name.as_str()));
                    found.extend(names.map(|name| HostFile { in_folder: true, ..file.child(&name) }));
                }
                Ok(metadata) if metadata.is_file() => {
                    bytes += metadata.len();
                    files.push(file);
                }
                Err(error) if !is_absent(&error) => return Err(self.unreadable(&file.on_host, &error)),
                _ => {}
            }
            if files.len() > MOST_FILES || bytes > MOST_BYTES.as_u64() {
                let place = self.show_pattern(pattern);
                return Err(format!("{place} is over the limit of {MOST_FILES} files and {MOST_BYTES}"));
            }
        }
        files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(files)
    }

    fn step(&self, folders: &[HostFile], part: &str) -> Result<Vec<HostFile>, String> {
        if !part.contains(['*', '?', '[', '{']) {
            return Ok(folders.iter().map(|folder| folder.child(part)).collect());
        }
        let glob = globset::Glob::new(part).map_err(|error| error.to_string())?.compile_matcher();
        let mut found = Vec::new();
        for folder in folders {
            let names = self.names_in(&folder.on_host)?;
            found.extend(names.iter().filter(|name| glob.is_match(name)).map(|name| folder.child(name)));
        }
        Ok(found)
    }

    fn names_in(&self, folder: &Path) -> Result<Vec<String>, String> {
        match fs::read_dir(folder) {
            Ok(entries) => {
                Ok(entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok()).collect())
            }
            Err(error) if is_absent(&error) => Ok(Vec::new()),
            Err(error) => Err(self.unreadable(folder, &error)),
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
    fn child(&self, name: &str) -> Self {
        let path = if self.path.is_empty() { name.to_owned() } else { format!("{}/{name}", self.path) };
        Self { path, on_host: self.on_host.join(name), in_folder: self.in_folder }
    }
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}
