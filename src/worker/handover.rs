//! Gives a job the artifacts of the jobs that it needs, at `/ocdock/needs/NAME/`.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tar::{Builder, EntryType};

use super::upload::header;
use crate::engine::Owner;
use crate::event::JobResult;
use crate::report::text::some_of;

const FOLDER: &str = "ocdock/needs";

/// It goes by the needs' results, never by what lies in the run's folder, so no other run's file gets in.
#[derive(Clone)]
pub struct Handover {
    run_folder: PathBuf,
    /// Like those below, relative to the run's folder.
    files: Vec<String>,
    masked: Vec<String>,
}

impl Handover {
    pub fn new(run_folder: &Path, needs: &[JobResult]) -> Self {
        Self {
            run_folder: run_folder.to_owned(),
            files: needs.iter().flat_map(|need| need.artifacts.clone()).collect(),
            masked: needs.iter().flat_map(|need| need.masked_artifacts.clone()).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// The job must not get another job's secret, so it gets the masked file, and is told.
    pub fn note(&self) -> Option<String> {
        let paths: Vec<_> = self.masked.iter().map(|file| Path::new("/").join(place(file))).collect();
        let what = "a secret was masked in these, so they differ from what was built";
        (!paths.is_empty()).then(|| format!("needs: {what}: {}", some_of(&paths)))
    }

    /// An archive to unpack at `/`.
    pub fn write_tar(&self, out: &mut dyn Write, owner: Owner) -> Result<()> {
        let (mut tar, mut made) = (Builder::new(out), HashSet::new());
        for name in &self.files {
            let (source, path) = (self.run_folder.join(name), place(name));
            let folders: Vec<_> = path.ancestors().skip(1).filter(|it| it.starts_with(FOLDER)).collect();
            for folder in folders.into_iter().rev().filter(|folder| made.insert(folder.to_path_buf())) {
                tar.append_data(&mut header(EntryType::Directory, owner, 0o755, 0)?, folder, io::empty())?;
            }
            let cannot = || format!("cannot hand over {}", source.display());
            let file = File::open(&source).with_context(cannot)?;
            let metadata = file.metadata()?;
            let mut header = header(EntryType::Regular, owner, metadata.mode() & 0o777, metadata.len())?;
            tar.append_data(&mut header, &path, file.take(metadata.len())).with_context(cannot)?;
        }
        Ok(tar.finish()?)
    }
}

/// Where an artifact goes in the container, relative to `/`.
fn place(artifact: &str) -> PathBuf {
    Path::new(FOLDER).components().chain(Path::new(artifact).components().skip(1)).collect()
}
