//! A list of entries on disk: a checkout's stat cache, or what a stage holds.

use std::borrow::Borrow;
use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use super::entry::{Content, Entry, Kind, Stamp};

/// The file ends in a hash keyed by this, so a damaged file and another format are both passed over.
const FORMAT: &str = "ocdock manifest 1";

/// Decodes as it is iterated, so that a large list is never in memory twice.
#[derive(Default)]
pub struct Manifest(Vec<u8>);

impl Manifest {
    pub fn read(path: &Path) -> Option<Self> {
        let mut bytes = fs::read(path).ok()?;
        let checksum = bytes.split_off(bytes.len().checked_sub(blake3::OUT_LEN)?);
        (blake3::Hasher::new_derive_key(FORMAT).update(&bytes).finalize() == *checksum).then_some(Self(bytes))
    }

    /// Replaces the file in one step.
    pub fn write(path: &Path, entries: impl IntoIterator<Item = impl Borrow<Entry>>) -> io::Result<()> {
        let file = tempfile::NamedTempFile::new_in(path.parent().ok_or(io::ErrorKind::InvalidInput)?)?;
        let mut out = BufWriter::with_capacity(1 << 16, &file);
        let mut checksum = blake3::Hasher::new_derive_key(FORMAT);
        let mut record = Vec::new();
        for entry in entries {
            record.clear();
            encode(entry.borrow(), &mut record);
            checksum.update(&record);
            out.write_all(&record)?;
        }
        out.write_all(checksum.finalize().as_bytes())?;
        out.into_inner()?;
        file.persist(path)?;
        Ok(())
    }

    pub fn entries(&self) -> impl Iterator<Item = (&[u8], Content, Stamp)> {
        let mut rest = self.0.as_slice();
        std::iter::from_fn(move || decode(&mut rest))
    }
}

fn encode(Entry { path, content, stamp }: &Entry, record: &mut Vec<u8>) {
    record.extend_from_slice(&(path.len() as u32).to_le_bytes());
    record.extend_from_slice(path);
    record.push(content.kind as u8);
    record.extend_from_slice(&content.mode.to_le_bytes());
    record.extend_from_slice(&content.size.to_le_bytes());
    record.extend_from_slice(&content.hash);
    record.extend_from_slice(&stamp.inode.to_le_bytes());
    record.extend_from_slice(&stamp.modified.to_le_bytes());
    record.extend_from_slice(&stamp.changed.to_le_bytes());
}

fn decode<'a>(rest: &mut &'a [u8]) -> Option<(&'a [u8], Content, Stamp)> {
    let length = u32::from_le_bytes(take(rest)?) as usize;
    let path = rest.split_off(..length)?;
    let content = Content {
        kind: *[Kind::File, Kind::Link, Kind::Folder].get(usize::from(u8::from_le_bytes(take(rest)?)))?,
        mode: u16::from_le_bytes(take(rest)?),
        size: u64::from_le_bytes(take(rest)?),
        hash: take(rest)?,
    };
    let stamp = Stamp {
        inode: u64::from_le_bytes(take(rest)?),
        modified: i64::from_le_bytes(take(rest)?),
        changed: i64::from_le_bytes(take(rest)?),
    };
    Some((path, content, stamp))
}

fn take<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    rest.split_off(..N)?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::subject::scratch::Scratch;

    #[test]
    fn a_manifest_reads_back_unless_it_is_damaged() {
        let entries = [Kind::File, Kind::Link, Kind::Folder].map(|kind| Entry {
            path: [b'a', 0xff, kind as u8].into(),
            content: Content { kind, mode: 0o751, size: 1 << 40, hash: [7; 16] },
            stamp: Stamp { inode: 1, modified: -2, changed: 3 },
        });
        let folder = Scratch::folder();
        let path = folder.join("manifest");
        Manifest::write(&path, &entries).unwrap();
        let manifest = Manifest::read(&path).unwrap();
        assert!(manifest.entries().eq(entries.iter().map(|entry| (
            &*entry.path,
            entry.content,
            entry.stamp
        ))));

        let bytes = fs::read(&path).unwrap();
        for index in 0..bytes.len() {
            let mut flipped = bytes.clone();
            flipped[index] ^= 1;
            for damaged in [&flipped, &bytes[..index]] {
                folder.write("manifest", damaged);
                assert!(Manifest::read(&path).is_none(), "damage at {index}");
            }
        }
    }
}
