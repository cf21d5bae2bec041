//! Takes out of an attempt's results the tokens that it obtained itself, which were unknown while it ran.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;
use secrecy::SecretString;

use super::artifacts;
use crate::event::JobResult;
use crate::mask::Masker;

pub fn remask(folder: &Path, result: &mut JobResult, secrets: Vec<SecretString>) -> Result<()> {
    if secrets.is_empty() {
        return Ok(());
    }
    let masker = Masker::new(secrets);
    for text in result.free_text() {
        *text = masker.mask_str(text);
    }
    for name in result.log.iter().chain(&result.service_logs).chain(&result.artifacts) {
        let path = folder.join(name);
        let mut unmasked = File::open(&path)?;
        let mode = unmasked.metadata()?.mode();
        let has_changed = artifacts::save(&mut unmasked, &path, mode, &masker)?;
        if has_changed && result.artifacts.contains(name) && !result.masked_artifacts.contains(name) {
            result.masked_artifacts.push(name.clone());
            result.notes.push(format!("artifacts: a refreshed token was masked in {name}"));
        }
    }
    Ok(())
}
