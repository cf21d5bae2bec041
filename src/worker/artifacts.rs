//! Copies a job's artifacts out of its container: regular files only, masked like its log.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};
use globset::{GlobBuilder, GlobSet};

use crate::engine::Container;
use crate::mask::Masker;

/// Saves the files that match `globs` below `into`, and returns their paths there.
pub async fn collect(
    container: &Container,
    workdir: &str,
    globs: &[String],
    into: &Path,
    masker: &Masker,
) -> Result<BTreeSet<String>> {
    let globs: Vec<_> =
        globs.iter().map(|glob| glob.trim_start_matches("./").trim_end_matches('/')).collect();
    let mut wanted = GlobSet::builder();
    for glob in &globs {
        // A folder's name stands for all that is in it.
        for pattern in [(*glob).to_owned(), format!("{glob}/**")] {
            wanted.add(GlobBuilder::new(&pattern).literal_separator(true).build()?);
        }
    }
    let wanted = wanted.build()?;
    let mut saved = BTreeSet::new();
    for root in roots(&globs) {
        let path = Path::new(workdir).join(&root).components().collect::<PathBuf>();
        let (wanted, into, masker) = (wanted.clone(), into.to_owned(), masker.clone());
        let save = move |archive: &mut dyn Read| save_matches(archive, &root, &wanted, &into, &masker);
        saved.extend(container.download(&path.to_string_lossy(), save).await?.into_iter().flatten());
    }
    Ok(saved)
}

/// The fewest paths to download: each glob's leading literal folders.
fn roots(globs: &[&str]) -> Vec<PathBuf> {
    let literal_start =
        |glob: &&str| glob.split('/').take_while(|part| !part.contains(['*', '?', '[', '{', '\\'])).collect();
    let starts: BTreeSet<PathBuf> = globs.iter().map(literal_start).collect();
    let is_inside_another =
        |start: &PathBuf| starts.iter().any(|other| other != start && start.starts_with(other));
    starts.iter().filter(|start| !is_inside_another(start)).cloned().collect()
}

fn save_matches(
    archive: &mut dyn Read,
    root: &Path,
    wanted: &GlobSet,
    into: &Path,
    masker: &Masker,
) -> Result<Vec<String>> {
    let mut saved = Vec::new();
    for entry in tar::Archive::new(archive).entries()? {
        let mut entry = entry?;
        // The archive's top entry bears the name of what was asked for.
        let path: PathBuf = root.components().chain(entry.path()?.components().skip(1)).collect();
        let stays_inside = path.components().all(|part| matches!(part, Component::Normal(_)));
        if !stays_inside || !wanted.is_match(&path) || !entry.header().entry_type().is_file() {
            continue;
        }
        let name = masker.mask_str(&path.to_string_lossy());
        let target = into.join(&name);
        save(&mut entry, &target, masker).with_context(|| format!("cannot save {}", target.display()))?;
        saved.push(name);
    }
    Ok(saved)
}

pub fn save(content: &mut impl Read, target: &Path, masker: &Masker) -> std::io::Result<()> {
    target.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut file = File::create(target)?;
    let (mut masking, mut buffer, mut masked) = (masker.stream(), vec![0; 64 * 1024], Vec::new());
    loop {
        masked.clear();
        let length = content.read(&mut buffer)?;
        if length == 0 {
            masking.finish(&mut masked);
            return file.write_all(&masked);
        }
        masking.push(&buffer[..length], &mut masked);
        file.write_all(&masked)?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_folder_is_downloaded_twice() {
        assert_eq!(roots(&["out/*", "out/deep/a.txt", "cov/**/x"]), [Path::new("cov"), Path::new("out")]);
        assert_eq!(roots(&["out/a", "*.xml"]), [Path::new("")]);
    }
}
