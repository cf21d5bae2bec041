//! Brings a refresh token that a job has rotated back to the host.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::{credential, pointer, secrets};
use crate::digest::{Digest, random_hex};
use crate::state::State;

/// A file whose refresh tokens a container has. It holds no secret, so it can be kept for after a crash.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct WriteBack {
    /// Under the container user's home.
    pub path: String,
    /// With links resolved: one file has one name, and a link to it survives the write.
    pub on_host: PathBuf,
    content_digest: String,
    /// The place and digest of each refresh token.
    tokens: Vec<(String, String)>,
    /// The places of the tokens that a refresh renews.
    access_tokens: Vec<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Returned {
    Unchanged,
    Saved,
    /// The host's file stays as it is. The message says why, and where the job's is.
    SetAside(String),
}

impl WriteBack {
    pub(super) fn new(
        path: &str,
        on_host: &Path,
        content: &[u8],
        tokens: &[(String, Value)],
        access_tokens: Vec<String>,
    ) -> Self {
        Self {
            path: path.to_owned(),
            on_host: on_host.canonicalize().unwrap_or_else(|_| on_host.to_owned()),
            content_digest: digest(content),
            tokens: tokens.iter().map(|(place, token)| (place.clone(), digest(token.to_string()))).collect(),
            access_tokens,
        }
    }

    /// Takes the file as the container left it. After an error, the container has the only copy.
    pub fn take_back(&self, content: &[u8], state: &State) -> Result<Returned> {
        let saved = match credential::parse(content) {
            _ if content.trim_ascii().is_empty() => return Ok(Returned::Unchanged),
            Ok(theirs) if self.rotated(&theirs).next().is_none() => return Ok(Returned::Unchanged),
            Ok(theirs) => self.save(&theirs),
            Err(cause) => Err(anyhow::anyhow!("the job's copy {cause}")),
        };
        let Err(cause) = saved else { return Ok(Returned::Saved) };
        let name = self.on_host.file_name().unwrap_or_default().to_string_lossy();
        let aside = state.folder("rotated")?.join(format!("{}-{name}", random_hex(4)));
        written(&aside, content)?.persist(&aside)?;
        Ok(Returned::SetAside(format!(
            "a job's refreshed login was not saved to {}: {cause:#}. If the host is logged out, take it from {}",
            self.on_host.display(),
            aside.display()
        )))
    }

    /// What to mask of the file as the container left it.
    pub fn secrets_in(&self, content: &[u8]) -> Vec<SecretString> {
        let theirs = credential::parse(content).unwrap_or_default();
        let places = self.tokens.iter().map(|(place, _)| place).chain(&self.access_tokens);
        let tokens = places.filter_map(|place| Some(theirs.pointer(place)?.as_str()?.to_owned()));
        tokens.chain(secrets::in_credentials(content)).map(SecretString::from).collect()
    }

    /// The places of the tokens that are new. One that is gone is a logout, which stays in the container.
    fn rotated<'a>(&'a self, theirs: &'a Value) -> impl Iterator<Item = &'a str> {
        let is_new = |token: &Value, before: &str| {
            token.as_str().is_some_and(|token| !token.is_empty()) && digest(token.to_string()) != before
        };
        (self.tokens.iter())
            .filter(move |(place, before)| theirs.pointer(place).is_some_and(|token| is_new(token, before)))
            .map(|(place, _)| place.as_str())
    }

    /// Takes over only the objects that hold a new token, so a job cannot change the rest of the file.
    fn save(&self, theirs: &Value) -> Result<()> {
        let before = fs::read(&self.on_host)?;
        let mut ours = credential::parse(&before).map_err(|cause| anyhow::anyhow!("it {cause}"))?;
        // A sweep may come to a token that was saved just before the crash.
        if self.rotated(theirs).all(|place| ours.pointer(place) == theirs.pointer(place)) {
            return Ok(());
        }
        for entry in self.rotated(theirs).map(pointer::parent) {
            if let (Some(ours), Some(theirs)) = (ours.pointer_mut(entry), theirs.pointer(entry)) {
                *ours = theirs.clone();
            }
        }
        let replacement = written(&self.on_host, &credential::render(&ours, &before))?;
        let metadata = fs::metadata(&self.on_host)?;
        fchown(replacement.as_file(), Some(metadata.uid()), None)?;
        replacement.as_file().set_permissions(metadata.permissions())?;
        // The owning tool takes no lock of ours, so look as late as possible.
        let unchanged = |content: &[u8]| digest(content) == self.content_digest;
        ensure!(unchanged(&before) && unchanged(&fs::read(&self.on_host)?), "it changed while the job ran");
        replacement.persist(&self.on_host)?;
        Ok(File::open(folder_of(&self.on_host))?.sync_all()?)
    }
}

/// A private file beside `path`, safely on disk and ready to take its name.
fn written(path: &Path, content: &[u8]) -> Result<NamedTempFile> {
    let write = || -> std::io::Result<_> {
        let mut file = NamedTempFile::new_in(folder_of(path))?;
        file.write_all(content)?;
        file.as_file().sync_all()?;
        Ok(file)
    };
    write().with_context(|| format!("cannot write in {}", folder_of(path).display()))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn digest(content: impl AsRef<[u8]>) -> String {
    Digest::new("loan 1").add(content).finish()
}
