//! Which of the matching files a container changed, and their new content.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use tempfile::{NamedTempFile, TempDir};

use crate::worker::artifacts::{MOST_BYTES, MOST_FILES};
use crate::worker::container::Container;
use crate::worker::download::{FileSink, NotDownloaded, download};

const CHECKOUT: &str = "/checkout";

/// All of a file that is copied back, as in git.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Version {
    pub hash: blake3::Hash,
    pub is_executable: bool,
}

/// The matching files and symbolic links of a container's checkout, at one moment.
#[derive(Default)]
pub struct MatchingFiles {
    pub files: BTreeMap<PathBuf, Version>,
    pub links: BTreeMap<PathBuf, PathBuf>,
}

impl MatchingFiles {
    pub async fn of(container: &impl Container, globs: &[String]) -> Result<Self> {
        Ok(download(container, CHECKOUT, globs, Self::default()).await?.0)
    }

    fn add(
        &mut self,
        path: &Path,
        entry: &mut tar::Entry<&mut dyn Read>,
        copy: &mut dyn Write,
    ) -> Result<Version> {
        let (mut hasher, mut buffer) = (blake3::Hasher::new(), vec![0; 64 * 1024]);
        while let length @ 1.. = entry.read(&mut buffer)? {
            hasher.update(&buffer[..length]);
            copy.write_all(&buffer[..length])?;
        }
        ensure!(hasher.count() == entry.size(), "{} arrived cut short", path.display());
        let version = Version { hash: hasher.finalize(), is_executable: entry.header().mode()? & 0o100 != 0 };
        self.files.insert(path.to_owned(), version);
        Ok(version)
    }
}

impl FileSink for MatchingFiles {
    fn file(&mut self, path: &Path, entry: &mut tar::Entry<&mut dyn Read>) -> Result<()> {
        self.add(path, entry, &mut io::sink()).map(drop)
    }

    fn link(&mut self, path: &Path, original: &Path) -> Result<()> {
        // A hard link is a file like any other.
        if let Some(&version) = self.files.get(original).filter(|_| !self.links.contains_key(path)) {
            self.files.insert(path.to_owned(), version);
        }
        Ok(())
    }

    fn symbolic_link(&mut self, path: &Path, target: &Path) {
        self.links.insert(path.to_owned(), target.to_owned());
    }
}

pub struct Changes {
    pub before: MatchingFiles,
    pub after: MatchingFiles,
    pub left_out: NotDownloaded,
    /// A pipe or a script can lose the status of a process that was killed for that.
    pub ran_out_of_memory: bool,
    /// The new contents, unmasked, each named by its hash.
    contents: TempDir,
    bytes: u64,
    count: usize,
}

impl Changes {
    /// The contents wait in `private`, so that the container can go.
    pub async fn since(
        before: MatchingFiles,
        container: &impl Container,
        globs: &[String],
        private: &Path,
    ) -> Result<Self> {
        let contents = TempDir::with_prefix_in("copy-back-", private)?;
        let (after, left_out, bytes, count) = Default::default();
        let ran_out_of_memory = container.ran_out_of_memory().await?;
        let changes = Self { before, after, left_out, ran_out_of_memory, contents, bytes, count };
        let (mut changes, left_out) = download(container, CHECKOUT, globs, changes).await?;
        // An archive has no content for a new hard link to a file that is unchanged.
        let without_content = changes.files().filter(|(_, version)| !changes.content(version).exists());
        let names: Vec<_> = without_content.map(|(path, _)| path.to_string_lossy().into_owned()).collect();
        for name in names {
            changes = download(container, CHECKOUT, &[globset::escape(&name)], changes).await?.0;
        }
        Ok(Self { left_out, ..changes })
    }

    /// The files that are new or different.
    pub fn files(&self) -> impl Iterator<Item = (&PathBuf, &Version)> {
        self.after.files.iter().filter(|(path, version)| self.before.files.get(*path) != Some(version))
    }

    pub fn open(&self, version: &Version) -> io::Result<File> {
        File::open(self.content(version))
    }

    fn content(&self, version: &Version) -> PathBuf {
        self.contents.path().join(version.hash.to_hex().as_str())
    }
}

impl FileSink for Changes {
    fn file(&mut self, path: &Path, entry: &mut tar::Entry<&mut dyn Read>) -> Result<()> {
        ensure!(
            self.bytes.saturating_add(entry.size()) <= MOST_BYTES.0 && self.count < MOST_FILES,
            "{} is past the limit of {MOST_BYTES:.0} and {MOST_FILES} files; narrow the globs",
            path.display()
        );
        let mut copy = NamedTempFile::new_in(&self.contents)?;
        let version = self.after.add(path, entry, &mut copy)?;
        if self.before.files.get(path) != Some(&version) {
            (self.bytes, self.count) = (self.bytes + entry.size(), self.count + 1);
            copy.persist(self.content(&version))?;
        }
        Ok(())
    }

    fn link(&mut self, path: &Path, original: &Path) -> Result<()> {
        self.after.link(path, original)
    }

    fn symbolic_link(&mut self, path: &Path, target: &Path) {
        self.after.symbolic_link(path, target);
    }
}
