//! A pack's files, from disk or from the binary.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::limits;
use super::problem::quoted;
use crate::digest::Digest;
use crate::error::UsageError;

const BUILT_IN: &[(&str, bool, &[u8])] = include!(concat!(env!("OUT_DIR"), "/built_in.rs"));
const LARGE_INPUTS: &str = "keep large inputs in the checkout or in an image";
const LEFT_OUT: [&str; 2] = ["node_modules", ".git"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PackFile {
    /// Relative to the pack.
    pub path: String,
    pub executable: bool,
    pub bytes: Vec<u8>,
}

impl PackFile {
    /// The user's trust is stored as such a digest, so what goes in must not change.
    pub fn add_to(&self, digest: &mut Digest) {
        digest.add(&self.path).add([u8::from(self.executable)]).add(&self.bytes);
    }
}

/// A folder is read only where it is asked about, so it may be the root of a large repository.
#[derive(Debug, Clone)]
pub struct PackFiles(Store);

impl Default for PackFiles {
    fn default() -> Self {
        Self::in_memory(Vec::new())
    }
}

type ByPath = BTreeMap<String, Arc<PackFile>>;

#[derive(Debug, Clone)]
enum Store {
    /// A path without links.
    Disk(PathBuf),
    Memory(Arc<ByPath>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    File { size: u64 },
    Folder,
}

impl PackFiles {
    pub fn built_in() -> Self {
        let files = BUILT_IN.iter().map(|&(path, executable, bytes)| PackFile {
            path: path.into(),
            executable,
            bytes: bytes.into(),
        });
        Self::in_memory(files.collect())
    }

    pub fn in_memory(files: Vec<PackFile>) -> Self {
        Self(Store::Memory(Arc::new(
            files.into_iter().map(|file| (file.path.clone(), Arc::new(file))).collect(),
        )))
    }

    pub fn read(dir: &Path) -> Result<Self> {
        let no_pack = |cause: String| {
            UsageError::new(format!("{} is not a pack: {cause}", dir.display()))
                .hint("a pack is a folder with `recipes/NAME.yaml` in it; `ocdock init` writes one")
        };
        let root = dir.canonicalize().map_err(|error| no_pack(error.to_string()))?;
        let files = Self(Store::Disk(root));
        let manifests = [files.under("pack.yaml")?, files.under("pack.yml")?].concat();
        let may_extend =
            manifests.iter().any(|file| String::from_utf8_lossy(&file.bytes).contains("extends:"));
        if files.kind("recipes")? != Some(Kind::Folder) && !may_extend {
            bail!(no_pack("it has no `recipes` folder".into()));
        }
        Ok(files)
    }

    /// The files at and below these paths, in memory.
    pub(super) fn copy_of<'a>(&self, paths: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let mut sizes = BTreeMap::new();
        for path in paths {
            sizes.extend(self.sizes_under(path)?);
        }
        if sizes.values().sum::<u64>() > limits::PACK_MIB << 20 {
            let message = format!("the files that the pack uses come to over {} MiB", limits::PACK_MIB);
            bail!(UsageError::new(message).hint(LARGE_INPUTS));
        }
        Ok(Self::in_memory(sizes.keys().map(|path| self.file(path)).collect::<Result<_, _>>()?))
    }

    /// These files and those of `below` that have another name, where `NAME.yml` and `NAME.yaml` of a
    /// definition are one name. Both must be in memory.
    pub(super) fn over(&self, below: &Self) -> Self {
        let (top, mut files) = (self.by_path(), below.by_path().clone());
        for path in top.keys().filter(|path| is_definition(path)) {
            let stem = path.strip_suffix(".yaml").or(path.strip_suffix(".yml")).unwrap_or(path);
            files.remove(&format!("{stem}.yaml"));
            files.remove(&format!("{stem}.yml"));
        }
        files.extend(top.clone());
        Self(Store::Memory(Arc::new(files)))
    }

    /// Every file, sorted by path. They must be in memory, as a loaded pack's are.
    pub fn all(&self) -> Vec<PackFile> {
        self.by_path().values().map(|file| (**file).clone()).collect()
    }

    fn by_path(&self) -> &ByPath {
        match &self.0 {
            Store::Memory(files) => files,
            Store::Disk(_) => unreachable!("a folder on disk is read only where it is asked about"),
        }
    }

    /// The file at `path`, or every file below that folder, sorted. Nothing if there is neither.
    pub fn under(&self, path: &str) -> Result<Vec<PackFile>> {
        Ok(self.sizes_under(path)?.keys().map(|path| self.file(path)).collect::<Result<_, _>>()?)
    }

    fn sizes_under(&self, path: &str) -> Result<BTreeMap<String, u64>> {
        let mut found = BTreeMap::new();
        let (mut entries, mut bytes) = (0, 0);
        let mut pending = vec![path.trim_end_matches('/').to_owned()];
        while let Some(next) = pending.pop() {
            entries += 1;
            match self.kind(&next)? {
                Some(Kind::Folder) => {
                    pending.extend(self.names_in(&next)?.iter().map(|name| format!("{next}/{name}")));
                }
                Some(Kind::File { size }) => {
                    bytes += size;
                    found.insert(next, size);
                }
                None => {}
            }
            if entries > limits::FOLDER_ENTRIES || bytes > limits::FOLDER_MIB << 20 {
                let (count, size) = (limits::FOLDER_ENTRIES, limits::FOLDER_MIB);
                let message = format!("{} in the pack holds over {count} files or {size} MiB", quoted(path));
                bail!(UsageError::new(message).hint(LARGE_INPUTS));
            }
        }
        Ok(found)
    }

    /// Sockets, FIFOs and dangling links count as absent.
    pub(super) fn kind(&self, path: &str) -> Result<Option<Kind>, UsageError> {
        match &self.0 {
            Store::Memory(files) => Ok(match files.get(path) {
                Some(file) => Some(Kind::File { size: file.bytes.len() as u64 }),
                None => paths_below(files, path).next().map(|_| Kind::Folder),
            }),
            Store::Disk(root) => {
                let real = match root.join(path).canonicalize() {
                    Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                        return Ok(None);
                    }
                    real => real.map_err(unreadable(path))?,
                };
                if !real.starts_with(root) {
                    return Err(UsageError::new(format!("{} leads out of the pack", quoted(path)))
                        .hint("a link in a pack must point inside it; copy the file instead"));
                }
                let metadata = real.metadata().map_err(unreadable(path))?;
                let file = metadata.is_file().then_some(Kind::File { size: metadata.len() });
                Ok(file.or(metadata.is_dir().then_some(Kind::Folder)))
            }
        }
    }

    /// What the folder holds. Nothing if there is no such folder.
    pub(super) fn names_in(&self, folder: &str) -> Result<BTreeSet<String>, UsageError> {
        if self.kind(folder)? != Some(Kind::Folder) {
            return Ok(BTreeSet::new());
        }
        let mut names: BTreeSet<String> = match &self.0 {
            Store::Memory(files) => paths_below(files, folder)
                .filter_map(|rest| rest.split('/').next())
                .map(str::to_owned)
                .collect(),
            Store::Disk(root) => fs::read_dir(root.join(folder))
                .and_then(|entries| entries.map(|entry| name_of(&entry?)).collect())
                .map_err(unreadable(folder))?,
        };
        names.retain(|name| !LEFT_OUT.contains(&name.as_str()));
        Ok(names)
    }

    /// For a path that [`Self::kind`] found to be a file.
    pub(super) fn file(&self, path: &str) -> Result<PackFile, UsageError> {
        let file = match &self.0 {
            Store::Memory(files) => {
                files.get(path).map(|file| (**file).clone()).ok_or(ErrorKind::NotFound.into())
            }
            Store::Disk(root) => root.join(path).metadata().and_then(|metadata| {
                let executable = metadata.permissions().mode() & 0o100 != 0;
                Ok(PackFile { path: path.into(), executable, bytes: fs::read(root.join(path))? })
            }),
        };
        file.map_err(unreadable(path))
    }
}

