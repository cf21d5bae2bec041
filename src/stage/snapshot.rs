//! The checkout's files, with their hashes, at one moment.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, bail};

use super::disk::Disk;
use super::entry::{self, Entry, Kind};
use super::history;
use super::inputs::Inputs;
use super::listing::Listing;
use super::manifest::Manifest;
use super::stat_cache::StatCache;
use crate::error::UsageError;
use crate::subject::{Change, apply_changes, git, notes};

/// In an image layer, a name that starts so deletes the file that it names.
pub(super) const WHITEOUT: &[u8] = b".wh.";

pub struct Snapshot {
    pub(super) disk: Disk,
    pub(super) entries: Vec<Entry>,
    pub(super) digest: String,
    pub(super) scan_time: Duration,
    pub(super) origin: Option<Origin>,
    pub(super) head: OnceLock<history::Head>,
    /// Where these files differ from a real checkout's.
    pub(super) notes: Vec<String>,
}

/// Where to ask git for the files' history.
pub(super) struct Origin {
    pub root: PathBuf,
    /// The commit that was exported; `None` for the work tree.
    pub commit: Option<String>,
}

impl Snapshot {
    /// Reads only the files that the stat cache, in the folder `cache`, cannot vouch for.
    pub fn scan(root: &Path, excludes: &[String], cache: &Path) -> Result<Self> {
        let (started, cache) = (Instant::now(), StatCache::new(cache, root, SystemTime::now()));
        let origin = Some(Origin { root: root.to_owned(), commit: None });
        Ok(Self { origin, ..Self::of(root, Listing::of_checkout(root, excludes)?, Some(&cache), started)? })
    }

    /// The files of a commit of the checkout at `root`, with `changes` laid over them. They are written
    /// into the empty folder `into`.
    pub fn of_commit(root: &Path, commit: &str, changes: &[Change], into: &Path) -> Result<Self> {
        let notes = git::export(root, commit, into)?;
        apply_changes(changes, into)?;
        let origin = Some(Origin { root: root.to_owned(), commit: Some(commit.to_owned()) });
        Ok(Self { origin, notes, ..Self::scan_whole(into)? })
    }

    /// Takes every file of a folder that was just written, whatever the ignore files say.
    pub fn scan_whole(root: &Path) -> Result<Self> {
        let started = Instant::now();
        Self::of(root, Listing::of_everything(root)?, None, started)
    }

    pub(super) fn of(
        root: &Path,
        listing: Listing,
        cache: Option<&StatCache>,
        started: Instant,
    ) -> Result<Self> {
        let disk = Disk::open(root)?;
        let (mut entries, notes) = stat_listing(&disk, listing)?;
        refuse_whiteouts(&disk, &entries)?;

        let mut unknown = match cache {
            Some(cache) => cache.recall(&mut entries),
            None => entries.iter_mut().filter(|entry| !entry.is_folder()).collect(),
        };
        let cache = cache.filter(|cache| unknown.iter().any(|entry| cache.can_remember(entry)));
        in_parallel(&mut unknown, |batch| {
            let mut buffer = vec![0; 1 << 16];
            batch.iter_mut().try_for_each(|entry| hash(&disk, entry, &mut buffer))
        })?;
        entries.retain(|entry| !entry.path.is_empty());
        // Without the cache, the next scan is only slower.
        let _ = cache.map(|cache| cache.save(&entries));
        Ok(Self { scan_time: started.elapsed(), ..Self::of_entries(disk, entries, notes) })
    }

    /// The files of a folder that has not changed since `manifest` was written.
    pub(super) fn of_manifest(root: &Path, manifest: &Manifest) -> Result<Self> {
        let entries =
            manifest.entries().map(|(path, content, stamp)| Entry { path: path.into(), content, stamp });
        Ok(Self::of_entries(Disk::open(root)?, entries.collect(), Vec::new()))
    }

    fn of_entries(disk: Disk, entries: Vec<Entry>, notes: Vec<String>) -> Self {
        let digest = entry::tree_digest(&entries);
        Self { disk, entries, digest, scan_time: Duration::ZERO, origin: None, head: OnceLock::new(), notes }
    }

