//! Makes the reports of runs that are over, from their events alone.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::github::GitHub;
use super::journal::Journal;
use super::merge::{self, Source};
use super::model::Run;
use super::prune::{self, Keep};
use super::publish::Publisher;
use super::terminal::{LogHint, TerminalView};
use super::trend::Trends;
use super::{Options, clear_folder, history};
use crate::error::UsageError;

/// Reports on one run or all the shards of one in `options.folder`, and returns the run's exit code.
pub fn from_folders(folders: &[impl AsRef<Path>], options: &Options) -> Result<u8> {
    let out = options.folder.canonicalize().ok();
    let is_in_place =
        out.is_some() && folders.iter().any(|folder| folder.as_ref().canonicalize().ok() == out);
    if !is_in_place {
        clear_folder(&options.folder)?;
    }
    let mut sources =
        folders.iter().map(|folder| Source::read(folder.as_ref())).collect::<Result<Vec<_>, _>>()?;
    let mut run = match (is_in_place, sources.len()) {
        (true, 1) => sources.remove(0).run,
        (true, _) => {
            let refusal =
                UsageError::new(format!("--out {} is one of the folders to merge", options.folder.display()));
            return Err(refusal.hint("give --out a folder of its own").into());
        }
        (false, _) => assemble(sources, options)?,
    };
    let mut terminal = TerminalView::on_stderr(LogHint::Path);
    let trends = &options.history.as_ref().map(|state| Trends::before(state, &run.info)).unwrap_or_default();
    let publisher = Publisher { run: &mut run, trends, options, journals: Vec::new() };
    publisher.publish(Ok(()), &mut terminal, GitHub::from_env())?;
    Ok(run.exit_code())
}

/// Fills a new folder with the events and files of `sources`.
fn assemble(mut sources: Vec<Source>, Options { folder, history: state, .. }: &Options) -> Result<Run> {
    let keep = Keep::from_env()?;
    let is_merge = sources.len() > 1 || sources.iter().any(|source| source.run.info.shard.is_some());
    if is_merge {
        merge::check(&mut sources)?;
    }
    let out = (fs::create_dir_all(folder).and_then(|()| folder.canonicalize()))
        .with_context(|| format!("cannot create {}", folder.display()))?;
    let mut journals = vec![Journal::create(&out)?];
    merge::gather_files(&mut sources, &out)?;
    let records = if is_merge { merge::events(&sources, &out) } else { sources.remove(0).records };
    let run = Run::of(&records);
    if let Some(state) = state.as_ref().filter(|_| is_merge) {
        journals.extend(history::enter(state, &run.info.run, &out)?);
    }
    for journal in &mut journals {
        records.iter().try_for_each(|record| journal.append(record))?;
    }
    if let Some(state) = state {
        prune::old_runs(state, keep);
    }
    Ok(run)
}
