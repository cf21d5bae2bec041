//! What is copied into a container before it starts: folders and a name for its user, pack files, logins.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tar::{Builder, EntryType, Header};

use super::logins::HOST_AUTH;
use super::prepared::PreparedContainer;
use crate::engine::Owner;
use crate::pack::PackFile;

pub const PACK_FOLDER: &str = "/ocdock";

pub struct Upload {
    owner: Owner,
    /// Made if need be, and given to the user.
    pub folders: BTreeSet<PathBuf>,
    /// The lists of users and groups, where they lack the user.
    tables: Vec<(String, String)>,
    pub pack_files: Vec<PackFile>,
    /// A login snapshot that the engine cannot mount.
    pub logins: Option<PathBuf>,
}

impl Upload {
    pub fn empty(owner: Owner) -> Self {
        Self { owner, folders: BTreeSet::new(), tables: Vec::new(), pack_files: Vec::new(), logins: None }
    }

    /// With the folders and the name that the container's user lacks.
    pub fn for_account(prepared: &PreparedContainer) -> Self {
        let account = &prepared.account;
        let mut folders = BTreeSet::new();
        folders.extend(account.needs_home.then(|| PathBuf::from(&account.home)));
        // The engine makes mount points, and the folders that lead to them, as root.
        for cache in prepared.caches.iter().filter(|_| account.owner.uid != 0) {
            let is_users =
                |folder: &&Path| folder.starts_with(&account.home) || folder.starts_with("/checkout");
            folders.insert(PathBuf::from(&cache.target));
            folders.extend(Path::new(&cache.target).ancestors().filter(is_users).map(Path::to_owned));
        }
        Self { folders, tables: account.tables.clone(), ..Self::empty(account.owner) }
    }

    pub fn is_empty(&self) -> bool {
        self.folders.is_empty()
            && self.tables.is_empty()
            && self.pack_files.is_empty()
            && self.logins.is_none()
    }

    pub fn write_tar(&self, out: &mut dyn Write) -> Result<()> {
        let mut tar = Builder::new(out);
        for folder in &self.folders {
            append(&mut tar, folder, self.owner, 0o755, None)?;
        }
        let (root, mut made) = (Owner { uid: 0, gid: 0 }, BTreeSet::new());
        for (path, content) in &self.tables {
            append(&mut tar, Path::new(path), root, 0o644, Some(content.as_bytes()))?;
        }
        for file in &self.pack_files {
            let path = Path::new(PACK_FOLDER).join(&file.path);
            let parents: Vec<_> =
                path.ancestors().skip(1).filter(|parent| parent.starts_with(PACK_FOLDER)).collect();
            for parent in parents.into_iter().rev().filter(|parent| made.insert(parent.to_path_buf())) {
                append(&mut tar, parent, root, 0o755, None)?;
            }
            append(&mut tar, &path, root, if file.executable { 0o755 } else { 0o644 }, Some(&file.bytes))?;
        }
        if let Some(snapshot) = &self.logins {
            self.append_logins(&mut tar, snapshot, Path::new(HOST_AUTH))?;
        }
        Ok(tar.finish()?)
    }

    /// They are the user's, so that the container can wipe them.
    fn append_logins(&self, tar: &mut Builder<&mut dyn Write>, from: &Path, to: &Path) -> Result<()> {
        if !from.is_dir() {
            return append(tar, to, self.owner, 0o600, Some(&fs::read(from)?));
        }
        append(tar, to, self.owner, 0o700, None)?;
        for entry in fs::read_dir(from)? {
            let entry = entry?;
            self.append_logins(tar, &entry.path(), &to.join(entry.file_name()))?;
        }
        Ok(())
    }
}

/// A file, or with no content a folder.
fn append(
    tar: &mut Builder<&mut dyn Write>,
    path: &Path,
    owner: Owner,
    mode: u32,
    content: Option<&[u8]>,
) -> Result<()> {
    let kind = if content.is_some() { EntryType::Regular } else { EntryType::Directory };
    let content = content.unwrap_or_default();
    Ok(tar.append_data(
        &mut header(kind, owner, mode, content.len() as u64)?,
        path.strip_prefix("/")?,
        content,
    )?)
}

/// For something that is made now.
pub fn header(kind: EntryType, owner: Owner, mode: u32, size: u64) -> Result<Header> {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_uid(owner.uid.into());
    header.set_gid(owner.gid.into());
    header.set_mode(mode);
    header.set_mtime(std::time::UNIX_EPOCH.elapsed()?.as_secs());
    header.set_size(size);
    Ok(header)
}
