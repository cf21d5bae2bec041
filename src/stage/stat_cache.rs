//! Remembers each file's hash for as long as its stamp shows that it has not been written.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::entry::{Content, Entry};
use super::manifest::Manifest;
use crate::digest::Digest;

/// Two writes within one tick of the file system's clock leave the same stamp, and the coarsest clocks tick
/// every two seconds. So a file that changed this recently is not remembered.
const SETTLING_TIME: Duration = Duration::from_secs(3);

const CHECKOUTS_KEPT: usize = 32;

pub struct StatCache {
    path: PathBuf,
    settled_before: i64,
}

impl StatCache {
    /// `now` must be from before the files' stamps were read.
    pub fn new(folder: &Path, root: &Path, now: SystemTime) -> Self {
        let name = Digest::of_path("stat cache", root);
        let since_1970 = now.duration_since(SystemTime::UNIX_EPOCH + SETTLING_TIME).unwrap_or_default();
        Self { path: folder.join(name).with_extension("stat"), settled_before: since_1970.as_nanos() as i64 }
    }

    /// Fills in the hashes that it knows, and gives the entries that must be read.
    pub fn recall<'a>(&self, entries: &'a mut [Entry]) -> Vec<&'a mut Entry> {
        let manifest = Manifest::read(&self.path).unwrap_or_default();
        let mut remembered = manifest.entries().peekable();
        let mut unknown = Vec::new();
        for entry in entries.iter_mut().filter(|entry| !entry.is_folder()) {
            while remembered.next_if(|(path, ..)| **path < *entry.path).is_some() {}
            match remembered.next_if(|(path, ..)| **path == *entry.path) {
                Some((_, content, stamp))
                    if stamp == entry.stamp
                        && content == (Content { hash: content.hash, ..entry.content }) =>
                {
                    entry.content = content;
                }
                _ => unknown.push(entry),
            }
        }
        unknown
    }

    pub fn can_remember(&self, entry: &Entry) -> bool {
        !entry.is_folder() && entry.stamp.changed < self.settled_before
    }

    pub fn save(&self, entries: &[Entry]) -> std::io::Result<()> {
        let folder = self.path.parent().ok_or(std::io::ErrorKind::InvalidInput)?;
        if !self.path.exists() {
            fs::create_dir_all(folder)?;
            forget_oldest(folder)?;
        }
        Manifest::write(&self.path, entries.iter().filter(|entry| self.can_remember(entry)))
    }
}

fn forget_oldest(folder: &Path) -> std::io::Result<()> {
    let mut caches: Vec<_> = fs::read_dir(folder)?
        .flatten()
        .filter(|file| file.path().extension().is_some_and(|extension| extension == "stat"))
        .filter_map(|file| Some((file.metadata().ok()?.modified().ok()?, file.path())))
        .collect();
    caches.sort();
    caches.iter().rev().skip(CHECKOUTS_KEPT - 1).try_for_each(|(_, path)| fs::remove_file(path))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stage::entry::{Kind, Stamp};
    use crate::subject::scratch::Scratch;

    const SECOND: i64 = 1_000_000_000;

    fn cache_at_100_seconds(folder: &Scratch, root: &str) -> StatCache {
        StatCache::new(folder.path(), Path::new(root), SystemTime::UNIX_EPOCH + Duration::from_secs(100))
    }

    fn file(changed: i64) -> Entry {
        let content = Content { hash: [1; 16], ..Content::default() };
        Entry { path: (*b"file").into(), content, stamp: Stamp { changed, ..Stamp::default() } }
    }

    #[test]
    fn a_hash_is_recalled_only_while_the_whole_stamp_is_the_same() {
        let folder = Scratch::folder();
        let cache = cache_at_100_seconds(&folder, "/checkout");
        cache.save(&[file(SECOND)]).unwrap();
        let mut same = [Entry { content: Content::default(), ..file(SECOND) }];
        assert!(cache.recall(&mut same).is_empty());
        assert_eq!(same, [file(SECOND)]);

        let changes: [fn(&mut Entry); 7] = [
            |entry| entry.path = (*b"other").into(),
            |entry| entry.content.kind = Kind::Link,
            |entry| entry.content.mode += 1,
            |entry| entry.content.size += 1,
            |entry| entry.stamp.inode += 1,
            |entry| entry.stamp.modified += 1,
            |entry| entry.stamp.changed += 1,
        ];
        for change in changes {
            let mut entries = [file(SECOND)];
            change(&mut entries[0]);
            assert_eq!(cache.recall(&mut entries).len(), 1);
        }
    }

    #[test]
    fn a_file_that_could_change_again_within_the_same_tick_is_read_again() {
        let folder = Scratch::folder();
        let cache = cache_at_100_seconds(&folder, "/checkout");
        for changed in [98 * SECOND, 100 * SECOND, 500 * SECOND] {
            cache.save(&[file(changed)]).unwrap();
            assert_eq!(cache.recall(&mut [file(changed)]).len(), 1);
        }
    }

    #[test]
    fn caches_do_not_pile_up() {
        let folder = Scratch::folder();
        for number in 0..CHECKOUTS_KEPT + 5 {
            cache_at_100_seconds(&folder, &number.to_string()).save(&[]).unwrap();
        }
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), CHECKOUTS_KEPT);
    }
}