    /// The files that the globs `inputs` name, and the folders above them. With no glob there are none.
    /// It reads nothing from the disk.
    pub fn subset(&self, inputs: &[String]) -> Result<Self> {
        self.subset_of_any(&[inputs.to_vec()])
    }

    /// The same for several lists, of which none can leave out what another names.
    pub fn subset_of_any(&self, lists: &[Vec<String>]) -> Result<Self> {
        let lists = lists.iter().map(|globs| Inputs::new(globs)).collect::<Result<Vec<_>>>()?;
        let mut chosen: Vec<_> = self
            .entries
            .iter()
            .map(|it| !it.is_folder() && lists.iter().any(|list| list.cover(&it.path)))
            .collect();
        entry::choose_folders_above(&self.entries, &mut chosen);
        let entries = self.entries.iter().zip(chosen).filter(|(_, chosen)| *chosen).map(|(it, _)| it.clone());
        Ok(Self::of_entries(self.disk.clone(), entries.collect(), self.notes.clone()))
    }

    /// These files, and those of `history` as their `.git`.
    pub(super) fn with_history(&self, history: &Self) -> Self {
        let mut entries = [self.entries.as_slice(), &history.entries].concat();
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        let notes = [self.notes.as_slice(), &history.notes].concat();
        Self::of_entries(self.disk.with_history(&history.disk), entries, notes)
    }

    /// Changes whenever the repository of `git: history` would. It asks git, and reads no history.
    pub fn history_digest(&self) -> Result<String> {
        history::digest(self)
    }

    /// Of the paths, modes and contents.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    /// How many files and links there are.
    pub fn files(&self) -> u64 {
        self.entries.iter().filter(|entry| !entry.is_folder() && !entry::is_in_git_dir(&entry.path)).count()
            as u64
    }
}

/// The listed paths that are on disk and the folders above them, with notes on what cannot be staged.
fn stat_listing(disk: &Disk, mut listing: Listing) -> Result<(Vec<Entry>, Vec<String>)> {
    let (mut entries, mut special) = (Vec::new(), Vec::new());
    while !listing.files.is_empty() {
        let (found, others) = stat_files(disk, std::mem::take(&mut listing.files))?;
        if entries.is_empty() {
            entries = found
        } else {
            entries.extend(found)
        }
        for path in others {
            match disk.locate(&path).symlink_metadata() {
                Ok(found) if found.is_dir() => listing.add_clone(&disk.locate(b""), &path)?,
                Ok(_) => special.push(path),
                Err(_) => {}
            }
        }
    }
    listing.notes.extend(notes::naming("a socket, FIFO or device cannot be staged", special));
    Ok((with_folders(disk, entries, &listing.folders)?, listing.notes))
}

type Paths = Vec<Box<[u8]>>;

/// The files and links among `files`, and the paths that are something else or missing.
fn stat_files(disk: &Disk, mut files: Paths) -> Result<(Vec<Entry>, Paths)> {
    files.sort();
    files.dedup();
    let mut entries: Vec<_> = files.into_iter().map(|path| Entry { path, ..Entry::default() }).collect();
    in_parallel(&mut entries, |batch| {
        for entry in batch {
            match disk.stat(&entry.path)? {
                Some(found) => (entry.content, entry.stamp) = found,
                None => entry.content.kind = Kind::Folder,
            }
        }
        Ok(())
    })?;
    let others = entries.extract_if(.., |entry| entry.is_folder()).map(|entry| entry.path).collect();
    Ok((entries, others))
}

