//! Reading the checkout's files, never through a link.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use rustix::fs::{AtFlags, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

use super::entry::{Content, Kind, Stamp, as_path, is_in_git_dir, short_hash};
use crate::error::Fixable;

#[derive(Clone)]
pub struct Disk {
    files: Arc<Root>,
    /// Where `.git` lies, if that is staged.
    history: Option<Arc<Root>>,
}

struct Root {
    path: PathBuf,
    /// Paths are resolved from here, which spares the kernel the walk down to it.
    folder: File,
}

impl Disk {
    pub fn open(root: &Path) -> Result<Self> {
        let folder = File::open(root).with_context(|| format!("cannot open {}", root.display()))?;
        Ok(Self { files: Arc::new(Root { path: root.to_owned(), folder }), history: None })
    }

    /// These files, with the `.git` of `history`.
    pub fn with_history(&self, history: &Self) -> Self {
        Self { files: Arc::clone(&self.files), history: Some(Arc::clone(&history.files)) }
    }

    pub fn locate(&self, path: &[u8]) -> PathBuf {
        self.root(path).path.join(as_path(path))
    }

    fn root(&self, path: &[u8]) -> &Root {
        self.history.as_ref().filter(|_| is_in_git_dir(path)).unwrap_or(&self.files)
    }

    /// All but the hash. `None` for what is missing or cannot be staged, such as a socket.
    pub fn stat(&self, path: &[u8]) -> Result<Option<(Content, Stamp)>> {
        match rustix::fs::statat(&self.root(path).folder, path, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(stat) => Ok(describe(&stat)),
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
            Err(errno) => Err(self.unreadable(path, errno.into())),
        }
    }

    /// A file or link as it is now. `None` if it is gone, or no longer of that kind.
    pub fn read(&self, path: &[u8], kind: Kind) -> Result<Option<Reading>> {
        let opened = if kind == Kind::Link { self.open_link(path) } else { self.open_file(path) };
        match opened {
            Ok(reading) => Ok(reading),
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::INVAL | Errno::NXIO) => Ok(None),
            Err(errno) => Err(self.unreadable(path, errno.into())),
        }
    }

    pub fn unreadable(&self, path: &[u8], error: io::Error) -> anyhow::Error {
        let fix = "make it readable, or list it in .gitignore if it is untracked";
        Fixable::new(format!("cannot read {:?}: {error}", self.locate(path)), fix).into()
    }

    fn open_file(&self, path: &[u8]) -> rustix::io::Result<Option<Reading>> {
        // Without NONBLOCK, a FIFO that has taken the file's place would stall the run.
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::openat(&self.root(path).folder, path, flags, Mode::empty())?);
        let described =
            describe(&rustix::fs::fstat(&file)?).filter(|(content, _)| content.kind == Kind::File);
        Ok(described.map(|(content, _)| Reading::new(content, Box::new(file.take(content.size)))))
    }

    fn open_link(&self, path: &[u8]) -> rustix::io::Result<Option<Reading>> {
        let target = rustix::fs::readlinkat(&self.root(path).folder, path, Vec::new())?.into_bytes();
        let content =
            Content { kind: Kind::Link, mode: 0o777, size: target.len() as u64, ..Content::default() };
        Ok(Some(Reading::new(content, Box::new(Cursor::new(target)))))
    }
}

/// A file's bytes or a link's target, hashed as they are read.
pub struct Reading {
    /// As it was when opened, less the hash. No more than this size is read.
    pub opened: Content,
    bytes: Box<dyn Read>,
    hasher: blake3::Hasher,
}

impl Reading {
    fn new(opened: Content, bytes: Box<dyn Read>) -> Self {
        Self { opened, bytes, hasher: blake3::Hasher::new() }
    }

    /// Describes exactly the bytes that were read.
    pub fn content(&self) -> Content {
        Content { size: self.hasher.count(), hash: short_hash(self.hasher.finalize()), ..self.opened }
    }
}

impl Read for Reading {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(buffer)?;
        self.hasher.update(&buffer[..count]);
        Ok(count)
    }
}

fn describe(stat: &Stat) -> Option<(Content, Stamp)> {
    let permissions = (stat.st_mode & 0o777) as u16;
    let (kind, mode, size) = match FileType::from_raw_mode(stat.st_mode) {
        FileType::RegularFile => (Kind::File, permissions, stat.st_size as u64),
        FileType::Symlink => (Kind::Link, 0o777, stat.st_size as u64),
        FileType::Directory => (Kind::Folder, permissions, 0),
        _ => return None,
    };
    let nanoseconds = |seconds: i64, rest: i64| seconds.saturating_mul(1_000_000_000).saturating_add(rest);
    let stamp = Stamp {
        inode: stat.st_ino,
        modified: nanoseconds(stat.st_mtime, stat.st_mtime_nsec as i64),
        changed: nanoseconds(stat.st_ctime, stat.st_ctime_nsec as i64),
    };
    Some((Content { kind, mode, size, ..Content::default() }, stamp))
}
