//! What one container gets.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use secrecy::{ExposeSecret, SecretSlice, SecretString};

use super::{WriteBack, secrets};

#[derive(Debug, Clone, Default)]
pub struct Grant {
    pub logins: Vec<String>,
    pub env: BTreeMap<String, SecretString>,
    pub files: Vec<GrantedFile>,
    /// A login, and the most jobs that may use it at once.
    pub limits: Vec<(String, usize)>,
    /// What was left out and why, for the user to see.
    pub notes: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct GrantedFile {
    /// Relative to the container user's home.
    pub path: String,
    pub content: SecretSlice<u8>,
    pub executable: bool,
    /// A dummy stands in for a refresh token.
    pub withheld: bool,
    /// Under write-back, how to return the file's refresh tokens.
    pub write_back: Option<WriteBack>,
    pub(super) secrets: Vec<SecretString>,
}

impl GrantedFile {
    pub(super) fn new(path: &str, content: Vec<u8>, secrets: Vec<String>) -> Self {
        let secrets = secrets.into_iter().map(SecretString::from).collect();
        Self {
            path: path.to_owned(),
            content: content.into(),
            executable: false,
            withheld: false,
            write_back: None,
            secrets,
        }
    }
}

impl Grant {
    pub fn write_backs(&self) -> impl Iterator<Item = &WriteBack> {
        self.files.iter().filter_map(|file| file.write_back.as_ref())
    }

    /// Every value to mask.
    pub fn secrets(&self) -> Vec<SecretString> {
        let in_variables = self.env.values().flat_map(|value| secrets::in_variable(value.expose_secret()));
        let in_files = self.files.iter().flat_map(|file| file.secrets.iter().cloned());
        in_variables.map(SecretString::from).chain(in_files).collect()
    }

    /// Any uid can read the snapshot, so the caller keeps `dir` inside a private folder.
    pub fn write_snapshot(&self, dir: &Path) -> Result<()> {
        let write = || -> std::io::Result<()> {
            fs::create_dir_all(dir)?;
            fs::set_permissions(dir, Permissions::from_mode(0o755))?;
            for file in &self.files {
                let path = dir.join(&file.path);
                fs::create_dir_all(path.parent().unwrap_or(dir))?;
                for folder in path.ancestors().skip(1).take_while(|folder| *folder != dir) {
                    fs::set_permissions(folder, Permissions::from_mode(0o755))?;
                }
                fs::write(&path, file.content.expose_secret())?;
                let mode = if file.executable { 0o755 } else { 0o644 };
                fs::set_permissions(&path, Permissions::from_mode(mode))?;
            }
            Ok(())
        };
        write().with_context(|| format!("cannot write the logins' snapshot in {}", dir.display()))
    }
}
