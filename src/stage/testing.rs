//! What the unit tests of staging share: scans, generated edits and reading a tar back.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use super::Snapshot;
use crate::subject::scratch::Scratch;

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn scan(root: &Path, excludes: &[&str]) -> Arc<Snapshot> {
    let excludes: Vec<_> = excludes.iter().map(|pattern| pattern.to_string()).collect();
    Arc::new(Snapshot::scan(root, &excludes, Scratch::folder().path()).unwrap())
}

/// The files and links, with other bytes than ASCII escaped.
pub fn files(snapshot: &Snapshot) -> Vec<String> {
    let files = snapshot.entries.iter().filter(|entry| !entry.is_folder());
    files.map(|entry| entry.path.escape_ascii().to_string()).collect()
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Unpacked {
    pub kind: tar::EntryType,
    pub mode: u32,
    pub owner: (u64, u64),
    /// A file's content or a link's target.
    pub bytes: Vec<u8>,
}

pub fn read_tar(tar: &[u8]) -> Vec<(String, Unpacked)> {
    let mut archive = tar::Archive::new(tar);
    let entries = archive.entries().unwrap().map(|entry| {
        let mut entry = entry.unwrap();
        let mut bytes = entry.link_name_bytes().unwrap_or_default().into_owned();
        entry.read_to_end(&mut bytes).unwrap();
        let header = entry.header();
        let owner = (header.uid().unwrap(), header.gid().unwrap());
        let unpacked = Unpacked { kind: header.entry_type(), mode: header.mode().unwrap(), owner, bytes };
        (entry.path_bytes().escape_ascii().to_string().trim_end_matches('/').to_owned(), unpacked)
    });
    entries.collect()
}

/// Lays a tar over `files` as the engine does a layer.
pub fn lay_over(files: &mut BTreeMap<String, Unpacked>, tar: &[u8]) {
    for (name, unpacked) in read_tar(tar) {
        let folder = name.rsplit_once('/').map(|(folder, _)| folder);
        assert!(folder.is_none_or(|folder| files[folder].kind.is_dir()), "{name} has no folder");
        if let Some(opaque) = name.strip_suffix(".wh..wh..opq") {
            files.retain(|path, _| !path.starts_with(opaque));
            continue;
        }
        let target = name.replace("/.wh.", "/");
        if !unpacked.kind.is_dir() {
            files.retain(|path, _| !Path::new(path).starts_with(&target));
        }
        if target == name {
            files.insert(name, unpacked);
        }
    }
}

#[derive(Debug, Clone)]
pub enum Edit {
    Write(String, u8),
    Link(String, String),
    Chmod(String, u32),
    Remove(String),
}

/// Few names, so that edits collide; `a.b` and `a-` sort between `a` and `a/…`.
pub fn any_path() -> impl Strategy<Value = String> {
    prop::collection::vec(select(&["a", "a.b", "a-", "b", "x.log"][..]), 1..4)
        .prop_map(|names| names.join("/"))
}

pub fn any_edits() -> impl Strategy<Value = Vec<Edit>> {
    let edit = prop_oneof![
        4 => (any_path(), 0..3u8).prop_map(|(path, byte)| Edit::Write(path, byte)),
        1 => (any_path(), any_path()).prop_map(|(path, target)| Edit::Link(path, target)),
        1 => (any_path(), select(&[0o700, 0o755][..])).prop_map(|(path, mode)| Edit::Chmod(path, mode)),
        2 => any_path().prop_map(Edit::Remove),
    ];
    prop::collection::vec(edit, 0..16)
}

pub fn apply(folder: &Scratch, edits: &[Edit]) {
    for edit in edits {
        let (Edit::Write(path, _) | Edit::Link(path, _) | Edit::Chmod(path, _) | Edit::Remove(path)) = edit;
        let mode = |path: &str| fs::symlink_metadata(folder.join(path)).map(|it| it.file_type());
        for (slash, _) in path.match_indices('/') {
            if mode(&path[..slash]).is_ok_and(|kind| !kind.is_dir()) {
                folder.remove(&path[..slash]);
            }
        }
        match (edit, mode(path)) {
            (Edit::Chmod(_, mode), Ok(kind)) if !kind.is_symlink() => _ = folder.chmod(path, *mode),
            (Edit::Chmod(..), _) | (_, Err(_)) => {}
            _ => _ = folder.remove(path),
        }
        match edit {
            Edit::Write(_, byte) => _ = folder.write(path, [*byte]),
            Edit::Link(_, target) => _ = folder.link(path, target),
            _ => {}
        }
    }
}
