//! The top layer of a pod's image: what an engine would upload or mount, and a pod's user could not write.
//!
//! The same contents give the same bytes, so that it is pushed once however often the stage below it changes.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use tar::{Archive, Builder, EntryType, Header};

use crate::engine::{Engine, ImageDetails, Owner};
use crate::worker::lend;
use crate::worker::upload::{Upload, header};

/// The start of the year 2000. Some programs take a time of zero for none.
const LONG_AGO: u64 = 946_684_800;
/// Hides all that the layers below have in its folder.
const OPAQUE: &str = ".wh..wh..opq";

pub struct TopLayer {
    /// Files go in and out by its `tar`, which the image may lack.
    pub busybox: Arc<[u8]>,
    pub for_account: Upload,
    pub tools: Vec<Tools>,
}

/// A folder of another image.
pub struct Tools {
    folder: PathBuf,
    archive: File,
}

impl Tools {
    pub async fn fetch(
        engine: &Engine,
        name: &str,
        image: &ImageDetails,
        folder: &str,
        at: &Path,
    ) -> Result<Self> {
        let mut archive = tempfile::tempfile_in(at)?;
        let save = move |tar: &mut dyn Read| {
            Ok(io::copy(tar, &mut archive).and(archive.rewind()).map(|()| archive)?)
        };
        // The dot leads through a link.
        let saved = engine
            .create_scratch(&image.id, Vec::new())
            .await?
            .download(&format!("{folder}/."), save)
            .await?;
        let archive = saved
            .with_context(|| format!("`tools` asks for {folder}, which the image {name} does not have"))?;
        Ok(Self { folder: folder.trim_start_matches('/').into(), archive })
    }
}

impl TopLayer {
    pub fn write_tar(self, out: &mut dyn Write) -> Result<()> {
        let mut layer = Builder::new(out);
        let mut own = [Vec::new(), Vec::new()];
        lend::write_tar(&self.busybox, &mut own[0])?;
        self.for_account.write_tar(&mut own[1])?;
        for archive in own {
            append_all(&mut layer, &archive[..], Path::new(""), |header| header.set_mtime(LONG_AGO))?;
        }
        for Tools { folder, archive } in self.tools {
            let mut opaque = header(EntryType::Regular, Owner { uid: 0, gid: 0 }, 0o644, 0)?;
            opaque.set_mtime(LONG_AGO);
            layer.append_data(&mut opaque, folder.join(OPAQUE), io::empty())?;
            append_all(&mut layer, BufReader::new(archive), &folder, |_| {})?;
        }
        Ok(layer.finish()?)
    }
}

/// Copies the entries of `archive` to below `folder`.
fn append_all(
    layer: &mut Builder<&mut dyn Write>,
    archive: impl Read,
    folder: &Path,
    adjust: impl Fn(&mut Header),
) -> Result<()> {
    let moved = |path: &Path| folder.join(path).components().collect::<PathBuf>();
    for entry in Archive::new(archive).entries()? {
        let entry = entry?;
        let (old, path) = (entry.header(), moved(&entry.path()?));
        let owner = Owner { uid: old.uid()?.try_into()?, gid: old.gid()?.try_into()? };
        let mut new = header(old.entry_type(), owner, old.mode()?, entry.size())?;
        new.set_mtime(old.mtime()?);
        adjust(&mut new);
        match entry.link_name()?.map(|target| target.into_owned()) {
            Some(target) if new.entry_type().is_hard_link() => {
                layer.append_link(&mut new, path, moved(&target))
            }
            Some(target) => layer.append_link(&mut new, path, target),
            None => layer.append_data(&mut new, path, entry),
        }?;
    }
    Ok(())
}