/// Adds `folders`, and the folders above those and the files.
fn with_folders(disk: &Disk, mut entries: Vec<Entry>, folders: &Paths) -> Result<Vec<Entry>> {
    let mut needed: BTreeSet<&[u8]> = folders.iter().map(|folder| &**folder).collect();
    let mut previous: &[u8] = &[];
    for path in entries.iter().map(|entry| &entry.path).chain(folders) {
        if std::mem::replace(&mut previous, entry::split(path).0) != previous {
            needed.extend(entry::folders_above(path));
        }
    }
    let (mut above, mut not_folders) = (Vec::new(), BTreeSet::<Box<[u8]>>::new());
    for path in needed {
        match disk.stat(path)?.filter(|(content, _)| content.kind == Kind::Folder) {
            Some((content, stamp)) => above.push(Entry { path: path.into(), content, stamp }),
            None => _ = not_folders.insert(path.into()),
        }
    }

    entries.reserve_exact(above.len());
    entries.append(&mut above);
    // Where a link has replaced a tracked folder, git still lists the paths that now lead through it.
    let is_blocked = |path: &[u8]| {
        !not_folders.is_empty() && entry::folders_above(path).any(|folder| not_folders.contains(folder))
    };
    entries.retain(|entry| !is_blocked(&entry.path));
    entries.sort_by(|a, b| a.path.cmp(&b.path));
    entries.dedup_by(|a, b| a.path == b.path);
    Ok(entries)
}

fn refuse_whiteouts(disk: &Disk, entries: &[Entry]) -> Result<()> {
    if let Some(entry) = entries.iter().find(|entry| entry::split(&entry.path).1.starts_with(WHITEOUT)) {
        let path = disk.locate(&entry.path);
        bail!(
            UsageError::new(format!(
                "cannot stage {path:?}: in an image, a name that starts with `.wh.` deletes a file"
            ))
            .hint("rename it, or list it in .gitignore if it is untracked")
        );
    }
    Ok(())
}

/// The stamp stays the one from before the read, so a write during it shows in the next scan.
fn hash(disk: &Disk, entry: &mut Entry, buffer: &mut [u8]) -> Result<()> {
    let Some(mut reading) = disk.read(&entry.path, entry.content.kind)? else {
        // An entry without a path is left out.
        entry.path = Box::default();
        return Ok(());
    };
    while reading.read(buffer).map_err(|error| disk.unreadable(&entry.path, error))? > 0 {}
    entry.content = reading.content();
    Ok(())
}

