//! The runs that the state folder remembers.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::journal::{self, Journal};
use super::model::Run;
use crate::event::{ImageInfo, JobResult, RunInfo};
use crate::state::State;

#[derive(Debug, Clone)]
pub struct PastRun {
    pub info: RunInfo,
    /// Where its logs and reports are.
    pub folder: PathBuf,
    /// One for each job of a run that is over; of a live run, those that have finished.
    pub results: Vec<JobResult>,
    /// By job: how long its last attempt held a slot. Unlike a result's time, that takes in its services' start.
    pub slot_seconds: HashMap<String, f64>,
    pub images: Vec<ImageInfo>,
    /// Absent if the run is live or was killed.
    pub exit_code: Option<u8>,
}

/// Newest first. Damaged folders are passed over, and so are shards once they have been merged.
pub fn runs(state: &State) -> Vec<PastRun> {
    let mut runs: Vec<_> = starts(state).filter_map(|(folder, _)| read(&folder)).collect();
    runs.sort_by(|a, b| b.info.started.cmp(&a.info.started));
    runs
}

/// Each run's folder and first event, read only as far as the caller goes.
pub(super) fn starts(state: &State) -> impl Iterator<Item = (PathBuf, RunInfo)> + use<> {
    let mut merged = HashSet::new();
    folders(state).into_iter().filter_map(move |folder| {
        let info = journal::read_start(&folder).filter(|info| !merged.contains(&info.run))?;
        merged.extend(info.merged_from.iter().cloned());
        Some((folder, info))
    })
}

/// The folders that hold a journal, the last written first.
pub(super) fn folders(state: &State) -> Vec<PathBuf> {
    let entries = fs::read_dir(state.runs()).into_iter().flatten().flatten();
    let mut dated: Vec<_> = (entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())))
        .map(|entry| entry.path())
        .filter_map(|folder| Some((fs::metadata(folder.join(journal::FILE)).ok()?.modified().ok()?, folder)))
        .collect();
    dated.sort_unstable_by(|a, b| Reverse(a).cmp(&Reverse(b)));
    dated.into_iter().map(|(_, folder)| folder).collect()
}

pub fn read(folder: &Path) -> Option<PastRun> {
    let run = Run::of(&journal::read(folder).ok()?);
    let live = run.recorded_exit_code.is_none() && journal::is_live(folder);
    let slot_seconds = (run.jobs.iter())
        .filter_map(|(id, job)| Some((id.clone(), job.finished_at? - job.started_at?)))
        .collect();
    let jobs = run.jobs.into_values().filter(|job| !live || job.finished_at.is_some());
    // A default folder goes by the run's id, wherever the state folder has moved since.
    let named = Path::new(&run.info.folder);
    let is_default = run.info.folder.is_empty() || named.ends_with(&run.info.run);
    Some(PastRun {
        folder: if is_default { folder } else { named }.into(),
        results: jobs.map(|job| job.result).collect(),
        slot_seconds,
        images: run.images.into_iter().map(|image| image.info).collect(),
        exit_code: run.recorded_exit_code,
        info: run.info,
    })
}

/// The journal through which history finds a run whose results go to a folder elsewhere.
pub(super) fn enter(state: &State, run: &str, results: &Path) -> Result<Option<Journal>> {
    let folder = state.folder(&format!("runs/{run}"))?;
    if folder == results || folder.canonicalize()? == results.canonicalize()? {
        return Ok(None);
    }
    Journal::create(&folder).map(Some)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Verdict::*;
    use crate::report::samples;

    #[test]
    fn runs_come_newest_first_whatever_else_lies_there() {
        let (_home, state) = samples::state();
        for day in [2, 3, 1] {
            samples::remember(&state, day, Passed, |_| {});
        }
        fs::write(state.runs().join("stray"), "").unwrap();
        state.folder("runs/empty").unwrap();
        fs::write(state.folder("runs/damaged").unwrap().join(journal::FILE), b"\xff\0{").unwrap();
        let ids: Vec<_> = runs(&state).into_iter().map(|run| run.info.run).collect();
        assert_eq!(ids, ["day3", "day2", "day1"]);
    }

    #[test]
    fn a_merged_run_stands_for_its_shards() {
        let (_home, state) = samples::state();
        samples::remember(&state, 1, Failed, |_| {});
        samples::remember(&state, 2, Failed, |info| info.merged_from = vec!["day1".into()]);
        assert_eq!(runs(&state).len(), 1);
    }
}
