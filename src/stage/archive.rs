//! Streaming the checkout's files as a tar, hashing the very bytes that go in.

use std::io::{self, Read, Write};
use std::mem::ManuallyDrop;

use anyhow::{Result, anyhow, ensure};
use tar::{EntryType, Header};

use super::disk::{Disk, Reading};
use super::entry::{Content, Entry, Kind, as_path};

/// A smaller file is read whole before its header is written, so that even shrinking cannot spoil the tar.
const READ_WHOLE_BELOW: u64 = 4 << 20;

pub struct Archive<'a> {
    /// Dropping a builder ends its tar, which would make one that failed halfway look complete.
    tar: ManuallyDrop<tar::Builder<&'a mut dyn Write>>,
    uid: u64,
    gid: u64,
}

impl<'a> Archive<'a> {
    pub fn new(out: &'a mut dyn Write, uid: u64, gid: u64) -> Self {
        Self { tar: ManuallyDrop::new(tar::Builder::new(out)), uid, gid }
    }

    /// Adds `entry` under `name` as it is on disk now, and gives what went in: nothing, if it is gone.
    pub fn add(&mut self, disk: &Disk, name: &[u8], entry: &Entry) -> Result<Option<Content>> {
        self.add_dated(disk, name, entry, entry.modified_seconds(), entry.modified_seconds())
    }

    /// The same with the time `modified`, or with `if_changed` if it is no longer as scanned.
    pub fn add_dated(
        &mut self,
        disk: &Disk,
        name: &[u8],
        entry: &Entry,
        modified: u64,
        if_changed: u64,
    ) -> Result<Option<Content>> {
        let time = |is_same| if is_same { modified } else { if_changed };
        if entry.is_folder() {
            self.append(name, entry.content, modified, io::empty())?;
            return Ok(Some(entry.content));
        }
        let Some(mut reading) = disk.read(&entry.path, entry.content.kind)? else { return Ok(None) };
        let opened = reading.opened;
        if opened.size < READ_WHOLE_BELOW {
            let bytes = read_whole(disk, entry, &mut reading)?;
            self.append(name, reading.content(), time(reading.content() == entry.content), bytes.as_slice())?;
        } else {
            let is_same =
                disk.stat(&entry.path)?.is_some_and(|(_, now)| now.modified == entry.stamp.modified);
            self.append(name, opened, time(is_same), &mut reading)?;
            ensure!(reading.content().size == opened.size, changed(disk, entry));
        }
        Ok(Some(reading.content()))
    }

    /// Fails unless `entry` is still as it was scanned.
    pub fn add_unchanged(&mut self, disk: &Disk, name: &[u8], entry: &Entry) -> Result<()> {
        ensure!(self.add(disk, name, entry)? == Some(entry.content), changed(disk, entry));
        Ok(())
    }

    pub fn add_empty(&mut self, name: &[u8], kind: Kind, mode: u16) -> Result<()> {
        Ok(self.append(name, Content { kind, mode, ..Content::default() }, 0, io::empty())?)
    }

    pub fn finish(mut self) -> Result<()> {
        Ok(self.tar.finish()?)
    }

    fn append(
        &mut self,
        name: &[u8],
        content: Content,
        modified: u64,
        mut bytes: impl Read,
    ) -> io::Result<()> {
        let mut header = self.header(content.mode.into(), modified);
        match content.kind {
            Kind::File => header.set_size(content.size),
            Kind::Folder => header.set_entry_type(EntryType::Directory),
            Kind::Link => {
                let mut target = Vec::new();
                bytes.read_to_end(&mut target)?;
                header.set_entry_type(EntryType::Symlink);
                // The builder's own way with links tidies their targets.
                if header.set_link_name_literal(&target).is_err() {
                    self.append_long_target(&target)?;
                }
            }
        }
        self.tar.append_data(&mut header, as_path(name), bytes)
    }

    fn append_long_target(&mut self, target: &[u8]) -> io::Result<()> {
        let mut header = self.header(0o644, 0);
        header.set_entry_type(EntryType::GNULongLink);
        header.set_size(target.len() as u64 + 1);
        self.tar.append_data(&mut header, "@LongLink", target.chain(&b"\0"[..]))
    }

    fn header(&self, mode: u32, modified: u64) -> Header {
        let mut header = Header::new_gnu();
        header.set_entry_type(EntryType::Regular);
        header.set_size(0);
        header.set_mode(mode);
        header.set_uid(self.uid);
        header.set_gid(self.gid);
        header.set_mtime(modified);
        header
    }
}

/// About how many bytes of a tar `entry` takes.
pub fn archived_size(entry: &Entry) -> u64 {
    512 + if entry.content.kind == Kind::File { entry.content.size.next_multiple_of(512) } else { 0 }
}

/// The bytes of a small file, or a link's target, which must still be as scanned.
pub fn read_unchanged(disk: &Disk, entry: &Entry) -> Result<Vec<u8>> {
    let mut reading = disk.read(&entry.path, entry.content.kind)?.ok_or_else(|| changed(disk, entry))?;
    let bytes = read_whole(disk, entry, &mut reading)?;
    ensure!(reading.content() == entry.content, changed(disk, entry));
    Ok(bytes)
}

fn read_whole(disk: &Disk, entry: &Entry, reading: &mut Reading) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(reading.opened.size as usize);
    reading.read_to_end(&mut bytes).map_err(|error| disk.unreadable(&entry.path, error))?;
    Ok(bytes)
}

pub fn changed(disk: &Disk, entry: &Entry) -> anyhow::Error {
    anyhow!("{:?} changed while it was being sent; run again once it is written", disk.locate(&entry.path))
}