/// Writes `files` below `folder`, with the same modes whatever the umask.
pub fn write_files(files: &[PackFile], folder: &Path) -> Result<()> {
    let write = |file: &PackFile| {
        let path = folder.join(&file.path);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::write(&path, &file.bytes)?;
        for above in path.ancestors().take_while(|above| *above != folder) {
            let mode = if above != path || file.executable { 0o755 } else { 0o644 };
            fs::set_permissions(above, fs::Permissions::from_mode(mode))?;
        }
        std::io::Result::Ok(())
    };
    files.iter().try_for_each(write).with_context(|| format!("cannot write to {}", folder.display()))
}

/// What follows `folder/` in each path below it.
fn paths_below<'a>(files: &'a ByPath, folder: &str) -> impl Iterator<Item = &'a str> {
    let start = format!("{folder}/");
    files.range(start.clone()..).map_while(move |(path, _)| path.strip_prefix(&start))
}

fn is_definition(path: &str) -> bool {
    let steps: Vec<_> = path.split('/').collect();
    matches!(
        steps[..],
        ["pack.yaml" | "pack.yml"]
            | ["recipes" | "auth-mounts", _]
            | ["images", _, "image.yaml" | "image.yml"]
    )
}

fn name_of(entry: &fs::DirEntry) -> std::io::Result<String> {
    let not_text = |name| std::io::Error::other(format!("the name {name:?} is not UTF-8"));
    entry.file_name().into_string().map_err(not_text)
}

fn unreadable(path: &str) -> impl Fn(std::io::Error) -> UsageError {
    move |error| UsageError::new(format!("cannot read {} in the pack: {error}", quoted(path)))
}
