//! Which packs the user has vouched for, by folder and content.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::digest::Digest;
use crate::pack::PackFile;
use crate::state::State;

pub fn is_trusted(state: &State, pack_dir: &Path, files: &[PackFile]) -> bool {
    let recorded = record_path(state, pack_dir).ok().and_then(|path| fs::read_to_string(path).ok());
    recorded == Some(content_digest(files))
}

pub fn record(state: &State, pack_dir: &Path, files: &[PackFile]) -> Result<()> {
    let path = record_path(state, pack_dir)?;
    fs::write(&path, content_digest(files)).with_context(|| format!("cannot write {}", path.display()))
}

/// Links in the pack's own name are not followed: a checkout could otherwise borrow another's trust.
fn record_path(state: &State, pack_dir: &Path) -> Result<PathBuf> {
    let checkout = pack_dir.parent().unwrap_or(pack_dir);
    let checkout = checkout.canonicalize().with_context(|| format!("cannot find {}", checkout.display()))?;
    let folder = checkout.join(pack_dir.file_name().unwrap_or_default());
    Ok(state.folder("trust")?.join(Digest::of_path("pack folder", &folder)))
}

fn content_digest(files: &[PackFile]) -> String {
    let mut digest = Digest::new("pack content 1");
    files.iter().for_each(|file| file.add_to(&mut digest));
    digest.finish()
}
