//! One staged file, link or folder.

use std::borrow::Borrow;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::digest::Digest;

/// The first 128 bits of a BLAKE3 hash.
pub type Hash = [u8; 16];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    File,
    Link,
    Folder,
}

/// All that tells two versions of a path apart. Times and owners do not.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Content {
    pub kind: Kind,
    pub mode: u16,
    pub size: u64,
    /// Of a file's bytes or a link's target.
    pub hash: Hash,
}

/// What any write to a file changes. Programs can set `modified` back, but not `changed`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Stamp {
    pub inode: u64,
    /// Like `changed`, in nanoseconds since 1970.
    pub modified: i64,
    pub changed: i64,
}

/// Lists of entries are sorted by path, which puts a folder before what it holds.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Entry {
    /// Relative to the checkout. Bytes, as a name need not be text.
    pub path: Box<[u8]>,
    pub content: Content,
    pub stamp: Stamp,
}

impl Entry {
    pub fn is_folder(&self) -> bool {
        self.content.kind == Kind::Folder
    }

    /// Since 1970.
    pub fn modified_seconds(&self) -> u64 {
        self.stamp.modified.max(0) as u64 / 1_000_000_000
    }

    pub fn add_to(&self, digest: &mut Digest) {
        let Content { kind, mode, size: _, hash } = self.content;
        let [low, high] = mode.to_le_bytes();
        digest.add(&self.path).add([kind as u8, low, high]).add(hash);
    }
}

pub fn tree_digest(entries: impl IntoIterator<Item = impl Borrow<Entry>>) -> String {
    let mut digest = Digest::new("tree 1");
    entries.into_iter().for_each(|entry| entry.borrow().add_to(&mut digest));
    digest.finish()
}

pub fn find(entries: &[Entry], path: &[u8]) -> Option<usize> {
    entries.binary_search_by(|entry| (*entry.path).cmp(path)).ok()
}

pub fn short_hash(hash: blake3::Hash) -> Hash {
    std::array::from_fn(|index| hash.as_bytes()[index])
}

pub fn as_path(path: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(path))
}

pub fn is_in_git_dir(path: &[u8]) -> bool {
    path == b".git" || path.starts_with(b".git/")
}

/// The folder, which is empty at the top, and the name.
pub fn split(path: &[u8]) -> (&[u8], &[u8]) {
    match path.iter().rposition(|byte| *byte == b'/') {
        Some(slash) => (&path[..slash], &path[slash + 1..]),
        None => (&[], path),
    }
}

/// The folders above `path`, nearest first.
pub fn folders_above(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::successors(Some(split(path).0), |folder| Some(split(folder).0))
        .take_while(|folder| !folder.is_empty())
}

/// Also chooses the folders above each chosen entry.
pub fn choose_folders_above(entries: &[Entry], chosen: &mut [bool]) {
    for index in (0..entries.len()).rev() {
        if chosen[index]
            && let Some(folder) = find(&entries[..index], split(&entries[index].path).0)
        {
            chosen[folder] = true;
        }
    }
}
