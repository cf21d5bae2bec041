//! Copies a job's artifacts out of its container, masked like its log.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bytesize::ByteSize;

use super::container::Container;
use super::download::{FileSink, download};
use super::verdict::make_error;
use crate::event::JobResult;
use crate::log;
use crate::mask::Masker;
use crate::plan::Job;
use crate::report::text::some_of;

/// The limits for one attempt.
pub const MOST_BYTES: ByteSize = ByteSize::gib(10);
pub const MOST_FILES: usize = 100_000;

/// Saves the job's artifacts in `run_folder`, and adds them to `result` with notes on what is missing.
pub async fn collect(
    container: &impl Container,
    workdir: &str,
    job: &Job,
    run_folder: &Path,
    masker: &Masker,
    result: &mut JobResult,
) -> Result<()> {
    let folder = log::artifact_folder(&job.id);
    let sink = Artifacts { folder: run_folder.join(&folder), masker: masker.clone(), ..Default::default() };
    let (artifacts, left_out) = download(container, workdir, &job.artifacts, sink).await?;
    let in_run_folder = |name: &String| format!("{folder}/{name}");
    result.artifacts = artifacts.saved.iter().map(in_run_folder).collect();
    result.masked_artifacts = artifacts.masked.iter().map(in_run_folder).collect();

    let mut notes = left_out.notes("artifacts");
    let lists = [
        ("a secret was masked in these, so they differ from the job's files", &artifacts.masked),
        ("left out, as their names are the same once masked and made UTF-8", &artifacts.clashing),
    ];
    let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
    notes.extend(lists.map(|(what, names)| format!("artifacts: {what}: {}", some_of(names))));
    result.notes.extend(notes.iter().map(|note| masker.mask_str(note)));
    if let Some(name) = artifacts.first_past_limit {
        let limit = format!("the limit of {MOST_BYTES:.0} and {MOST_FILES} files");
        make_error(result, format!("artifacts: {name} is past {limit}; narrow the globs"));
    }
    Ok(())
}

/// The names are relative to `folder`.
#[derive(Default)]
struct Artifacts {
    folder: PathBuf,
    masker: Masker,
    bytes: u64,
    saved: BTreeSet<String>,
    masked: Vec<String>,
    clashing: Vec<String>,
    first_past_limit: Option<String>,
}

impl Artifacts {
    fn name(&self, path: &Path) -> String {
        self.masker.mask_str(&path.to_string_lossy())
    }

    fn add(&mut self, path: &Path, content: &mut impl Read, size: u64, mode: u32) -> Result<()> {
        let name = self.name(path);
        self.bytes = self.bytes.saturating_add(size);
        if self.bytes > MOST_BYTES.0 || self.saved.len() == MOST_FILES {
            self.first_past_limit.get_or_insert(name);
        } else if self.saved.insert(name.clone()) {
            let target = self.folder.join(&name);
            let saved = save(content, &target, mode, &self.masker);
            if saved.with_context(|| format!("cannot save {}", target.display()))? {
                self.masked.push(name);
            }
        } else {
            self.clashing.push(name);
        }
        Ok(())
    }
}

impl FileSink for Artifacts {
    fn file(&mut self, path: &Path, entry: &mut tar::Entry<&mut dyn Read>) -> Result<()> {
        let (size, mode) = (entry.size(), entry.header().mode()?);
        self.add(path, entry, size, mode)
    }

    fn link(&mut self, path: &Path, original: &Path) -> Result<()> {
        if self.is_full() {
            return Ok(());
        }
        let original = self.name(original);
        let mut file = File::open(self.folder.join(&original))?;
        let metadata = file.metadata()?;
        self.add(path, &mut file, metadata.len(), metadata.permissions().mode())?;
        if self.masked.contains(&original) {
            self.masked.push(self.name(path));
        }
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.first_past_limit.is_some()
    }
}

/// Writes a new file at `target`, and returns whether masking changed it. Of `mode` the bits such as
/// setuid are dropped, and the owner may always read.
pub fn save(content: &mut impl Read, target: &Path, mode: u32, masker: &Masker) -> io::Result<bool> {
    target.parent().map_or(Ok(()), fs::create_dir_all)?;
    // A file that is there may be read-only, or open as `content`.
    let _ = fs::remove_file(target);
    let mut file = File::create_new(target)?;
    file.set_permissions(Permissions::from_mode(mode & 0o777 | 0o400))?;
    let (mut masking, mut buffer, mut masked) = (masker.stream(), vec![0; 64 * 1024], Vec::new());
    let (mut read, mut written) = (0, 0);
    loop {
        masked.clear();
        let length = content.read(&mut buffer)?;
        if length == 0 {
            masking.finish(&mut masked);
        } else {
            masking.push(&buffer[..length], &mut masked);
        }
        file.write_all(&masked)?;
        (read, written) = (read + length, written + masked.len());
        if length == 0 {
            return Ok(read != written);
        }
    }
}