fn in_parallel<T: Send>(items: &mut [T], work: impl Fn(&mut [T]) -> Result<()> + Sync) -> Result<()> {
    const BATCH: usize = 256;
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let threads = cores.min(8).min(items.len().div_ceil(BATCH));
    let batches = Mutex::new(items.chunks_mut(BATCH));
    let next = || batches.lock().expect("taking a batch cannot panic").next();
    let drain = || std::iter::from_fn(next).try_for_each(&work);
    std::thread::scope(|scope| {
        let helpers: Vec<_> = (1..threads).map(|_| scope.spawn(drain)).collect();
        drain()?;
        helpers.into_iter().try_for_each(|helper| helper.join().expect("a scan thread panicked"))
    })
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::fs::File;

    use super::*;
    use crate::stage::testing::{files, scan};
    use crate::subject::scratch::Scratch;

    #[test]
    fn each_kind_of_change_gives_a_new_digest_and_a_new_time_does_not() {
        let folder = Scratch::folder();
        let digest = |folder: &Scratch| scan(folder.path(), &[]).digest.clone();
        let digests = [
            digest(&folder),
            digest(folder.write("dir/a", "1").chmod("dir/a", 0o644).chmod("dir", 0o755)),
            digest(folder.write("dir/a", "2")),
            digest(folder.chmod("dir/a", 0o777)),
            digest(folder.chmod("dir", 0o700)),
            digest(folder.remove("dir/a").link("dir/a", "2")),
            digest(folder.remove("dir/a").link("dir/a", "3")),
            digest(folder.remove("dir/a").link("dir/b", "3")),
        ];
        assert_eq!(digests.iter().collect::<HashSet<_>>().len(), digests.len());
        assert_eq!(digest(folder.remove("dir/b").link("dir/b", "3")), digests[7]);
    }

    #[test]
    fn a_write_that_keeps_the_size_and_the_time_is_seen_through_the_cache() {
        let (folder, cache) = (Scratch::folder(), Scratch::folder());
        let scan_long_after = || {
            let cache =
                StatCache::new(cache.path(), folder.path(), SystemTime::now() + Duration::from_secs(60));
            let listing = Listing::of_everything(folder.path()).unwrap();
            Snapshot::of(folder.path(), listing, Some(&cache), Instant::now()).unwrap()
        };
        let write = |text| {
            let file = File::open(folder.write("file", text).join("file")).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
        };
        write("1");
        let before = scan_long_after();
        assert_eq!(scan_long_after().digest, before.digest);
        while scan(folder.path(), &[]).entries[0].stamp == before.entries[0].stamp {
            write("2");
        }
        assert_ne!(scan_long_after().digest, before.digest);
    }

    #[test]
    fn a_link_in_place_of_a_tracked_folder_is_not_followed() {
        let (repo, outside) = (Scratch::repository(), Scratch::folder());
        repo.write("dir/deep/file", "").commit();
        repo.remove("dir").link("dir", outside.write("deep/file", "private").path());
        let snapshot = scan(repo.path(), &[]);
        assert_eq!((snapshot.entries.len(), snapshot.entries[0].content.kind), (1, Kind::Link));
    }

    #[test]
    fn deleted_files_their_folders_and_sockets_are_left_out() {
        let repo = Scratch::repository();
        repo.write("dir/deleted", "").write("socket", "").commit();
        repo.remove("dir/deleted").remove("socket");
        std::os::unix::net::UnixListener::bind(repo.join("socket")).unwrap();
        assert_eq!(scan(repo.path(), &[]).entries, []);
        assert_eq!(scan(repo.path(), &[]).notes, [r#"a socket, FIFO or device cannot be staged: "socket""#]);
    }

    #[test]
    fn a_subset_and_its_digest_depend_on_its_own_files_alone() {
        let folder = Scratch::folder();
        folder.write("src/a.c", "1").write("src/notes.md", "1").write("docs/guide", "1").write("lock", "1");
        let subset = |folder: &Scratch, globs: &[&str]| {
            scan(folder.path(), &[]).subset(&Vec::from_iter(globs.iter().map(|it| it.to_string()))).unwrap()
        };
        let globs = ["src", "!**/*.md", "./lock"];
        let before = subset(&folder, &globs);
        assert_eq!(files(&before), ["lock", "src/a.c"]);
        assert_eq!(files(&subset(&folder, &["!src"])), ["docs/guide", "lock"]);
        assert_eq!(subset(&folder, &[]).entries, []);
        assert_eq!(
            subset(folder.write("docs/guide", "2").write("src/new/b.md", ""), &globs).digest,
            before.digest
        );
        assert_ne!(subset(folder.write("src/a.c", "2"), &globs).digest, before.digest);
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_name_need_not_be_text() {
        let repo = Scratch::repository();
        repo.write(entry::as_path(b"\xff/tracked\n\t\""), "").commit();
        repo.write(entry::as_path(b"\xfe"), "");
        assert_eq!(files(&scan(repo.path(), &[])), [r"\xfe", r#"\xff/tracked\n\t\""#]);
    }

    #[test]
    fn every_file_of_many_is_hashed() {
        let folder = Scratch::folder();
        (0..1000).for_each(|number| _ = folder.write(number.to_string(), number.to_string()));
        let snapshot = scan(folder.path(), &[]);
        assert_eq!(snapshot.files(), 1000);
        assert!(
            snapshot.entries.iter().all(|it| it.content.hash == entry::short_hash(blake3::hash(&it.path)))
        );
    }

    #[test]
    fn a_whiteout_name_is_refused() {
        for path in ["dir/.wh.file", ".wh.dir/file"] {
            let folder = Scratch::folder();
            let scanned = Snapshot::scan(folder.write(path, "").path(), &[], Scratch::folder().path());
            assert!(
                scanned.is_err_and(|error| error.is::<UsageError>() && error.to_string().contains(".wh."))
            );
        }
    }

    #[test]
    fn an_export_is_staged_whole() {
        let folder = Scratch::folder();
        folder.write(".gitignore", "*\n").write("file", "");
        let snapshot = Snapshot::scan_whole(folder.path()).unwrap();
        assert_eq!(files(&snapshot), [".gitignore", "file"]);
    }
}
