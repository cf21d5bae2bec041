//! What a stage's layer holds: every file, or the difference from the stage below it.

use std::io::Write;

use anyhow::Result;

use super::archive::{Archive, archived_size};
use super::entry::{self, Entry, Kind};
use super::files::{Drift, FileTime, StageFiles};
use super::inputs::Inputs;
use super::manifest::Manifest;
use super::snapshot::WHITEOUT;
use crate::engine::Owner;

const CHECKOUT: &[u8] = b"checkout";
/// Hides all that the layers below have in its folder.
const OPAQUE: &[u8] = b".wh..wh..opq";

/// A delta this small is sent in about the time it takes to ask for it.
const SMALL_DELTA: u64 = 4 << 20;
/// This many paths are lost in a load's own cost.
pub const FEW_PATHS: usize = 64;
/// The start of the year 2000, in seconds since 1970.
const LONG_AGO: u64 = 946_684_800;

#[derive(Default)]
pub struct Layer {
    is_base: bool,
    /// For each of the snapshot's entries.
    sends: Vec<bool>,
    deletes: Vec<Box<[u8]>>,
    /// The folders that are files or links in the stage below.
    new_folders: Vec<Box<[u8]>>,
    /// Whatever its size, the next edit should not have to repeat it.
    is_costly: bool,
    /// About the size of its tar.
    pub size: u64,
}

/// The `setup` whose result a stage lies on.
pub struct SetupBelow {
    pub inputs: Inputs,
    /// Seconds since 1970.
    pub ended: u64,
}

impl SetupBelow {
    /// What the setup built is newer than its inputs, and older than the files that it never saw.
    fn time_for(&self, path: &[u8], time: FileTime) -> u64 {
        match self.inputs.cover(path) {
            true => time.required().max(LONG_AGO),
            false => time.seconds.max(self.ended + 1),
        }
    }
}

impl Layer {
    pub fn base(entries: &[Entry]) -> Self {
        let size = entries.iter().map(archived_size).sum();
        Self { is_base: true, sends: vec![true; entries.len()], size, ..Self::default() }
    }

    pub fn delta(base: &Manifest, files: &StageFiles, is_on_setup: bool) -> Self {
        let entries = &files.snapshot.entries;
        let mut delta = Self { sends: vec![true; entries.len()], ..Self::default() };
        let mut changed_folders = Vec::new();
        let mut index = 0;
        for (path, content, stamp) in base.entries() {
            index += entries[index..].iter().take_while(|entry| *entry.path < *path).count();
            if let Some(entry) = entries.get(index).filter(|entry| *entry.path == *path) {
                let time = files.time(index);
                delta.sends[index] = entry.content != content || (time.is_required && time != stamp.into());
                if entry.is_folder() && content.kind != Kind::Folder {
                    delta.new_folders.push(Box::from(path));
                }
                continue;
            }
            // Where the folder is gone too, or is now a file, that one change takes all below it along.
            let (folder, _) = entry::split(path);
            let remaining = entry::find(entries, folder).filter(|found| entries[*found].is_folder());
            if folder.is_empty() || remaining.is_some() {
                delta.deletes.push(Box::from(path));
                changed_folders.extend(remaining);
            }
        }
        changed_folders.into_iter().for_each(|folder| delta.sends[folder] = true);
        // A folder that the tar leaves out may become root's.
        entry::choose_folders_above(entries, &mut delta.sends);
        let sent = || entries.iter().zip(&delta.sends).filter(|(_, sends)| **sends).map(|(entry, _)| entry);
        let size = sent().map(archived_size).sum::<u64>() + 512 * delta.deletes.len() as u64;
        // On a setup, each path that a delta hides takes a question to the engine.
        let is_costly = sent().any(|entry| entry.path.starts_with(b".git/objects"))
            || (is_on_setup && !delta.hidden_paths().is_empty());
        Self { size, is_costly, ..delta }
    }

    /// Where the image's own files would show in a new base, and do not in this delta.
    pub fn hidden_paths(&self) -> Vec<&[u8]> {
        self.deletes.iter().chain(&self.new_folders).map(|path| &**path).collect()
    }

    /// Every later edit sends a delta again, so past some size a new base is cheaper.
    pub fn is_better_than(&self, base: &Self) -> bool {
        self.size <= (base.size / 10).max(SMALL_DELTA).min(base.size / 2)
    }

