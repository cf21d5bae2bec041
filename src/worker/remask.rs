//! Takes out of an attempt's results the tokens that it obtained itself, which were unknown while it ran.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;
use secrecy::{ExposeSecret, SecretString};

use super::artifacts;
use crate::event::JobResult;
use crate::mask::Masker;

/// A shorter end of a secret is too like ordinary text.
const SHORTEST_END: usize = 6;

pub fn remask(folder: &Path, result: &mut JobResult, secrets: Vec<SecretString>) -> Result<()> {
    if secrets.is_empty() {
        return Ok(());
    }
    let masker = Masker::new(secrets.clone());
    for text in result.free_text() {
        *text = mask_cut_ends(&masker.mask_str(text), &secrets);
    }
    for name in result.log.iter().chain(&result.service_logs) {
        rewrite(folder, name, name, &masker)?;
    }
    result.masked_artifacts.iter_mut().for_each(|name| *name = masker.mask_str(name));
    for name in &mut result.artifacts {
        let old_name = std::mem::replace(name, masker.mask_str(name));
        if rewrite(folder, &old_name, name, &masker)? && !result.masked_artifacts.contains(name) {
            result.masked_artifacts.push(name.clone());
            result.notes.push(format!("artifacts: a refreshed token was masked in {name}"));
        }
    }
    Ok(())
}

/// Returns whether the content changed.
fn rewrite(folder: &Path, from: &str, to: &str, masker: &Masker) -> Result<bool> {
    let mut unmasked = File::open(folder.join(from))?;
    let mode = unmasked.metadata()?.mode();
    let has_changed = artifacts::save(&mut unmasked, &folder.join(to), mode, masker)?;
    if from != to {
        fs::remove_file(folder.join(from))?;
        // The token may be in a folder's name. One that holds other files stays until they have moved.
        for parent in Path::new(from).ancestors().skip(1) {
            let _ = fs::remove_dir(folder.join(parent));
        }
    }
    Ok(has_changed)
}

/// A long text was shortened before these were known, which may have left their ends beside its `…`.
fn mask_cut_ends(text: &str, secrets: &[SecretString]) -> String {
    if !text.contains('…') {
        return text.to_owned();
    }
    let mask = |mut piece: String, secret: &SecretString| {
        let secret = secret.expose_secret();
        let lengths = || (SHORTEST_END..secret.len()).rev();
        if let Some(start) =
            lengths().filter_map(|length| secret.get(..length)).find(|it| piece.ends_with(it))
        {
            piece.replace_range(piece.len() - start.len().., "***");
        }
        if let Some(end) = lengths()
            .filter_map(|length| secret.get(secret.len() - length..))
            .find(|it| piece.starts_with(it))
        {
            piece.replace_range(..end.len(), "***");
        }
        piece
    };
    text.split('…').map(|piece| secrets.iter().fold(piece.to_owned(), mask)).collect::<Vec<_>>().join("…")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::log::shorten;

    #[test]
    fn a_long_token_is_masked_though_its_line_was_shortened() {
        let token: String = (0..400).map(|number| format!("{number:x}")).collect();
        let mut result =
            JobResult { tail: vec![shorten(format!("got {token} today"))], ..Default::default() };
        remask(Path::new("unused"), &mut result, vec![token.into()]).unwrap();
        assert_eq!(result.tail, ["got ***…*** today"]);
    }
}
