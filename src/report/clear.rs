//! Takes an earlier run's files out of a folder that is used again, and leaves all other files alone.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::journal::{self, Journal};
use super::model::Run;
use super::{JUNIT, PAGE, SUMMARY};
use crate::event::Verdict;
use crate::log;

/// Text near the start of each report. Other programs write files of the same names.
const SIGNATURES: [(&str, &str); 3] = [
    (SUMMARY, "{\n  \"format\": 1,\n  \"run\": "),
    (JUNIT, "<testsuites name=\"ocdock"),
    (PAGE, " · ocdock</title>"),
];

/// Called before anything can refuse the new run, so that the old results never pass for its own.
pub fn clear_folder(folder: &Path) -> Result<()> {
    clear_folder_but_for(folder, &[])
}

/// Leaves the logs and artifacts of the jobs that are `still_running`.
pub fn clear_folder_but_for(folder: &Path, still_running: &[String]) -> Result<()> {
    let earlier = journal::read(folder).ok().map(|records| Run::of(&records));
    let _emptied = earlier.is_some().then(|| Journal::create(folder)).transpose()?;
    // Whatever damaged the journal may have damaged the reports too.
    let is_damaged =
        earlier.is_none() && folder.join(journal::FILE).metadata().is_ok_and(|file| file.len() > 0);
    for (name, signature) in SIGNATURES {
        let path = folder.join(name);
        if start_of(&path).is_ok_and(|start| is_damaged || start.contains(signature)) {
            remove(&path)?;
        }
    }
    let Some(mut run) = earlier else { return Ok(()) };
    run.jobs.retain(|id, _| !still_running.contains(id));
    let written = Written::by(&run);
    for top in ["logs", "artifacts"] {
        if folder.join(top).is_dir() {
            remove_under(folder, Path::new(top), &written)?;
        }
    }
    Ok(())
}

/// What a run wrote, by paths relative to its folder.
struct Written {
    artifacts: HashSet<PathBuf>,
    /// Those of attempts that were retried or cut short, whose files no event lists.
    artifact_folders: HashSet<PathBuf>,
    /// The start of the names of each job's logs.
    log_stems: HashSet<String>,
}

impl Written {
    fn by(run: &Run) -> Self {
        let mut artifact_folders = HashSet::new();
        for (id, job) in &run.jobs {
            let folder = log::artifact_folder(id);
            let retries = 1..=job.retries.len() as u32;
            artifact_folders.extend(retries.map(|attempt| log::of_attempt(&folder, attempt).into()));
            if job.result.attempts > 0 && matches!(job.result.verdict, Verdict::Cancelled | Verdict::Error) {
                artifact_folders.insert(folder.into());
            }
        }
        Self {
            artifacts: run.results().flat_map(|result| &result.artifacts).map(PathBuf::from).collect(),
            artifact_folders,
            log_stems: run.jobs.keys().map(|id| log::stem(id)).collect(),
        }
    }

    fn includes(&self, path: &Path) -> bool {
        if path.starts_with("artifacts") {
            return self.artifacts.contains(path)
                || path.ancestors().any(|it| self.artifact_folders.contains(it));
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        log::is_log_of(&name, |stem| self.log_stems.contains(stem))
    }
}

/// Walks the files that are there, so a path in a downloaded journal cannot lead anywhere else.
/// Returns whether it removed anything.
fn remove_under(root: &Path, folder: &Path, written: &Written) -> Result<bool> {
    let here = root.join(folder);
    let mut removed = false;
    for entry in fs::read_dir(&here).with_context(|| format!("cannot read {}", here.display()))? {
        let entry = entry?;
        let path = folder.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            removed |= remove_under(root, &path, written)?;
        } else if written.includes(&path) {
            remove(&entry.path())?;
            removed = true;
        }
    }
    if removed {
        // This fails, as it should, if other files are left in it.
        let _ = fs::remove_dir(here);
    }
    Ok(removed)
}

fn remove(file: &Path) -> Result<()> {
    fs::remove_file(file).with_context(|| format!("cannot remove an earlier run's {}", file.display()))
}

fn start_of(file: &Path) -> io::Result<String> {
    let mut start = Vec::new();
    File::open(file)?.take(1024).read_to_end(&mut start)?;
    Ok(String::from_utf8_lossy(&start).into_owned())
}
