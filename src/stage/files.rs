//! What one stage is to hold: which files, and with which times.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use super::caches::CacheClaim;
use super::entry::{self, Content, Entry, Stamp};
use super::snapshot::Snapshot;
use crate::digest::Digest;

/// A file's modification time in a stage. Of two, the greater serves both.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileTime {
    /// A cache depends on it. Otherwise the file may keep the time that it has in an earlier stage.
    pub is_required: bool,
    /// Since 1970.
    pub seconds: u64,
}

impl FileTime {
    /// The time on the host, unless that is in the future.
    pub fn of(entry: &Entry) -> Self {
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        Self { is_required: false, seconds: entry.modified_seconds().min(now) }
    }

    /// The seconds, or zero if any time will do.
    pub fn required(self) -> u64 {
        if self.is_required { self.seconds } else { 0 }
    }
}

/// The record of a stage or a cache keeps each time in the place of the stamp.
impl From<FileTime> for Stamp {
    fn from(time: FileTime) -> Self {
        Self { modified: time.seconds as i64, changed: time.is_required.into(), inode: 0 }
    }
}

impl From<Stamp> for FileTime {
    fn from(stamp: Stamp) -> Self {
        Self { is_required: stamp.changed == 1, seconds: stamp.modified as u64 }
    }
}

pub struct StageFiles {
    pub snapshot: Arc<Snapshot>,
    /// For each of the snapshot's entries, or empty if the job has no cache.
    times: Vec<FileTime>,
    /// Of the files and their required times.
    pub digest: String,
}

/// The entries that were no longer as scanned when they were read for a layer.
#[derive(Default)]
pub struct Drift {
    /// By index: what was sent in the entry's place, if anything.
    pub sent: BTreeMap<usize, Option<Content>>,
    /// The time that those were given.
    pub time: FileTime,
}

impl StageFiles {
    /// `snapshot` is made from `checkout`, for whose entries the caches have times.
    pub fn new(snapshot: Arc<Snapshot>, checkout: &Snapshot, caches: &[Arc<CacheClaim>]) -> Self {
        let latest = caches.iter().flat_map(|cache| &cache.times).filter(|it| it.is_required).max().copied();
        let time = |entry: &Entry| match entry::find(&checkout.entries, &entry.path) {
            Some(index) => caches.iter().map(|cache| cache.times[index]).max(),
            // Build scripts watch these to learn of another commit.
            None if *entry.path == *b".git/HEAD" || entry.path.starts_with(b".git/refs/heads/") => latest,
            None => None,
        };
        let entries = if caches.is_empty() { &[] } else { snapshot.entries.as_slice() };
        let times: Vec<_> = entries.iter().map(|it| time(it).unwrap_or_else(|| FileTime::of(it))).collect();
        Self { digest: digest(&snapshot.digest, times.iter().copied()), snapshot, times }
    }

    pub fn time(&self, index: usize) -> FileTime {
        self.times.get(index).copied().unwrap_or_else(|| FileTime::of(&self.snapshot.entries[index]))
    }

    /// What a stage really holds, with each entry's time in the place of its stamp.
    pub fn as_sent<'a>(&'a self, drift: &'a Drift) -> impl Iterator<Item = Entry> + 'a {
        self.snapshot.entries.iter().enumerate().filter_map(|(index, entry)| {
            let (content, time) = match drift.sent.get(&index) {
                Some(sent) => ((*sent)?, drift.time),
                None => (entry.content, self.time(index)),
            };
            Some(Entry { path: entry.path.clone(), content, stamp: time.into() })
        })
    }

    pub fn digest_as_sent(&self, drift: &Drift) -> String {
        if drift.sent.is_empty() {
            return self.digest.clone();
        }
        digest(&entry::tree_digest(self.as_sent(drift)), self.as_sent(drift).map(|entry| entry.stamp.into()))
    }

    pub fn drifted_paths(&self, drift: &Drift) -> HashSet<&[u8]> {
        drift.sent.keys().map(|index| &*self.snapshot.entries[*index].path).collect()
    }
}

/// With no required time it is the tree's own, so that a new cache takes the stage of a job that has none.
fn digest(tree_digest: &str, times: impl Iterator<Item = FileTime>) -> String {
    let mut digest = None;
    for (index, time) in times.enumerate().filter(|(_, time)| time.is_required) {
        let digest = digest.get_or_insert_with(|| Digest::new("dated tree 1"));
        digest.add((index as u64).to_le_bytes()).add(time.seconds.to_le_bytes());
    }
    digest.map_or_else(|| tree_digest.to_owned(), |mut digest| digest.add(tree_digest).finish())
}