    /// Whether sending it again with the next edit would go unnoticed.
    pub fn is_light(&self) -> bool {
        let paths = self.sends.iter().filter(|sends| **sends).count() + self.deletes.len();
        !self.is_base && !self.is_costly && paths <= FEW_PATHS && self.size <= SMALL_DELTA
    }

    /// Reads the files as they are now, which may be long after the scan if an image had to be built.
    /// Those that have changed since get `drift_time`.
    pub fn write_tar(
        &self,
        files: &StageFiles,
        owner: Owner,
        setup: Option<&SetupBelow>,
        drift_time: FileTime,
        out: &mut dyn Write,
    ) -> Result<Drift> {
        let snapshot = &files.snapshot;
        let mut archive = Archive::new(out, owner.uid.into(), owner.gid.into());
        archive.add_empty(CHECKOUT, Kind::Folder, 0o755)?;
        if self.is_base && setup.is_none() {
            archive.add_empty(&in_checkout(OPAQUE), Kind::File, 0o644)?;
        }

        let mut drift = Drift { time: drift_time, ..Drift::default() };
        for (index, entry) in snapshot.entries.iter().enumerate().filter(|(index, _)| self.sends[*index]) {
            let time = files.time(index);
            let time = setup.map_or(time.seconds, |setup| setup.time_for(&entry.path, time));
            let name = in_checkout(&entry.path);
            let sent = archive.add_dated(&snapshot.disk, &name, entry, time, time.max(drift_time.seconds))?;
            if sent != Some(entry.content) {
                drift.sent.insert(index, sent);
            }
        }
        let vanished = drift.sent.iter().filter(|(_, sent)| sent.is_none() && !self.is_base);
        for path in self.deletes.iter().chain(vanished.map(|(index, _)| &snapshot.entries[*index].path)) {
            let path = in_checkout(path);
            let (folder, name) = entry::split(&path);
            archive.add_empty(&[folder, b"/", WHITEOUT, name].concat(), Kind::File, 0o644)?;
        }
        archive.finish()?;
        Ok(drift)
    }
}

