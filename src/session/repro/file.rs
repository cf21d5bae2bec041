//! The repro file: JSON that a person can read before they attach or replay it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use crate::error::UsageError;
use crate::event::{ImageInfo, Subject, Tarball, Verdict};
use crate::pack::PackFile;
use crate::subject::{Change, ChangeKind, stays_inside};

pub const FORMAT: u32 = 1;
pub const MOST_BYTES: u64 = 32 << 20;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Repro {
    pub format: u32,
    pub ocdock: String,
    pub job: String,
    pub args: Vec<String>,
    pub mock: bool,
    pub subject: Subject,
    pub platform: String,
    /// Whether `--platform` asked for it.
    pub platform_chosen: bool,
    pub engine: String,
    pub images: Vec<ImageInfo>,
    /// The names of the host's variables that the job read; their values are left out.
    pub variables: Vec<String>,
    pub verdict: Verdict,
    pub reason: Option<String>,
    pub notes: Vec<String>,
    pub log: Vec<String>,
    pub changes: Vec<StoredFile>,
    pub pack: Vec<StoredFile>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct StoredFile {
    pub path: String,
    kind: ChangeKind,
    content: Content,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Content {
    Text(String),
    Base64(String),
}

impl From<Change> for StoredFile {
    fn from(Change { path, kind, bytes }: Change) -> Self {
        let content = String::from_utf8(bytes)
            .map_or_else(|binary| Content::Base64(BASE64_STANDARD.encode(binary.as_bytes())), Content::Text);
        Self { path, kind, content }
    }
}

impl StoredFile {
    fn change(&self) -> Result<Change> {
        ensure!(stays_inside(&self.path), "the path {:?} climbs out of its folder", self.path);
        let bytes = match &self.content {
            Content::Text(text) => text.clone().into_bytes(),
            Content::Base64(encoded) => BASE64_STANDARD.decode(encoded)?,
        };
        Ok(Change { path: self.path.clone(), kind: self.kind, bytes })
    }
}

/// A repro file whose every part has been checked.
pub struct Opened {
    pub repro: Repro,
    pub pack: Vec<PackFile>,
    pub changes: Vec<Change>,
    /// The file itself, which is what `ocdock trust` vouches for.
    pub whole: PackFile,
}

pub fn open(path: &Path) -> Result<Opened> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes));
    read.map_err(Into::into).and_then(|_| parse(bytes)).map_err(|error| {
        let message = format!("{} is not a usable repro file: {error:#}", path.display());
        UsageError::new(message).hint("get it again, whole, from whoever ran `ocdock repro JOB`").into()
    })
}

fn parse(bytes: Vec<u8>) -> Result<Opened> {
    #[derive(Deserialize)]
    struct Version {
        format: u32,
    }
    ensure!(bytes.len() as u64 <= MOST_BYTES, "it is larger than {} MiB", MOST_BYTES >> 20);
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let Version { format } = serde_json::from_slice(json)?;
    ensure!(format == FORMAT, "it has format {format}, which needs a newer ocdock");
    let repro: Repro = serde_json::from_slice(json)?;
    match &repro.subject {
        Subject { release: Some(release), .. } => {
            ensure!(semver::Version::parse(release).is_ok(), "{release:?} is not a version")
        }
        Subject { commit: Some(commit), .. } => {
            ensure!(
                commit.len() >= 40 && commit.chars().all(|c| c.is_ascii_hexdigit()),
                "{commit:?} is not a commit"
            )
        }
        _ => anyhow::bail!("it names neither a commit nor a release"),
    }
    if let Some(Tarball { sha256, .. }) = &repro.subject.tarball {
        let is_hash = sha256.len() == 64 && sha256.chars().all(|c| c.is_ascii_hexdigit());
        ensure!(is_hash && repro.subject.release.is_some(), "{sha256:?} is not the SHA-256 of a release");
    }
    let changes = repro.changes.iter().map(StoredFile::change).collect::<Result<_>>()?;
    let as_pack_file =
        |Change { path, kind, bytes }| PackFile { path, executable: kind == ChangeKind::Executable, bytes };
    let pack = repro.pack.iter().map(|entry| entry.change().map(as_pack_file)).collect::<Result<_>>()?;
    Ok(Opened {
        repro,
        pack,
        changes,
        whole: PackFile { path: "repro".to_owned(), executable: false, bytes },
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn sample(path: &str, bytes: &[u8]) -> Vec<u8> {
        let changes = vec![Change { path: path.into(), kind: ChangeKind::File, bytes: bytes.into() }.into()];
        let subject = Subject { commit: Some("a".repeat(40)), ..Default::default() };
        serde_json::to_vec_pretty(&Repro { format: FORMAT, subject, changes, ..Default::default() }).unwrap()
    }

    #[test]
    fn a_file_saved_by_an_editor_still_opens() {
        let saved = format!(
            "\u{feff}{}\r\n\r\n",
            String::from_utf8(sample("a", b"x\n")).unwrap().replace('\n', "\r\n")
        );
        assert_eq!(parse(saved.into_bytes()).unwrap().changes[0].bytes, b"x\n");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_content_comes_back_and_any_cut_is_refused(bytes: Vec<u8>, cut: prop::sample::Index) {
            let whole = sample("src/a", &bytes);
            prop_assert!(parse(whole[..cut.index(whole.len())].to_vec()).is_err());
            prop_assert_eq!(&parse(whole).unwrap().changes[0].bytes, &bytes);
        }

        #[test]
        fn no_damage_yields_a_path_that_climbs_out(path in "[a./]{0,8}", at: prop::sample::Index, byte: u8) {
            let mut damaged = sample(&path, b"x");
            *at.get_mut(&mut damaged) = byte;
            for change in parse(damaged).iter().flat_map(|opened| &opened.changes) {
                prop_assert!(!change.path.starts_with('/') && !change.path.split('/').any(|part| part == ".."));
            }
        }
    }
}
