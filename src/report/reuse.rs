//! Takes an earlier run's results out of a folder that is used again.

use std::fs;
use std::path::{Component, Path};

use anyhow::Result;

use super::journal::{self, Journal};
use super::{JUNIT, PAGE, SUMMARY, merge};
use crate::event::Event;
use crate::log;

/// If the new run gets no further, nothing must pass for its results. Only the reports, and the files that
/// the old journal names, are removed, as the folder may hold others.
pub fn clear(folder: &Path) -> Result<()> {
    let mut records = journal::read(folder).unwrap_or_default();
    let _emptied = folder.join(journal::FILE).exists().then(|| Journal::create(folder)).transpose()?;
    let mut files = [SUMMARY, JUNIT, PAGE].map(str::to_owned).to_vec();
    for record in &mut records {
        if let Event::JobStarted { id, .. } = &record.event {
            files.push(log::job_log(id));
        }
        files.extend(merge::paths_in(&mut record.event).into_iter().map(std::mem::take));
    }
    let is_inside =
        |file: &&String| Path::new(file).components().all(|it| matches!(it, Component::Normal(_)));
    for file in files.iter().filter(is_inside) {
        let _ = fs::remove_file(folder.join(file));
    }
    Ok(())
}