pub fn in_checkout(path: &[u8]) -> Vec<u8> {
    [CHECKOUT, b"/", path].concat()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::sync::Arc;

    use proptest::prelude::*;

    use super::*;
    use crate::stage::Snapshot;
    use crate::stage::entry::Content;
    use crate::stage::testing::{any_edits, apply, lay_over, read_tar, scan, seeded};
    use crate::subject::scratch::Scratch;

    const OWNER: Owner = Owner { uid: 1000, gid: 4_000_000_000 };

    fn files(snapshot: &Arc<Snapshot>) -> StageFiles {
        StageFiles::new(Arc::clone(snapshot), snapshot, &[])
    }

    fn tar_of(layer: &Layer, snapshot: &Arc<Snapshot>) -> (Vec<u8>, Drift) {
        let mut tar = Vec::new();
        let drift = layer.write_tar(&files(snapshot), OWNER, None, FileTime::default(), &mut tar).unwrap();
        (tar, drift)
    }

    fn base_tar(snapshot: &Arc<Snapshot>) -> Vec<u8> {
        tar_of(&Layer::base(&snapshot.entries), snapshot).0
    }

    fn delta(base: &Arc<Snapshot>, next: &Arc<Snapshot>) -> Layer {
        let folder = Scratch::folder();
        Manifest::write(&folder.join("manifest"), &base.entries).unwrap();
        Layer::delta(&Manifest::read(&folder.join("manifest")).unwrap(), &files(next), false)
    }

    #[test]
    fn long_names_odd_targets_modes_and_the_owner_are_kept() {
        let (folder, long) = (Scratch::folder(), "n".repeat(200));
        folder.write(&long, vec![7; 5 << 20]).chmod(&long, 0o4751);
        folder.link("long", format!("{long}//./x")).link("odd", "a//./b/");
        let tar = read_tar(&base_tar(&scan(folder.path(), &[])));
        assert!(tar.iter().all(|(_, unpacked)| unpacked.owner == (1000, 4_000_000_000)));
        let tar = BTreeMap::from_iter(tar);
        let file = &tar[&format!("checkout/{long}")];
        assert_eq!((file.mode, file.bytes.len()), (0o751, 5 << 20));
        assert_eq!(tar["checkout/long"].bytes, format!("{long}//./x").as_bytes());
        assert_eq!(tar["checkout/odd"].bytes, b"a//./b/");
    }

    #[test]
    fn a_delta_holds_only_the_changes_and_their_folders() {
        let folder = Scratch::folder();
        for path in ["a/b/edited", "a/b/same", "c/deleted", "c/same", "gone/x/y", "same/same"] {
            folder.write(path, "1");
        }
        let base = scan(folder.path(), &[]);
        let next = scan(folder.write("a/b/edited", "2").remove("c/deleted").remove("gone").path(), &[]);
        let names = read_tar(&tar_of(&delta(&base, &next), &next).0).into_iter().map(|(name, _)| name);
        let expected = ["", "/a", "/a/b", "/a/b/edited", "/c", "/c/.wh.deleted", "/.wh.gone"];
        assert_eq!(Vec::from_iter(names), expected.map(|name| format!("checkout{name}")));
    }

    #[test]
    fn a_delta_that_has_grown_gives_way_to_a_new_base() {
        let of = |mebibytes: u64| Layer { size: mebibytes << 20, ..Layer::base(&[]) };
        for (fits, too_large, base) in [(1, 2, 2), (4, 5, 20), (13, 14, 130)] {
            assert!(of(fits).is_better_than(&of(base)) && !of(too_large).is_better_than(&of(base)));
        }
    }

    #[test]
    fn a_large_file_that_shrinks_while_it_is_sent_fails_the_layer() {
        struct Truncating<'a>(&'a Scratch, usize);
        impl Write for Truncating<'_> {
            fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
                self.1 += bytes.len();
                if self.1 > 1 << 20 {
                    self.0.write("large", "");
                }
                Ok(bytes.len())
            }
            fn flush(&mut self) -> std::io::Result<()> {
                Ok(())
            }
        }
        let folder = Scratch::folder();
        let snapshot = scan(folder.write("large", vec![0; 5 << 20]).path(), &[]);
        let written = Layer::base(&snapshot.entries).write_tar(
            &files(&snapshot),
            OWNER,
            None,
            FileTime::default(),
            &mut Truncating(&folder, 0),
        );
        assert!(written.is_err_and(|error| error.to_string().contains("changed while it was being sent")));
    }

    proptest! {
        #![proptest_config(seeded(100))]

        #[test]
        fn a_base_and_its_deltas_hold_what_a_new_base_would(
            first in any_edits(),
            second in any_edits(),
            third in any_edits(),
        ) {
            let (folder, mut layered) = (Scratch::folder(), BTreeMap::new());
            apply(&folder, &first);
            let mut below = scan(folder.path(), &[]);
            lay_over(&mut layered, &base_tar(&below));
            for edits in [second, third] {
                apply(&folder, &edits);
                let (next, mut direct) = (scan(folder.path(), &[]), BTreeMap::new());
                lay_over(&mut layered, &tar_of(&delta(&below, &next), &next).0);
                lay_over(&mut direct, &base_tar(&next));
                prop_assert_eq!(&layered, &direct);
                below = next;
            }
        }

        #[test]
        fn the_digest_is_of_what_was_sent_though_files_change_after_the_scan(
            first in any_edits(),
            second in any_edits(),
            late in any_edits(),
        ) {
            let (folder, mut layered) = (Scratch::folder(), BTreeMap::new());
            apply(&folder, &first);
            let base = scan(folder.path(), &[]);
            lay_over(&mut layered, &base_tar(&base));
            apply(&folder, &second);
            let next = scan(folder.path(), &[]);
            apply(&folder, &late);
            let (tar, drift) = tar_of(&delta(&base, &next), &next);
            lay_over(&mut layered, &tar);

            let held = layered.iter().filter_map(|(name, unpacked)| {
                let hash = entry::short_hash(blake3::hash(&unpacked.bytes));
                let (kind, hash) = match unpacked.kind {
                    tar::EntryType::Directory => (Kind::Folder, [0; 16]),
                    tar::EntryType::Symlink => (Kind::Link, hash),
                    _ => (Kind::File, hash),
                };
                let content = Content { kind, mode: unpacked.mode as u16, size: 0, hash };
                Some(Entry { path: name.strip_prefix("checkout/")?.as_bytes().into(), content, ..Entry::default() })
            });
            prop_assert_eq!(files(&next).digest_as_sent(&drift), entry::tree_digest(held));
        }
    }
}
