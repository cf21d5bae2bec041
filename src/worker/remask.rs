//! Takes out of an attempt's results the tokens that it obtained itself, which were unknown while it ran.

use std::fs::{self, File};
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
        // The open file stays readable while a new one takes its name.
        let mut unmasked = File::open(&path)?;
        fs::remove_file(&path)?;
        artifacts::save(&mut unmasked, &path, &masker)?;
    }
    Ok(())
}
